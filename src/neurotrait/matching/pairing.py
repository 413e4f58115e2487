"""One-to-one pairing of two classes: optimal, or nearly so where that would take too long."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# Strata are solved whole, smallest first, while their summed work stays under this. At the worst
# that takes a quarter of a minute.
_MOST_WORK = 3e10
_MOST_DISTANCES = 30_000_000
# A search for a set number of pairs costs about as much as solving this many times.
_SEARCH_COST = 3
_DISTANCES_IN_A_BLOCK = 400**2
_SWEEPS = 16
_SWEEPS_IN_A_CYCLE = 4
_NO_PAIRS = np.empty((0, 2), int)


class _Space(NamedTuple):
    """Where people lie. Both arrays are people by columns."""

    scaled: np.ndarray
    """In standard deviations."""
    fenced: np.ndarray
    """The columns that have a caliper, in calipers."""
    labels: np.ndarray

    def distances(self, pairs: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.scaled[pairs[:, 0]] - self.scaled[pairs[:, 1]], axis=1)

    def sides(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows[self.labels[rows]], rows[~self.labels[rows]]


def optimal_pairs(
    values: np.ndarray,
    labels: np.ndarray,
    strata: np.ndarray,
    calipers: np.ndarray,
    most: int | None = None,
    *,
    among: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of rows (positive first) and their distances in standard deviations.

    Pairs stay within a stratum and within the calipers (one per column). There are as many as
    that allows, up to `most`, with the least total distance for their number. Strata that are too
    large to solve whole come close to that. If `among` is given, only those rows are paired.
    """
    space = _space(values, labels, calipers)
    rows = np.arange(len(labels)) if among is None else np.sort(among)
    most_work = _MOST_WORK if most is None else _MOST_WORK / _SEARCH_COST
    # No saving in distance can make up for the loss of a pair at this price.
    ceiling = 1 + float(np.linalg.norm(np.ptp(space.scaled, axis=0))) * len(rows) / 2
    pairs = _solve(space, rows, strata, ceiling, most_work, None)

    # The lower the penalty, the fewer pairs are made, and always among those paired before.
    floor = 0.0
    while most is not None and len(pairs) > most and ceiling > max(floor * 1.0001, 1e-9):
        distances = np.sort(space.distances(pairs))
        if floor:
            penalty = np.sqrt(floor * ceiling)
        else:
            penalty = max(min(distances[most], ceiling / 2), 1e-9)
        fewer = _solve(space, np.sort(pairs.ravel()), strata, penalty, most_work, pairs)
        if len(fewer) < most:
            floor = penalty
        else:
            ceiling, pairs = penalty, fewer
    distances = space.distances(pairs)
    kept = np.sort(np.argsort(distances, kind="stable")[:most])
    return pairs[kept], distances[kept]


def closer_pairs(
    values: np.ndarray,
    labels: np.ndarray,
    strata: np.ndarray,
    calipers: np.ndarray,
    pairs: np.ndarray,
    is_enough: Callable[[np.ndarray], bool],
) -> list[np.ndarray]:
    """Search for the most pairs, of the people in `pairs`, that are close enough.

    Returns the sets that were tried. Each has the least total distance for its number of pairs.
    """
    space, tried = _space(values, labels, calipers), []
    floor, ceiling = 0.03, 30.0
    for _ in range(7):
        penalty = np.sqrt(floor * ceiling)
        rows = np.sort(pairs.ravel())
        fewer = _solve(space, rows, strata, penalty, _MOST_WORK / _SEARCH_COST, pairs)
        tried.append(fewer)
        if len(fewer) < 2 or is_enough(fewer):
            floor = penalty
        else:
            ceiling, pairs = penalty, fewer
    return tried


def within_calipers(values: np.ndarray, calipers: np.ndarray) -> np.ndarray:
    """Return people by people: whether the two are within every caliper of each other."""
    fenced = _in_calipers(values, calipers)
    return (np.abs(fenced[:, None] - fenced) <= 1).all(2)


def _space(values: np.ndarray, labels: np.ndarray, calipers: np.ndarray) -> _Space:
    spread = values.std(0)
    return _Space(values / np.where(spread > 0, spread, 1), _in_calipers(values, calipers), labels)


def _in_calipers(values: np.ndarray, calipers: np.ndarray) -> np.ndarray:
    """Rescale the columns that have a caliper, so that partners differ by at most 1 in each."""
    columns: list[np.ndarray] = [np.empty((len(values), 0))]
    for column, caliper in zip(values.T, calipers, strict=True):
        if caliper == 0:
            columns.append(2.0 * np.unique(column, return_inverse=True)[1])
        elif np.isfinite(caliper):
            columns.append((column - np.median(column)) / (caliper * (1 + 1e-9)))
    return np.column_stack(columns)


def _solve(
    space: _Space,
    rows: np.ndarray,
    strata: np.ndarray,
    penalty: float,
    most_work: float,
    start: np.ndarray | None,
) -> np.ndarray:
    """Pair people within strata, when each pair that is not made costs `penalty`."""
    groups = [rows[places] for places in pd.Series(rows).groupby(strata[rows]).indices.values()]
    work = np.array([_work(space, group) for group in groups])
    order = np.argsort(work, kind="stable")
    is_affordable = np.empty(len(groups), bool)
    is_affordable[order] = np.cumsum(work[order]) <= most_work
    pairs = [_NO_PAIRS]
    for group, affordable in zip(groups, is_affordable, strict=True):
        if affordable:
            pairs.append(_solve_whole(space, group, penalty))
        elif start is None:
            pairs.append(_solve_in_blocks(space, group, penalty, _NO_PAIRS, _SWEEPS))
        else:
            known = start[strata[start[:, 0]] == strata[group[0]]]
            pairs.append(_solve_in_blocks(space, group, penalty, known, _SWEEPS_IN_A_CYCLE))
    return np.concatenate(pairs)


def _work(space: _Space, rows: np.ndarray) -> float:
    """Estimate the steps that it takes to solve a stratum whole."""
    fewer, more = sorted(map(len, space.sides(rows)))
    columns = space.scaled.shape[1]
    if not columns:
        return 0
    if fewer * more > _MOST_DISTANCES:
        return np.inf
    return fewer * more * (fewer + 4 * columns)


def _solve_whole(space: _Space, rows: np.ndarray, penalty: float) -> np.ndarray:
    positives, negatives = space.sides(rows)
    count = min(len(positives), len(negatives))
    if not count or not space.scaled.shape[1]:
        return np.column_stack([positives[:count], negatives[:count]])
    cost = cdist(space.scaled[positives], space.scaled[negatives])
    if space.fenced.shape[1]:
        cost[cdist(space.fenced[positives], space.fenced[negatives], "chebyshev") > 1] = penalty
    i, j = linear_sum_assignment(np.minimum(cost, penalty, out=cost))
    return np.column_stack([positives[i], negatives[j]])[cost[i, j] < penalty]


def _solve_in_blocks(
    space: _Space, rows: np.ndarray, penalty: float, pairs: np.ndarray, sweeps: int
) -> np.ndarray:
    """Improve `pairs` by solving blocks of people whole, with other blocks in each sweep.

    Partners always share a block, so no sweep makes the result worse. Blocks of neighbours find
    close partners. Blocks that span the whole stratum find the long chains of exchanges that
    neighbours cannot see. Each cycle has one sweep of those, and the last gains next to nothing.
    """
    rng = np.random.default_rng(len(rows))
    positives, negatives = space.sides(rows)
    count = int(np.ceil(np.sqrt(len(positives) * len(negatives) / _DISTANCES_IN_A_BLOCK)))
    if count <= 2:
        return _solve_whole(space, rows, penalty)
    before = np.zeros(2)
    for sweep in range(sweeps):
        starts_cycle = sweep % _SWEEPS_IN_A_CYCLE == 0
        if starts_cycle and sweep:
            now = np.array([len(pairs), space.distances(pairs).sum()])
            if np.allclose(now, before, rtol=[0.001, 0.005]):
                break
            before = now
        singles = np.setdiff1d(rows, pairs)
        # A unit is a pair, or a single person written twice.
        units = np.concatenate([pairs, np.column_stack([singles, singles])])
        places = _places(space, units, rng)
        if starts_cycle:
            kinds = space.labels[units].sum(1)
            blocks = _cross_sections(places, kinds, count, rng)
        else:
            blocks = list(_neighbourhoods(places, np.arange(len(units)), count, rng))
        pairs = np.concatenate(
            [_solve_whole(space, np.unique(units[block]), penalty) for block in blocks]
        )
    return pairs


def _places(space: _Space, units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put each unit where one of its people lies, by the distances or by the calipers."""
    members = units[:, rng.integers(2)]
    if space.fenced.shape[1] and rng.random() < 0.5:
        return space.fenced[members]
    return space.scaled[members]


def _neighbourhoods(
    places: np.ndarray, units: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Cut the units into `count` equal blocks, along random directions in which they spread."""
    if count == 1:
        yield units
        return
    here = places[units]
    some = here[rng.integers(len(units), size=8)]
    direction = rng.standard_normal(len(some)) @ (some - some.mean(0))
    ordered = units[np.lexsort([rng.random(len(units)), here @ direction])]
    first = int(np.clip(round(count * rng.uniform(0.3, 0.7)), 1, count - 1))
    cut = round(len(units) * (first + rng.uniform(-0.25, 0.25)) / count)
    yield from _neighbourhoods(places, ordered[:cut], first, rng)
    yield from _neighbourhoods(places, ordered[cut:], count - first, rng)


def _cross_sections(
    places: np.ndarray, kinds: np.ndarray, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Deal out each kind of unit, neighbour after neighbour, so that blocks resemble the whole."""
    cells = max(len(places) // (2 * count), 1)
    ordered = np.concatenate(list(_neighbourhoods(places, np.arange(len(places)), cells, rng)))
    hands = [ordered[kinds[ordered] == kind] for kind in np.unique(kinds)]
    return [np.concatenate([hand[block::count] for hand in hands]) for block in range(count)]
