"""Optimal pairs, against exhaustive searches and SciPy's solver."""

import tracemalloc
from functools import partial
from itertools import permutations

import numpy as np
import pytest
from matching_helpers import shifted_classes
from scipy import optimize, spatial

from neurotrait.matching import pairing
from neurotrait.matching.pairing import optimal_pairs


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("caliper", [np.inf, 0.8])
def test_pairs_equal_an_exhaustive_search(seed, caliper):
    values, labels = shifted_classes(10, 2, 0, case_share=0.4, seed=seed)
    pairs, distances = optimal_pairs(values, labels, np.zeros(10), np.array([caliper, np.inf]))

    distances_by_pairing = []
    for partners in permutations(np.flatnonzero(~labels), 4):
        gaps = values[labels] - values[list(partners)]
        allowed_gaps = gaps[np.abs(gaps[:, 0]) <= caliper]
        distances_by_pairing.append(np.linalg.norm(allowed_gaps / values.std(0), axis=1))
    most_pairs = max(map(len, distances_by_pairing))
    totals = [lengths.sum() for lengths in distances_by_pairing if len(lengths) == most_pairs]
    assert len(pairs) == most_pairs
    assert distances.sum() == pytest.approx(min(totals))


@pytest.mark.parametrize("seed", range(6))
def test_a_set_number_of_pairs_is_the_best_such_set(seed):
    values, labels = shifted_classes(9, 1, 0, case_share=0.4, seed=seed)
    _, distances = optimal_pairs(values, labels, np.zeros(9), np.array([np.inf]), most=2)
    cost = np.abs(values[labels] - values[~labels].T) / values.std()
    totals = [
        cost[cases, controls].sum()
        for cases in permutations(range(4), 2)
        for controls in permutations(range(5), 2)
    ]
    assert distances.sum() == pytest.approx(min(totals))


def scipy_distances(values, labels, caliper):
    """Return the distances of the best pairs that keep to one caliper in every column."""
    forbidden = 1e6
    scaled = values / values.std(0)
    cost = spatial.distance.cdist(scaled[labels], scaled[~labels])
    widest_gaps = spatial.distance.cdist(values[labels], values[~labels], "chebyshev")
    cost[widest_gaps > caliper] = forbidden
    distances = cost[optimize.linear_sum_assignment(cost)]
    return distances[distances < forbidden]


@pytest.mark.parametrize(
    ("n_columns", "case_share", "caliper", "share_kept_in_blocks"),
    [(1, 0.5, np.inf, 1), (2, 0.2, np.inf, 1), (2, 0.5, 0.3, 0.98), (8, 0.5, 9, 1)],
)
def test_whole_strata_equal_scipy_and_blocks_come_close(
    monkeypatch, n_columns, case_share, caliper, share_kept_in_blocks
):
    values, labels = shifted_classes(900, n_columns, 0.3, case_share)
    if n_columns == 1:
        values = values.round(1)  # for many ties
    pair = partial(optimal_pairs, values, labels, np.zeros(900), np.full(n_columns, caliper))
    best = scipy_distances(values, labels, caliper)
    _, whole = pair()
    assert len(whole) == len(best)
    assert whole.sum() == pytest.approx(best.sum())
    _, closest = pair(most=150)

    monkeypatch.setattr(pairing, "_MOST_WORK", 0)
    monkeypatch.setattr(pairing, "_DISTANCES_IN_A_BLOCK", 100**2)
    pairs, in_blocks = pair()
    cases, controls = pairs.T
    assert len(np.unique(pairs)) == pairs.size
    assert (labels[pairs] == [True, False]).all()
    assert np.abs(values[cases] - values[controls]).max() <= caliper
    assert len(pairs) >= share_kept_in_blocks * len(best)
    assert in_blocks.mean() <= 1.02 * best.mean()
    _, closest_in_blocks = pair(most=150)
    assert len(closest_in_blocks) == len(closest) == 150
    assert closest_in_blocks.sum() <= 1.02 * closest.sum() + 1e-9


@pytest.mark.parametrize(("n_people", "n_columns"), [(50_000, 0), (12_000, 2)])
def test_memory_does_not_grow_with_the_square_of_people(monkeypatch, n_people, n_columns):
    monkeypatch.setattr(pairing, "_SWEEPS", 2)
    values, labels = shifted_classes(n_people, n_columns, 0)
    tracemalloc.start()
    pairs, _ = optimal_pairs(values, labels, np.zeros(n_people), np.full(n_columns, np.inf))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(pairs) == n_people / 2
    assert peak_bytes < 30e6
