"""What a study controls unasked: sites, families and near copies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from study_helpers import SMALLEST, no_reports

import neurotrait
from neurotrait import InputError, fmri
from neurotrait.fmri.modality import FMRI
from neurotrait.notes import Notes
from neurotrait.study.options import SampleOptions
from neurotrait.study.people.arms import choose_arms

ROWS = np.arange(24)
IDS = [f"p{row:02}" for row in ROWS]
SITES = np.repeat(["Lyon", "Oslo", "Pisa"], 8)
FAMILIES = [f"Smith-{row // 2}" for row in ROWS]


@pytest.fixture(autouse=True)
def _no_pages():
    with no_reports():
        yield


@pytest.fixture
def arms_of(matrix_cohort):
    """Choose the arms of the people p00 to p23, of whom the `copies` are pairs of near copies."""

    def choose(columns, copies=(), **options):
        cohort = matrix_cohort("p", overwrite=True, **columns)
        kind = replace(FMRI, near_copies=lambda *_: copies)
        options = SampleOptions(cohort=cohort.path, target="group", **options)
        return choose_arms(kind, options, [], Notes())

    return choose


@pytest.fixture
def sample_of(arms_of):
    return lambda *arguments, **options: arms_of(*arguments, **options).training.sample


def together(sample):
    """List the ids of each unit that has several."""
    members = sample.table["participant_id"].groupby(sample.units).agg(list)
    return [ids for ids in members if len(ids) > 1]


@pytest.mark.parametrize(
    ("options", "blocks", "groups", "by_default"),
    [
        ({}, "Site_ID", "family_id", ("blocks", "groups")),
        ({"blocks": "none"}, None, "family_id", ("groups",)),
        ({"groups": "None"}, "Site_ID", None, ("blocks",)),
        ({"blocks": "ward", "groups": "ward"}, "ward", "ward", ()),
        ({"ignore": ("site_id", "family_id")}, None, None, ()),
    ],
)
def test_sites_and_families_are_controlled_unless_told_otherwise(
    sample_of, options, blocks, groups, by_default
):
    sample = sample_of({"Site_ID": SITES, "family_id": FAMILIES, "ward": ROWS // 6}, **options)
    assert (sample.blocks, sample.groups, sample.by_default) == (blocks, groups, by_default)


def test_a_single_site_and_a_family_history_control_nothing(sample_of):
    sample = sample_of({"site": SITES, "family": ROWS // 12}, where=("site!=Oslo,Pisa",))
    assert (sample.blocks, sample.groups) == (None, None)
    assert sample_of({"family": ROWS // 12}).groups is None


def test_people_with_no_site_or_family_stay_and_are_not_related(sample_of):
    families = [*FAMILIES[:18], None, None, "n/a", "n/a", "-999", "-999"]
    sample = sample_of({"site": [None] * 4 + list(SITES[4:]), "family": families})
    assert sample.table["participant_id"].tolist() == IDS
    assert together(sample) == [IDS[row : row + 2] for row in range(0, 18, 2)]
    assert np.bincount(sample.block_codes).tolist() == [4, 4, 8, 8]


def test_near_copies_join_families_unless_groups_are_off(sample_of):
    copies = [("p01", "p02"), ("p03", "p23")]
    assert together(sample_of({}, copies)) == [["p01", "p02"], ["p03", "p23"]]
    sample = sample_of({"family": FAMILIES}, copies)
    assert together(sample)[0] == ["p00", "p01", "p02", "p03", "p22", "p23"]
    assert sample.describe().n_near_copies == 4
    assert together(sample_of({"family": FAMILIES}, copies, groups="none")) == []


def test_whoever_is_related_to_a_given_test_set_does_not_train(sample_of):
    columns = {"family": FAMILIES, "split": np.where(ROWS < 15, "train", "test")}
    sample = sample_of(columns, [("p00", "p20")])
    assert sample.exclusions()["participant_id"].tolist() == ["p00", "p01", "p14"]
    assert sample.set_aside.sum() == 9
    with pytest.raises(InputError, match="both the training and the test set"):
        sample_of(columns, groups="family")


def test_a_family_at_two_left_out_sites_stays_at_one(sample_of):
    columns = {"family": FAMILIES, "site": np.repeat(["Lyon", "Oslo", "Pisa"], [7, 9, 8])}
    sample = sample_of(columns, [("p10", "p20")], leave_out="site")
    assert sample.exclusions()["participant_id"].tolist() == ["p07", "p20", "p21"]
    assert sample.table["site"].groupby(sample.units).nunique().max() == 1


def test_a_family_is_not_divided_between_training_and_a_test_cohort(arms_of, tmp_path):
    columns = {"family": FAMILIES, "wave": np.where(ROWS < 15, "first", "second")}
    options = {"where": ("wave=first",), "test": (tmp_path / "p",), "test_where": ("wave=second",)}
    with pytest.raises(InputError, match="1 person whose id, group or data.*p15"):
        arms_of(columns, **options)
    (test,) = arms_of(columns, drop_shared="test", **options).tests
    assert test.sample.table["participant_id"].tolist() == IDS[16:]

    one_twin_each = columns | {"wave": np.resize(["first", "second", "second", "first"], 24)}
    with pytest.raises(InputError, match="12 people whose id, group or data"):
        arms_of(one_twin_each, **options)


def test_a_small_test_cohort_has_the_family_column_of_the_training_one(arms_of, matrix_cohort):
    families = [f"{name} of Lyon" for name in FAMILIES]
    relatives = matrix_cohort("q", count=4, seed=1, Family=["Jones", None, "Li", families[0]])
    with pytest.raises(InputError, match="1 person whose id, group or data.*q03"):
        arms_of({"family": families}, test=(relatives.path,))


def test_people_with_no_family_are_not_shared_with_a_test_cohort(arms_of, tmp_path):
    families = [None, "-999", *FAMILIES[2:22], None, "-999"]
    columns = {"family": families, "wave": np.where(ROWS < 16, "first", "second")}
    options = {"where": ("wave=first",), "test": (tmp_path / "p",), "test_where": ("wave=second",)}
    (test,) = arms_of(columns, **options).tests
    assert len(test.sample.table) == 8


def test_features_are_standardised_only_within_sites_whose_mix_differs(sample_of):
    assert sample_of({"site": SITES}).standardised_within == ()
    uneven = {"site": np.where((ROWS % 2 == 0) ^ (ROWS < 6), "Lyon", "Oslo")}
    assert sample_of(uneven).standardised_within == ("site",)
    assert sample_of(uneven, harmonise="site").standardised_within == ()
    assert sample_of(uneven, blocks="none").standardised_within == ()


def test_people_scanned_twice_under_two_ids_share_a_fold(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(0, 0.2, (30, 20, 20))[np.arange(40) % 30] + rng.normal(0, 0.03, (40, 20, 20))
    ids = [f"p{row:02}" for row in range(40)]
    matrices = dict(zip(ids, np.where(np.eye(20), 1, np.tanh((z + z.mT) / 2)), strict=True))
    table = pd.DataFrame({"participant_id": ids, "group": ["patient", "control"] * 20})
    cohort = fmri.prepare(matrices, participants=table, out=tmp_path / "cohort", jobs=1)

    study = fmri.study(cohort, out=tmp_path / "study", **SMALLEST)
    folds = study.predictions["fold"].to_numpy()[:40]
    assert folds[:10].tolist() == folds[30:].tolist()
    assert study.summary["n_near_copies"] == 20
    assert neurotrait.audit(study, out=tmp_path / "audit").summary["n_near_copies"] == 20


def test_numbers_that_start_again_at_each_site_are_asked_about(sample_of):
    columns = {"site": SITES, "subject_id": ROWS % 8}
    with pytest.raises(InputError, match="subject_id, 67% .* start again at each site"):
        sample_of(columns, leave_out="site")
    assert len(sample_of(columns, leave_out="site", groups="none").table) == 24


def test_a_family_code_that_very_many_share_is_no_family(matrix_cohort):
    families = np.where(np.arange(48) < 16, np.arange(48) // 2 + 1, 0)
    cohort = matrix_cohort("many", count=48, family_id=families)
    options = SampleOptions(cohort=cohort.path, target="group")
    sample = choose_arms(FMRI, options, [], Notes()).training.sample
    assert [len(ids) for ids in together(sample)] == [2] * 8


def test_a_study_of_the_site_does_not_control_for_the_site(matrix_cohort):
    cohort = matrix_cohort("sites", site=ROWS % 2, site_name=np.resize(["Lyon", "Oslo"], 24))
    options = SampleOptions(cohort=cohort.path, target="site")
    sample = choose_arms(FMRI, options, [], Notes()).training.sample
    assert (sample.blocks, sample.inseparable) == (None, ())
