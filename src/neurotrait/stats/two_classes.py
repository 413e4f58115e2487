"""Scores of predictions of two classes, and their intervals.

A label is True for the positive class. A prediction is True too, or is the share of a person's
predictions that were the positive class.
"""

from typing import NamedTuple

import numpy as np

from neurotrait.stats.comparisons import ranks
from neurotrait.stats.intervals import UNKNOWN, Estimate, People, stratified_mean


class Confusion(NamedTuple):
    """Counts of people, as numbers or as arrays that broadcast against each other."""

    true_positives: np.ndarray
    positives: np.ndarray
    true_negatives: np.ndarray
    negatives: np.ndarray

    @property
    def balanced_accuracy(self) -> np.ndarray:
        """The mean of sensitivity and specificity, or 0 if a class is absent."""
        # One division of whole numbers makes equal scores exactly equal, which ties depend on.
        right = self.true_positives * self.negatives + self.true_negatives * self.positives
        return right / np.maximum(2 * self.positives * self.negatives, 1)


def balanced_accuracies(labellings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Score (models, people) predictions against (labellings, people): (models, labellings)."""
    # Single precision is faster, and exact for counts.
    precision = np.float32 if predicted.dtype == bool else np.float64
    true_positives = (predicted.astype(precision) @ labellings.T.astype(precision)).astype(float)
    positives = labellings.sum(1)
    negatives = labellings.shape[1] - positives
    false_positives = predicted.sum(1)[:, None] - true_positives
    counts = Confusion(true_positives, positives, negatives - false_positives, negatives)
    return counts.balanced_accuracy


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Score one prediction for each person."""
    return float(balanced_accuracies(truth[None], predicted[None])[0, 0])


def share_right(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the share of each person's predictions that were right."""
    return np.where(truth, predicted, 1 - predicted)


def estimate_balanced_accuracy(people: People, predicted: np.ndarray) -> Estimate:
    """Return the balanced accuracy with its uncertainty, which is unknown without both classes."""
    right = share_right(people.truth, predicted)
    estimate = stratified_mean(right, _classes(people), people, added=1)
    if estimate is UNKNOWN:
        return UNKNOWN
    return estimate._replace(value=balanced_accuracy(people.truth, predicted))


def estimate_recall(people: People, predicted: np.ndarray, label: bool) -> Estimate:
    """Return the sensitivity, or for the label False the specificity."""
    right = share_right(people.truth, predicted)
    return stratified_mean(right, [people.truth == label], people, added=2)


def estimate_advantage(people: People, predicted: np.ndarray, other: np.ndarray) -> Estimate:
    """Return one model's balanced accuracy minus another's, in the same people."""
    gain = share_right(people.truth, predicted) - share_right(people.truth, other)
    return stratified_mean(gain, _classes(people), people, added=0.5, lowest=-1)


def estimate_auc(people: People, scores: np.ndarray) -> Estimate:
    """Return the mean AUC of (models, people) scores, with DeLong's variance."""
    truth = people.truth
    if truth.all() or not truth.any():
        return UNKNOWN
    # For each person, the share of the other class that has a lower score.
    share_below = ranks(scores.T).mean(1)
    for rows in _classes(people):
        rank_in_class = ranks(scores.T[rows]).mean(1)
        share_below[rows] = (share_below[rows] - rank_in_class) / (~rows).sum()
    rightly_ranked = np.where(truth, share_below, 1 - share_below)
    # Either class's mean is the whole AUC, so their errors add instead of averaging.
    estimate = stratified_mean(rightly_ranked, _classes(people), people, added=0.5)
    return estimate._replace(error=2 * estimate.error)


def balanced_accuracy_within(truth: np.ndarray, predicted: np.ndarray, blocks: np.ndarray) -> float:
    """Average the blocks' balanced accuracies, so that telling the blocks apart earns nothing.

    A block weighs as much as its score is precise, so one that lacks a class does not count.
    """
    positives = np.bincount(blocks, truth)
    negatives = np.bincount(blocks, ~truth)
    right = share_right(truth, predicted)
    counts = Confusion(
        np.bincount(blocks, right * truth),
        positives,
        np.bincount(blocks, right * ~truth),
        negatives,
    )
    weights = positives * negatives / np.maximum(positives + negatives, 1)
    if not weights.any():
        return np.nan
    return float(np.average(counts.balanced_accuracy, weights=weights))


def _classes(people: People) -> list[np.ndarray]:
    return [people.truth, ~people.truth]
