"""Recognising sites, families, dates and the other nuisance columns by name and content."""

import numpy as np
import pandas as pd
import pytest

from neurotrait.tables.measures import days_of, family_column, nuisance_kind, site_column


def table_of(n_people=20, **columns):
    cells = {name: np.resize(values, n_people) for name, values in columns.items()}
    return pd.DataFrame({"participant_id": range(n_people), **cells}).astype("str")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("SITE_ID", "site"),
        ("StudySite", "site"),
        ("site_id_l", "site"),
        ("Scanlog: Scanner", "scanner"),
        ("Hospital", "hospital"),
        ("tumour_site", None),
        ("interview_age", "age"),
        ("age_at_onset", None),
        ("MeanFD", "mean_fd"),
        ("Movement_RelativeRMS_mean", "motion"),
        ("eTIV", "head size"),
        ("FS_IntraCranial_Vol", "head size"),
        ("TIV (ml)", "head size"),
        ("recording_year", "date"),
        ("mmse", None),
    ],
)
def test_a_column_of_numbers_is_known_by_its_name(name, kind):
    assert nuisance_kind(table_of(**{name: [1, 2, 3]}), name) == kind


@pytest.mark.parametrize(
    "spellings",
    [
        ["2020-05-02T09:00:00", "2020-05-02T17:30:00", "2020-05-27T08:00:00"],
        ["02-05-2020 09:00", "02-05-2020 17:30", "27-05-2020 08:00"],
        ["5/2/2020 9:00 AM", "5/2/2020 5:30 PM", "5/27/2020 8:00 AM"],
        ["02.05.20", "2.5.20", "27.05.20"],
        ["02-MAY-2020", "2 May 2020", "27 May 2020"],
    ],
)
def test_dates_are_read_by_the_day(spellings):
    days = days_of(pd.Series([*spellings, None], name="start_time", dtype="str"))
    np.testing.assert_array_equal(days - days[0], [0, 0, 25, np.nan])


def test_a_date_of_birth_is_no_date_of_recording():
    assert nuisance_kind(table_of(birth_date=["1980-01-02"]), "birth_date") is None


def test_the_finest_site_column_is_taken_and_a_constant_one_is_not():
    assert site_column(table_of(site=list("ab"), scanner=list("abcd"))) == "scanner"
    assert site_column(table_of(site=["Lyon", "LYON"])) is None
    assert site_column(table_of(site=["Lyon", "-999"])) == "site"


def test_a_family_column_holds_many_shared_ids():
    assert family_column(table_of(Family_ID=range(10))) == "Family_ID"
    assert family_column(table_of(family=["yes", "no"])) is None
    assert family_column(table_of(family=range(20))) is None
