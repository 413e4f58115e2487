"""Training people are recognised in a test cohort by their data, ids, ages and families."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from study_helpers import SMALLEST, no_reports

from neurotrait import InputError, fmri
from neurotrait.cohorts.overlap import _ages_agree

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


class Files:
    """A folder of 30 people's series, and their table, which a test may change."""

    def __init__(self, name, raw, table):
        self.name = name
        self.raw = raw
        self.table = pd.read_csv(table, sep="\t")

    def prepare(self):
        with no_reports():
            return fmri.prepare(self.raw, participants=self.table, out=self.name)

    def give_a_distinctive_id(self):
        """Rename the first person, and drop the ages, so that only this id can link anyone."""
        (self.raw / "sub-001.npy").rename(self.raw / "NYU_0050952.npy")
        self.table = self.table.replace("sub-001", "NYU_0050952").drop(columns="age")


@pytest.fixture
def training(tmp_path, simulate_series):
    return Files("training", *simulate_series(tmp_path / "training-files", count=30, seed=0))


@pytest.fixture
def test(tmp_path, simulate_series):
    """Other people, under the same serial numbers."""
    return Files("test", *simulate_series(tmp_path / "test-files", count=30, seed=1))


def study_of(training, test, **options):
    return fmri.study(training.prepare(), test=test.prepare(), out="study", **SMALLEST, **options)


def test_a_cohort_is_no_test_of_itself(training):
    with pytest.raises(InputError, match="30 people"):
        study_of(training, training)


def test_a_copied_scan_is_the_same_person(training, test):
    (test.raw / "sub-020.npy").write_bytes((training.raw / "sub-007.npy").read_bytes())
    with pytest.raises(InputError, match="1 person.*sub-020"):
        study_of(training, test)


def test_a_distinctive_id_is_the_same_person(training, test):
    training.give_a_distinctive_id()
    test.give_a_distinctive_id()
    with pytest.raises(InputError, match="1 person.*NYU_0050952"):
        study_of(training, test)


def test_new_scans_with_the_same_table_are_the_same_people(training, test):
    test.table = training.table
    with pytest.raises(InputError, match="30 people"):
        study_of(training, test)


def test_a_follow_up_holds_the_same_people(training, test):
    test.table["age"] = training.table["age"] + 3
    with pytest.raises(InputError, match="30 people"):
        study_of(training, test, groups="family")


def test_named_families_are_the_same_families(training, test):
    training.table["family"] = "Hofmann" + training.table["family"] + "x"
    test.table["family"] = training.table["family"]
    with pytest.raises(InputError, match="30 people"):
        study_of(training, test, groups="family")


def test_serial_numbers_alone_link_nobody(training, test):
    training.give_a_distinctive_id()
    assert "treated as different people" in study_of(training, test).summary["notes"][0]


def test_one_cohort_split_by_site_but_not_through_families(fmri_cohort):
    options = SMALLEST | {"test": fmri_cohort, "where": "site=north", "test_where": "site=south"}
    summary = fmri.study(fmri_cohort, out="study", groups="none", **options).summary
    assert summary["n_participants"] == summary["tests"][0]["n_participants"] == 20
    with pytest.raises(InputError, match="family was taken for families"):
        fmri.study(fmri_cohort, out="by-default", **options)
    with pytest.raises(InputError, match="id, group or data"):
        fmri.study(fmri_cohort, out="refused", groups="family", **options)


@pytest.fixture(scope="module")
def abide_series(data):
    files = sorted((data / "fmri/abide/original/rois_cc200").iterdir())[2:]
    return [np.loadtxt(file) for file in files]


@pytest.mark.parametrize(
    ("test_volumes", "first_test_number", "fewest_known"),
    [
        pytest.param(slice(-70, None), 0, 38, id="a second scan under the same serial numbers"),
        pytest.param(slice(4, 70), 100, 30, id="nearly the same scan under other ids"),
    ],
)
def test_the_same_people_are_known_by_their_connectomes(
    abide_series, test_volumes, first_test_number, fewest_known
):
    def prepare(name, volumes, first_number):
        raw = Path(f"{name}-raw")
        raw.mkdir()
        ids = [f"sub-{first_number + row}" for row in range(len(abide_series))]
        for id_, series in zip(ids, abide_series, strict=True):
            np.save(raw / f"{id_}.npy", series[volumes])
        table = pd.DataFrame({"participant_id": ids, "group": np.resize(["x", "y"], len(ids))})
        with no_reports():
            return fmri.prepare(raw, participants=table, out=name, max_dead=1)

    training = prepare("training", slice(70), 0)
    test = prepare("test", test_volumes, first_test_number)
    with pytest.raises(InputError) as refusal:
        fmri.study(training, test=test, out="study", **SMALLEST)
    n_known = int(re.search(r"has (\d+) people whose", str(refusal.value))[1])
    assert n_known >= fewest_known


def ages_agree(training_ages, test_ages):
    """Compare two cohorts whose ids are both 0, 1, 2 and so on."""
    ids = [str(number) for number in range(len(training_ages))]
    return _ages_agree(pd.Series(training_ages, ids), pd.Series(test_ages, ids))


@pytest.mark.parametrize("count", [1, 3, 30, 300])
def test_ages_link_equal_ids_only_beyond_chance(count):
    rng = np.random.default_rng(count)
    for _ in range(20):
        assert not ages_agree(*rng.integers(9, 11, (2, count)).astype(float))
        assert not ages_agree(*rng.uniform(9, 10, (2, count)).round(2))
    children = rng.uniform(9, 10, count).round(2)
    adults = rng.uniform(20, 70, count)
    if count >= 30:
        assert ages_agree(children, children)
        assert ages_agree(adults, adults + rng.uniform(1.5, 2.5, count))
    if count == 300:  # two cohorts that are numbered by age
        assert not ages_agree(np.sort(adults), np.sort(adults + rng.normal(0, 0.2, count)))


def test_unrelated_cohorts_of_one_age_are_other_people(matrix_cohort):
    ids = [f"sub-{number:02}" for number in range(1, 25)]
    ages = np.resize([10, 10, 9], 24)
    other_ages = np.random.default_rng(0).permutation(ages[::-1])
    training = matrix_cohort("training", seed=97, participant_id=ids, age=ages)
    test = matrix_cohort("test", seed=98, participant_id=ids, age=other_ages)
    study = fmri.study(training, test=test, out="study", **SMALLEST)
    assert study.summary["tests"][0]["n_participants"] == 24
