"""Tables, ids and the choice of a sample."""

import errno
import zipfile
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError
from neurotrait.notes import Notes, without_names
from neurotrait.study.people.choosing import select_sample
from neurotrait.tables import cells
from neurotrait.tables.delimited import read_tsv, write_tsv
from neurotrait.tables.ids import match_files
from neurotrait.tables.participants import join_tables, read_participants

pytestmark = pytest.mark.usefixtures("no_figures")

CLEAN = "participant_id\tsex\tsite\n007\tF\tZürich\n008\tM\tn/a\n"


def read(tmp_path, content, **options):
    path = tmp_path / "people.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_participants(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\t", ";"),
        CLEAN.replace("\t", ", "),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\t\r\n\t\t\r\n"),
        "Participant\n\n" + CLEAN,
        CLEAN.replace("participant_id", "Participant ID"),
        CLEAN.replace("F", " female ").replace("M", "Male").replace("n/a", ""),
        CLEAN + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content).fillna("?").to_dict("list") == {
        "participant_id": ["007", "008"],
        "sex": ["female", "male"],
        "site": ["Zürich", "?"],
    }


def test_xlsx(tmp_path):
    pd.DataFrame({"Subject": [7, 8], "age": [30.5, None]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    table = read_participants(tmp_path / "t.xlsx")
    assert table.fillna("?").to_dict("list") == {"participant_id": ["7", "8"], "age": ["30.5", "?"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,sex\na,F\n", "no column named participant_id.*--id-column"),
        ("participant_id,participant_id\na,a\n", "two columns named participant_id"),
        ("subject,SUB_ID\na,b\n", "subject, SUB_ID.*--id-column"),
        ("participant_id,sex\nsub-1,F\n1,M\n", r"sub-1 has different rows \(2, 3\)"),
        ("participant_id,age\na,39,5\n", "row 2: 3 cells under 2"),
        ("participant_id,sex\n,F\n", "row 2: no id"),
        ('participant_id,note\na,"open\nb,fine\n', "Check its quotes"),
        ("participant_id,sex\n", "no rows"),
        (bytes(range(256)), "not text"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "name",
    [
        "ds000001",
        "ds000221",
        "ds000228",
        "ds000244",
        "ds001547",
        "ds002330",
        "ds002345",
        "ds003346",
        "ds004602",
    ],
)
def test_real_tables_give_their_counts(data, name):
    folder = data / "imaging/participants"
    expected = pd.read_csv(folder / "expected_counts.tsv", sep="\t", index_col=0).loc[name]
    sample = select_sample(
        read_participants(folder / name / "participants.tsv"), target=expected["sex_column"]
    )
    assert sample.describe()["classes"] == {"female": expected["female"], "male": expected["male"]}
    assert len(sample.excluded) == expected["other"] + expected["missing"]


def test_formulas_stay_text_and_come_back(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", "-3.5", "@x", "'=b", 'a\t"b"', "+"]}, dtype="str")
    write_tsv(table, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text().split("\n")[:4] == ["'=a", "'=1+1", "-3.5", "'@x"]
    pd.testing.assert_frame_equal(read_tsv(tmp_path / "t.tsv"), table)


@pytest.mark.parametrize(
    ("file", "ids", "expected"),
    [
        ("sub-02_run-1.csv", ["1", "2"], "2"),
        ("sub-0050772/func/series.1D", ["50772"], "50772"),
        ("sub-10.csv", ["sub-1"], None),
        ("sub-09/ses-01/a_01.csv", ["01"], None),
        ("01.csv", ["sub-01"], "sub-01"),
        ("UCLA_1_0051207_rois_cc200.1D", ["UCLA_1_0051207", "1", "200"], "UCLA_1_0051207"),
        ("PaloAlto_08-02-08.1_matrix.txt", ["PaloAlto_08-02-08"], None),
        (
            "PaloAlto_08-02-08.1_matrix.txt",
            ["PaloAlto_08-02-08", "PaloAlto_08-02-08.1"],
            "PaloAlto_08-02-08.1",
        ),
        ("subject00_1.EDF", ["Subject00", "Subject01"], "Subject00"),
        ("p7_run_2.csv", ["2", "P7"], "P7"),
    ],
)
def test_ids_in_file_names(file, ids, expected):
    assert match_files([PurePath(file)], ids).ids == [expected]


@pytest.mark.parametrize(
    ("files", "ids"),
    [(["1_2.csv"], ["1", "2"]), (["001.csv"], ["1", "01"]), (["01.csv", "001.csv"], ["1"])],
)
def test_unclear_ids_are_refused(files, ids):
    with pytest.raises(InputError, match="more than one id|leading zeros"):
        match_files([PurePath(file) for file in files], ids)


def frame(**columns):
    size = len(next(iter(columns.values())))
    return pd.DataFrame({"participant_id": [f"p{i}" for i in range(size)], **columns}, dtype="str")


@pytest.mark.parametrize(
    ("values", "positive"),
    [
        ("male female female", "female"),
        ("normal abnormal abnormal", "abnormal"),
        ("0 1 1.0", "1"),
        ("Control autism autism", "autism"),
        ("a A b", "b"),
    ],
)
def test_default_positive_class(values, positive):
    assert select_sample(frame(y=values.split()), target="Y").positive == positive


def test_everyone_left_out_is_named():
    table = frame(
        sex=["female", "male", "O", None, "male", "male", "male"],
        age=["1", "2,5", "3", "4", "-9999", "6", "7"],
        site=list("aaaaaba"),
    )
    sample = select_sample(table, target="sex", adjust=["age"], where=["Site!=B"])
    assert sorted(id_ for id_, _ in sample.excluded) == ["p2", "p3", "p4", "p5"]
    np.testing.assert_array_equal(sample.covariates(), [[1], [2.5], [7]])


def test_categories_become_indicators():
    table = frame(y=list("abab"), site=["1", "1", "3", "3"])
    sample = select_sample(table, target="y", adjust=["site:category"])
    np.testing.assert_array_equal(sample.covariates(), [[1, 0], [1, 0], [0, 1], [0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "grup"}, "Did you mean group"),
        ({"target": "group", "where": ["group=a"]}, "only one class"),
        ({"target": "age"}, "4 classes.*--where"),
        ({"target": "group", "where": ["group!=c"]}, "nobody has group c"),
        ({"target": "group", "where": ["age>3"]}, "write COLUMN="),
        ({"target": "group", "positive": "c"}, "the classes of group"),
        ({"target": "group", "adjust": ["age"]}, "'18-38' of p1"),
        ({"target": "group", "adjust": ["volume"]}, "thousands or decimals"),
        ({"target": "group", "adjust": ["group"]}, "remove the target"),
    ],
)
def test_bad_samples(options, message):
    table = frame(
        group=list("abab"), age=["20", "18-38", "30", "40"], volume=["987", "1,234", "1,100", "950"]
    )
    with pytest.raises(InputError, match=message):
        select_sample(table, **options)


def test_a_second_table_narrows_the_sample_and_adds_columns(tmp_path):
    (tmp_path / "t.csv").write_text("participant_id,pair\nsub-P3,x\np0,y\nghost,z\n")
    sample = select_sample(frame(y=list("abab")), target="y", participants=tmp_path / "t.csv")
    assert sample.table[["participant_id", "pair"]].to_numpy().tolist() == [
        ["p0", "y"],
        ["p3", "x"],
    ]
    assert {id_ for id_, _ in sample.excluded} == {"p1", "p2", "ghost"}


def test_a_second_table_fills_missing_cells():
    cohort = frame(sex=["female", None, "male", None], age=["20", "-999", None, "30.5"])
    more = frame(Gender=["F", "M", None, "F"], AGE=["-999", "21", "22", "30,50"])[::-1]
    sample = select_sample(cohort, target="sex", adjust=["age"], participants=more)
    for table in (sample.table, join_tables([cohort, more], None, Notes())):
        assert list(table) == ["participant_id", "sex", "age"]
        assert table["sex"].tolist() == ["female", "male", "male", "female"]
        assert table["age"].tolist() == ["20", "21", "22", "30.5"]
    assert "age was missing for 2 people" in list(sample.notes)[1]
    assert cohort["sex"].count() == 2


def test_sex_and_gender_stay_apart_where_they_are_not_one_column():
    cohort = frame(sex=["female", None, "male"])
    for more in (frame(gender=["1", "2", "2"]), frame(sex=["F", None, "M"], gender=list("FMM"))):
        table = join_tables([cohort, more], None, Notes())
        assert (table["sex"].count(), table["gender"].count()) == (2, 3)
    with pytest.raises(InputError, match="differ in Gender for p2"):
        select_sample(cohort, target="sex", participants=frame(Gender=list("FMF")))


def test_tables_that_disagree_are_not_blended():
    first = frame(y=["a", "b", "a", None], date=["1", "2", "3", None])
    with pytest.raises(InputError, match="differ in y for p2"):
        join_tables([first, frame(y=list("abbb"))], None, Notes())
    dates = frame(date=list("5678"))
    table = join_tables([first, dates], None, Notes())
    assert (table["date"].count(), table["date_2"].tolist()) == (3, list("5678"))
    with pytest.raises(InputError, match="differ in date"):
        join_tables([first, dates], None, Notes(), used=["Date"])
    sample = select_sample(first, target="y", participants=dates)
    assert sample.everyone["date"].count() == 3
    assert "p0" in next(iter(sample.notes))
    assert "p0" not in without_names(next(iter(sample.notes)))


def test_a_sidecar_that_cannot_be_read_is_not_an_absent_one(tmp_path, monkeypatch):
    (tmp_path / "people.json").write_text('{"sex": {"Levels": {"1": "male", "2": "female"}')
    assert read(tmp_path, CLEAN)["sex"].tolist() == ["female", "male"]
    with pytest.raises(InputError, match="people.json may explain the codes of sex"):
        read(tmp_path, "participant_id,sex\na,1\nb,2\n")

    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Path, "read_bytes", fail)
    monkeypatch.setattr(zipfile, "ZipFile", fail)
    (tmp_path / "people.xlsx").touch()
    for name in ("people.csv", "people.xlsx"):
        with pytest.raises(OSError, match="Input/output"):
            read_participants(tmp_path / name)


def test_a_table_beyond_the_limits_is_refused_with_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 12)
    monkeypatch.setattr(cells, "MAX_DIFFERENT_VALUES", 9)
    assert len(read(tmp_path, "id,a,b\n1,x,x\n2,x,x\n3,x,x\n4,x,x\n" + ",,\n" * 99)) == 4
    # The last row is faulty, which shows that the size is checked before the rows are parsed.
    with pytest.raises(InputError, match="61 rows of 3 columns; the limit is 12 cells.*usecols"):
        read(tmp_path, "id,a,b\n" + "1,x,x\n" * 60 + "2,x,x,x\n")
    with pytest.raises(InputError, match="7 rows of 2 columns"):
        read_participants(frame(a=list("xxxxxxx")))
    with pytest.raises(InputError, match="9 different values"):
        read_participants(frame(a=list("abcdef")))
    with pytest.raises(InputError, match="joined with the data frame has 5 rows of 3 columns"):
        join_tables([frame(a=list("xxxxx")), frame(b=["x"])], None, Notes())
