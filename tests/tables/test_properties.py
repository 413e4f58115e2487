"""Our parsers and id matching, on seeded random input."""

import csv
import io
from pathlib import PurePosixPath
from random import Random

import edfio
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from neurotrait import InputError
from neurotrait.eeg.preparing.recipe import Recipe, prepare_recording
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.eeg.reading.marks import marked_bad
from neurotrait.fmri.atlas import loading as atlas
from neurotrait.fmri.atlas.names import read_names
from neurotrait.fmri.interpreting import literature
from neurotrait.fmri.preparing import confounds
from neurotrait.fmri.reading import arrays
from neurotrait.fmri.reading.sources import Run
from neurotrait.tables.codes import parse_codes
from neurotrait.tables.delimited import read_tsv, write_tsv
from neurotrait.tables.ids import file_stem, match_files, match_ids
from neurotrait.tables.participants import read_participants
from neurotrait.tables.ranges import within

ROUNDS = 120


def generators(count=ROUNDS):
    """Return a seeded random generator for each round of a test."""
    return [Random(seed) for seed in range(count)]


def word(random, alphabet="ab1 ,;|\t\"'=é-./<"):
    """Return awkward text between two letters, which keep it from being stripped or missing."""
    return "x" + "".join(random.choices(alphabet, k=random.randrange(6))) + "y"


def save(random, path, rows, separator):
    """Write rows as some editor or spreadsheet would."""
    text = io.StringIO()
    line_end = random.choice(["\n", "\r\n", "\r"])
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    title = random.choice([[], [["Study, second wave"], []]])
    empty_rows = [[] for _ in range(random.randrange(3))]
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows(title + rows + empty_rows)
    path.write_bytes(text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return path


def test_a_participants_table_comes_back_in_any_dialect(tmp_path):
    for random in generators():
        columns = [f"c{i}{word(random)}" for i in range(random.randint(1, 4))]
        header = ["participant_id", *columns]
        body = []
        for person in range(random.randint(1, 6)):
            body.append([f"{person:03}"] + [word(random) for _ in columns])
        order = random.sample(range(len(header)), len(header))
        rows = [[row[i] for i in order] for row in (header, *body)]
        table = read_participants(save(random, tmp_path / "t.csv", rows, random.choice("\t,;|")))
        assert table[header].to_numpy().tolist() == body


def test_numbers_come_back_in_any_dialect(tmp_path):
    for seed in range(ROUNDS):
        random = Random(seed)
        shape = random.randint(8, 20), random.randint(3, 7)
        values = np.random.default_rng(seed).normal(size=shape) * 10 ** random.randint(-6, 4)
        separator = random.choice("\t,; ")
        decimal_mark = "." if separator == "," else random.choice(".,")
        names = [f"{'LR'[i % 2]}_{i}" for i in range(shape[1])]
        body = [[repr(cell).replace(".", decimal_mark) for cell in row] for row in values.tolist()]
        path = save(random, tmp_path / "t.txt", [names, *body], separator)
        result = arrays.read_array(path)
        assert result.record["labels"] == [None, names], seed
        np.testing.assert_array_equal(result.arrays["values"], values)
        table = confounds.read_table(Run(path, confounds=path))
        np.testing.assert_array_equal(table[[name.lower() for name in names]], values)


def test_atlas_names_come_back_in_any_dialect(tmp_path):
    for random in generators():
        labels = random.sample(range(1, 3000), random.randint(2, 9))
        names = {label: word(random, "ab1 -_é") for label in labels}
        rows = [("index", "name"), *names.items()]
        if random.random() < 0.5:
            rows = [(name, label) for label, name in rows]
        path = save(random, tmp_path / "t.txt", rows, random.choice("\t,;|"))
        assert read_names(path, sorted(labels)) == names


def test_our_tables_come_back_and_hold_no_formula(tmp_path):
    for random in generators():
        cells = ["".join(random.choices("'=+-@a\"\t", k=random.randint(1, 4))) for _ in range(9)]
        table = pd.DataFrame({"a": cells}, dtype="str")
        write_tsv(table, tmp_path / "t.tsv")
        pd.testing.assert_frame_equal(read_tsv(tmp_path / "t.tsv"), table)
        with (tmp_path / "t.tsv").open(newline="") as file:
            for (cell,) in csv.reader(file, delimiter="\t"):
                assert not cell.startswith(("=", "+", "-", "@"))


def test_each_file_finds_its_person_or_nobody():
    layouts = [
        "sub-{id}/ses-{run}/sub-{id}_run-{run}_bold.nii.gz",
        "{id}_rest_run_{run}.csv",
        "site/{id}/ts.1D",
    ]
    for random in generators():
        numbers = random.sample(range(1, 130), 30)  # so that ids are prefixes of others
        prefix = random.choice(["", "p", "A_"])
        file_digits = random.randint(1, 5)
        layout = random.choice(layouts)
        files = []
        for number in numbers:
            id_ = f"{prefix}{number:0{file_digits}}"
            files.append(PurePosixPath(layout.format(id=id_, run=random.choice(numbers))))

        # The table spells the ids in another way, and lacks the last ten people.
        table_prefix = random.choice(["", "sub-", "SUB-"]) + prefix.swapcase()
        table_digits = random.randint(1, 5)
        ids = [f"{table_prefix}{number:0{table_digits}}" for number in numbers[:20]]
        assert match_files(files, random.sample(ids, 20)).ids == ids + [None] * 10


def test_two_spellings_never_become_one_person_through_their_zeros():
    spellings = [f"{number:0{digits}}" for digits in (1, 2, 3) for number in range(1, 9)]
    n_joined = 0
    for random in generators(5 * ROUNDS):
        names = random.sample(spellings, 4)
        ids = random.sample(spellings, 4)
        try:
            matched = match_ids(names, ids).ids
        except InputError:
            continue
        id_of_name = {name: id_ for name, id_ in zip(names, matched, strict=True) if id_}
        assert len(set(id_of_name.values())) == len(id_of_name)
        for name, id_ in id_of_name.items():
            assert int(name) == int(id_)
            if name != id_:
                assert name not in ids
                n_joined += 1
    assert n_joined > ROUNDS


def test_ids_give_distinct_file_names_without_a_folder():
    ids = {word(random, "./\\%2F:\0") for random in generators(2000)}
    stems = set(map(file_stem, ids))
    assert len(stems) == len(ids)
    assert not set("".join(stems)) & set("/\\:\0")


def test_ranges_mean_what_they_say():
    labels = np.arange(1, 60)
    for random in generators():
        parts = []
        expected = set()
        for _ in range(random.randint(1, 4)):
            first, last = sorted(random.choices(labels, k=2))
            parts.append(f"{first}-{last}" if first < last else str(first))
            expected.update(range(first, last + 1))
        assert set(labels[within(labels, ", ".join(parts))]) == expected


def test_codes_mean_what_they_say():
    for random in generators():
        name = word(random, "a:-.()")
        meanings = {str(code): word(random, "aB -:/") for code in random.sample(range(-9, 9), 3)}
        text = ",".join(f"{code}={meaning}" for code, meaning in meanings.items())
        assert parse_codes(f"{name.upper()}:{text}") == {name: meanings}


def written(write):
    """Return the bytes that `write` puts in a file."""
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def read_motion(path):
    return confounds.motion(confounds.read_table(Run(path, confounds=path)), confounds.Denoising())


def damage(random, content):
    """Change a few bytes in a file's opening, and now and then cut the file short."""
    damaged = bytearray(content)
    for _ in range(random.randint(1, 4)):
        offset = random.randrange(min(len(content), random.choice([256, 5120])))
        damaged[offset] = random.choice(b'09-.,;\t\n" e#\xff')
    if random.random() < 0.1:
        return damaged[: random.randrange(len(content))]
    return damaged


VALUES = np.random.default_rng(0).normal(size=(700, 19))
SIGNALS = [edfio.EdfSignal(row, 100, label=name) for name, row in zip(SCALP, VALUES.T, strict=True)]
DLABEL = (
    nib.cifti2.LabelAxis(["a"], {1: ("a", (0, 0, 0, 1))}),
    nib.cifti2.BrainModelAxis.from_mask(np.ones(4), "cortex_left")
    + nib.cifti2.BrainModelAxis.from_mask(np.ones((1, 1, 2)), "other", np.eye(4)),
)
# For each name, a sound file's content and its reader.
SAMPLES = {
    "people.csv": (b'participant_id,sex,note\n1,F,"a, b"\n2,M,c\n', read_participants),
    "people.xlsx": (written(pd.DataFrame({"id": [1, 2]}).to_excel), read_participants),
    "series.csv": (b",a,b,c\n0,.1,2.5,3\n1,4e-1,5,n/a\n2,7.5,8,9\n", arrays.read_array),
    "series.npy": (written(lambda file: np.save(file, VALUES[:3, :2])), arrays.read_array),
    "series.mat": (
        written(lambda file: savemat(file, {"a": VALUES[:3, :2]}, do_compression=True)),
        arrays.read_array,
    ),
    "names.txt": (b"index name\n1 Left a 3\n2 b 4\n", lambda path: read_names(path, [1, 2])),
    "confounds.tsv": (b"csf\tframewise_displacement\n1\tn/a\n2\t0.1\n", read_motion),
    "channels.tsv": (
        b"name\tstatus\nF3\tgood\nT7\tbad\n",
        lambda path: marked_bad([path], SCALP),
    ),
    "foci.txt": (b"// Reference=MNI\n// A\n1 2 3\n\n// B\n4 5 .6\n", literature._experiments),
    "atlas.nii": (
        nib.Nifti1Image(np.ones((2, 2, 2), "u1"), np.eye(4)).to_bytes(),
        atlas.read_layer,
    ),
    "atlas.dlabel.nii": (nib.Cifti2Image(np.ones((1, 6)), DLABEL).to_bytes(), atlas.read_layer),
    "recording.edf": (
        edfio.Edf(SIGNALS).to_bytes(),
        lambda path: prepare_recording(path, Recipe(SCALP, (0, 99), 6, None)),
    ),
}


@pytest.mark.filterwarnings("ignore:::nibabel")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    content, read = SAMPLES[name]
    path = tmp_path / name
    path.write_bytes(content)
    read(path)
    n_refused = 0
    for random in generators():
        path.write_bytes(damage(random, content))
        try:
            read(path)
        except InputError:
            n_refused += 1
    assert n_refused > 0
