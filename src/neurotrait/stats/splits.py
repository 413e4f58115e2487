"""Folds over people. Rows that share a unit (a person, a family) are never split."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from neurotrait.errors import InputError

INNER_FOLDS = 3


class InnerSplit(NamedTuple):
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
    strata = np.unique(strata, return_inverse=True)[1]
    units = np.unique(units, return_inverse=True)[1]
    makeup = _makeup(strata, units, strata.max() + 1)
    shares = makeup / makeup.sum(0)
    order = np.lexsort((rng.random(len(makeup)), *makeup.T, -makeup.sum(1)))
    filled = np.zeros((n_folds, makeup.shape[1]), int)
    folds = np.empty(len(makeup), int)
    for unit in order:
        folds[unit] = np.lexsort((filled.sum(1), filled @ shares[unit]))[0]
        filled[folds[unit]] += makeup[unit]
    return folds[units]


def check_folds(
    classes: np.ndarray, units: np.ndarray, n_folds: int, *, grouped: bool, fewest: int = 2
) -> None:
    """Refuse more folds than the smaller class has units, or a class of under `fewest` units."""
    count, name = min((len(set(units[classes == name])), name) for name in set(classes))
    if count < max(n_folds, fewest):
        fix = f"Use --folds {count} or fewer" if count >= fewest else f"It needs {fewest} or more"
        noun = "groups" if grouped else "people"
        raise InputError(
            f"Too few {noun} for {n_folds} folds: the class {name} has {count}. {fix}."
        )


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
    left_out: dict[frozenset[int], list[int]] = {}
    for outer in range(n_folds):
        for third in _thirds(outer, n_folds):
            left_out.setdefault(frozenset([outer, *third]), []).append(outer)
    return [InnerSplit(~np.isin(folds, list(out)), tuple(by)) for out, by in left_out.items()]


def _thirds(outer: int, n_folds: int) -> list[list[int]]:
    """Deal the other outer folds into three inner ones."""
    others = [fold for fold in range(n_folds) if fold != outer]
    if n_folds != 10:
        return [others[start::INNER_FOLDS] for start in range(INNER_FOLDS)]
    # Name the ten folds after the pairs of five things. One fit that leaves out the four folds
    # holding a thing serves all four of them, so 15 fits do the work of 30.
    pairs = [set(pair) for pair in combinations(range(5), 2)]
    shared = [{thing} for thing in sorted(pairs[outer])] + [set()]
    return [[fold for fold in others if pairs[fold] & pairs[outer] == part] for part in shared]


def hold_out(
    labels: np.ndarray, units: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark about `share` of each class, in whole units, and leave both classes on both sides."""
    units = np.unique(units, return_inverse=True)[1]
    makeup = _makeup(labels.astype(int), units, 2)
    totals, have, chosen = makeup.sum(0), np.zeros(2, int), np.zeros(len(makeup), bool)
    wanted = np.maximum(1, np.round(share * totals))
    for unit in rng.permutation(len(makeup)):
        more = makeup[unit]
        helps = np.abs(have + more - wanted).sum() < np.abs(have - wanted).sum()
        if (helps or more[have == 0].any()) and (have + more < totals).all():
            chosen[unit] = True
            have += more
    held = chosen[units]
    if len(set(labels[held])) < 2:
        raise InputError(
            "Too few people or groups to set some of each class aside for validation. "
            "Use more folds, smaller groups or more people."
        )
    return held


def smaller_samples(
    labels: np.ndarray, units: np.ndarray, trains: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    """Mark a half, a quarter and an eighth of the rows, each within the last.

    Stop once one of the training sets `trains` would keep under two units of a class.
    """
    samples = [np.ones(len(labels), bool)]
    while len(samples) < 4:
        last, chosen = samples[-1], np.zeros(len(labels), bool)
        chosen[last] = hold_out(labels[last], units[last], 0.5, rng)
        cells = (chosen & train & (labels == side) for train in trains for side in (True, False))
        if min(len(np.unique(units[rows])) for rows in cells) < 2:
            break
        samples.append(chosen)
    if len(samples) == 1:
        raise InputError("--learning-curve: half of these people are too few to train on.")
    return samples[1:]


def _makeup(strata: np.ndarray, units: np.ndarray, n_strata: int) -> np.ndarray:
    """Count each unit's rows in each stratum."""
    makeup = np.zeros((units.max() + 1, n_strata), int)
    np.add.at(makeup, (units, strata), 1)
    return makeup
