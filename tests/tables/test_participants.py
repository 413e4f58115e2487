"""Reading a participants table, as people save it."""

import errno
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from neurotrait import InputError
from neurotrait.notes import Notes
from neurotrait.tables import cells
from neurotrait.tables.delimited import read_tsv, write_tsv
from neurotrait.tables.measures import age_of
from neurotrait.tables.participants import join_tables, read_participants, read_rows

CLEAN = "participant_id\tsex\tsite\n007\tF\tZürich\n008\tM\tn/a\n"


def read(folder, content):
    """Save text or bytes as `people.csv`, and read that file."""
    path = folder / "people.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_participants(path)


def people(**columns):
    """Return a table of these columns, for the people p0, p1 and so on."""
    table = pd.DataFrame(columns, dtype="str")
    table.insert(0, "participant_id", [f"p{row}" for row in table.index])
    return table


SAVED_AS = {
    "semicolons": CLEAN.replace("\t", ";"),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "spaces": CLEAN.replace("\t", "   "),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "empty cells and rows": CLEAN.replace("\n", "\t\r\n\t\t\r\n"),
    "a title": "Participant\n\n" + CLEAN,
    "another name for the ids": CLEAN.replace("participant_id", "Participant ID"),
    "other spellings": CLEAN.replace("F", " female ").replace("M", "Male").replace("n/a", ""),
    "pasted twice": CLEAN + CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_tables_as_people_save_them(tmp_path, way):
    assert read(tmp_path, SAVED_AS[way]).fillna("?").to_dict("list") == {
        "participant_id": ["007", "008"],
        "sex": ["female", "male"],
        "site": ["Zürich", "?"],
    }


def test_a_workbooks_numbers_become_text(tmp_path):
    path = tmp_path / "people.xlsx"
    pd.DataFrame({"Subject": [7, 8], "age": [30.5, None]}).to_excel(path, index=False)
    assert read_participants(path).fillna("?").to_dict("list") == {
        "participant_id": ["7", "8"],
        "age": ["30.5", "?"],
    }


def test_a_workbook_with_notes_a_title_and_empty_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("people")
    sheet.append(["Study 1"])
    sheet.append([])
    sheet.append([" Participant ID", "SEX ", "Age"])
    sheet.append([7, " w", "39,5"])
    sheet.append([])
    sheet.append([8, "M", 40])
    book.save(tmp_path / "P.xlsx")

    table = read_participants(tmp_path / "P.xlsx")
    assert table["participant_id"].tolist() == ["7", "8"]
    assert table["SEX"].tolist() == ["female", "male"]
    assert age_of(table).tolist() == [39.5, 40]


def test_a_data_frame_reads_as_its_file(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("SUB_ID,Sex,age,dx,site\n7, F,30.5,1,a\n,,,,\n8,M,,,N/A\n9,w,0.001,2,b\n")
    frame = pd.read_csv(path)
    for given in (frame, frame.set_index("SUB_ID"), frame.astype({"site": "category"})):
        pd.testing.assert_frame_equal(read_participants(given), read_participants(path))
    pd.testing.assert_frame_equal(frame, pd.read_csv(path))  # the caller's is left as it was
    with pytest.raises(InputError, match="the data frame has no column named participant_id"):
        read_participants(frame.drop(columns="SUB_ID"))


def test_a_table_of_predictions_keeps_every_row(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("Scores\nsex;Subject;score\nF;07;0,5\nF;07;0,5\n\nM;08;n/a\n")
    assert read_rows(str(path)).fillna("?").to_dict("split") == {
        "index": [0, 1, 2],
        "columns": ["participant_id", "sex", "score"],
        "data": [["07", "female", "0,5"], ["07", "female", "0,5"], ["08", "male", "?"]],
    }


def test_real_tables_with_odd_ages(data):
    folder = data / "imaging/participants"
    decimal_commas = read_participants(folder / "ds000244/participants.tsv")
    assert age_of(decimal_commas)[:2].tolist() == [39.5, 32.8]
    an_age_for_each_scan = read_participants(folder / "ds002345/participants.tsv")
    assert np.isnan(age_of(an_age_for_each_scan)[0])  # its cell is `22,23`


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("participant_id,participant_id\na,a\n", "two columns named participant_id"),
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
    ("content", "message"),
    [
        ("name,sex\na,F\n", "no column named participant_id"),
        ("subject,SUB_ID\na,b\n", "ids could be in subject, SUB_ID"),
    ],
)
def test_id_column_is_advised_only_where_that_option_applies(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"{message}.*Name .* participant_id\.$"):
        read(tmp_path, content)
    with pytest.raises(InputError, match=f"{message}.*--id-column"):
        join_tables([tmp_path / "people.csv"], None, Notes())


def test_formulas_stay_text_and_come_back(tmp_path):
    path = tmp_path / "table.tsv"
    table = pd.DataFrame({"=a": ["=1+1", "-3.5", "@x", "'=b", 'a\t"b"', "+"]}, dtype="str")
    write_tsv(table, path)
    assert path.read_text().split("\n")[:4] == ["'=a", "'=1+1", "-3.5", "'@x"]
    pd.testing.assert_frame_equal(read_tsv(path), table)


def test_a_damaged_sidecar_matters_only_if_it_may_explain_codes(tmp_path):
    (tmp_path / "people.json").write_text('{"sex": {"Levels": {"1": "male", "2": "female"}')
    assert read(tmp_path, CLEAN)["sex"].tolist() == ["female", "male"]
    with pytest.raises(InputError, match="people.json may explain the codes of sex"):
        read(tmp_path, "participant_id,sex\na,1\nb,2\n")


def test_a_failing_disk_is_not_blamed_on_the_files(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    (tmp_path / "people.csv").write_text("participant_id,sex\na,1\nb,2\n")
    (tmp_path / "people.json").write_text('{"sex": {"Levels": {"1": "male", "2": "female"}}}')
    (tmp_path / "people.xlsx").touch()
    monkeypatch.setattr(Path, "read_bytes", fail)
    monkeypatch.setattr(zipfile, "ZipFile", fail)
    for name in ("people.csv", "people.xlsx"):
        with pytest.raises(OSError, match="Input/output"):
            read_participants(tmp_path / name)


def test_a_table_beyond_the_limits_is_refused_with_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 12)
    monkeypatch.setattr(cells, "MAX_DIFFERENT_VALUES", 9)
    empty_rows = ",,\n" * 99
    assert len(read(tmp_path, "id,a,b\n1,x,x\n2,x,x\n3,x,x\n4,x,x\n" + empty_rows)) == 4
    # The last row is faulty, which shows that the size is checked before the rows are parsed.
    with pytest.raises(InputError, match="61 rows of 3 columns; the limit is 12 cells.*usecols"):
        read(tmp_path, "id,a,b\n" + "1,x,x\n" * 60 + "2,x,x,x\n")
    with pytest.raises(InputError, match="7 rows of 2 columns"):
        read_participants(people(site=["x"] * 7))
    with pytest.raises(InputError, match="9 different values"):
        read_participants(people(site=list("abcdef")))
    with pytest.raises(InputError, match="joined with the data frame has 5 rows of 3 columns"):
        join_tables([people(site=["x"] * 5), people(scanner=["x"])], None, Notes())
