"""Making the means of two paired classes alike, by leaving people out and by dealing pairs.

Throughout, `scaled` is (people, columns), in the standard deviations from before matching.
`pairs` is (pairs, 2), and holds rows of `scaled`: the positive person, then the negative one.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

_INNER_SHARE = 0.8
"""Each step aims at this share of the allowed difference, so that the steps end inside it."""
_MOST_TRIMMED = 0.01
"""Each step of `trim` leaves out at most this share of the pairs, and then looks again."""

# A search is limited by its steps and not by time, so that every machine finds the same people.
_MOST_NODES = 200
_MOST_SEARCHES = 6
_ROUNDING_MARGIN = 0.999
"""The solver may pass a bound by a little, so it is given this share of it."""

SPARE = 0
"""The sample number of a pair that is in no sample."""
_MOST_EXCHANGES = 2000
_MOST_FAILURES = 5
_CANDIDATES = 200
"""How many pairs on each side are considered for one exchange."""


def pooled_spread(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation within the classes, which count equally."""
    classes = (values[labels], values[~labels])
    variances = [members.var(0, ddof=1) for members in classes if len(members) > 1]
    if not variances:
        return np.zeros(values.shape[1])
    return np.sqrt(np.mean(variances, axis=0))


def standardised_difference(
    values: np.ndarray, labels: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Return each column's positive mean minus its negative mean, over `spread` unless it is 0."""
    return (values[labels].mean(0) - values[~labels].mean(0)) / np.where(spread > 0, spread, 1)


def differences(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each column's difference between the paired classes, without its sign."""
    return np.abs(_gaps(scaled, pairs).mean(0)) / _yardstick(scaled, pairs)


def _gaps(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return (pairs, columns): the positive person's values minus the negative one's."""
    positives, negatives = pairs.T
    return scaled[positives] - scaled[negatives]


def _yardstick(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the unit in which each column's difference counts.

    It is 1, the standard deviation from before matching. But where the paired people vary less
    than that, it is theirs, as it would be for a reader of the sample.
    """
    spread = pooled_spread(scaled[pairs.ravel()], np.tile([True, False], len(pairs)))
    return np.where(spread > 1e-9, np.minimum(spread, 1), 1)


def _excess(difference: np.ndarray, allowed: float) -> np.ndarray:
    """Return the part of a difference, with its sign, that the steps try to remove."""
    inner = _INNER_SHARE * allowed
    return difference - np.clip(difference, -inner, inner)


def trim(
    scaled: np.ndarray, pairs: np.ndarray, strata: np.ndarray, aim: float, limit: float
) -> np.ndarray:
    """Leave out the people who most set the classes apart, until no difference exceeds `aim`.

    `strata` has a code for each pair, and each stratum loses as many of one class as of the other.
    Returns those who stay as two columns of rows, which are partners only where a stratum is one
    pair. If `aim` is out of reach, `limit` will do; if that is too, nobody stays.
    """
    within_limit = np.empty((0, 2), pairs.dtype)
    while len(pairs) > 1:
        yardstick = _yardstick(scaled, pairs)
        difference = _gaps(scaled, pairs).mean(0) / yardstick
        largest = np.abs(difference).max()
        if largest <= aim:
            return pairs
        if largest <= limit and not len(within_limit):
            within_limit = pairs

        # How far each person lies in the direction in which the positive class exceeds the other.
        heights = scaled @ (_excess(difference, aim) / yardstick)
        pairs, strata = _line_up_extremes(pairs, strata, heights)
        leaving = _pairs_to_leave_out(_gaps(scaled, pairs) / yardstick, difference, aim)
        pairs = np.delete(pairs, leaving, axis=0)
        strata = np.delete(strata, leaving)
    return within_limit


def _line_up_extremes(
    pairs: np.ndarray, strata: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Within each stratum, put the highest positives beside the lowest negatives.

    Returns the new pairs and their strata.
    """
    positives, negatives = pairs.T
    highest_first = np.lexsort([-heights[positives], strata])
    lowest_first = np.lexsort([heights[negatives], strata])
    lined_up = np.column_stack([positives[highest_first], negatives[lowest_first]])
    return lined_up, strata[highest_first]


def _pairs_to_leave_out(gaps: np.ndarray, difference: np.ndarray, aim: float) -> np.ndarray:
    """Choose the pair, or the few, without which the least excess remains.

    `gaps` is (pairs, columns), and `difference` is its mean.
    """
    n_pairs = len(gaps)
    excess = np.linalg.norm(_excess(difference, aim))
    difference_without = (n_pairs * difference - gaps) / (n_pairs - 1)
    excess_without = np.linalg.norm(_excess(difference_without, aim), axis=1)
    most = max(int(_MOST_TRIMMED * n_pairs), 1)
    best = np.argsort(excess_without, kind="stable")[:most]
    # Several at once must not overshoot, so together they remove at most half of the excess.
    removed = np.cumsum(np.abs(excess - excess_without[best]))
    count = max(np.count_nonzero(removed <= excess / 2), 1)
    return best[:count]


def search_balanced(
    scaled: np.ndarray, labels: np.ndarray, allowed: np.ndarray, aim: float, fewest: int
) -> np.ndarray:
    """Search a small sample for the most people who can be paired with no difference above `aim`.

    `allowed` is (people, people), and says who may be partners. Returns the rows of at least
    `fewest` pairs, or no rows if the search finds none.

    This is a mixed-integer linear program. Its variables say whether each person stays, and then
    how many pairs each link between kinds of people makes.
    """
    is_of_kind, is_end_of_link = _kinds_and_links(labels, allowed)
    n_people = len(labels)
    n_links = is_end_of_link.shape[1]
    is_person = np.arange(n_people + n_links) < n_people
    # Multiplied by the variables, these give the number of pairs, and each column's summed gap.
    pair_count = np.pad(labels.astype(float), (0, n_links))
    summed_gaps = np.pad(scaled.T * np.where(labels, 1, -1), [(0, 0), (0, n_links)])
    # As many people of each kind stay as its links pair.
    all_paired = LinearConstraint(np.hstack([is_of_kind, -is_end_of_link.astype(float)]), 0, 0)
    enough_pairs = LinearConstraint(pair_count, lb=fewest)

    # The standard deviations depend on who stays, so each failure lowers them for the next search.
    yardstick = np.ones(scaled.shape[1])
    for _ in range(_MOST_SEARCHES):
        room = np.outer(_ROUNDING_MARGIN * aim * yardstick, pair_count)
        balanced = LinearConstraint(np.vstack([summed_gaps - room, -summed_gaps - room]), ub=0)
        solution = milp(
            -pair_count,
            integrality=is_person,
            bounds=Bounds(0, np.where(is_person, 1, np.inf)),
            constraints=[all_paired, balanced, enough_pairs],
            options={"node_limit": _MOST_NODES},
        ).x
        if solution is None:
            break
        rows = np.flatnonzero(solution[is_person] > 0.5)
        # Who is paired with whom does not matter to the differences.
        pairs = np.column_stack([rows[labels[rows]], rows[~labels[rows]]])
        unbalanced = differences(scaled, pairs) > aim
        if not unbalanced.any():
            return rows
        yardstick[unbalanced] = _yardstick(scaled, pairs)[unbalanced]
    return np.empty(0, int)


def _kinds_and_links(labels: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort people into kinds, and link the kinds that may be partners.

    People of one class with the same possible partners are interchangeable, so are of one kind.
    Returns who is of each kind (kinds, people), and each link's two ends (kinds, links).
    """
    allowed = allowed & (labels[:, None] != labels)
    _, examples, kind_of_person = np.unique(
        np.column_stack([labels, allowed]), axis=0, return_index=True, return_inverse=True
    )
    one_end, other_end = np.nonzero(np.triu(allowed[np.ix_(examples, examples)]))
    kinds = np.arange(len(examples))[:, None]
    return kinds == kind_of_person.ravel(), (kinds == one_end) | (kinds == other_end)


class _Balance(NamedTuple):
    """How unlike the classes are in each of several samples."""

    sizes: np.ndarray
    """Numbers of pairs, (samples,)."""
    mean_gaps: np.ndarray
    """(samples, columns)."""
    yardsticks: np.ndarray
    """(samples, columns). For spare pairs they are infinite, so that no difference counts."""

    def take(self, numbers: np.ndarray) -> "_Balance":
        return _Balance(self.sizes[numbers], self.mean_gaps[numbers], self.yardsticks[numbers])

    def added_cost(self, column: int, shift: np.ndarray, limit: float) -> np.ndarray:
        """Return the rise in squared excess, times size, if a column's summed gap gains `shift`.

        The last axis of `shift` goes with the samples.
        """
        mean = self.mean_gaps[:, column]
        yardstick = self.yardsticks[:, column]
        before = _excess(mean / yardstick, limit)
        after = _excess((mean + shift / self.sizes) / yardstick, limit)
        return self.sizes * (after**2 - before**2)


def even_out(
    scaled: np.ndarray,
    pairs: np.ndarray,
    samples: np.ndarray,
    limit: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Exchange pairs between samples until each is within `limit`, or no exchange helps.

    `samples` numbers each pair's sample from 1. Spare pairs have 0, and need no balance.
    Returns the new numbers.
    """
    samples = samples.copy()
    gaps = _gaps(scaled, pairs)
    failures = 0
    for _ in range(_MOST_EXCHANGES):
        balance = _balance_of_samples(scaled, pairs, gaps, samples)
        largest = np.abs(balance.mean_gaps / balance.yardsticks).max(1, initial=0)
        worst = int(largest.argmax())
        in_worst = samples == worst
        if largest[worst] <= limit or in_worst.all() or failures > _MOST_FAILURES:
            break

        leaving = rng.permutation(np.flatnonzero(in_worst))[:_CANDIDATES]
        coming = rng.permutation(np.flatnonzero(~in_worst))[:_CANDIDATES]
        receiver = balance.take(np.array([worst]))
        donors = balance.take(samples[coming])
        # What each exchange would cost the two samples together: (leaving, coming).
        cost = np.zeros((len(leaving), len(coming)))
        for column in range(gaps.shape[1]):
            shift = gaps[coming, column] - gaps[leaving, column][:, None]
            cost += receiver.added_cost(column, shift, limit)
            cost += donors.added_cost(column, -shift, limit)
        i, j = np.unravel_index(cost.argmin(), cost.shape)
        if cost[i, j] < -1e-12:
            samples[leaving[i]] = samples[coming[j]]
            samples[coming[j]] = worst
        else:
            failures += 1
    return samples


def _balance_of_samples(
    scaled: np.ndarray, pairs: np.ndarray, gaps: np.ndarray, samples: np.ndarray
) -> _Balance:
    sizes = np.bincount(samples)
    shape = (len(sizes), gaps.shape[1])
    mean_gaps = np.zeros(shape)
    yardsticks = np.full(shape, np.inf)
    for number in range(len(sizes)):
        if number != SPARE:
            members = np.flatnonzero(samples == number)
            mean_gaps[number] = gaps[members].mean(0)
            yardsticks[number] = _yardstick(scaled, pairs[members])
    return _Balance(sizes, mean_gaps, yardsticks)
