"""Small files that claim or inflate to absurd sizes are refused in little memory."""

import gzip
import io
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import edfio
import h5py
import nibabel as nib
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from neurotrait.eeg.reading.channels import SCALP
from neurotrait.options import ONE_THREAD

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")

READER = """
import json, resource, sys
from pathlib import Path

from neurotrait import InputError
from neurotrait.tables.participants import read_participants
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.eeg.preparing.recipe import Recipe, prepare_recording
from neurotrait.fmri.atlas import loading
from neurotrait.fmri.reading import arrays

READERS = {
    "table": read_participants,
    "array": arrays.read_array,
    "image": loading.read_layer,
    "eeg": lambda path: prepare_recording(path, Recipe(SCALP, (0, 1200), 6, None)),
}
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
said = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        READERS[path.name.split("-")[0]](path)
        said[path.name] = "accepted"
    except Exception as error:
        said[path.name] = f"{type(error).__name__}: {error}"
print(json.dumps(said))
"""


def nifti(shape, extension=0):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(np.eye(4))
    header["vox_offset"] = 1024 if extension else 352
    return header.binaryblock + (struct.pack("<iii", 1, extension, 6) if extension else bytes(4))


def cifti(old, new):
    brain = nib.cifti2.BrainModelAxis.from_surface(np.arange(4), 1_000_000_001, "cortex_left")
    labels = nib.cifti2.LabelAxis(["long enough to make room"], {1: ("a", (0, 0, 0, 1))})
    content = nib.Cifti2Image(np.ones((1, 4)), (labels, brain)).to_bytes()
    content = content.replace(b"1000000001", b"0000000004").replace(old, new)
    # Shortening the name keeps the header's length.
    return content.replace(b"long enough to make room", b"x" * (24 - len(new) + len(old)))


def npy(shape):
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def mat(shape=(3, 5), megabytes=0):
    """Return a file whose one array claims `shape`, and whose values inflate to `megabytes`."""
    file = io.BytesIO()
    savemat(file, {"a": np.ones((3, 5))})
    head, array = file.getvalue()[:128], file.getvalue()[128:]
    array = array.replace(struct.pack("<ii", 3, 5), struct.pack("<ii", *shape))
    array = array.replace(struct.pack("<II", 9, 120), struct.pack("<II", 9, megabytes * 10**6))
    stream = zlib.compressobj()
    start, zeros = (
        stream.compress(b) + stream.flush(zlib.Z_FULL_FLUSH) for b in (array, bytes(10**6))
    )
    body = start + zeros * megabytes
    return head + struct.pack("<II", 15, len(body)) + body


def eeglab(channels):
    file = io.BytesIO()
    savemat(file, {"EEG": {"nbchan": channels, "pnts": 9, "srate": 100, "trials": 1}})
    return file.getvalue()


def hdf5(shape):
    file = io.BytesIO()
    with h5py.File(file, "w") as content:
        content.create_dataset("a", shape, float, chunks=(10, 10))
    return file.getvalue()


def xlsx(rows, repeat=1):
    empty, file = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(empty)
    with (
        zipfile.ZipFile(empty) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            with new.open(name, "w") as part:
                if not name.endswith("sheet1.xml"):
                    part.write(old.read(name))
                    continue
                part.write(old.read(name).partition(b"<sheetData")[0] + b"<sheetData>")
                for _ in range(repeat):
                    part.write(rows)
                part.write(b"</sheetData></worksheet>")
    return file.getvalue()


def edf(at, text):
    signals = [edfio.EdfSignal(np.sin(np.arange(1000.0)), 100, label=name) for name in SCALP]
    content = edfio.Edf(signals).to_bytes()
    return content[:at] + text + content[at + len(text) :]


def wide_row(number):
    return b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (number, number)


CASES = {
    "image-huge.nii": (lambda: nifti((30_000,) * 3), "the limits are"),
    "image-long.nii": (lambda: nifti((9, 9, 9, 30_000)), "the limits are"),
    "image-hollow.nii.gz": (lambda: gzip.compress(nifti((460,) * 3)), "too small for its shape"),
    "image-endless.nii.gz": (
        lambda: gzip.compress(nifti((1000,) * 3)) + gzip.compress(bytes(10**6)) * 4000,
        "the limits are",
    ),
    "image-padded.nii.gz": (
        lambda: gzip.compress(nifti((9,) * 3)) + gzip.compress(bytes(10**6)) * 4000,
        "is empty",
    ),
    "image-extension.nii.gz": (
        lambda: gzip.compress(nifti((9,) * 3, 2**31 - 16)) + gzip.compress(bytes(10**6)) * 4000,
        "failed to read extension",
    ),
    "image-surface.dlabel.nii": (lambda: cifti(b"0000000004", b"2000000000"), "claims over"),
    "image-count.dlabel.nii": (
        lambda: cifti(b'IndexCount="4"', b'IndexCount="2000000000"'),
        "differ in size",
    ),
    "image-vertex.dlabel.nii": (lambda: cifti(b">0 1 2 3<", b">0 1 2 9<"), "outside its own"),
    "array-huge.npy": (lambda: npy((10**6, 10**6)), "damaged"),
    "array-beyond.npy": (lambda: npy((10**30, 2)), "damaged"),
    "array-huge.mat": (lambda: mat((10**6, 10**6)), "the limit is"),
    "array-endless.mat": (lambda: mat(megabytes=4000), "inflates to over"),
    "array-hdf5.mat": (lambda: hdf5((10**6, 10**6)), "the limit is"),
    "table-endless.xlsx": (lambda: xlsx(b" " * 10**6, 201), "inflates to 201 MB"),
    "table-tall.xlsx": (lambda: xlsx(wide_row(2 * 10**9)), "over the limit"),
    "table-wide.xlsx": (lambda: xlsx(b"".join(map(wide_row, range(1, 30_000)))), "over the limit"),
    "table-wide.csv": (lambda: b"id" + b"," * 10**5 + b"\na" * 10**5, "the limit is"),
    "table-biobank.csv": (
        lambda: b",".join([b"id", *(b"c%d" % n for n in range(2000))]) + b"\n1,12" * 40_000,
        "40,000 rows of 2,001 columns",
    ),
    "table-lines.csv": (lambda: b"id" + b"\n1" * 6 * 10**6, "over the limit"),
    "table-line.csv": (lambda: b"id" + b",12" * 10**6, "over the limit"),
    "array-huge.csv": (lambda: b"0,0\n" * 5000 + b"0," * 10**5 + b"0\n0,0" * 4999, "the limit is"),
    "eeg-records.edf": (lambda: edf(236, b"99999999"), "promises 99999999 records"),
    "eeg-slow.edf": (lambda: edf(244, b"99999999"), "is sampled at"),
    "eeg-forever.edf": (lambda: edf(244, b"inf     "), "damaged"),
    "eeg-signals.edf": (lambda: edf(252, b"9999"), "damaged"),
    "eeg-samples.edf": (lambda: edf(256 + 19 * 216, b"99999999"), "damaged"),
    "eeg-channels.vhdr": (lambda: b"[Common Infos]\nNumberOfChannels=2000000000\n", "the limit is"),
    "eeg-channels.set": (lambda: eeglab(2e9), "claims 2,000,000,000 channels"),
    "eeg-endless.set": (lambda: mat(megabytes=4000), "inflates to over"),
}


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _) in CASES.items():
        (folder / name).write_bytes(make())
    result = subprocess.run(
        [sys.executable, "-c", READER, folder],
        env=os.environ | ONE_THREAD,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_refused_within_2_gb(said, name):
    assert said[name].startswith("InputError")
    assert CASES[name][1] in said[name]
