"""Making the means of two paired classes alike, by leaving people out and by dealing pairs."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

# Each step of `trim` leaves out at most this share of the pairs, and then looks again.
_STEP = 0.01
_CANDIDATES = 200
# A search is limited by its steps and not by time, so that every machine finds the same people.
_MOST_NODES = 200
_SEARCHES = 6


def pooled_spread(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation within the classes."""
    sides = [side for side in (values[labels], values[~labels]) if len(side) > 1]
    if not sides:
        return np.zeros(values.shape[1])
    return np.sqrt(np.mean([side.var(0, ddof=1) for side in sides], axis=0))


def standardised_difference(
    values: np.ndarray, labels: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    return (values[labels].mean(0) - values[~labels].mean(0)) / np.where(spread > 0, spread, 1)


def differences(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each column's difference between the classes, without its sign.

    `scaled` is in the standard deviations from before matching. Where the paired people vary
    less than that, a difference counts in their own, as it would for a reader of the sample.
    """
    return np.abs(_gaps(scaled, pairs).mean(0)) / _yardstick(scaled, pairs)


def trim(
    scaled: np.ndarray, pairs: np.ndarray, strata: np.ndarray, aim: float, limit: float
) -> np.ndarray:
    """Leave out the people who most set the classes apart, until no difference exceeds `aim`.

    `strata` has a code for each pair, and each stratum loses as many of one class as of the other.
    Returns those who stay as two columns of rows, which are partners only where a stratum is one
    pair. If `aim` is out of reach, `limit` will do; if that is too, nobody stays.
    """
    within_limit = pairs[:0]
    while len(pairs) > 1:
        yardstick = _yardstick(scaled, pairs)
        gap = _gaps(scaled, pairs).mean(0) / yardstick
        if np.abs(gap).max() <= aim:
            return pairs
        if np.abs(gap).max() <= limit and not len(within_limit):
            within_limit = pairs
        # Within each stratum, line up the highest of one class with the lowest of the other.
        excess = _excess(gap, 0.8 * aim)
        height = scaled @ (excess / yardstick)
        high = np.lexsort([-height[pairs[:, 0]], strata])
        low = np.lexsort([height[pairs[:, 1]], strata])
        pairs, strata = np.column_stack([pairs[high, 0], pairs[low, 1]]), strata[high]

        without = (len(pairs) * gap - _gaps(scaled, pairs) / yardstick) / (len(pairs) - 1)
        left = np.linalg.norm(_excess(without, 0.8 * aim), axis=1)
        best = np.argsort(left, kind="stable")[: max(int(_STEP * len(pairs)), 1)]
        # Several at once must not overshoot, so together they remove at most half of the excess.
        size = np.linalg.norm(excess)
        count = max(int((np.cumsum(np.abs(size - left[best])) <= size / 2).sum()), 1)
        pairs, strata = np.delete(pairs, best[:count], axis=0), np.delete(strata, best[:count])
    return within_limit


def search_balanced(
    scaled: np.ndarray, labels: np.ndarray, allowed: np.ndarray, aim: float, fewest: int
) -> np.ndarray:
    """Search a small sample for the most people who can be paired with no difference above `aim`.

    `allowed` is people by people, and says who may be partners. Returns the rows of at least
    `fewest` pairs, or no rows if the search finds none.
    """
    # The variables say whether each person stays, and then how far each possible link is used.
    # People with the same possible partners are interchangeable, so links join kinds of people.
    allowed = allowed & (labels[:, None] != labels)
    _, examples, kinds = np.unique(
        np.column_stack([labels, allowed]), axis=0, return_index=True, return_inverse=True
    )
    links = np.argwhere(np.triu(allowed[np.ix_(examples, examples)]))
    each_kind = np.arange(len(examples))[:, None]
    members, ends = kinds.ravel() == each_kind, (links == each_kind[:, None]).any(2)
    all_paired = LinearConstraint(np.hstack([members, -1.0 * ends]), 0, 0)
    is_person = np.arange(len(labels) + len(links)) < len(labels)
    count = np.pad(1.0 * labels, (0, len(links)))
    sums = np.pad(scaled.T * np.where(labels, 1, -1), [(0, 0), (0, len(links))])

    # The standard deviations depend on who stays, so each failure lowers them for the next search.
    yardstick = np.ones(scaled.shape[1])
    for _ in range(_SEARCHES):
        room = np.outer(0.999 * aim * yardstick, count)
        balanced = LinearConstraint(np.vstack([sums - room, -sums - room]), ub=0)
        found = milp(
            -count,
            integrality=is_person,
            bounds=Bounds(0, np.where(is_person, 1, np.inf)),
            constraints=[all_paired, balanced, LinearConstraint(count, lb=fewest)],
            options={"node_limit": _MOST_NODES},
        ).x
        if found is None:
            break
        rows = np.flatnonzero(found[is_person] > 0.5)
        sides = np.column_stack([rows[labels[rows]], rows[~labels[rows]]])
        failed = differences(scaled, sides) > aim
        if not failed.any():
            return rows
        yardstick[failed] = _yardstick(scaled, sides)[failed]
    return np.empty(0, int)


def even_out(
    scaled: np.ndarray,
    pairs: np.ndarray,
    samples: np.ndarray,
    limit: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Exchange pairs between samples until each is within `limit`, or no exchange helps.

    `samples` numbers each pair's sample from 1. Spare pairs have 0, and need no balance.
    """
    samples, gaps = samples.copy(), _gaps(scaled, pairs)
    sizes = np.bincount(samples)
    numbers = range(1, len(sizes))
    failures = 0
    for _ in range(2000):
        members = [np.flatnonzero(samples == number) for number in range(len(sizes))]
        means, yardsticks = np.zeros((2, len(sizes), gaps.shape[1]))
        yardsticks[0] = np.inf
        for number in numbers:
            means[number] = gaps[members[number]].mean(0)
            yardsticks[number] = _yardstick(scaled, pairs[members[number]])
        largest = np.abs(means / yardsticks).max(1, initial=0)
        worst = int(largest.argmax())
        others = np.flatnonzero(samples != worst)
        if largest[worst] <= limit or not len(others) or failures > 5:
            break

        leaving = rng.permutation(members[worst])[:_CANDIDATES]
        coming = rng.permutation(others)[:_CANDIDATES]
        donors = samples[coming]
        # Leaving by coming: how much the exchange adds to the two samples' squared excess.
        change = np.zeros((len(leaving), len(coming)))
        for column in range(gaps.shape[1]):
            shift = gaps[coming, column] - gaps[leaving, column][:, None]
            for side, signed in ((np.array([worst]), shift), (donors, -shift)):
                mean, yardstick = means[side, column], yardsticks[side, column]
                before = _excess(mean / yardstick, 0.8 * limit)
                after = _excess((mean + signed / sizes[side]) / yardstick, 0.8 * limit)
                change += sizes[side] * (after**2 - before**2)
        i, j = np.unravel_index(change.argmin(), change.shape)
        if change[i, j] < -1e-12:
            samples[leaving[i]], samples[coming[j]] = donors[j], worst
        else:
            failures += 1
    return samples


def _gaps(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return scaled[pairs[:, 0]] - scaled[pairs[:, 1]]


def _yardstick(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    spread = pooled_spread(scaled[pairs.ravel()], np.tile([True, False], len(pairs)))
    return np.where(spread > 1e-9, np.minimum(spread, 1), 1)


def _excess(gap: np.ndarray, allowed: float) -> np.ndarray:
    return gap - np.clip(gap, -allowed, allowed)
