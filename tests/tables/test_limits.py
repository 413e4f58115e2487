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
from collections.abc import Callable
from typing import NamedTuple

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

# Gives each file in a folder to the reader that its name starts with, within 2 GB.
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
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
outcomes = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        kind = path.name.partition("-")[0]
        READERS[kind](path)
        outcomes[path.name] = "accepted"
    except Exception as error:
        outcomes[path.name] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""

MEGABYTE = 10**6
# The codes of two kinds of element in a MATLAB file.
MATLAB_DOUBLES = 9
MATLAB_COMPRESSED = 15
# Where some fields of an EDF header start. The signals' own fields take 216 bytes each before
# the first count of samples.
EDF_N_RECORDS = 236
EDF_RECORD_SECONDS = 244
EDF_N_SIGNALS = 252
EDF_N_SAMPLES = 256 + len(SCALP) * 216


def nifti(shape, extension_bytes=0):
    """Return a header that claims `shape`, and perhaps an extension, with no data after it."""
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(np.eye(4))
    if not extension_bytes:
        header["vox_offset"] = 352
        return header.binaryblock + bytes(4)
    header["vox_offset"] = 1024
    has_extension, comment_code = 1, 6
    return header.binaryblock + struct.pack("<iii", has_extension, extension_bytes, comment_code)


def gzipped_before_4_gb(content):
    """Compress `content`, and let 4 GB of zeros follow it."""
    return gzip.compress(content) + gzip.compress(bytes(MEGABYTE)) * 4000


def cifti(old, new):
    """Return an atlas of four vertices, with `old` in its header replaced by `new`."""
    long_name = "long enough to make room"
    brain = nib.cifti2.BrainModelAxis.from_surface(np.arange(4), 1_000_000_001, "cortex_left")
    labels = nib.cifti2.LabelAxis([long_name], {1: ("a", (0, 0, 0, 1))})
    content = nib.Cifti2Image(np.ones((1, 4)), (labels, brain)).to_bytes()
    content = content.replace(b"1000000001", b"0000000004").replace(old, new)
    # Shortening the name keeps the header's length.
    short_name = b"x" * (len(long_name) - len(new) + len(old))
    return content.replace(long_name.encode(), short_name)


def npy(shape):
    """Return a header that claims `shape`, with no data after it."""
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def mat(shape=(3, 5), megabytes=0):
    """Return a file whose one array claims `shape`, and whose values inflate to `megabytes`."""
    file = io.BytesIO()
    values = np.ones((3, 5))
    savemat(file, {"a": values})
    header, array = file.getvalue()[:128], file.getvalue()[128:]
    array = array.replace(struct.pack("<ii", *values.shape), struct.pack("<ii", *shape))
    array = array.replace(
        struct.pack("<II", MATLAB_DOUBLES, values.nbytes),
        struct.pack("<II", MATLAB_DOUBLES, megabytes * MEGABYTE),
    )
    # After a full flush, a compressed block can be repeated as it is.
    stream = zlib.compressobj()
    start = stream.compress(array) + stream.flush(zlib.Z_FULL_FLUSH)
    zeros = stream.compress(bytes(MEGABYTE)) + stream.flush(zlib.Z_FULL_FLUSH)
    body = start + zeros * megabytes
    return header + struct.pack("<II", MATLAB_COMPRESSED, len(body)) + body


def eeglab(n_channels):
    file = io.BytesIO()
    savemat(file, {"EEG": {"nbchan": n_channels, "pnts": 9, "srate": 100, "trials": 1}})
    return file.getvalue()


def hdf5(shape):
    """Return a file whose one array has `shape`, but no stored values."""
    file = io.BytesIO()
    with h5py.File(file, "w") as content:
        content.create_dataset("a", shape, float, chunks=(10, 10))
    return file.getvalue()


def xlsx(rows_xml, repeat=1):
    """Return an empty workbook with `rows_xml` put into its sheet, `repeat` times over."""
    empty = io.BytesIO()
    openpyxl.Workbook().save(empty)
    file = io.BytesIO()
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
                    part.write(rows_xml)
                part.write(b"</sheetData></worksheet>")
    return file.getvalue()


def wide_row(number):
    """Return a row of a sheet whose only cell is in Excel's last column."""
    return b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (number, number)


def edf(offset, text):
    """Return a short recording, with `text` written over its header at `offset`."""
    signals = [edfio.EdfSignal(np.sin(np.arange(1000.0)), 100, label=name) for name in SCALP]
    content = edfio.Edf(signals).to_bytes()
    return content[:offset] + text + content[offset + len(text) :]


def biobank_table():
    """Return 40,000 short rows under a header of 2,001 names."""
    names = [b"id", *(b"c%d" % number for number in range(2000))]
    return b",".join(names) + b"\n1,12" * 40_000


def wide_in_the_middle():
    """Return 10,000 rows of numbers, of which the one that is sampled has 100,001 columns."""
    return b"0,0\n" * 5000 + b"0," * 10**5 + b"0\n0,0" * 4999


class Case(NamedTuple):
    make: Callable[[], bytes]
    refusal: str


CASES = {
    "image-huge.nii": Case(lambda: nifti((30_000, 30_000, 30_000)), "the limits are"),
    "image-long.nii": Case(lambda: nifti((9, 9, 9, 30_000)), "the limits are"),
    "image-hollow.nii.gz": Case(
        lambda: gzip.compress(nifti((460, 460, 460))), "too small for its shape"
    ),
    "image-endless.nii.gz": Case(
        lambda: gzipped_before_4_gb(nifti((1000, 1000, 1000))), "the limits are"
    ),
    "image-padded.nii.gz": Case(lambda: gzipped_before_4_gb(nifti((9, 9, 9))), "is empty"),
    "image-extension.nii.gz": Case(
        lambda: gzipped_before_4_gb(nifti((9, 9, 9), 2**31 - 16)), "failed to read extension"
    ),
    "image-surface.dlabel.nii": Case(lambda: cifti(b"0000000004", b"2000000000"), "claims over"),
    "image-count.dlabel.nii": Case(
        lambda: cifti(b'IndexCount="4"', b'IndexCount="2000000000"'), "differ in size"
    ),
    "image-vertex.dlabel.nii": Case(lambda: cifti(b">0 1 2 3<", b">0 1 2 9<"), "outside its own"),
    "array-huge.npy": Case(lambda: npy((10**6, 10**6)), "damaged"),
    "array-beyond.npy": Case(lambda: npy((10**30, 2)), "damaged"),
    "array-huge.mat": Case(lambda: mat((10**6, 10**6)), "the limit is"),
    "array-endless.mat": Case(lambda: mat(megabytes=4000), "inflates to over"),
    "array-hdf5.mat": Case(lambda: hdf5((10**6, 10**6)), "the limit is"),
    "array-huge.csv": Case(wide_in_the_middle, "the limit is"),
    "table-endless.xlsx": Case(lambda: xlsx(b" " * MEGABYTE, 201), "inflates to 201 MB"),
    "table-tall.xlsx": Case(lambda: xlsx(wide_row(2 * 10**9)), "over the limit"),
    "table-wide.xlsx": Case(
        lambda: xlsx(b"".join(map(wide_row, range(1, 30_000)))), "over the limit"
    ),
    "table-wide.csv": Case(lambda: b"id" + b"," * 10**5 + b"\na" * 10**5, "the limit is"),
    "table-biobank.csv": Case(biobank_table, "40,000 rows of 2,001 columns"),
    "table-lines.csv": Case(lambda: b"id" + b"\n1" * 6 * 10**6, "over the limit"),
    "table-line.csv": Case(lambda: b"id" + b",12" * 10**6, "over the limit"),
    "eeg-records.edf": Case(lambda: edf(EDF_N_RECORDS, b"99999999"), "promises 99999999 records"),
    "eeg-slow.edf": Case(lambda: edf(EDF_RECORD_SECONDS, b"99999999"), "is sampled at"),
    "eeg-forever.edf": Case(lambda: edf(EDF_RECORD_SECONDS, b"inf     "), "damaged"),
    "eeg-signals.edf": Case(lambda: edf(EDF_N_SIGNALS, b"9999"), "damaged"),
    "eeg-samples.edf": Case(lambda: edf(EDF_N_SAMPLES, b"99999999"), "damaged"),
    "eeg-channels.vhdr": Case(
        lambda: b"[Common Infos]\nNumberOfChannels=2000000000\n", "the limit is"
    ),
    "eeg-channels.set": Case(lambda: eeglab(2e9), "claims 2,000,000,000 channels"),
    "eeg-endless.set": Case(lambda: mat(megabytes=4000), "inflates to over"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Read every case in one process with capped memory, and return what each raised."""
    folder = tmp_path_factory.mktemp("limits")
    for name, case in CASES.items():
        (folder / name).write_bytes(case.make())
    result = subprocess.run(
        [sys.executable, "-c", READER, folder],
        env=os.environ | ONE_THREAD,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_refused_within_2_gb(outcomes, name):
    assert outcomes[name].startswith("InputError")
    assert CASES[name].refusal in outcomes[name]
