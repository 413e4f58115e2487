"""Scores of two-class predictions, and their uncertainty."""

from statistics import NormalDist

import numpy as np

# Under cross-validation each person both trains the others' models and is scored by models that
# they trained. On noise that doubles the variance of the mean score.
CROSS_VALIDATION_INFLATION = 2.0


def confusion(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Count along the last axis: true positives, positives, true negatives, negatives."""
    counts = (truth & predicted, truth, ~(truth | predicted), ~truth)
    return np.stack([np.count_nonzero(rows, axis=-1) for rows in counts], axis=-1)


def balanced_accuracy_of(counts: np.ndarray) -> np.ndarray:
    """Score `confusion` counts. One division of integers makes equal scores exactly equal."""
    hits, positives, rejections, negatives = np.moveaxis(counts, -1, 0)
    return (hits * negatives + rejections * positives) / np.maximum(2 * positives * negatives, 1)


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the mean of sensitivity and specificity, along the last axis."""
    return balanced_accuracy_of(confusion(*np.broadcast_arrays(truth, predicted)))


def fixed_scores(labellings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Score each row of `predicted` against each labelling: (models, labellings)."""
    hits = np.rint(predicted.astype(np.float32) @ labellings.T.astype(np.float32)).astype(int)
    positives = labellings.sum(1)
    negatives = labellings.shape[1] - positives
    rejections = negatives - (predicted.sum(1)[:, None] - hits)
    return balanced_accuracy_of(
        np.stack(np.broadcast_arrays(hits, positives, rejections, negatives), -1)
    )


def standard_error(values: np.ndarray) -> float | None:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None


def interval(
    truth: np.ndarray, correct: np.ndarray, units: np.ndarray, *, cross_validated: bool
) -> tuple[float, float]:
    """Return a 95% interval over people for balanced accuracy.

    `correct` is each row's share of right predictions, over seeds. Rows of one unit count as one
    draw. As in Agresti and Caffo's interval, each class gets made-up right and wrong people, so
    that a small or perfect sample does not give a width of zero.
    """
    inflation = CROSS_VALIDATION_INFLATION if cross_validated else 1.0
    units = np.unique(units, return_inverse=True)[1]
    estimate = centre = variance = 0.0
    deviations = np.zeros(len(truth))
    for rows in (truth, ~truth):
        made_up = inflation * rows.sum() / len(np.unique(units[rows]))
        size = rows.sum() + 2 * made_up
        recall = (correct[rows].sum() + made_up) / size
        deviations[rows] = (correct[rows] - recall) / size / 2
        variance += made_up**2 / inflation * (recall**2 + (1 - recall) ** 2) / size**2 / 4
        centre += recall / 2
        estimate += correct[rows].mean() / 2
    variance += np.sum(np.bincount(units, deviations) ** 2)
    half = NormalDist().inv_cdf(0.975) * np.sqrt(inflation * variance)
    low, high = min(centre - half, estimate), max(centre + half, estimate)
    return float(max(low, 0)), float(min(high, 1))
