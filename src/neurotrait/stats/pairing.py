"""Optimal one-to-one pairing of two classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def optimal_pairs(
    values: np.ndarray, labels: np.ndarray, strata: np.ndarray, calipers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of rows (positive first) and their distances in standard deviations.

    Within each stratum, as many pairs as the calipers (one per column) allow, and among those
    pairings the one with the least total distance.
    """
    spread = values.std(0)
    scaled = values / np.where(spread > 0, spread, 1)
    pairs, distances = [np.empty((0, 2), int)], [np.empty(0)]
    for stratum in np.unique(strata):
        a, b = (np.flatnonzero((strata == stratum) & (labels == side)) for side in (True, False))
        if not (len(a) and len(b)):
            continue
        cost, allowed = cdist(scaled[a], scaled[b]), np.ones((len(a), len(b)), bool)
        for column, caliper in zip(values.T, calipers, strict=True):
            allowed &= np.abs(column[a, None] - column[b]) <= caliper * (1 + 1e-9)
        penalty = 1 + cost.max() * min(cost.shape)
        i, j = linear_sum_assignment(np.where(allowed, cost, penalty))
        pairs.append(np.column_stack([a[i], b[j]])[allowed[i, j]])
        distances.append(cost[i, j][allowed[i, j]])
    return np.concatenate(pairs), np.concatenate(distances)


def standardised_difference(
    values: np.ndarray, labels: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    return (values[labels].mean(0) - values[~labels].mean(0)) / np.where(spread > 0, spread, 1)
