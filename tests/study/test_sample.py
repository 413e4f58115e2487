"""Choosing a study's people and reading their columns, and the sample that comes of it."""

from dataclasses import FrozenInstanceError, fields

import numpy as np
import pandas as pd
import pytest
from study_helpers import SMALLEST, sample_of, text_table

from neurotrait import InputError, fmri
from neurotrait.study.people.choosing import with_given_split

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


@pytest.fixture
def table():
    return text_table(
        group=["patient", "control", "Patient", "control", "patient", "control", None],
        split=["train", "train", "test", "test", "train", "pilot", "train"],
    )


def test_a_sample_cannot_be_changed(table):
    sample = sample_of(table)
    for field in fields(sample):
        with pytest.raises(FrozenInstanceError):
            setattr(sample, field.name, None)


def test_choosing_leaves_the_cohorts_table_whole(table):
    before = table.copy()
    sample = sample_of(table)
    assert sample.table["group"].tolist() == ["patient", "control"] * 3
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(sample.everyone, before)


@pytest.mark.parametrize(
    ("narrow", "kept", "newly_excluded"),
    [
        (lambda sample: sample.take(np.array([3, 0])), ["p3", "p0"], []),
        (lambda sample: sample.without(sample.labels, "ill"), ["p1", "p3", "p5"], [0, 2, 4]),
        (lambda sample: sample.meeting(["split=test"]), ["p2", "p3"], [0, 1, 4, 5]),
        (with_given_split, ["p0", "p1", "p2", "p3", "p4"], [5]),
    ],
)
def test_narrowing_a_sample_leaves_the_original_whole(table, narrow, kept, newly_excluded):
    sample = sample_of(table)
    before = sample.table.copy()
    narrowed = narrow(sample)
    assert narrowed.table["participant_id"].tolist() == kept
    excluded = [f"p{row}" for row in [6, *newly_excluded]]
    assert narrowed.exclusions()["participant_id"].tolist() == excluded
    assert narrowed.target == sample.target

    narrowed.table.loc[:, "group"] = "overwritten"
    pd.testing.assert_frame_equal(sample.table, before)
    assert sample.excluded == (("p6", "group is missing"),)
    assert sample.split is None


def test_replacing_a_column_leaves_the_original_whole(table):
    sample = sample_of(table)
    changed = sample.with_column("group", sample.table["split"])
    assert changed.table["group"].equals(sample.table["split"])
    assert sample.table["group"].tolist() == ["patient", "control"] * 3


def test_groups_must_not_divide_a_person():
    table = text_table(group=list("aabb"), visit=[1, 2, 1, 1]).replace({"p1": "p0"})
    with pytest.raises(InputError, match="--groups visit: the rows of p0 differ"):
        sample_of(table, groups="visit")


@pytest.mark.parametrize("option", ["by", "confound", "leave_out", "harmonise"])
def test_a_table_that_contradicts_any_used_column_is_not_ignored(matrix_cohort, option):
    cohort = matrix_cohort("cohort", ward=np.repeat(["x", "y"], 12))
    table = cohort.people.assign(ward=np.repeat(["y", "x"], 12))
    with pytest.raises(InputError, match="differ in ward"):
        fmri.study(cohort, participants=table, out="study", **SMALLEST | {option: "ward"})


def test_a_table_fills_missing_cells_but_not_those_that_codes_emptied(matrix_cohort):
    known = ["1", "2"] * 11
    codes = "group:1=patient,2=control,9=n/a"
    cohort = matrix_cohort("cohort", group=["9", None, *known], codes=codes)
    table = cohort.people.assign(group=["9", "2", *known])
    study = fmri.study(cohort, participants=table, out="study", **SMALLEST)
    assert study.summary["classes"] == {"patient": 11, "control": 12}


def table_with(column, values):
    """Return a table of 120 people, among whom the column's values repeat."""
    return text_table(group=np.repeat(["a", "b"], 60), **{column: np.resize(values, 120)})


@pytest.mark.parametrize(
    ("column", "typed", "values", "kind"),
    [
        ("site", "site", range(1, 21), "category"),
        ("SITE_CODE", "site_code", [101, 205, 307], "category"),
        ("hospital", "hospital:category", range(1, 21), "category"),
        ("stage", "stage:number", [1, 2, 3], "number"),
        ("age", "age", [8, 9, 10], "number"),
        ("SSAGA_Educ", "SSAGA_Educ", range(11, 18), "number"),
        ("weight", "weight", range(50, 90), "number"),
    ],
)
def test_numbered_sites_are_categories_and_amounts_are_numbers(column, typed, values, kind):
    assert sample_of(table_with(column, values), adjust=[typed]).adjust == {column: kind}


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("practice", range(1, 21)),
        ("referring_site", range(7, 700, 9)),
        ("ward", range(11, 61)),
        ("ethnicity", [1, 2, 5, 9]),
    ],
)
def test_numbers_that_may_be_codes_are_not_adjusted_for_as_a_line(column, values):
    with pytest.raises(InputError, match=f"Write {column}:number or {column}:category"):
        sample_of(table_with(column, values), adjust=[column])


def test_a_confound_of_codes_is_not_tested_as_a_line(matrix_cohort):
    cohort = matrix_cohort("cohort", ward=np.repeat([1, 2, 3], 8))
    with pytest.raises(InputError, match="confound='ward': .* could be amounts"):
        fmri.study(cohort, confound="ward", out="study", **SMALLEST)
    study = fmri.study(cohort, confound="ward:number", out="study", **SMALLEST)
    assert set(study.table("confounds")["confound"]) == {"ward"}
