"""What `fmri prepare` measured reaches a study, row by row."""

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait.fmri.features.measured import measured

pytestmark = pytest.mark.usefixtures("no_figures")


def series_cohort(folder, n_people=6):
    """Person n has 40 + n volumes, and person 1 a dead parcel."""
    rng = np.random.default_rng(0)
    series = {f"s{n}": rng.normal(size=(40 + n, 8)) for n in range(n_people)}
    series["s1"][:, 3] = 0
    table = pd.DataFrame({"participant_id": list(series), "mean_fd": 0.2})
    return neurotrait.fmri.prepare(series, participants=table, out=folder, jobs=1)


def test_the_measures_follow_an_edited_table(tmp_path):
    cohort = series_cohort(tmp_path / "series")
    cohort.people.iloc[[5, 1, 3]].to_csv(cohort.path / "participants.tsv", sep="\t", index=False)
    expected = pd.DataFrame(
        {"dead_parcels": [1.0, 0, 0], "n_volumes": [41.0, 43, 45]}, index=[1, 3, 5]
    )
    pd.testing.assert_frame_equal(measured(neurotrait.Cohort.open(cohort)), expected)


def test_a_pool_has_its_members_measures(tmp_path, matrix_cohort):
    members = [matrix_cohort("matrices", count=4), series_cohort(tmp_path / "series")]
    assert list(measured(members[0])) == ["dead_parcels"]
    table = measured(neurotrait.pool(members, out=tmp_path / "pool", jobs=1))
    assert list(table) == ["dead_parcels", "n_volumes"]
    np.testing.assert_array_equal(table["n_volumes"], [np.nan] * 4 + list(range(40, 46)))
    assert table["dead_parcels"].tolist() == [0] * 5 + [1] + [0] * 4
