"""The models beside the parcels', in their cohort, in another, and in a pool of the two."""

import numpy as np
import pandas as pd
import pytest
from naive_models import NaiveSvm, connectomes, logarithms, parcel_row, stacked
from study_helpers import (
    PARCEL_NAMES,
    PLANTED,
    UNTUNED,
    exact_svm,
    is_planted,
    no_reports,
    prepare_series,
    scores_of,
    significant,
    simulate_people,
    with_parcels,
)

import neurotrait
from neurotrait import InputError, fmri

PERMUTED = UNTUNED | {"permutations": 39}
N_HOME = 60
N_AWAY = 30
IS_HOME = np.arange(N_HOME + N_AWAY) < N_HOME
EVERYONE_AT_HOME = np.ones(N_HOME, bool)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    table, series = simulate_people(N_HOME, seed=0)
    return prepare_series(table, series, tmp_path_factory.mktemp("cohorts") / "home")


@pytest.fixture(scope="module")
def away(tmp_path_factory):
    """A cohort with a strong global signal. It lacks parcel 12, and has the others in reverse."""
    table, series = simulate_people(N_AWAY, seed=1, global_signal=2)
    series = with_parcels(series, PARCEL_NAMES[:11][::-1])
    return prepare_series(table, series, tmp_path_factory.mktemp("cohorts") / "away")


@pytest.fixture(scope="module")
def both(home, away):
    """The connectomes of the 11 shared parcels, and the labels, with the home people first."""
    z = np.vstack([connectomes(home, n_parcels=11), connectomes(away)[:, ::-1, ::-1]])
    return z, np.append(is_planted(home), is_planted(away))


@pytest.fixture(scope="module")
def study(home, away, tmp_path_factory):
    extras = {"models": "whole_brain,tangent,stack", "reliability": 2, "learning_curve": True}
    extras["blocks"] = "none"
    with exact_svm():
        return fmri.study(home, test=away, out=tmp_path_factory.mktemp("s"), **PERMUTED, **extras)


@pytest.fixture(scope="module")
def folds(study):
    return study.predictions.query("cohort == 'home' and parcel == 1")["fold"].to_numpy()


@pytest.fixture(scope="module")
def predicted(study, away, tmp_path_factory):
    with exact_svm():
        return neurotrait.predict(study, away, out=tmp_path_factory.mktemp("p") / "p.tsv")


@pytest.fixture(scope="module")
def pool(home, away, tmp_path_factory):
    return neurotrait.pool([home, away], out=tmp_path_factory.mktemp("cohorts") / "pool")


def test_tangent_equals_scipy_and_libsvm(home, study, folds):
    naive = NaiveSvm(logarithms(connectomes(home)), is_planted(home))
    expected = naive.held_out_scores(EVERYONE_AT_HOME, folds, (4, None))
    scores = scores_of(study.table("model_predictions"), "model == 'tangent' and cohort == 'home'")
    np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_stack_equals_a_nested_loop(home, study, folds):
    """With four folds, the inner folds of each are the other three."""
    z, labels = connectomes(home), is_planted(home)
    parcels = [NaiveSvm(parcel_row(z, label), labels) for label in range(1, 13)]
    point = (1, 1 / 11)
    expected = np.full(N_HOME, np.nan)
    for fold in range(1, 5):
        train = folds != fold
        inner_scores = [parcel.held_out_scores(train, folds, point) for parcel in parcels]
        outer_scores = [parcel.scores(train, point)[~train] for parcel in parcels]
        expected[~train] = stacked(inner_scores, labels[train], outer_scores)
    scores = scores_of(study.table("model_predictions"), "model == 'stack' and cohort == 'home'")
    np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_stack_weighs_the_parcels_that_another_cohort_has(home, both, study, folds, predicted):
    """The weights come from the study's held-out scores, and the SVMs are trained again."""
    shared_z, labels = both
    home_scores, away_scores = [], []
    for label in range(1, 12):
        at_home = NaiveSvm(parcel_row(connectomes(home), label), is_planted(home))
        home_scores.append(at_home.held_out_scores(EVERYONE_AT_HOME, folds, (1, 1 / 11)))
        on_shared_parcels = NaiveSvm(parcel_row(shared_z, label), labels)
        away_scores.append(on_shared_parcels.scores(IS_HOME, (1, 1 / 10))[~IS_HOME])
    expected = stacked(home_scores, is_planted(home), away_scores)
    for table in (study.table("model_predictions"), predicted):
        scores = scores_of(table, "model == 'stack' and cohort == 'away'")
        np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_models_are_listed_and_compared_with_the_whole_brain(study):
    models = study.table("models").set_index("model")
    others = ["tangent", "stack", "confounds_only", "parcel_mean"]
    assert list(models.index) == ["whole_brain", *others]
    accuracies = models["balanced_accuracy"]
    gains = accuracies[others] - accuracies["whole_brain"]
    np.testing.assert_allclose(models["difference"][others], gains, atol=1e-6)
    assert accuracies["stack"] > 0.85
    assert accuracies["confounds_only"] < 0.7


def test_predict_repeats_every_models_transfer(study, predicted):
    rows = predicted.query("model != 'parcel'")
    expected = study.table("model_predictions").query("cohort == 'away'")
    assert len(expected) == 3 * N_AWAY
    assert rows["model"].tolist() == expected["model"].tolist()
    np.testing.assert_allclose(rows["score"], expected["score"], atol=1e-3)


def test_no_model_learns_from_the_fold_that_it_scores(home, tmp_path):
    """Left-out sites fix the folds, so one fold's labels can be changed."""
    table = home.participants
    site_numbers = table["site"].map({"a": 1, "b": 2, "c": 3})
    options = UNTUNED | {"target": "label", "positive": "planted", "C": "1,4"}
    options |= {"leave_out": "site", "models": "tangent,stack"}

    def predictions_with(labels, name):
        people = pd.DataFrame({"participant_id": table["participant_id"], "label": labels})
        with no_reports():
            study = fmri.study(home, participants=people, out=tmp_path / name, **options)
        rows = study.table("model_predictions")
        assert (rows["fold"] == np.tile(site_numbers, 3)).all()
        return rows

    other_labels = table["group"].to_numpy()[::-1]
    before = predictions_with(table["group"], "before")
    after = predictions_with(table["group"].mask(table["site"] == "a", other_labels), "after")
    change = (after["score"] - before["score"]).abs()
    largest_change = change.groupby([before["fold"], before["model"]]).max()
    largest_change = largest_change.unstack()
    assert (largest_change.loc[1] <= 1e-6).all()
    assert (largest_change.loc[[2, 3], ["tangent", "stack"]] > 0.1).all(axis=None)


def test_networks_intervals_reliability_and_the_learning_curve(study):
    parcels = study.parcels
    assert (parcels["ci_low"] < parcels["balanced_accuracy"]).all()
    assert (parcels["balanced_accuracy"] < parcels["ci_high"]).all()
    assert (parcels["ci_high"] > 0.5).all()

    networks = study.table("networks").set_index("network")
    means = parcels.groupby("network")["balanced_accuracy"].mean()
    np.testing.assert_allclose(networks["balanced_accuracy"], means[networks.index], atol=1e-6)
    assert networks.query("p_fwe <= 0.05")["n_significant"].to_dict() == {"Default": 3}

    assert study.table("reliability")["r"].mean() > 0.3
    curve = study.table("sample_sizes").query("model == 'tangent'")
    assert curve["n_training"].tolist()[:2] == [45, 22]
    assert curve["balanced_accuracy"].iloc[0] > curve["balanced_accuracy"].iloc[-1]


@pytest.mark.usefixtures("no_figures")
def test_harmonising_equals_scaling_each_cohort_and_rescues_the_transfer(
    home, away, both, study, tmp_path
):
    harmonised = fmri.study(home, test=away, harmonise="cohort", out=tmp_path / "s", **PERMUTED)

    def accuracy_away(result):
        return result.parcels.set_index("parcel")["balanced_accuracy_away"][PLANTED].mean()

    assert accuracy_away(study) < 0.6
    assert accuracy_away(harmonised) > 0.7

    z, labels = both
    naive = NaiveSvm(parcel_row(z, 2), labels, sites=IS_HOME)
    expected = naive.scores(IS_HOME, (1, 1 / 10))[~IS_HOME]
    predicted = neurotrait.predict(harmonised, away, out=tmp_path / "p.tsv")
    for table in (harmonised.predictions, predicted):
        scores = scores_of(table, "cohort == 'away' and parcel == 2")
        np.testing.assert_allclose(scores, expected, atol=0.02)


def test_a_pool_aligns_parcels_and_tells_equal_ids_apart(pool, both):
    expected, _ = both
    np.testing.assert_array_equal(connectomes(pool), expected)
    ids = pool.participants["participant_id"]
    assert ids[[0, 59, 60]].tolist() == ["home_sub-001", "sub-060", "away_sub-001"]


def test_each_member_of_a_pool_can_be_left_out(pool, tmp_path):
    study = fmri.study(pool, leave_out="cohort", harmonise="cohort", out=tmp_path, **PERMUTED)
    assert significant(study.parcels) == PLANTED
    assert set(study.table("confounds")["confound"]) == {"age", "site"}  # not what names the folds
    sizes = study.table("subgroups")[["level", "n"]]
    assert sizes.to_numpy().tolist() == [["away", N_AWAY], ["home", N_HOME]]


@pytest.mark.usefixtures("no_figures")
def test_a_label_that_mostly_tells_a_pools_members_apart_is_no_finding(pool, tmp_path):
    is_exception = np.arange(len(IS_HOME)) % 10 == 0
    people = pool.participants[["participant_id"]].assign(label=~IS_HOME ^ is_exception)
    study = fmri.study(pool, participants=people, out=tmp_path, **PERMUTED | {"target": "label"})
    assert study.summary["scored_within"] == ["site", "cohort"]
    assert study.summary["balanced_accuracy"] == pytest.approx(0.5, abs=0.05)
    assert study.summary["n_significant"] == 0


def test_a_pools_people_are_known_again(home, away, pool, tmp_path):
    with pytest.raises(InputError, match="also in the training set"):
        fmri.study(pool, test=away, out=tmp_path / "refused", **PERMUTED)

    # New scans of the people whose ids the pool had to change.
    rescans = {}
    for row, id_ in enumerate(home.participants["participant_id"][:N_AWAY]):
        noise = np.random.default_rng(row).random((99, 12))
        rescans[id_] = pd.DataFrame(noise, columns=PARCEL_NAMES)
    later = prepare_series(home.participants, rescans, tmp_path / "later")
    with pytest.raises(InputError, match="30 people .* also in the training set"):
        fmri.study(pool, test=later, out=tmp_path / "refused", **PERMUTED)

    copy = prepare_series(*simulate_people(N_HOME, seed=0), tmp_path / "copy")
    with pytest.raises(InputError, match="60 people in common"):
        neurotrait.pool([home, copy], out=tmp_path / "refused")
