"""Whether a test cohort shows the training cohort's pattern.

Parcels and connections are far from independent, so the p-values come from permuting the test
cohort's labels. The textbook p of the rank correlation is given beside them.
"""

import numpy as np

from neurotrait.fmri.connections import Connections, stacked
from neurotrait.stats.comparisons import correlation, ranks, spearman
from neurotrait.stats.permutations import p_values


def accuracy_maps(trained: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Rank-correlate the training map with the test map; `scores` is parcels by labellings."""
    r, nominal = spearman(trained, scores[:, 0])
    p = _p(correlation(ranks(trained), ranks(scores))) if np.isfinite(r) else np.nan
    return {"accuracy_r": r, "accuracy_p": p, "accuracy_p_nominal": nominal}


def class_differences(
    training: Connections, labels: np.ndarray, test: Connections, labellings: np.ndarray
) -> dict[str, float]:
    """Correlate, over all connections, the two cohorts' differences between class means."""
    # Each difference is a weighted sum of people, so sums over connections serve all labellings.
    n, count, total, square = len(labels), 0, 0.0, 0.0
    sums, products = np.zeros((2, len(test.people)))
    gram = np.zeros((len(test.people),) * 2)
    for block in stacked([training, test], None, test.present):
        ours, theirs = _centred(block[:n]), _centred(block[n:])
        difference = _weights(labels) @ ours
        count, total, square = (
            count + len(difference),
            total + difference.sum(),
            square + difference @ difference,
        )
        sums += theirs.sum(1)
        products += theirs @ difference
        gram += theirs @ theirs.T
    weights = _weights(labellings)
    means = weights @ sums / count
    variances = np.einsum("ij,ij->i", weights @ gram, weights) - count * means**2
    with np.errstate(invalid="ignore", divide="ignore"):
        r = (weights @ products - means * total) / np.sqrt(variances * (square - total**2 / count))
    return {"difference_r": r[0], "difference_p": _p(r)}


def _p(r: np.ndarray) -> float:
    return float(p_values(r[0] - 1e-12, np.nan_to_num(r[1:]))) if len(r) > 1 else np.nan


def _weights(labels: np.ndarray) -> np.ndarray:
    return labels / labels.sum(-1, keepdims=True) - ~labels / (~labels).sum(-1, keepdims=True)


def _centred(values: np.ndarray) -> np.ndarray:
    """Subtract each connection's mean; a missing value counts as that mean."""
    known = np.isfinite(values)
    mean = np.sum(values, 0, float, where=known) / np.maximum(known.sum(0), 1)
    return np.where(known, values - mean, 0.0)
