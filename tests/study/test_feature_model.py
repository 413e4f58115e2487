"""A small model that is added to the fMRI table, against a naive loop."""

import numpy as np
import pandas as pd
import pytest
from naive_models import connectomes, standardised
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from study_helpers import (
    PARCEL_NAMES,
    UNTUNED,
    is_planted,
    prepare_series,
    scores_of,
    simulate_people,
    with_parcels,
)

import neurotrait
from neurotrait import fmri
from neurotrait.fmri.features.connections import shared_parcels
from neurotrait.fmri.models import MODELS
from neurotrait.study.feature_model import FeatureModel
from neurotrait.study.models import Features

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")

N_HOME = 48
N_AWAY = 20
OPTIONS = UNTUNED | {"models": "strength", "adjust": "age", "parcels": "2"}


class Strengths(Features):
    """Each parcel's mean connection, in a block of its own."""

    def blocks(self, cohorts, store):
        parcels = shared_parcels(cohorts)
        for parcel in parcels:
            rows = [cohort.between(parcel, parcels[parcels != parcel]) for cohort in cohorts]
            yield np.vstack(rows).mean(1, keepdims=True)


class Strength(FeatureModel):
    """A logistic regression, which would notice features that were not standardised."""

    title = "Strength of the parcels"
    features = Strengths()

    def fit_and_score(self, target, training, labels, others):
        return logistic_regression().fit(training, labels).decision_function(others)


def logistic_regression():
    return LogisticRegression(solver="newton-cholesky", tol=1e-10)


@pytest.fixture(autouse=True)
def added_model(monkeypatch):
    monkeypatch.setitem(MODELS, "strength", f"{__name__}:Strength")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    table, series = simulate_people(N_HOME, seed=0)
    return prepare_series(table, series, tmp_path_factory.mktemp("cohorts") / "home")


@pytest.fixture(scope="module")
def away(tmp_path_factory):
    """A cohort that lacks the last parcel."""
    table, series = simulate_people(N_AWAY, seed=1)
    series = with_parcels(series, PARCEL_NAMES[:11])
    return prepare_series(table, series, tmp_path_factory.mktemp("cohorts") / "away")


def naive_scores(cohorts, train, n_parcels):
    """Fit the model to the people whom `train` marks, and score all of the cohorts' people."""
    people = pd.concat([cohort.participants for cohort in cohorts])
    labels = (people["group"] == "planted").to_numpy()
    strengths = np.nanmean(connectomes(*cohorts, n_parcels=n_parcels), axis=2)
    features = standardised(strengths, train, covariates=people[["age"]])
    return logistic_regression().fit(features[train], labels[train]).decision_function(features)


def check_transfer(study, home, away, trained_at_home):
    """Compare the scores of `away`, as a test cohort and from `predict`, with the naive ones."""
    train = np.append(trained_at_home, np.zeros(N_AWAY, bool))
    expected = naive_scores([home, away], train, n_parcels=11)[N_HOME:]
    predicted = neurotrait.predict(study, away, out="p.tsv")
    for table in (study.table("model_predictions"), predicted):
        scores = scores_of(table, "model == 'strength' and cohort == 'away'")
        np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_an_added_model_equals_a_naive_loop_and_has_its_title(home, away):
    study = fmri.study(home, test=away, out="study", blocks="none", **OPTIONS)
    rows = study.table("model_predictions").query("model == 'strength' and cohort == 'home'")
    expected = np.full(N_HOME, np.nan)
    for fold in range(1, 5):
        in_fold = (rows["fold"] == fold).to_numpy()
        expected[in_fold] = naive_scores([home], ~in_fold, n_parcels=12)[in_fold]
    np.testing.assert_allclose(rows["score"], expected, atol=1e-4)
    check_transfer(study, home, away, trained_at_home=np.ones(N_HOME, bool))

    accuracy = study.table("models").set_index("model").at["strength", "balanced_accuracy"]
    assert accuracy == pytest.approx(balanced_accuracy_score(is_planted(home), expected > 0))
    assert "strength" in set(study.table("confounds")["model"])
    assert study.summary["model_titles"]["strength"] == "Strength of the parcels"
    assert "Strength of the parcels" in study.report.read_text("utf-8")


def test_an_added_model_follows_a_split_column(home, away):
    train = np.arange(N_HOME) % 4 > 0
    people = home.participants.assign(split=np.where(train, "train", "test"))
    study = fmri.study(home, participants=people, test=away, blocks="none", out="study", **OPTIONS)
    scores = scores_of(study.table("model_predictions"), "model == 'strength' and cohort == 'home'")
    np.testing.assert_allclose(scores, naive_scores([home], train, n_parcels=12)[~train], atol=1e-4)
    check_transfer(study, home, away, trained_at_home=train)
