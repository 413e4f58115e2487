"""Folds and permutations under groups, blocks, left-out sites and a `split` column."""

import numpy as np
import pandas as pd
import pytest
from study_helpers import UNTUNED, no_reports, sample_of, text_table

from neurotrait import InputError, fmri
from neurotrait.notes import Notes
from neurotrait.study.design.planner import plan_design
from neurotrait.study.design.records import Scheme
from neurotrait.study.people.choosing import with_given_split

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


def test_too_many_folds_names_the_largest_workable_count():
    table = text_table(group=np.resize(["a", "b"], 16), family=np.repeat(np.arange(4), 4))
    sample = sample_of(table, groups="family")
    with pytest.raises(InputError, match="Too few groups for 5 folds.*--folds 4"):
        plan_design(sample, Scheme(n_folds=5, seed=0), Notes())
    assert plan_design(sample, Scheme(n_folds=4, seed=0), Notes()).n_folds == 4


def test_groups_stay_in_one_fold(fmri_cohort):
    options = {"target": "group", "parcels": "2", "permutations": 19, "folds": 4}
    study = fmri.study(fmri_cohort, groups="family", out="study", **options)
    rows = study.predictions.merge(study.participants)
    assert rows.groupby("family")["fold"].nunique().tolist() == [1] * 20
    assert rows["fold"].nunique() == 4
    assert study.parcels["p_fwe"].item() == 0.05


def test_a_family_in_two_sites_cannot_be_left_out(fmri_cohort):
    with pytest.raises(InputError, match="would be in both the training and the test set"):
        fmri.study(fmri_cohort, leave_out="site", groups="family", out="study", **UNTUNED)


def test_blocks_stop_a_site_effect_from_passing_as_the_trait(tmp_path, simulate_series):
    raw, path = simulate_series(tmp_path, count=100)
    table = pd.read_csv(path, sep="\t")
    table["site"] = table["group"]  # the sites differ, and one has mostly cases
    is_exception = np.arange(100) % 8 == 0
    table["trait"] = np.where((table["site"] == "planted") ^ is_exception, "case", "control")
    cohort = fmri.prepare(raw, participants=table, out="cohort")
    options = UNTUNED | {"target": "trait", "permutations": 99, "folds": 5}
    free = fmri.study(cohort, blocks="none", out="free", **options)
    assert free.summary["n_significant"] >= 3
    blocked = fmri.study(cohort, out="blocked", **options)
    assert blocked.summary["n_significant"] == 0


# A `split` column

IS_TEST = np.arange(100) >= 60
# Two in three training people are patients, but only one in ten test people.
IS_PATIENT = np.where(IS_TEST, np.arange(100) % 10 == 0, np.arange(100) % 3 > 0)
UNLIKE_SIDES = {
    "group": np.where(IS_PATIENT, "patient", "control"),
    "split": np.where(IS_TEST, "test", "train"),
    "site": np.resize(["north", "north", "south"], 100),
    "age": np.random.default_rng(0).uniform(20, 70, 100).round(1),
    "family": np.arange(100) // 2,
}


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"blocks": "site"},
        {"harmonise": "site"},
        {"adjust": ["site"]},
        {"adjust": ["age"]},
        {"groups": "family"},
        {"groups": "family", "adjust": ["age"]},
    ],
)
def test_no_label_and_no_fit_crosses_the_split(choices):
    sample = with_given_split(sample_of(text_table(**UNLIKE_SIDES), **choices))
    scheme = Scheme(n_folds=10, seed=0, n_permutations=200, tuned=True)
    design = plan_design(sample, scheme, Notes())
    for side in (IS_TEST, ~IS_TEST):
        labellings = design.labellings[:, side]
        assert set(labellings.sum(1)) == {IS_PATIENT[side].sum()}
        assert len(np.unique(labellings, axis=0)) > 50

    (fit,) = design.fits
    np.testing.assert_array_equal(fit.split.test, IS_TEST)
    np.testing.assert_array_equal(fit.split.seen, ~IS_TEST)
    times_in_inner_training = np.sum([split.train for split in design.inner], axis=0)
    np.testing.assert_array_equal(times_in_inner_training, np.where(IS_TEST, 0, 2))


@pytest.mark.parametrize("choices", [{}, {"adjust": "age"}])
def test_p_values_hold_their_rate_when_the_sides_have_unlike_shares(matrix_cohort, choices):
    """Few test patients make a score vary more, and labels from training would hide that."""
    options = UNTUNED | {"permutations": 199, "models": "none"} | choices
    p_values = []
    with no_reports():
        for seed in range(3):
            cohort = matrix_cohort(f"cohort{seed}", 100, seed, np.zeros((80, 80)), **UNLIKE_SIDES)
            study = fmri.study(cohort, seed=seed, out=f"study{seed}", **options)
            p_values += list(study.parcels["p_uncorrected"])
    assert 0.015 < np.mean(np.less_equal(p_values, 0.05)) < 0.08
    assert 0.45 < np.mean(p_values) < 0.6


@pytest.mark.parametrize(
    ("split", "choices", "message"),
    [
        (
            ["train", "train", "train", "test"],
            {"groups": "none"},
            "The test set in the column split has one class",
        ),
        (
            ["train", "test", "test", "test"],
            {"groups": "none"},
            "The training set in the column split has one",
        ),
        (["train", "test", "test", "train"], {"groups": "family"}, "in both the training and the"),
        (["pilot", "pilot", "test", "test"], {}, "marks a test set, but marks nobody as train"),
    ],
)
def test_a_split_that_cannot_be_followed_is_refused(matrix_cohort, split, choices, message):
    cohort = matrix_cohort("cohort", split=np.resize(split, 24), family=np.arange(24) // 2)
    with pytest.raises(InputError, match=message):
        fmri.study(cohort, out="study", **UNTUNED, **choices)
