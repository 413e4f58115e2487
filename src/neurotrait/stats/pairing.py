"""Optimal one-to-one pairing of two classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def optimal_pairs(
    values: np.ndarray,
    labels: np.ndarray,
    strata: np.ndarray,
    calipers: np.ndarray,
    most: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of rows (positive first) and their distances in standard deviations.

    Pairs stay within a stratum and within the calipers (one per column). There are as many as
    that allows, up to `most`, with the least total distance for their number.
    """
    spread = values.std(0)
    scaled = values / np.where(spread > 0, spread, 1)
    problems, ceiling = [], 1.0
    for stratum in np.unique(strata):
        a, b = (np.flatnonzero((strata == stratum) & (labels == side)) for side in (True, False))
        cost = cdist(scaled[a], scaled[b])
        ceiling += cost.max(initial=0) * min(cost.shape)
        for column, caliper in zip(values.T, calipers, strict=True):
            cost[np.abs(column[a, None] - column[b]) > caliper * (1 + 1e-9)] = np.inf
        problems.append((a, b, cost))

    def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Pair optimally when each pair that is not made costs `penalty`."""
        pairs, distances = [], []
        for a, b, cost in problems:
            i, j = linear_sum_assignment(np.minimum(cost, penalty))
            made = cost[i, j] < penalty
            pairs.append(np.column_stack([a[i], b[j]])[made])
            distances.append(cost[i, j][made])
        return np.concatenate(pairs), np.concatenate(distances)

    pairs, distances = solve(ceiling)
    floor = 1e-9
    while most is not None and len(pairs) > most and ceiling > floor * 1.0001:
        penalty = np.sqrt(floor * ceiling)
        fewer = solve(penalty)
        if len(fewer[0]) < most:
            floor = penalty
        else:
            ceiling, (pairs, distances) = penalty, fewer
    kept = np.sort(np.argsort(distances, kind="stable")[:most])
    return pairs[kept], distances[kept]


def standardised_difference(
    values: np.ndarray, labels: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    return (values[labels].mean(0) - values[~labels].mean(0)) / np.where(spread > 0, spread, 1)
