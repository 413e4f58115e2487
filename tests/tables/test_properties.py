"""Our own parsers and id matching, on seeded random input."""

import csv
import io
from contextlib import suppress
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


def word(random, alphabet="ab1 ,;|\t\"'=é-./<"):
    return "x" + "".join(random.choices(alphabet, k=random.randrange(6))) + "y"


def save(random, path, rows, separator):
    """Write rows as some editor or spreadsheet would."""
    text = io.StringIO()
    end = random.choice(["\n", "\r\n", "\r"])
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    title = random.choice([[], [["Study, second wave"], []]])
    rows = [*title, *rows, *[[]] * random.randrange(3)]
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
    path.write_bytes(text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return path


def test_a_participants_table_comes_back_in_any_dialect(tmp_path):
    for random in map(Random, range(ROUNDS)):
        header = ["participant_id", *(f"c{i}{word(random)}" for i in range(random.randint(1, 4)))]
        body = [
            [f"{i:03}", *(word(random) for _ in header[1:])] for i in range(random.randint(1, 6))
        ]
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
        mark = "." if separator == "," else random.choice(".,")
        names = [f"{'LR'[i % 2]}_{i}" for i in range(shape[1])]
        body = [[repr(cell).replace(".", mark) for cell in row] for row in values.tolist()]
        path = save(random, tmp_path / "t.txt", [names, *body], separator)
        result = arrays.read_array(path)
        assert result.record["labels"] == [None, names], seed
        np.testing.assert_array_equal(result.arrays["values"], values)
        table = confounds.read_table(Run(path, confounds=path))
        np.testing.assert_allclose(table[[name.lower() for name in names]], values, rtol=1e-9)


def test_atlas_names_come_back_in_any_dialect(tmp_path):
    for random in map(Random, range(ROUNDS)):
        labels = random.sample(range(1, 3000), random.randint(2, 9))
        names = {label: word(random, "ab1 -_é") for label in labels}
        rows = [("index", "name"), *names.items()]
        rows = [row[::-1] for row in rows] if random.random() < 0.5 else rows
        path = save(random, tmp_path / "t.txt", rows, random.choice("\t,;|"))
        assert read_names(path, sorted(labels)) == names


def test_our_own_tables_come_back_and_hold_no_formula(tmp_path):
    for random in map(Random, range(ROUNDS)):
        cells = ["".join(random.choices("'=+-@a\"\t", k=random.randint(1, 4))) for _ in range(9)]
        table = pd.DataFrame({"a": cells}, dtype="str")
        write_tsv(table, tmp_path / "t.tsv")
        pd.testing.assert_frame_equal(read_tsv(tmp_path / "t.tsv"), table)
        with (tmp_path / "t.tsv").open(newline="") as file:
            assert not [row for row in csv.reader(file, delimiter="\t") if row[0][0] in "=+-@"]


def test_each_file_finds_its_own_person_or_nobody():
    layouts = ["sub-{}/ses-{n}/sub-{}_run-{n}_bold.nii.gz", "{}_rest_run_{n}.csv", "site/{}/ts.1D"]
    for random in map(Random, range(ROUNDS)):
        numbers = random.sample(range(1, 130), 30)  # so that ids are prefixes of others
        prefix, width, layout = (
            random.choice(["", "p", "A_"]),
            random.randint(1, 5),
            random.choice(layouts),
        )
        files = [
            PurePosixPath(layout.format(*[f"{prefix}{n:0{width}}"] * 2, n=random.choice(numbers)))
            for n in numbers
        ]
        lead, width = random.choice(["", "sub-", "SUB-"]), random.randint(1, 5)
        ids = [f"{lead}{prefix.swapcase()}{n:0{width}}" for n in numbers[:20]]
        assert match_files(files, random.sample(ids, 20)).ids == [*ids, *[None] * 10]


def test_two_spellings_never_become_one_person_through_their_zeros():
    joined = 0
    for random in map(Random, range(5 * ROUNDS)):
        pool = ["0" * zeros + str(number) for zeros in range(3) for number in range(1, 9)]
        names, ids = random.sample(pool, 4), random.sample(pool, 4)
        with suppress(InputError):
            pairs = [(a, b) for a, b in zip(names, match_ids(names, ids).ids, strict=True) if b]
            assert all(int(a) == int(b) and (a == b or a not in ids) for a, b in pairs)
            assert len({b for _, b in pairs}) == len(pairs)
            joined += sum(a != b for a, b in pairs)
    assert joined > ROUNDS


def test_ids_give_distinct_file_names_without_a_folder():
    ids = {word(random, "./\\%2F:\0") for random in map(Random, range(2000))}
    stems = set(map(file_stem, ids))
    assert len(stems) == len(ids)
    assert not set("".join(stems)) & set("/\\:\0")


def test_ranges_and_codes_mean_what_they_say():
    labels = np.arange(1, 60)
    for random in map(Random, range(ROUNDS)):
        spans = [sorted(random.choices(labels, k=2)) for _ in range(random.randint(1, 4))]
        text = ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in spans)
        assert set(labels[within(labels, text)]) == {n for a, b in spans for n in range(a, b + 1)}
        name = word(random, "a:-.()")
        meanings = {str(code): word(random, "aB -:/") for code in random.sample(range(-9, 9), 3)}
        text = ",".join(f"{code}={meaning}" for code, meaning in meanings.items())
        assert parse_codes(f"{name.upper()}:{text}") == {name: meanings}


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


VALUES = np.random.default_rng(0).normal(size=(700, 19))
SIGNALS = [edfio.EdfSignal(row, 100, label=name) for name, row in zip(SCALP, VALUES.T, strict=True)]
DLABEL = (
    nib.cifti2.LabelAxis(["a"], {1: ("a", (0, 0, 0, 1))}),
    nib.cifti2.BrainModelAxis.from_mask(np.ones(4), "cortex_left")
    + nib.cifti2.BrainModelAxis.from_mask(np.ones((1, 1, 2)), "other", np.eye(4)),
)
SAMPLES = {
    "p.csv": (b'participant_id,sex,note\n1,F,"a, b"\n2,M,c\n', read_participants),
    "p.xlsx": (written(pd.DataFrame({"id": [1, 2]}).to_excel), read_participants),
    "s.csv": (b",a,b,c\n0,.1,2.5,3\n1,4e-1,5,n/a\n2,7.5,8,9\n", arrays.read_array),
    "s.npy": (written(lambda file: np.save(file, VALUES[:3, :2])), arrays.read_array),
    "s.mat": (
        written(lambda file: savemat(file, {"a": VALUES[:3, :2]}, do_compression=True)),
        arrays.read_array,
    ),
    "n.txt": (b"index name\n1 Left a 3\n2 b 4\n", lambda path: read_names(path, [1, 2])),
    "c.tsv": (
        b"csf\tframewise_displacement\n1\tn/a\n2\t0.1\n",
        lambda p: confounds.motion(
            confounds.read_table(Run(p, confounds=p)), confounds.Denoising()
        ),
    ),
    "l.txt": (b"// Reference=MNI\n// A\n1 2 3\n\n// B\n4 5 .6\n", literature._experiments),
    "a.nii": (nib.Nifti1Image(np.ones((2, 2, 2), "u1"), np.eye(4)).to_bytes(), atlas.read_layer),
    "a.dlabel.nii": (nib.Cifti2Image(np.ones((1, 6)), DLABEL).to_bytes(), atlas.read_layer),
    "r.edf": (
        edfio.Edf(SIGNALS).to_bytes(),
        lambda path: prepare_recording(path, Recipe(SCALP, (0, 99), 6, None)),
    ),
}


@pytest.mark.filterwarnings("ignore:::nibabel")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    content, read = SAMPLES[name]
    (tmp_path / name).write_bytes(content)
    read(tmp_path / name)
    refused = 0
    for random in map(Random, range(ROUNDS)):
        damaged = bytearray(content)
        for _ in range(random.randint(1, 4)):
            at = random.randrange(min(len(content), random.choice([256, 5120])))
            damaged[at] = random.choice(b'09-.,;\t\n" e#\xff')
        end = random.randrange(len(content)) if random.random() < 0.1 else None
        (tmp_path / name).write_bytes(damaged[:end])
        try:
            read(tmp_path / name)
        except InputError:
            refused += 1
    assert refused
