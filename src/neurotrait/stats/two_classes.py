"""Scores of predictions of two classes, and their intervals.

A label is True for the positive class. A prediction is True too, or is the share of a person's
predictions that were the positive class.

A score *within blocks* is the weighted mean of the blocks' own scores, so that telling sites apart
earns nothing. A block of P positive and N negative people weighs PN / (P + N), which is how precise
its score is. So a block that lacks a class does not count.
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


class BlockShares(NamedTuple):
    """The mix of the classes in each person's block. Permuting within blocks leaves it as it is."""

    positive: np.ndarray
    """The share of each person's block that is positive."""

    @classmethod
    def of(cls, truth: np.ndarray, blocks: np.ndarray) -> "BlockShares":
        """Count the classes in each block."""
        blocks = np.unique(blocks, return_inverse=True)[1]
        return cls((np.bincount(blocks, truth) / np.bincount(blocks))[blocks])

    def balanced_accuracy(self, true_positives: np.ndarray, by_luck: np.ndarray) -> np.ndarray:
        """Return the score within blocks. `by_luck` sums `positive` over those called positive."""
        total_weight = (self.positive * (1 - self.positive)).sum()
        # Rounding makes equal scores exactly equal, which ties depend on.
        return np.round(0.5 + (true_positives - by_luck) / (2 * total_weight), 10)


def balanced_accuracies(
    labellings: np.ndarray, predicted: np.ndarray, blocks: np.ndarray | None = None
) -> np.ndarray:
    """Score (models, people) predictions against (labellings, people): (models, labellings).

    With `blocks`, the labellings must be permutations within them.
    """
    # Single precision is faster, and exact for counts.
    precision = np.float32 if predicted.dtype == bool else np.float64
    true_positives = (predicted.astype(precision) @ labellings.T.astype(precision)).astype(float)
    if blocks is not None:
        shares = BlockShares.of(labellings[0], blocks)
        return shares.balanced_accuracy(true_positives, (predicted @ shares.positive)[:, None])
    positives = labellings.sum(1)
    negatives = labellings.shape[1] - positives
    false_positives = predicted.sum(1)[:, None] - true_positives
    counts = Confusion(true_positives, positives, negatives - false_positives, negatives)
    return counts.balanced_accuracy


def balanced_accuracy(
    truth: np.ndarray, predicted: np.ndarray, blocks: np.ndarray | None = None
) -> float:
    """Score one prediction for each person."""
    return float(balanced_accuracies(truth[None], predicted[None], blocks)[0, 0])


def share_right(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the share of each person's predictions that were right."""
    return np.where(truth, predicted, 1 - predicted)


def recalls(people: People, predicted: np.ndarray) -> list[np.ndarray]:
    """Return the sensitivities and the specificities of (models, people) predictions."""
    right, weights = share_right(people.truth, predicted), _weights(people)
    if weights is None:
        return [right[:, rows].mean(1) for rows in _classes(people)]
    return [np.average(right[:, rows], 1, weights[rows]) for rows in _classes(people)]


def estimate_balanced_accuracy(people: People, predicted: np.ndarray) -> Estimate:
    """Return the balanced accuracy with its uncertainty, which is unknown without both classes."""
    right = share_right(people.truth, predicted)
    estimate = stratified_mean(right, _classes(people), people, added=1, weights=_weights(people))
    if estimate is UNKNOWN:
        return UNKNOWN
    return estimate._replace(value=balanced_accuracy(people.truth, predicted, people.blocks))


def estimate_recall(people: People, predicted: np.ndarray, label: bool) -> Estimate:
    """Return the sensitivity, or for the label False the specificity."""
    right = share_right(people.truth, predicted)
    return stratified_mean(
        right, [people.truth == label], people, added=2, weights=_weights(people)
    )


def estimate_advantage(people: People, predicted: np.ndarray, other: np.ndarray) -> Estimate:
    """Return one model's balanced accuracy minus another's, in the same people."""
    gain = share_right(people.truth, predicted) - share_right(people.truth, other)
    return stratified_mean(
        gain, _classes(people), people, added=0.5, lowest=-1, weights=_weights(people)
    )


def estimate_auc(people: People, scores: np.ndarray) -> Estimate:
    """Return the mean AUC of (models, people) scores, with DeLong's variance."""
    truth = people.truth
    if truth.all() or not truth.any():
        return UNKNOWN
    blocks = np.zeros(len(truth), int) if people.blocks is None else people.blocks
    rightly_ranked = np.zeros(len(truth))
    for block in np.unique(blocks):
        members = blocks == block
        rightly_ranked[members] = _rightly_ranked(truth[members], scores[:, members])
    # Either class's mean is the whole AUC, so their errors add instead of averaging.
    estimate = stratified_mean(
        rightly_ranked, _classes(people), people, added=0.5, weights=_weights(people)
    )
    return estimate._replace(error=2 * estimate.error)


def _rightly_ranked(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each person, the share of the other class that the scores rank rightly."""
    share_below = ranks(scores.T).mean(1)
    for rows in (truth, ~truth):
        if rows.any() and not rows.all():
            rank_in_class = ranks(scores.T[rows]).mean(1)
            share_below[rows] = (share_below[rows] - rank_in_class) / (~rows).sum()
    return np.where(truth, share_below, 1 - share_below)


def _weights(people: People) -> np.ndarray | None:
    """Weigh each person by the other class's share of their block, to score within blocks."""
    if people.blocks is None:
        return None
    return np.abs(people.truth - BlockShares.of(people.truth, people.blocks).positive)


def _classes(people: People) -> list[np.ndarray]:
    return [people.truth, ~people.truth]
