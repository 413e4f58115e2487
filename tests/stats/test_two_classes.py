"""Scores of two classes against scikit-learn, and their intervals against simulation."""

from functools import partial

import numpy as np
import pytest
from naive_models import mean_over_sites
from numpy.random import default_rng
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score, roc_auc_score

from neurotrait.stats import two_classes
from neurotrait.stats.intervals import People
from neurotrait.stats.permutations import permute_labels


def separate_test_set(truth):
    return People(truth, np.arange(len(truth)), cross_validated=False)


@pytest.fixture
def truth():
    return default_rng(0).random(50) < 0.3


@pytest.fixture
def scores(truth):
    """Four models' scores, many of them tied."""
    return (truth - 0.5 + default_rng(1).standard_normal((4, 50))).round(1)


def test_balanced_accuracy_equals_scikit_learn(truth, scores):
    rng = default_rng(2)
    labellings = np.array([truth, rng.permutation(truth), rng.random(50) < 0.8])
    table = two_classes.balanced_accuracies(labellings, scores > 0)
    assert table.shape == (4, 3)
    for row, predicted in zip(table, scores > 0, strict=True):
        expected = [balanced_accuracy_score(labels, predicted) for labels in labellings]
        np.testing.assert_allclose(row, expected)
        assert two_classes.balanced_accuracy(truth, predicted) == pytest.approx(expected[0])


def test_balanced_accuracy_from_counts_equals_scikit_learn(truth, scores):
    predicted = scores[0] > 0
    true_negatives, true_positives = confusion_matrix(truth, predicted).diagonal()
    counts = two_classes.Confusion(true_positives, truth.sum(), true_negatives, (~truth).sum())
    assert counts.balanced_accuracy == pytest.approx(balanced_accuracy_score(truth, predicted))


def test_estimates_from_shares_of_votes_are_the_means_of_scikit_learns_scores(truth, scores):
    people = separate_test_set(truth)
    votes = scores > 0
    shares = votes.mean(0)
    accuracies = [balanced_accuracy_score(truth, predicted) for predicted in votes]
    accuracy = two_classes.estimate_balanced_accuracy(people, shares)
    assert accuracy.value == pytest.approx(np.mean(accuracies))
    for label in (True, False):
        recalls = [recall_score(truth, predicted, pos_label=label) for predicted in votes]
        recall = two_classes.estimate_recall(people, shares, label)
        assert recall.value == pytest.approx(np.mean(recalls))
    aucs = [roc_auc_score(truth, row) for row in scores]
    assert two_classes.estimate_auc(people, scores).value == pytest.approx(np.mean(aucs))
    advantage = two_classes.estimate_advantage(people, shares, 1.0 * votes[0])
    assert advantage.value == pytest.approx(np.mean(accuracies) - accuracies[0])


def test_one_class_has_no_estimate(scores):
    people = separate_test_set(np.ones(50, bool))
    assert np.isnan(two_classes.estimate_balanced_accuracy(people, scores[0] > 0).value)
    assert np.isnan(two_classes.estimate_auc(people, scores).value)


@pytest.fixture
def sites(truth):
    """Three sites of unlike sizes and mixes, and a fourth that has only negative people."""
    sites = np.repeat([7, 3, 12], [10, 15, 25])
    sites[np.flatnonzero(~truth)[-6:]] = 5
    return sites


def test_scores_within_sites_equal_a_loop_over_the_sites(truth, scores, sites):
    scores = scores + 0.2 * (sites - 7)
    votes = scores > 0
    people = separate_test_set(truth).within(sites)

    def expected(measure, outputs):
        return np.array([mean_over_sites(measure, truth, row, sites) for row in outputs])

    accuracies = expected(balanced_accuracy_score, votes)
    accuracy = two_classes.estimate_balanced_accuracy(people, votes.mean(0))
    assert accuracy.value == pytest.approx(accuracies.mean())
    assert accuracy.centre == pytest.approx(accuracy.value, abs=0.05)
    assert two_classes.balanced_accuracy(truth, votes.mean(0)) != pytest.approx(accuracy.value)
    for label, by_model in zip((True, False), two_classes.recalls(people, votes), strict=True):
        recalls = expected(partial(recall_score, pos_label=label), votes)
        np.testing.assert_allclose(by_model, recalls)
        recall = two_classes.estimate_recall(people, votes.mean(0), label)
        assert recall.value == pytest.approx(recalls.mean())
    auc = two_classes.estimate_auc(people, scores)
    assert auc.value == pytest.approx(expected(roc_auc_score, scores).mean())
    advantage = two_classes.estimate_advantage(people, 1.0 * votes[1], 1.0 * votes[0])
    assert advantage.value == pytest.approx(accuracies[1] - accuracies[0])


def test_permuted_scores_within_sites_are_exact_and_so_are_their_ties(truth, scores, sites):
    """Rounding must not put a permutation just under an equal observed score."""
    labellings = permute_labels(truth, np.arange(50), sites, 300, default_rng(0))
    votes = scores > 0
    table = two_classes.balanced_accuracies(labellings, votes, sites)
    expected = mean_over_sites(balanced_accuracy_score, labellings[1], votes[2], sites)
    assert table[2, 1] == pytest.approx(expected)
    for row, predicted in zip(table, votes, strict=True):
        # Every site keeps its mix, so the true positives alone decide the score.
        assert len(set(row)) == len(set(labellings.astype(int) @ predicted))
    by_site_alone = np.array([sites == 3, sites > 4, sites > 0])
    assert (two_classes.balanced_accuracies(labellings, by_site_alone, sites) == 0.5).all()


def test_people_are_scored_over_everyone_unless_sites_allow_a_comparison(truth, sites):
    people = separate_test_set(truth)
    assert people.within(np.zeros(50, int)).blocks is None
    assert people.within(truth.astype(int)).blocks is None
    assert people.within(sites).take(np.arange(8, 12)).blocks.tolist() == sites[8:12].tolist()


def test_the_error_within_sites_equals_the_spread_of_new_samples():
    rng = default_rng(0)
    sites = np.repeat([0, 1, 2], 200)
    truth = np.arange(600) % 200 < np.array([20, 100, 170])[sites]
    people = separate_test_set(truth).within(sites)
    predictions = truth == (rng.random((2000, 600)) < 0.7)
    spread = two_classes.balanced_accuracies(truth[None], predictions, sites).std()
    estimates = [two_classes.estimate_balanced_accuracy(people, 1.0 * p) for p in predictions[:20]]
    assert np.mean([estimate.error for estimate in estimates]) == pytest.approx(spread, rel=0.06)


def test_errors_equal_the_bootstrap():
    rng = default_rng(0)
    truth = np.arange(600) < 200
    people = separate_test_set(truth)
    scores = truth + rng.standard_normal(600)
    worse_scores = scores + rng.standard_normal(600)
    positives = rng.integers(200, size=(800, 200))
    negatives = rng.integers(200, 600, (800, 400))

    aucs = stats.mannwhitneyu(scores[positives], scores[negatives], axis=1).statistic / (200 * 400)
    auc = two_classes.estimate_auc(people, scores[None])
    assert auc.error == pytest.approx(aucs.std(), rel=0.08)

    predicted, worse = 1.0 * (scores > 0.5), 1.0 * (worse_scores > 0.5)
    gains = 1.0 * (predicted == truth) - 1.0 * (worse == truth)
    advantages = (gains[positives].mean(1) + gains[negatives].mean(1)) / 2
    advantage = two_classes.estimate_advantage(people, predicted, worse)
    assert advantage.error == pytest.approx(advantages.std(), rel=0.08)


def nearest_mean_predictions(features, labels, rng):
    """Predict each person's class by the nearer class mean, in five folds."""
    folds = rng.permuted(np.arange(len(labels)).reshape(-1, 5) % 5, axis=1).ravel()
    predicted = np.zeros(len(labels))
    for fold in range(5):
        test = folds == fold
        positive_mean = features[~test & labels].mean(0)
        negative_mean = features[~test & ~labels].mean(0)
        from_middle = features[test] - (positive_mean + negative_mean) / 2
        predicted[test] = from_middle @ (positive_mean - negative_mean) > 0
    return predicted


@pytest.mark.parametrize(("n_positive", "effect"), [(40, 0.0), (20, 0.0), (40, 0.25), (40, 0.6)])
def test_cross_validated_interval_covers_the_mean_score(n_positive, effect):
    rng = default_rng(0)
    labels = np.arange(80) < n_positive
    people = People(labels, np.arange(80), cross_validated=True)
    accuracies, intervals = [], []
    for _ in range(300):
        features = rng.standard_normal((80, 20)) + effect * labels[:, None]
        shares = np.mean([nearest_mean_predictions(features, labels, rng) for _ in range(3)], 0)
        accuracies.append((shares[labels].mean() + 1 - shares[~labels].mean()) / 2)
        intervals.append(two_classes.estimate_balanced_accuracy(people, shares).interval())
    low, high = np.transpose(intervals)
    mean_accuracy = np.mean(accuracies)
    assert np.mean((low <= mean_accuracy) & (mean_accuracy <= high)) >= 0.93
    narrowest_possible = 2 * 1.96 * np.std(accuracies)
    assert np.mean(high - low) < 1.7 * narrowest_possible


def test_repeating_rows_does_not_narrow_the_interval():
    truth = np.arange(30) < 10
    is_right = default_rng(0).random(30) < 0.7
    predicted = 1.0 * (truth == is_right)
    once = two_classes.estimate_balanced_accuracy(separate_test_set(truth), predicted)
    rows = np.arange(30).repeat(10)
    repeated = separate_test_set(truth).take(rows)
    assert two_classes.estimate_balanced_accuracy(repeated, predicted[rows]) == pytest.approx(once)
