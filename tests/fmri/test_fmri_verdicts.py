"""The verdicts of fMRI studies, their test cohorts and their audits, on planted causes."""

from itertools import count

import numpy as np
import pytest
from naive_models import mean_over_sites
from planted_parcels import (
    IS_PATIENT,
    MEAN_FD,
    MOTION,
    N_PEOPLE,
    ONE_CLASS_EACH,
    QUICK,
    SIGN,
    UNEVEN_SITES,
    prepare_planted,
)
from sklearn.metrics import balanced_accuracy_score
from study_helpers import no_reports, significant, verdict_of

import neurotrait
from neurotrait import fmri


@pytest.fixture(autouse=True)
def _no_pages():
    with no_reports():
        yield


@pytest.fixture
def planted(tmp_path):
    seeds = count()

    def prepare(name, *effects, **columns):
        return prepare_planted(tmp_path / name, next(seeds), *effects, **columns)

    return prepare


@pytest.fixture
def run(tmp_path):
    numbers = count()

    def study(cohort, **options):
        return fmri.study(cohort, out=tmp_path / f"study-{next(numbers)}", **QUICK | options)

    return study


def audited(study, **options):
    out = study.path.with_name(f"{study.name}-audit")
    return neurotrait.audit(study, out=out, overwrite=True, **options).summary


def test_motion_alone_is_confounded_and_noise_is_not_detected(planted, run):
    cohort = planted("moving", MOTION, mean_fd=MEAN_FD)
    study = run(cohort)
    assert verdict_of(study.summary) == ("confounded", ["mean_fd"], [])
    assert study.parcels["confounded_by"].fillna("").tolist() == ["mean_fd"] * 3 + [""] * 3
    assert verdict_of(audited(study)) == ("confounded", ["mean_fd"], [])
    assert verdict_of(run(cohort, parcels="4-6").summary) == ("not_detected", [], [])
    assert run(cohort, adjust="mean_fd").summary["n_significant"] == 0


def test_parcels_that_read_motion_are_marked_beside_those_with_a_true_effect(planted, run):
    study = run(planted("both", SIGN, MOTION, mean_fd=MEAN_FD, severity=9 + 4 * SIGN + MEAN_FD))
    assert verdict_of(study.summary) == ("detected", [], ["severity"])
    assert significant(study.parcels) == [1, 2, 3, 4, 5, 6]
    assert study.parcels["confounded_by"].fillna("").tolist() == [""] * 3 + ["mean_fd"] * 3
    assert study.summary["n_confounded"] == 3


def test_another_model_that_reads_motion_is_marked_but_does_not_decide(planted, run):
    cohort = planted("both", SIGN, 2 * MOTION, mean_fd=MEAN_FD)
    study = run(cohort, parcels="1-3", models="tangent")
    assert verdict_of(study.summary) == ("detected", [], [])
    tests = study.table("confounds")
    assert tests.query("leans")[["confound", "model"]].to_numpy().tolist() == [
        ["mean_fd", "tangent"]
    ]


def test_uneven_sites_alone_are_confounded_by_default(planted, run):
    offsets = np.where(UNEVEN_SITES == "Lyon", 1.5, -1.5)
    cohort = planted("sites", offsets, offsets, site=UNEVEN_SITES)
    study = run(cohort)
    assert study.summary["verdict"] in ("confounded", "not_detected")
    assert study.summary["n_significant"] == 0
    assert study.summary["balanced_accuracy"] == pytest.approx(0.5, abs=0.07)

    unblocked = run(cohort, blocks="none").summary
    assert unblocked["balanced_accuracy"] > 0.75
    assert verdict_of(unblocked) == ("confounded", ["site"], [])


def test_a_true_effect_beside_uneven_sites_is_detected_within_them(planted, run):
    study = run(planted("sites", SIGN, UNEVEN_SITES == "Lyon", site=UNEVEN_SITES), parcels="1-3")
    summary = study.summary
    assert verdict_of(summary) == verdict_of(audited(study)) == ("detected", [], [])
    assert summary["scored_within"] == summary["standardised_within"] == ["site"]
    calls = (study.predictions["score"] > 0).to_numpy().reshape(3, N_PEOPLE)
    within = [mean_over_sites(balanced_accuracy_score, IS_PATIENT, c, UNEVEN_SITES) for c in calls]
    np.testing.assert_allclose(study.parcels["balanced_accuracy"], within, atol=1e-4)
    mean = study.table("models").set_index("model").loc["parcel_mean"]
    pooled = np.mean([balanced_accuracy_score(IS_PATIENT, row) for row in calls])
    assert mean["balanced_accuracy"] == pytest.approx(np.mean(within), abs=1e-4)
    assert mean["pooled"] == pytest.approx(pooled, abs=1e-4)
    assert audited(study)["balanced_accuracy"] == pytest.approx(summary["balanced_accuracy"])


@pytest.mark.parametrize("option", ["blocks", "adjust", "harmonise", "leave_out"])
def test_a_control_that_cannot_be_separated_from_the_target_confounds(planted, run, option):
    study = run(planted("wards", 2 * SIGN, ward=ONE_CLASS_EACH), parcels="1-2", **{option: "ward"})
    for summary in (study.summary, audited(study)):
        assert verdict_of(summary) == ("confounded", ["ward"], [])
        assert (summary["inseparable"], summary["scored_within"]) == (["ward"], [])


def test_a_pool_of_patients_and_of_controls_is_confounded(planted, run, tmp_path):
    members = [planted("clinic", 3, group="patient"), planted("campus", group="control")]
    pool = neurotrait.pool(members, out=tmp_path / "pool")
    summary = run(pool, parcels="1-2").summary
    assert verdict_of(summary) == ("confounded", ["cohort"], [])


def test_too_few_permutations_are_inconclusive(planted, run):
    summary = run(planted("true", SIGN), parcels="1-2", permutations=18).summary
    assert summary["balanced_accuracy"] > 0.8
    assert verdict_of(summary) == ("inconclusive", [], [])
    assert summary["inconclusive_because"] == "too_few_permutations"


def test_each_test_cohort_has_a_verdict_of_its_own(planted, run):
    tests = [
        planted("same", SIGN, SIGN),
        planted("half", SIGN),
        planted("failed"),
        planted("moving", MOTION, MOTION, mean_fd=MEAN_FD),
        planted("shifted", 0.2 * SIGN + 2.5, 0.2 * SIGN + 2.5),
        planted("divided", SIGN, SIGN, site=ONE_CLASS_EACH),
    ]
    study = run(planted("training", SIGN, SIGN), test=tests, parcels="1-4")
    assert verdict_of(study.summary) == ("detected", [], [])
    by_name = {test["name"]: test for test in study.summary["tests"]}
    assert {name: verdict_of(test) for name, test in by_name.items()} == {
        "same": ("detected", [], []),
        "half": ("detected", [], []),
        "failed": ("not_detected", [], []),
        "moving": ("confounded", ["mean_fd"], []),
        "shifted": ("inconclusive", [], []),
        "divided": ("confounded", ["site"], []),
    }
    assert by_name["shifted"]["inconclusive_because"] == "one_class"
    assert [by_name[name]["n_held"] for name in ("same", "half", "failed")] == [4, 3, 0]
    assert by_name["half"]["n_to_hold"] == 4
    assert study.parcels["confounded_by_moving"].eq("mean_fd").all()
    assert study.parcels["confounded_by_same"].isna().all()
    assert study.table("test_confounds").query("explains_all")["cohort"].unique().tolist() == [
        "moving",
        "divided",
    ]


def test_a_test_cohort_is_scored_within_its_own_sites(planted, run):
    offsets = np.where(UNEVEN_SITES == "Lyon", 2, -2)
    elsewhere = planted("elsewhere", offsets, hospital=UNEVEN_SITES)
    study = run(planted("training", SIGN), test=elsewhere, parcels="1-2")
    (test,) = study.summary["tests"]
    assert verdict_of(test) == ("confounded", ["hospital"], [])
    assert test["balanced_accuracy"] == pytest.approx(0.5, abs=0.03)
    assert study.table("models").set_index("model")["pooled_elsewhere"]["parcel_mean"] > 0.75


def test_the_manifest_states_the_selection_and_the_sites(planted, run):
    cohort = planted("sites", site=np.repeat(["Lyon", "Oslo", "Pisa", "Graz"], 30))
    selection = {"where": "site=Lyon,Oslo", "test": cohort, "test_where": "site=Pisa"}
    study = run(cohort, parcels="1-2", permutations=0, **selection)
    options = study.manifest["options"]
    assert (options["where"], options["blocks"]) == (["site=Lyon,Oslo"], "site")
    assert options["test_where"] == {"sites": ["site=Pisa"]}
    assert study.manifest["sites"] == {
        "trained_on": ["Lyon", "Oslo"],
        "held_out": ["Lyon", "Oslo"],
        "tested_on": {"sites": ["Pisa"]},
    }
    assert study.summary["sites"] == {"Lyon": 30, "Oslo": 30}

    table = cohort.participants[["participant_id"]].assign(split=["train"] * 90 + ["test"] * 30)
    split = run(cohort, parcels="1-2", permutations=0, participants=table)
    assert split.manifest["sites"]["trained_on"] == ["Lyon", "Oslo", "Pisa"]
    assert split.manifest["sites"]["held_out"] == ["Graz"]


def test_training_sites_of_one_class_each_keep_the_trait_for_a_mixed_test_set(planted, run):
    is_test = np.arange(N_PEOPLE) >= 80
    columns = {"site": np.where(is_test, "Graz", ONE_CLASS_EACH)}
    columns["split"] = np.where(is_test, "test", "train")
    summary = run(planted("divided", SIGN, **columns), parcels="1-2").summary
    assert verdict_of(summary) == ("detected", [], [])
    assert summary["balanced_accuracy"] > 0.8


def test_an_audit_keeps_its_studys_confounds_and_exemptions(planted, run):
    cohort = planted("moving", MOTION, mean_fd=MEAN_FD, caffeine=MEAN_FD)
    study = run(cohort, parcels="1-2", confound="caffeine", ignore="mean_fd")
    assert verdict_of(audited(study)) == ("confounded", ["caffeine"], [])
    swapped = audited(study, confound="mean_fd", ignore="caffeine")
    assert verdict_of(swapped) == ("confounded", ["mean_fd"], [])


def test_a_site_with_one_class_is_not_levelled(planted, run):
    """Levelling would remove the trait from most of the training people."""
    sites = np.where(np.arange(N_PEOPLE) >= 100, "mixed", np.where(IS_PATIENT, "clinic", "campus"))
    study = run(planted("training", SIGN, site=sites), parcels="1-2")
    assert study.summary["standardised_within"] == ["site"]
    rows = study.predictions
    at_one_class_sites = rows[rows["participant_id"] < "training-100"]
    assert at_one_class_sites["predicted"].eq(at_one_class_sites["truth"]).mean() > 0.85


@pytest.mark.parametrize("effect", [0, 1])
def test_hardly_any_mixed_site_is_never_a_negative_result(planted, run, effect):
    sites = np.where(np.arange(N_PEOPLE) >= 116, "mixed", np.where(IS_PATIENT, "clinic", "campus"))
    summary = run(planted("sites", effect * SIGN, site=sites), parcels="1-2").summary
    assert summary["verdict"] == ("confounded" if effect else "inconclusive")
    assert summary["inconclusive_because"] == (None if effect else "too_few_people")
