"""From a participants table to a sample: its classes, its people and its covariates."""

import re

import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError
from neurotrait.notes import Notes, without_names
from neurotrait.study.checks.columns import NamedColumn
from neurotrait.study.checks.fairness import levels_of
from neurotrait.study.people.choosing import Choice, choose_sample
from neurotrait.study.people.nuisance import nuisance_in_training
from neurotrait.tables.participants import join_tables, read_participants


def people(**columns):
    """Return a table of these columns, for the people p0, p1 and so on."""
    table = pd.DataFrame(columns, dtype="str")
    table.insert(0, "participant_id", [f"p{row}" for row in table.index])
    return table


def choose(table, **choice):
    return choose_sample(table, Choice(**choice), Notes())


def choose_with_notes(table, **choice):
    """Return the sample, and a list of what was noted in choosing it."""
    notes = Notes()
    sample = choose_sample(table, Choice(**choice), notes)
    return sample, list(notes)


def covariates_of(sample):
    return nuisance_in_training(sample).covariates


# The classes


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
    assert choose(people(y=values.split()), target="Y").target.positive == positive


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
    table = read_participants(folder / name / "participants.tsv")
    sample = choose(table, target=expected["sex_column"])
    assert sample.describe().classes == {"female": expected["female"], "male": expected["male"]}
    assert len(sample.excluded) == expected["other"] + expected["missing"]


def test_a_real_table_with_swapped_headers_is_refused(data):
    table = read_participants(data / "imaging/participants/ds003357/participants.tsv")
    with pytest.raises(InputError, match="gender has .* classes"):
        choose(table, target="sex")


def test_spellings_of_sex_are_joined_and_others_are_counted():
    table = read_participants(people(Sex=["F", "female", "Male", "O", "n/a", "w"]))
    sample = choose(table, target="sex")
    assert sample.describe().classes == {"female": 3, "male": 1}
    assert dict(sample.excluded) == {
        "p3": "Sex is 'O', neither female nor male",
        "p4": "Sex is missing",
    }


def test_bare_codes_are_never_taken_for_a_sex():
    table = read_participants(people(SEX=["1", "2.0", "2"]))
    sample, (note,) = choose_with_notes(table, target="sex")
    assert sample.describe().classes == {"1": 1, "2": 2}
    assert "--codes" in note


def test_accents_stored_apart_make_no_other_class():
    table = read_participants(people(site=["Zürich", "Zu\u0308rich", "Oslo"]))
    assert sorted(choose(table, target="site").describe().classes.values()) == [1, 2]


# The people


def test_everyone_left_out_is_named():
    table = people(
        sex=["female", "male", "O", None, "male", "male", "male"],
        age=["1", "2,5", "3", "4", "-9999", "6", "7"],
        site=list("aaaaaba"),
    )
    sample = choose(table, target="sex", adjust=["age"], where=["Site!=B"])
    assert sorted(sample.excluded) == [
        ("p2", "sex is 'O', neither female nor male"),
        ("p3", "sex is missing"),
        ("p4", "age is missing"),
        ("p5", "does not meet a condition on site"),
    ]
    np.testing.assert_array_equal(covariates_of(sample), [[1], [2.5], [7]])


@pytest.mark.parametrize(
    ("choice", "message"),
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
        ({"target": "group", "blocks": "GROUP"}, "remove the target"),
        ({"target": "group", "harmonise": "group"}, "remove the target"),
    ],
)
def test_bad_samples(choice, message):
    table = people(
        group=list("abab"), age=["20", "18-38", "30", "40"], volume=["987", "1,234", "1,100", "950"]
    )
    with pytest.raises(InputError, match=message):
        choose(table, **choice)


def test_a_person_with_a_mixed_or_other_level_is_in_no_subgroup():
    recordings = pd.DataFrame(
        {
            "participant_id": ["a", "a", "b", "c", "d"],
            "sex": ["female", "male", "female", "male", "O"],
            "pathology": ["normal", "normal", "abnormal", "normal", "abnormal"],
        }
    )
    sample = choose(recordings, target="pathology")
    notes = Notes()
    levels = levels_of(sample, NamedColumn("sex", as_category=False), notes)
    assert levels.fillna("?").tolist() == ["?", "female", "male", "?"]
    (note,) = notes
    assert note.endswith("a, d.")


# A second table, given as `participants`


def test_a_second_table_narrows_the_sample_and_adds_columns(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("participant_id,pair\nsub-P3,x\np0,y\nghost,z\n")
    sample = choose(people(y=list("abab")), target="y", participants=path)
    assert sample.table["participant_id"].tolist() == ["p0", "p3"]
    assert sample.table["pair"].tolist() == ["y", "x"]
    assert dict(sample.excluded) == {
        "p1": "not in pairs.csv",
        "p2": "not in pairs.csv",
        "ghost": "in pairs.csv, but not in the cohort",
    }


def test_a_second_table_fills_the_cohorts_missing_cells():
    cohort = people(sex=["female", None, "male", None], age=["20", "-999", None, "30.5"])
    second = people(Gender=["F", "M", None, "F"], AGE=["-999", "21", "22", "30,50"])
    sample, notes = choose_with_notes(
        cohort, target="sex", adjust=["age"], participants=second[::-1]
    )
    assert list(sample.table) == ["participant_id", "sex", "age"]
    assert sample.table["sex"].tolist() == ["female", "male", "male", "female"]
    assert sample.table["age"].tolist() == ["20", "21", "22", "30.5"]
    assert "age had no value for 2 people" in notes[1]
    assert cohort["sex"].count() == 2  # the cohort's table is left as it was


def test_a_second_table_may_not_contradict_the_target():
    cohort = people(sex=["female", None, "male"])
    with pytest.raises(InputError, match="differ in Gender for p2"):
        choose(cohort, target="sex", participants=people(Gender=["F", "M", "F"]))


def test_a_second_table_that_differs_in_an_unused_column_gets_a_note():
    cohort = people(y=["a", "b", "a", None], date=["1", "2", "3", None])
    sample, notes = choose_with_notes(cohort, target="y", participants=people(date=list("5678")))
    assert sample.everyone["date"].fillna("?").tolist() == list("123?")
    assert "p0" in notes[0]
    assert "p0" not in without_names(notes[0])


# The covariates


def test_categories_become_indicators():
    table = people(y=list("abab"), site=["1", "1", "3", "3"])
    sample = choose(table, target="y", adjust=["site:category"])
    np.testing.assert_array_equal(covariates_of(sample), [[1, 0], [1, 0], [0, 1], [0, 1]])


@pytest.mark.parametrize("bound", ["89+", ">89", ">=89"])
def test_a_capped_age_matters_only_when_age_is_used(bound):
    source = people(y=list("xyxy"), age=["20", "30,5", bound, "40"])
    table = read_participants(source)
    sample, (note,) = choose_with_notes(table, target="y")
    assert len(sample.table) == 4
    assert f"mean age leaves them out. This concerns {bound}" in note
    with pytest.raises(InputError, match="of p2 is not a plain number") as refusal:
        choose(table, target="y", adjust=["age"])

    # Both remedies that the message offers must work as they are written.
    codes = re.search(r"--codes '(.+?)'", str(refusal.value))[1]
    decoded = choose(join_tables([source], None, Notes(), codes), target="y", adjust=["age"])
    assert covariates_of(decoded).ravel().tolist() == [20, 30.5, 89, 40]
    condition = re.search(r"--where '(.+?)'", str(refusal.value))[1]
    narrowed = choose(table, target="y", adjust=["age"], where=[condition])
    assert covariates_of(narrowed).ravel().tolist() == [20, 30.5, 40]


def test_a_point_beside_decimal_commas_is_not_guessed():
    table = read_participants(people(y=list("xyxy"), volume=["987,5", "1.234", "9", "8"]))
    with pytest.raises(InputError, match="'1.234' of p1.*thousands"):
        choose(table, target="y", adjust=["volume"])
