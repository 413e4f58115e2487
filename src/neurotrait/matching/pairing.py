"""One-to-one pairing of two classes: optimal, or nearly so where that would take too long.

Pairing is an assignment problem: minimise the summed distance between partners, plus a penalty
for each pair that is not made. Nobody is paired with someone farther away than the penalty, so
lowering it gives fewer and closer pairs.

Throughout, `values` is (people, columns), and `pairs` is (pairs, 2): the positive person's row,
then the negative one's. `calipers` has each column's greatest difference between partners, which
is infinite where there is none.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

_MOST_WORK = 3e10
"""Strata are solved whole, smallest first, while their summed work stays under this.

At the worst that takes a quarter of a minute. The other strata are solved in blocks.
"""
_MOST_DISTANCES = 30_000_000
"""A stratum with more possible pairs than this is never solved whole."""
_SEARCH_COST = 3
"""A search over penalties costs about as much as solving this many times."""

_LEAST_PENALTY = 1e-9
_SAME_PENALTY = 1.0001
"""Penalties within this ratio are not told apart."""
# `closer_pairs` bisects between these penalties, which are in standard deviations.
_CLOSER_PENALTIES = (0.03, 30.0)
_CLOSER_STEPS = 7

_DISTANCES_IN_A_BLOCK = 400**2
_SWEEPS = 16
_SWEEPS_IN_A_CYCLE = 4
_SETTLED = (0.001, 0.005)
"""Sweeps end once a cycle changes the number of pairs and their distance by only these shares."""
_POINTS_FOR_A_DIRECTION = 8

_NO_PAIRS = np.empty((0, 2), int)


class _Space(NamedTuple):
    """Where people lie, and their classes."""

    scaled: np.ndarray
    """(people, columns), in standard deviations."""
    in_calipers: np.ndarray
    """(people, columns that have a caliper). Partners differ by at most 1 in each."""
    labels: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, calipers: np.ndarray) -> "_Space":
        spread = values.std(0)
        scaled = values / np.where(spread > 0, spread, 1)
        return cls(scaled, _in_calipers(values, calipers), labels)

    @property
    def n_columns(self) -> int:
        return self.scaled.shape[1]

    @property
    def has_calipers(self) -> bool:
        return self.in_calipers.shape[1] > 0

    def distances(self, pairs: np.ndarray) -> np.ndarray:
        """Return the distance between each pair's partners."""
        positives, negatives = pairs.T
        return np.linalg.norm(self.scaled[positives] - self.scaled[negatives], axis=1)

    def beyond_calipers(self, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        """Return (positives, negatives): whether the two differ by more than any caliper."""
        return cdist(self.in_calipers[positives], self.in_calipers[negatives], "chebyshev") > 1

    def by_class(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Divide rows into the positive and the negative ones."""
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
    """Return pairs, and their distances in standard deviations.

    Pairs stay within a stratum and within the calipers. There are as many as that allows, up to
    `most`, with the least total distance for their number. Strata that are too large to solve
    whole come close to that. If `among` is given, only those rows are paired.
    """
    space = _Space.of(values, labels, calipers)
    rows = np.arange(len(labels)) if among is None else np.sort(among)
    # No saving in distance can make up for the loss of a pair at this price.
    diameter = float(np.linalg.norm(np.ptp(space.scaled, axis=0)))
    penalty = 1 + diameter * len(rows) / 2
    if most is None:
        pairs = _solve(space, rows, strata, penalty, _MOST_WORK)
    else:
        pairs = _solve(space, rows, strata, penalty, _MOST_WORK / _SEARCH_COST)
        pairs = _reduce_to(most, space, pairs, strata, penalty)
    return pairs, space.distances(pairs)


def _reduce_to(
    most: int, space: _Space, pairs: np.ndarray, strata: np.ndarray, penalty: float
) -> np.ndarray:
    """Lower the `penalty` that gave `pairs`, by bisection, until only `most` pairs are made."""
    too_low = 0.0
    high_enough = penalty
    while len(pairs) > most and high_enough > max(too_low * _SAME_PENALTY, _LEAST_PENALTY):
        if too_low > 0:
            penalty = np.sqrt(too_low * high_enough)
        else:
            first_unwanted = np.sort(space.distances(pairs))[most]
            penalty = max(min(first_unwanted, high_enough / 2), _LEAST_PENALTY)
        fewer = _solve_again(space, pairs, strata, penalty)
        if len(fewer) < most:
            too_low = penalty
        else:
            high_enough = penalty
            pairs = fewer
    # With tied distances, no penalty may give just that number.
    closest = np.argsort(space.distances(pairs), kind="stable")[:most]
    return pairs[np.sort(closest)]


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
    space = _Space.of(values, labels, calipers)
    low_enough, too_high = _CLOSER_PENALTIES
    tried = []
    for _ in range(_CLOSER_STEPS):
        penalty = np.sqrt(low_enough * too_high)
        fewer = _solve_again(space, pairs, strata, penalty)
        tried.append(fewer)
        if len(fewer) < 2 or is_enough(fewer):
            low_enough = penalty
        else:
            too_high = penalty
            pairs = fewer
    return tried


def within_calipers(values: np.ndarray, calipers: np.ndarray) -> np.ndarray:
    """Return (people, people): whether the two are within every caliper of each other."""
    in_calipers = _in_calipers(values, calipers)
    return (np.abs(in_calipers[:, None] - in_calipers) <= 1).all(2)


def _in_calipers(values: np.ndarray, calipers: np.ndarray) -> np.ndarray:
    """Rescale the columns that have a caliper, so that partners differ by at most 1 in each."""
    columns: list[np.ndarray] = [np.empty((len(values), 0))]
    for column, caliper in zip(values.T, calipers, strict=True):
        if caliper == 0:
            # Any two different values end up at least 2 apart.
            _, codes = np.unique(column, return_inverse=True)
            columns.append(2.0 * codes)
        elif np.isfinite(caliper):
            # Rounding must not part two people who differ by just the caliper.
            columns.append((column - np.median(column)) / (caliper * (1 + 1e-9)))
    return np.column_stack(columns)


def _solve_again(
    space: _Space, pairs: np.ndarray, strata: np.ndarray, penalty: float
) -> np.ndarray:
    """Solve at a lower penalty than gave `pairs`. That pairs nobody new, so only they take part."""
    rows = np.sort(pairs.ravel())
    return _solve(space, rows, strata, penalty, _MOST_WORK / _SEARCH_COST, start=pairs)


def _solve(
    space: _Space,
    rows: np.ndarray,
    strata: np.ndarray,
    penalty: float,
    most_work: float,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Pair `rows` within strata. Those that are solved in blocks begin from the pairs `start`."""
    positions = pd.Series(rows).groupby(strata[rows]).indices
    rows_by_stratum = {stratum: rows[members] for stratum, members in positions.items()}
    work = np.array([_work(space, members) for members in rows_by_stratum.values()])
    least_first = np.argsort(work, kind="stable")
    is_affordable = np.empty(len(work), bool)
    is_affordable[least_first] = np.cumsum(work[least_first]) <= most_work

    pairs = [_NO_PAIRS]
    for i, (stratum, members) in enumerate(rows_by_stratum.items()):
        if is_affordable[i]:
            pairs.append(_solve_whole(space, members, penalty))
        elif start is None:
            pairs.append(_solve_in_blocks(space, members, penalty, _NO_PAIRS, _SWEEPS))
        else:
            earlier = start[strata[start[:, 0]] == stratum]
            pairs.append(_solve_in_blocks(space, members, penalty, earlier, _SWEEPS_IN_A_CYCLE))
    return np.concatenate(pairs)


def _work(space: _Space, rows: np.ndarray) -> float:
    """Estimate the steps that it takes to solve a stratum whole."""
    if space.n_columns == 0:
        return 0
    positives, negatives = space.by_class(rows)
    n_distances = len(positives) * len(negatives)
    if n_distances > _MOST_DISTANCES:
        return np.inf
    most_pairs = min(len(positives), len(negatives))
    return n_distances * (most_pairs + 4 * space.n_columns)


def _solve_whole(space: _Space, rows: np.ndarray, penalty: float) -> np.ndarray:
    """Pair `rows` optimally."""
    positives, negatives = space.by_class(rows)
    most_pairs = min(len(positives), len(negatives))
    if most_pairs == 0 or space.n_columns == 0:
        return np.column_stack([positives[:most_pairs], negatives[:most_pairs]])
    # Two people who are assigned to each other at the cost of the penalty are not a pair.
    cost = cdist(space.scaled[positives], space.scaled[negatives])
    np.minimum(cost, penalty, out=cost)
    if space.has_calipers:
        cost[space.beyond_calipers(positives, negatives)] = penalty
    i, j = linear_sum_assignment(cost)
    return np.column_stack([positives[i], negatives[j]])[cost[i, j] < penalty]


def _solve_in_blocks(
    space: _Space, rows: np.ndarray, penalty: float, pairs: np.ndarray, most_sweeps: int
) -> np.ndarray:
    """Improve `pairs` by solving blocks of people whole, with other blocks in each sweep.

    Partners always share a block, so no sweep makes the result worse. Blocks of neighbours find
    close partners. Blocks that span the whole stratum find the long chains of exchanges that
    neighbours cannot see. Each cycle has one sweep of those, and the last gains next to nothing.
    """
    positives, negatives = space.by_class(rows)
    n_blocks = int(np.ceil(np.sqrt(len(positives) * len(negatives) / _DISTANCES_IN_A_BLOCK)))
    if n_blocks <= 2:
        return _solve_whole(space, rows, penalty)

    # The pairs depend on the people alone, and not on the user's seed.
    rng = np.random.default_rng(len(rows))
    previous_totals = (0, 0.0)
    for sweep in range(most_sweeps):
        starts_cycle = sweep % _SWEEPS_IN_A_CYCLE == 0
        if starts_cycle and sweep > 0:
            totals = (len(pairs), space.distances(pairs).sum())
            if np.allclose(totals, previous_totals, rtol=_SETTLED):
                break
            previous_totals = totals
        blocks = _draw_blocks(space, rows, pairs, n_blocks, rng, spanning=starts_cycle)
        pairs = np.concatenate([_solve_whole(space, block, penalty) for block in blocks])
    return pairs


def _draw_blocks(
    space: _Space,
    rows: np.ndarray,
    pairs: np.ndarray,
    n_blocks: int,
    rng: np.random.Generator,
    *,
    spanning: bool,
) -> list[np.ndarray]:
    """Divide `rows` into blocks that keep partners together: of neighbours, unless `spanning`."""
    singles = np.setdiff1d(rows, pairs)
    # A unit is a pair, or a single person written twice.
    units = np.concatenate([pairs, np.column_stack([singles, singles])])
    places = _places(space, units, rng)
    if spanning:
        # Negative singles, pairs and positive singles are of the kinds 0, 1 and 2.
        kinds = space.labels[units].sum(1)
        blocks = _cross_sections(places, kinds, n_blocks, rng)
    else:
        blocks = list(_neighbourhoods(places, np.arange(len(units)), n_blocks, rng))
    return [np.unique(units[block]) for block in blocks]


def _places(space: _Space, units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put each unit where one of its people lies, by the distances or by the calipers."""
    people = units[:, rng.integers(2)]
    if space.has_calipers and rng.random() < 0.5:
        return space.in_calipers[people]
    return space.scaled[people]


def _neighbourhoods(
    places: np.ndarray, members: np.ndarray, n_blocks: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Cut `members`, which are rows of `places`, into blocks of about equal size.

    Each cut goes across a random direction in which they spread.
    """
    if n_blocks == 1:
        yield members
        return
    points = places[members]
    drawn = points[rng.integers(len(members), size=_POINTS_FOR_A_DIRECTION)]
    direction = rng.standard_normal(len(drawn)) @ (drawn - drawn.mean(0))
    tie_breaks = rng.random(len(members))
    ordered = members[np.lexsort([tie_breaks, points @ direction])]
    # The cut moves from sweep to sweep, so that those whom it parts can meet in another.
    n_before_cut = int(np.clip(round(n_blocks * rng.uniform(0.3, 0.7)), 1, n_blocks - 1))
    cut = round(len(members) * (n_before_cut + rng.uniform(-0.25, 0.25)) / n_blocks)
    yield from _neighbourhoods(places, ordered[:cut], n_before_cut, rng)
    yield from _neighbourhoods(places, ordered[cut:], n_blocks - n_before_cut, rng)


def _cross_sections(
    places: np.ndarray, kinds: np.ndarray, n_blocks: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Deal out each kind of unit, neighbour after neighbour, so that blocks resemble the whole."""
    n_neighbourhoods = max(len(places) // (2 * n_blocks), 1)
    neighbourhoods = _neighbourhoods(places, np.arange(len(places)), n_neighbourhoods, rng)
    ordered = np.concatenate(list(neighbourhoods))
    decks = [ordered[kinds[ordered] == kind] for kind in np.unique(kinds)]
    return [np.concatenate([deck[i::n_blocks] for deck in decks]) for i in range(n_blocks)]
