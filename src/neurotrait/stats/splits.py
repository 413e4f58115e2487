"""Folds over people. Rows that share a unit (a person, a family) are never split."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from neurotrait.errors import InputError

INNER_FOLDS = 3
_MOST_HALVINGS = 3


class InnerSplit(NamedTuple):
    """One fit within the training people of outer folds, by which they are tuned."""

    train: np.ndarray
    """Which rows to fit on."""
    serves: tuple[int, ...]
    """The outer folds that this fit tunes. Each validates on the rows in neither it nor `train`."""


def draw_folds(
    strata: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's fold, spreading every stratum over the folds as evenly as units allow.

    Units of equal make-up are treated alike, which keeps a permutation within folds exact.
    """
    units = np.unique(units, return_inverse=True)[1]
    makeup = _makeup(strata, units)
    shares = makeup / makeup.sum(0)
    # The largest units go first, each to the fold that has least of its strata.
    order = np.lexsort((rng.random(len(makeup)), *makeup.T, -makeup.sum(1)))
    filled = np.zeros((n_folds, makeup.shape[1]), int)
    folds = np.empty(len(makeup), int)
    for unit in order:
        folds[unit] = np.lexsort((filled.sum(1), filled @ shares[unit]))[0]
        filled[folds[unit]] += makeup[unit]
    return folds[units]


def inner_splits(
    folds: np.ndarray, units: np.ndarray, rng: np.random.Generator
) -> list[InnerSplit]:
    """Split each outer training set in three, without looking at the labels."""
    n_folds = folds.max() + 1
    if n_folds <= INNER_FOLDS:
        thirds = draw_folds(folds, units, INNER_FOLDS, rng)
        return [
            InnerSplit((folds != outer) & (thirds != third), (outer,))
            for outer in range(n_folds)
            for third in range(INNER_FOLDS)
        ]
    served_by_leaving_out: dict[frozenset[int], list[int]] = {}
    for outer in range(n_folds):
        for third in _thirds(outer, n_folds):
            served_by_leaving_out.setdefault(frozenset([outer, *third]), []).append(outer)
    return [
        InnerSplit(~np.isin(folds, list(left_out)), tuple(served))
        for left_out, served in served_by_leaving_out.items()
    ]


def _thirds(outer: int, n_folds: int) -> list[list[int]]:
    """Deal the other outer folds into three inner ones."""
    others = [fold for fold in range(n_folds) if fold != outer]
    if n_folds != 10:
        return [others[start::INNER_FOLDS] for start in range(INNER_FOLDS)]
    # Name the ten folds after the pairs of five things. One fit that leaves out the four folds
    # holding a thing serves all four of them, so 15 fits do the work of 30.
    pairs = [set(pair) for pair in combinations(range(5), 2)]
    shared = [{thing} for thing in sorted(pairs[outer])] + [set()]
    thirds = []
    for in_common in shared:
        thirds.append([fold for fold in others if pairs[fold] & pairs[outer] == in_common])
    return thirds


def hold_out(
    strata: np.ndarray, units: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark about `share` of each stratum, in whole units, and leave every stratum on both sides."""
    units = np.unique(units, return_inverse=True)[1]
    makeup = _makeup(strata, units)
    totals = makeup.sum(0)
    wanted = np.maximum(1, np.round(share * totals))
    taken = np.zeros(len(totals), int)
    is_chosen = np.zeros(len(makeup), bool)
    for unit in rng.permutation(len(makeup)):
        with_unit = taken + makeup[unit]
        comes_closer = np.abs(with_unit - wanted).sum() < np.abs(taken - wanted).sum()
        fills_a_gap = makeup[unit][taken == 0].any()
        if (comes_closer or fills_a_gap) and (with_unit < totals).all():
            is_chosen[unit] = True
            taken = with_unit
    if len(totals) < 2 or not taken.all():
        raise InputError(
            "Too few people or groups to set some of each class aside for validation. "
            "Use more folds, smaller groups or more people."
        )
    return is_chosen[units]


def smaller_samples(
    strata: np.ndarray, units: np.ndarray, training_sets: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    """Mark a half, a quarter and an eighth of the rows, each within the last.

    Stop once one of the `training_sets` would keep under two units of a stratum.
    """
    samples = []
    previous = np.ones(len(strata), bool)
    for _ in range(_MOST_HALVINGS):
        half = np.zeros(len(strata), bool)
        half[previous] = hold_out(strata[previous], units[previous], 0.5, rng)
        fewest_units = min(
            len(np.unique(units[half & training & (strata == stratum)]))
            for training, stratum in product(training_sets, np.unique(strata))
        )
        if fewest_units < 2:
            break
        samples.append(half)
        previous = half
    if not samples:
        raise InputError("--learning-curve: half of these people are too few to train on.")
    return samples


def _makeup(strata: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Count each unit's rows in each stratum: (units, strata). Units are numbered from 0."""
    strata = np.unique(strata, return_inverse=True)[1]
    makeup = np.zeros((units.max() + 1, strata.max() + 1), int)
    np.add.at(makeup, (units, strata), 1)
    return makeup
