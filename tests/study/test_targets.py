"""The target with two classes, against scikit-learn."""

import numpy as np
import pytest
import torch
from scipy import special
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from study_helpers import sample_of, text_table

from neurotrait import InputError
from neurotrait.cohorts.selection import select_everyone
from neurotrait.stats.intervals import People
from neurotrait.study.targets import TwoClasses

TARGET = TwoClasses("group", positive="patient", negative="control")
LABELS = np.random.default_rng(0).random(80) < 0.3
PEOPLE = People(LABELS, np.arange(80), cross_validated=False)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def scores(rng):
    """Three runs' scores, with ties. Some are exactly zero, which is the negative class."""
    return (LABELS - 0.5 + rng.standard_normal((3, 80))).round(1)


@pytest.fixture
def features(rng):
    """Six features on unlike scales, which all go with the label."""
    return (rng.standard_normal((80, 6)) + 0.5 * LABELS[:, None]) * np.arange(1, 7)


@pytest.mark.parametrize(
    ("cells", "typed", "positive", "negative"),
    [
        (["male", "female", "female"], None, "female", "male"),
        (["0", "1", "1"], None, "1", "0"),
        (["control", "AD", "AD"], None, "AD", "control"),
        (["AD", "AD", "FTD"], None, "FTD", "AD"),
        (["ad", "AD", "AD", "FTD"], "Ad", "AD", "FTD"),
    ],
)
def test_the_positive_class_is_the_typed_the_usual_or_the_rarer(cells, typed, positive, negative):
    sample = sample_of(text_table(group=cells), positive=typed)
    assert sample.target == TwoClasses("group", positive, negative)
    assert sample.labels.tolist() == [cell.upper() == positive.upper() for cell in cells]
    assert sample.target.values(sample.labels).tolist() == sample.table["group"].tolist()


@pytest.mark.parametrize(
    ("cells", "typed", "message"),
    [
        (["a", "A"], None, "only one class"),
        (["a", "b", "c"], None, "has 3 classes"),
        (["a", "b"], "c", "--positive c: the classes of group are"),
    ],
)
def test_other_than_two_classes_are_refused(cells, typed, message):
    with pytest.raises(InputError, match=message):
        sample_of(text_table(group=cells), positive=typed)


def test_a_test_cohort_is_read_in_the_training_classes():
    everyone = select_everyone(text_table(Group=["PATIENT", "sibling", "Control", "PATIENT"]))
    people, target = TARGET.in_test_cohort(everyone, "Group")
    assert target.labels(people.table).tolist() == [True, False, True]
    assert people.excluded == (("p1", "Group is neither patient nor control"),)
    with pytest.raises(InputError, match="must have both patient and control"):
        TARGET.in_test_cohort(everyone.take(np.array([0, 1])), "Group")


def scikit_learn_measures(scores):
    predicted = scores > 0
    return {
        "balanced_accuracy": metrics.balanced_accuracy_score(LABELS, predicted),
        "accuracy": metrics.accuracy_score(LABELS, predicted),
        "sensitivity": metrics.recall_score(LABELS, predicted),
        "specificity": metrics.recall_score(LABELS, predicted, pos_label=False),
        "auc": metrics.roc_auc_score(LABELS, scores),
    }


def test_measures_equal_scikit_learn(scores):
    assert (scores == 0).any()
    held_out = TARGET.held_out(PEOPLE, scores)
    by_run = [scikit_learn_measures(run) for run in scores]

    table = TARGET.evaluate_runs(held_out)
    for name in ("balanced_accuracy", "accuracy", "sensitivity", "specificity"):
        np.testing.assert_allclose(table[name], [run[name] for run in by_run])
    estimates = TARGET.estimate_all(held_out)
    for name in ("balanced_accuracy", "sensitivity", "specificity", "auc"):
        assert estimates[name].value == pytest.approx(np.mean([run[name] for run in by_run]))
    advantage = TARGET.advantage(held_out.of_runs([0]), held_out.of_runs([1]))
    expected = by_run[0]["balanced_accuracy"] - by_run[1]["balanced_accuracy"]
    assert advantage.value == pytest.approx(expected)


def test_without_scores_there_is_no_auc(scores):
    predictions_only = TARGET.held_out(PEOPLE, scores)._replace(scores=None)
    measures = set(TARGET.estimate_all(predictions_only))
    assert measures == {"balanced_accuracy", "sensitivity", "specificity"}


def test_effects_are_differences_between_class_means(features, rng):
    labellings = np.array([LABELS, rng.permutation(LABELS)])

    def differences(values):
        return [np.nanmean(values[row], 0) - np.nanmean(values[~row], 0) for row in labellings]

    np.testing.assert_allclose(TARGET.effect_weights(labellings) @ features, differences(features))
    features[rng.random(features.shape) < 0.1] = np.nan
    np.testing.assert_allclose(TARGET.effects(labellings, features), differences(features))
    np.testing.assert_allclose(TARGET.effect(LABELS, features), differences(features)[0])


def test_linear_models_equal_scikit_learn(features):
    logistic = LogisticRegression(tol=1e-8).fit(features, LABELS)
    expected = logistic.predict_proba(features)[:, 1]
    np.testing.assert_allclose(TARGET.propensity(features, LABELS), expected, atol=1e-3)

    features[[3, 70], 2] = np.nan
    ridge = RidgeClassifierCV(np.logspace(-2, 6, 17), class_weight="balanced")
    model = make_pipeline(StandardScaler(), SimpleImputer(), ridge).fit(features[:60], LABELS[:60])
    linear_scores = TARGET.linear_scores(features[:60], LABELS[:60], features[60:])
    np.testing.assert_allclose(linear_scores, model.decision_function(features[60:]))


def test_a_networks_losses_equal_scikit_learns_balanced_log_loss(rng):
    outputs = rng.standard_normal((80, 2))
    probabilities = special.softmax(outputs, axis=1)
    balanced = compute_sample_weight("balanced", LABELS)
    expected = metrics.log_loss(LABELS, probabilities, sample_weight=balanced)

    weights = TARGET.loss_weights(LABELS, trained_on=LABELS)
    np.testing.assert_allclose(weights, balanced, rtol=1e-6)
    losses = TARGET.losses(torch.tensor(outputs)[None], torch.tensor(LABELS)[None]).numpy()
    assert np.mean(weights * losses) == pytest.approx(expected)

    log_odds = TARGET.network_scores(torch.tensor(outputs)).numpy()
    np.testing.assert_allclose(special.expit(log_odds), probabilities[:, 1])
    assert TARGET.validation_loss(LABELS, log_odds) == pytest.approx(expected)
