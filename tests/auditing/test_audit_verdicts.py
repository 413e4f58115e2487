"""An audit's verdict on predictions whose cause was planted."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from naive_models import mean_over_sites
from planted_predictions import (
    HIGHER_IF_ILL,
    IS_ILL,
    N_PEOPLE,
    SIGN,
    TRUE_EFFECT,
    UNEVEN_SITES,
    dates,
    noise,
    predictions,
)
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from study_helpers import no_reports, verdict_of

import neurotrait
from neurotrait import InputError


@pytest.fixture
def audit(tmp_path):
    numbers = count()

    def without_page(table, **options):
        with no_reports():
            return neurotrait.audit(table, out=tmp_path / str(next(numbers)), **options)

    return without_page


def test_a_true_effect_is_detected_and_noise_is_not(audit):
    found = audit(predictions(TRUE_EFFECT)).summary
    assert verdict_of(found) == ("detected", [], [])
    assert found["nuisance"] == {"age": "age", "sex": "sex"}
    assert found["inconclusive_because"] is None
    assert verdict_of(audit(predictions(noise(5))).summary) == ("not_detected", [], [])


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("mean_fd", 0.2 * np.exp(0.4 * HIGHER_IF_ILL)),
        ("eTIV", 1500 + 120 * HIGHER_IF_ILL),
        ("interview_age", 400 + 60 * HIGHER_IF_ILL),
    ],
)
def test_a_model_that_reads_only_a_nuisance_variable_is_confounded(audit, column, values):
    study = audit(predictions(HIGHER_IF_ILL, **{column: values}))
    assert verdict_of(study.summary) == ("confounded", [column], [])
    assert not study.summary["only_together"]
    row = study.table("confounds").set_index("confound").loc[column]
    assert row["share"] == pytest.approx(1, abs=0.1)


def test_a_column_that_gives_every_prediction_away_is_still_a_confound(audit):
    table = predictions(HIGHER_IF_ILL)
    table["head_size"] = 55 + table["score"]
    table["skull"] = 7 + table["score"]
    table["prob_abnormal"] = 1 / (1 + np.exp(-table["score"]))
    assert verdict_of(audit(table).summary) == ("confounded", ["head_size"], ["skull"])


def test_a_true_effect_outlasts_motion_that_the_model_also_reads(audit):
    study = audit(predictions(TRUE_EFFECT + HIGHER_IF_ILL, mean_fd=1 + 0.1 * HIGHER_IF_ILL))
    assert verdict_of(study.summary) == ("detected", [], [])
    assert study.table("confounds").query("leans")["confound"].tolist() == ["mean_fd"]


def test_a_symptom_score_leaves_a_true_effect_detected(audit):
    study = audit(predictions(TRUE_EFFECT, severity=20 + 6 * SIGN + noise(5)))
    assert verdict_of(study.summary) == ("detected", [], ["severity"])


def test_naming_a_column_lets_it_decide_and_ignoring_one_exempts_it(audit):
    table = predictions(HIGHER_IF_ILL, caffeine=100 + 20 * HIGHER_IF_ILL)
    assert verdict_of(audit(table).summary) == ("detected", [], ["caffeine"])
    named = audit(table, confound="caffeine").summary
    assert verdict_of(named) == ("confounded", ["caffeine"], [])
    assert named["nuisance"] == {"age": "age", "sex": "sex", "caffeine": "named"}

    ignored = audit(table.rename(columns={"caffeine": "mean_fd"}), ignore="MEAN_FD")
    assert verdict_of(ignored.summary) == ("detected", [], [])
    assert ignored.summary["ignored"] == ["mean_fd"]
    assert "mean_fd" not in set(ignored.table("confounds")["confound"])
    with pytest.raises(InputError, match="given to both"):
        audit(table, confound="age", ignore="age")


def test_two_artefacts_can_account_together_for_what_neither_does_alone(audit):
    size = 0.7 * SIGN + noise(6)
    table = predictions(HIGHER_IF_ILL + size, mean_fd=1 + 0.1 * HIGHER_IF_ILL, icv=1500 + 90 * size)
    summary = audit(table).summary
    assert verdict_of(summary) == ("confounded", ["mean_fd", "icv"], [])
    assert summary["only_together"]

    renamed = audit(table.rename(columns={"mean_fd": "a + b"}), confound="a + b").summary
    assert set(renamed["confounded_by"]) == {"a + b", "icv"}


def test_the_day_of_recording_confounds_whether_it_acts_by_batch_or_by_drift(audit):
    batches = np.argsort(np.argsort(HIGHER_IF_ILL)) // 20
    shuffled_days = np.random.default_rng(0).permutation(15)[batches]
    by_batch = audit(predictions(batches - 7.0, visit=dates(shuffled_days)))
    assert verdict_of(by_batch.summary) == ("confounded", ["visit"], [])

    days = (400 * HIGHER_IF_ILL).round()
    by_drift = audit(predictions(HIGHER_IF_ILL, visit=dates(days), birth_date=dates(days - 9000)))
    assert verdict_of(by_drift.summary) == ("confounded", ["visit"], [])
    assert "visit" not in by_drift.participants
    assert set(by_drift.table("confound_means")["confound"]) == {"age"}


def test_telling_sites_apart_is_confounded_by_default(audit):
    table = predictions(np.where(UNEVEN_SITES == "Lyon", 2.0, -2.0), site=UNEVEN_SITES)
    study = audit(table)
    assert verdict_of(study.summary) == ("confounded", ["site"], [])
    assert study.summary["balanced_accuracy"] == 0.5
    assert study.summary["blocks"] == study.manifest["options"]["blocks"] == "site"
    pooled = balanced_accuracy_score(table["truth"], table["predicted"])
    assert study.table("models")["pooled"][0] == pytest.approx(pooled)

    unblocked = audit(table, blocks="none").summary
    assert unblocked["balanced_accuracy"] == pytest.approx(pooled)
    assert verdict_of(unblocked) == ("confounded", ["site"], [])
    assert verdict_of(audit(table, ignore="site").summary) == ("detected", [], [])


def test_a_true_effect_beside_uneven_sites_is_detected_and_scored_within_them(audit):
    sites = np.where(np.arange(N_PEOPLE) < 30, "n/a", UNEVEN_SITES)
    table = predictions(TRUE_EFFECT + (sites == "Lyon"), scanner=sites)
    summary = audit(table).summary
    assert verdict_of(summary) == ("detected", [], [])
    assert (summary["scored_within"], summary["by_default"]) == (["scanner"], ["blocks"])
    assert summary["n_participants"] == N_PEOPLE
    scores = table["score"].to_numpy()
    expected = {
        "balanced_accuracy": mean_over_sites(balanced_accuracy_score, IS_ILL, scores > 0, sites),
        "sensitivity": mean_over_sites(recall_score, IS_ILL, scores > 0, sites),
        "specificity": mean_over_sites(recall_score, ~IS_ILL, scores <= 0, sites),
        "auc": mean_over_sites(roc_auc_score, IS_ILL, scores, sites),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("column", "options"), [("site", {}), ("ward", {"blocks": "ward"})])
def test_blocks_that_each_hold_one_class_cannot_be_separated_from_it(audit, column, options):
    places = {column: np.resize(list("abcd"), N_PEOPLE)}
    summary = audit(predictions(TRUE_EFFECT, **places), **options).summary
    assert verdict_of(summary) == ("confounded", [column], [])
    assert (summary["inseparable"], summary["scored_within"]) == ([column], [])

    on_noise = audit(predictions(noise(5), **places), **options).summary
    assert verdict_of(on_noise) == ("not_detected", [], [])
    assert on_noise["inseparable"] == [column]


def test_a_scanner_that_is_coded_as_the_classes_are_is_no_copy_of_them(audit):
    table = predictions(TRUE_EFFECT, site=np.arange(N_PEOPLE) // 100, scanner=1 * IS_ILL)
    table = table.assign(truth=1 * IS_ILL, diagnosis=1 * IS_ILL, predicted=1 * (table["score"] > 0))
    assert verdict_of(audit(table).summary) == ("confounded", ["scanner"], [])


def test_ages_that_do_not_overlap_cannot_be_separated_from_the_classes(audit):
    summary = audit(predictions(TRUE_EFFECT, age=50 + 20 * SIGN + noise(3))).summary
    assert verdict_of(summary) == ("confounded", ["age"], [])
    assert summary["inseparable"] == ["age"]


def test_families_count_once_unless_that_is_turned_off(audit):
    def width(summary):
        return summary["ci_high"] - summary["ci_low"]

    singles = predictions(TRUE_EFFECT)[:100]
    twins = pd.concat([singles, singles.assign(participant_id="t" + singles["participant_id"])])
    twins["family_id"] = np.tile(np.arange(100), 2)
    by_default = audit(twins).summary
    assert (by_default["groups"], by_default["by_default"]) == ("family_id", ["groups"])
    assert width(by_default) == pytest.approx(width(audit(singles).summary))
    assert width(audit(twins, groups="none").summary) < 0.75 * width(by_default)


@pytest.mark.parametrize("offset", [-2.6, 2.6])
def test_giving_nearly_everyone_one_class_is_inconclusive(audit, offset):
    study = audit(predictions(0.8 * TRUE_EFFECT + offset))
    assert verdict_of(study.summary) == ("inconclusive", [], [])
    assert study.summary["inconclusive_because"] == "one_class"
    assert study.table("models")["one_class"][0]


def test_a_good_model_of_a_rare_class_does_not_give_one_class(audit):
    table = predictions(3 * SIGN)
    table = table[~IS_ILL | (np.arange(N_PEOPLE) < 24)]
    assert table["predicted"].eq("normal").mean() > 0.9
    assert audit(table).summary["verdict"] == "detected"


def test_a_handful_of_people_is_inconclusive_even_if_all_are_right(audit):
    summary = audit(predictions(3 * SIGN)[:6]).summary
    assert summary["balanced_accuracy"] == 1
    assert (summary["verdict"], summary["inconclusive_because"]) == (
        "inconclusive",
        "too_few_people",
    )


def test_a_variable_that_is_known_for_few_people_does_not_decide(audit):
    sizes = np.where(np.arange(N_PEOPLE) < 24, 1500 + 100 * SIGN + noise(5), np.nan)
    study = audit(predictions(TRUE_EFFECT, icv=sizes))
    assert study.table("confounds").set_index("confound")["p_target"]["icv"] <= 0.05
    assert verdict_of(study.summary) == ("detected", [], [])


def test_a_site_column_with_one_name_and_empty_cells_is_controlled(audit):
    is_lyon = UNEVEN_SITES == "Lyon"
    table = predictions(np.where(is_lyon, 2.0, -2.0), site=np.where(is_lyon, "Lyon", None))
    summary = audit(table).summary
    assert verdict_of(summary) == ("confounded", ["site"], [])
    assert (summary["scored_within"], summary["balanced_accuracy"]) == (["site"], 0.5)


# Tables as people write them


@pytest.mark.parametrize("spell", ["{:03.0f}Y".format, lambda age: f"{age // 5 * 5:.0f}-x"])
def test_age_is_a_nuisance_however_it_is_written(audit, spell):
    ages = [spell(age) for age in 50 + 10 * HIGHER_IF_ILL]
    summary = audit(predictions(HIGHER_IF_ILL, age=ages)).summary
    assert verdict_of(summary) == ("confounded", ["age"], [])


def test_a_date_that_stands_for_unknown_is_missing(audit):
    visits = np.r_[["9999-12-31", "0001-01-01"], dates((400 * HIGHER_IF_ILL).round())[2:]]
    summary = audit(predictions(HIGHER_IF_ILL, visit=visits)).summary
    assert verdict_of(summary) == ("confounded", ["visit"], [])


def test_a_sex_classifier_is_not_confounded_by_sex(audit):
    table = predictions(TRUE_EFFECT, sex=np.where(IS_ILL, "2", "1"))
    table = table.replace({"abnormal": "F", "normal": "M"})
    assert verdict_of(audit(table).summary) == ("detected", [], [])


def test_a_record_number_is_no_site(audit):
    table = predictions(TRUE_EFFECT, hospital_number=np.arange(N_PEOPLE), site=UNEVEN_SITES)
    summary = audit(table).summary
    assert (summary["verdict"], summary["blocks"]) == ("detected", "site")


def test_a_scanner_that_is_named_for_only_some_people_is_tested(audit):
    is_new = HIGHER_IF_ILL > 0
    columns = {"site": np.arange(N_PEOPLE) // 100, "scanner": np.where(is_new, "Prisma", None)}
    summary = audit(predictions(np.where(is_new, 1.0, -1.0), **columns)).summary
    assert verdict_of(summary) == ("confounded", ["scanner"], [])


def test_a_variable_that_one_class_lacks_is_not_called_cleared(audit):
    summary = audit(predictions(TRUE_EFFECT, icv=np.where(IS_ILL, noise(5), np.nan))).summary
    assert "icv" not in summary["nuisance"]
    assert any("icv has values for only one class" in note for note in summary["notes"])


def test_a_fault_in_only_some_of_a_persons_rows_confounds(audit):
    is_affected = HIGHER_IF_ILL > 0
    first = predictions(np.where(is_affected, 2.0, -1.0), lead=np.where(is_affected, "off", "on"))
    second = predictions(np.full(N_PEOPLE, -1.0), lead="on")
    table = pd.concat([first.assign(run=1), second.assign(run=2)])
    summary = audit(table, confound="lead", repeats="run").summary
    assert verdict_of(summary) == ("confounded", ["lead"], [])


def test_the_baseline_leaves_out_a_variable_with_very_many_categories(audit, monkeypatch):
    monkeypatch.setattr("neurotrait.study.checks.suite._MOST_IN_BASELINE", 10)
    summary = audit(predictions(TRUE_EFFECT, visit=dates(np.arange(N_PEOPLE) // 20))).summary
    assert "visit" in summary["nuisance"]
    assert summary["checks"]["baseline_columns"] == ["age", "sex", "visit (trend)"]
