"""Cohorts of earlier formats give a study the measures that they recorded, and no others."""

import pytest

from neurotrait import Cohort
from neurotrait.eeg.features import measured as eeg
from neurotrait.fmri.features import measured as fmri


@pytest.mark.parametrize("version", [1, 2], ids="v{}".format)
@pytest.mark.parametrize(
    ("name", "measured", "columns"),
    [
        ("fmri-cohort", fmri.measured, ["dead_parcels", "coverage", "n_volumes", "mean_fd"]),
        ("eeg-cohort", eeg.measured, ["mains_power", "seconds", "flat_channels"]),
    ],
)
def test_an_old_cohort_has_the_measures_of_its_time(stored, name, measured, columns):
    cohort = Cohort.open(stored / name)
    table = measured(cohort)
    assert list(table) == columns
    assert table.index.equals(cohort.people.index)
    assert table.notna().all(axis=None)
