"""Joining participants tables, and replacing their codes."""

import json

import pandas as pd
import pytest

from neurotrait import InputError
from neurotrait.notes import Notes
from neurotrait.tables.participants import join_tables


def people(**columns):
    """Return a table of these columns, for the people p0, p1 and so on."""
    table = pd.DataFrame(columns)
    table.insert(0, "participant_id", [f"p{row}" for row in table.index])
    return table


def join(*tables, **options):
    return join_tables(tables, None, Notes(), **options)


def test_a_second_table_fills_missing_cells():
    first = people(sex=["female", None, "male", None], age=["20", "-999", None, "30.5"])
    second = people(Gender=["F", "M", None, "F"], AGE=["-999", "21", "22", "30,50"])
    table = join(first, second[::-1])
    assert list(table) == ["participant_id", "sex", "age"]
    assert table["sex"].tolist() == ["female", "male", "male", "female"]
    assert table["age"].tolist() == ["20", "21", "22", "30.5"]
    assert first["sex"].count() == 2  # the caller's table is left as it was


@pytest.mark.parametrize(
    "second",
    [people(gender=["1", "2", "2"]), people(sex=["F", None, "M"], gender=["F", "M", "M"])],
    ids=["bare codes", "both columns"],
)
def test_sex_and_gender_stay_apart_where_they_are_not_one_column(second):
    table = join(people(sex=["female", None, "male"]), second)
    assert table["sex"].count() == 2
    assert table["gender"].count() == 3


def test_tables_that_disagree_are_not_blended():
    first = people(y=["a", "b", "a", None], date=["1", "2", "3", None])
    with pytest.raises(InputError, match="differ in y for p2"):
        join(first, people(y=list("abbb")))

    other_dates = people(date=list("5678"))
    table = join(first, other_dates)
    assert table["date"].fillna("?").tolist() == list("123?")
    assert table["date_2"].tolist() == list("5678")
    with pytest.raises(InputError, match="differ in date"):
        join(first, other_dates, used=["Date"])


def test_a_sidecar_explains_codes_unless_the_user_does(tmp_path):
    path = tmp_path / "people.tsv"
    path.write_text("participant_id\tSEX\na\t1\nb\t2.0\nc\t2\n")
    sidecar = {"Sex": {"Levels": {"1": "Female", "2": "Male"}}}
    (tmp_path / "people.json").write_text(json.dumps(sidecar))
    assert join(path)["SEX"].tolist() == ["female", "male", "male"]
    assert join(path, codes=["sex:1=M, 2=F"])["SEX"].tolist() == ["male", "female", "female"]


@pytest.mark.parametrize(
    "codes",
    [
        ["gender:1=male,2=female", "DX:1=2,2=1", "dx:-1=n/a"],
        {"sex": {1: "male", 2: "female"}, "dx": {1: 2, 2: 1, -1: None}},
    ],
    ids=["as text", "as a dictionary"],
)
def test_codes_reach_any_column_of_any_table_and_leave_other_values(codes):
    table = join(people(sex=[1, 2, 3]), people(dx=[-1, 2, 1])[::-1], codes=codes)
    assert table.fillna("?").to_numpy().tolist() == [
        ["p0", "male", "?"],
        ["p1", "female", "1"],
        ["p2", "3", "2"],
    ]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ("1=male", "as in SEX:1=male"),
        ("sex:1=male;2=female", "as in SEX:1=male"),
        ("sex:1=,2=female", "as in SEX:1=male"),
        ("sex:1=male,1.0=female", "two meanings"),
        ("sx:1=male", "Did you mean sex"),
        ("sex:3=male,4=female", "no value 3, 4. Its values are 1, 2"),
        ("participant_id:a=b", "ids are not codes"),
    ],
)
def test_mistaken_codes(codes, message):
    with pytest.raises(InputError, match=message):
        join(people(sex=[1, 2]), codes=codes)
