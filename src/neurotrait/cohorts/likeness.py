"""Finding people whose data are far more alike than those of two strangers.

A fingerprint is some hundreds of features of one scan or recording, NaN where it lacks one. No
fixed correlation tells a second scan from a stranger's, since sites, motion and illness make
strangers alike too. So what many people share is removed first, and a pair is then judged against
how alike each of the two is to everyone else.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special
from scipy.sparse.csgraph import connected_components

from neurotrait.cohorts.overlap import SamePerson, Subset, member_codes
from neurotrait.tables.ids import ID

_FEWEST_PEOPLE = 10
_FEWEST_FEATURES = 50

# A gap is how much more alike a pair is than either of them is to their closest stranger, in
# standard deviations. Among thousands of strangers it seldom reaches 3.5.
_PROBABLE_GAP = 4.0
_CERTAIN_GAP = 6.0
# The closest stranger usually lies about this many standard deviations above the rest.
_USUAL_STRANGER = 2.5
# Someone's seventh closest person is taken to be a stranger. In a small sample a closer one is,
# since a few people who are alike may there be a whole site or class.
_MOST_IDS_OF_A_PERSON = 7
_PEOPLE_FOR_EACH_ID = 8
_LARGEST_GROUP = 2 * _MOST_IDS_OF_A_PERSON

_LARGEST_Z_SCORE = 3
# A pattern is halved if it has this many times the variance of the average one.
_HALVED_VARIANCE = 7
_LEAST_OWN_PART = 0.05
_ROUNDS_OF_FILLING = 3
_LARGEST_CORRELATION = 0.99
_PEOPLE_FOR_A_SPREAD = 400
_MAD_OF_NORMAL = special.ndtri(0.75)
_BLOCK_VALUES = 2**22

_Gaps = dict[tuple[int, int], float]


class Fingerprints(NamedTuple):
    """Some scans or recordings. An id may have several."""

    values: np.ndarray
    """(rows, features)."""
    ids: Sequence[str]
    sites: np.ndarray
    """A code from 0 for each row's site or cohort."""

    @classmethod
    def of(cls, people: Subset, values: np.ndarray) -> Self:
        """Take the members of a pool for its sites."""
        return cls(values, people.table[ID].tolist(), member_codes(people.table))


def alike_people(fingerprints: Fingerprints) -> list[tuple[str, str]]:
    """Pair the ids that are probably one person, or twins."""
    people, ids = pd.factorize(np.array(fingerprints.ids, object))
    gaps = _gaps(fingerprints.values, people, fingerprints.sites, first_sought=0)
    return sorted((ids[one], ids[other]) for one, other in _without_chains(gaps, len(ids)))


def people_in_both(training: Fingerprints, test: Fingerprints) -> list[SamePerson]:
    """Pair the training ids and test ids that are one person, or twins.

    A pair is kept from a study, so the probable ones count only if there is also a certain one.
    """
    training_people, training_ids = pd.factorize(np.array(training.ids, object))
    test_people, test_ids = pd.factorize(np.array(test.ids, object))
    n_training = len(training_ids)
    gaps = _gaps(
        np.vstack([training.values, test.values]),
        people=np.r_[training_people, n_training + test_people],
        sites=np.r_[training.sites, training.sites.max() + 1 + test.sites],
        first_sought=n_training,
    )
    across = {pair: gap for pair, gap in gaps.items() if pair[0] < n_training}
    if max(across.values(), default=0) < _CERTAIN_GAP:
        return []
    return [
        SamePerson(training_ids[one], test_ids[other - n_training], by_likeness=True)
        for one, other in across
    ]


def _gaps(values: np.ndarray, people: np.ndarray, sites: np.ndarray, first_sought: int) -> _Gaps:
    """Return the gap of each probable pair, of which one is numbered `first_sought` or higher.

    `people` numbers each row's person. A pair's lower number comes first.
    """
    n_people = people.max(initial=-1) + 1
    if n_people < _FEWEST_PEOPLE or values.shape[1] < _FEWEST_FEATURES:
        return {}
    points = _individual_parts(_departures(values, people, sites))
    spreads = _spreads(points)
    gaps = _one_sided_gaps(points, spreads, np.arange(first_sought, n_people))
    not_sought = sorted({other for _, other in gaps if other < first_sought})
    gaps |= _one_sided_gaps(points, spreads, np.array(not_sought, int))
    return {
        (one, other): min(gap, gaps[other, one])
        for (one, other), gap in gaps.items()
        if one < other and other >= first_sought and (other, one) in gaps
    }


def _departures(values: np.ndarray, people: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Return how each person departs from their site, in z-scores: (people, features)."""
    departures = values.astype(np.float32)
    departures -= _medians(departures)
    for site in np.unique(sites):
        rows = np.flatnonzero(sites == site)
        if np.ptp(people[rows]) > 0:
            # With a mean, one odd person would make the rest of a small site alike.
            departures[rows] -= _medians(departures[rows])
    if people.max() + 1 < len(people):
        departures = pd.DataFrame(departures).groupby(people).mean().to_numpy(copy=True)
    departures /= np.maximum(np.nan_to_num(departures).std(axis=0), 1e-6)
    return departures


def _medians(values: np.ndarray) -> np.ndarray:
    """Return each column's median without its NaNs, far faster than `np.nanmedian` does."""
    ordered = np.sort(values, axis=0)  # NaNs come last
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    columns = np.arange(values.shape[1])
    return (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2


def _individual_parts(departures: np.ndarray) -> np.ndarray:
    """Remove the patterns that many people share. Return unit rows, zero in missing features."""
    is_missing = np.isnan(departures)
    points = _unit_rows(np.nan_to_num(departures, copy=False))
    # Patterns are weighed against people's own parts, which a huge pattern would otherwise dwarf.
    own_parts = np.linalg.norm(points @ _pattern_remover(points), axis=1, keepdims=True)
    points /= np.maximum(own_parts, _LEAST_OWN_PART)
    remover = _pattern_remover(points)
    # Left at zero, a missing feature would make up a pattern of those who lack it.
    incomplete = np.flatnonzero(is_missing.any(axis=1))
    for _ in range(_ROUNDS_OF_FILLING):
        points[incomplete] -= is_missing[incomplete] * (points[incomplete] @ remover)
    points = points @ remover
    points[is_missing] = 0
    # Two people are not alike for one artefact in the same few features.
    largest = _LARGEST_Z_SCORE / np.sqrt(points.shape[1])
    return _unit_rows(_unit_rows(points).clip(-largest, largest, out=points))


def _pattern_remover(points: np.ndarray) -> np.ndarray:
    """Return the matrix that leaves a row's residual from a ridge regression on all the rows."""
    n_rows, n_features = points.shape
    penalty = _HALVED_VARIANCE * max(1, n_rows / n_features)

    def penalised(products: np.ndarray) -> np.ndarray:
        return products + penalty * np.eye(len(products), dtype=np.float32)

    if n_rows >= n_features / 2:
        return penalty * linalg.inv(penalised(points.T @ points))
    # The same matrix, from a smaller inverse.
    fitted = points.T @ (linalg.inv(penalised(points @ points.T)) @ points)
    return np.eye(n_features, dtype=np.float32) - fitted


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale the rows in place."""
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows


def _likeness(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(correlations.clip(-_LARGEST_CORRELATION, _LARGEST_CORRELATION))


def _spreads(points: np.ndarray) -> np.ndarray:
    """Return the robust standard deviation of each person's likeness to the others."""
    some = points[:: max(1, len(points) // _PEOPLE_FOR_A_SPREAD)]
    likeness = _likeness(some @ points.T)
    spreads = _medians(np.abs(likeness - _medians(likeness))) / _MAD_OF_NORMAL
    # One person's spread may be small by chance, and everyone's if most data are equal.
    least = max(float(np.median(spreads)), 0.5 / np.sqrt(points.shape[1]))
    return np.maximum(spreads, least)


def _one_sided_gaps(points: np.ndarray, spreads: np.ndarray, sought: np.ndarray) -> _Gaps:
    """Return the gap of each (sought person, other) that is probable from the first one's side."""
    stranger_rank = np.clip(len(points) // _PEOPLE_FOR_EACH_ID, 2, _MOST_IDS_OF_A_PERSON)
    step = max(1, _BLOCK_VALUES // len(points))
    gaps = {}
    for start in range(0, len(sought), step):
        block = sought[start : start + step]
        correlations = points[block] @ points.T
        correlations[np.arange(len(block)), block] = -1
        strangers = _likeness(np.partition(correlations, -stranger_rank)[:, -stranger_rank])
        # Where even the stranger is much alike, as at a site that nobody named, ask for more.
        units = np.maximum(spreads[block], strangers / _USUAL_STRANGER)
        least = strangers + _PROBABLE_GAP * units
        for row in np.flatnonzero(_likeness(correlations.max(axis=1)) > least):
            row_gaps = (_likeness(correlations[row]) - strangers[row]) / units[row]
            for other in np.flatnonzero(row_gaps > _PROBABLE_GAP):
                gaps[int(block[row]), int(other)] = float(row_gaps[other])
    return gaps


def _without_chains(gaps: _Gaps, n_people: int) -> list[tuple[int, int]]:
    """Drop the pairs that link more ids than one person could have, as a drifting scanner may."""
    if not gaps:
        return []
    links = sparse.coo_array((np.ones(len(gaps)), tuple(np.transpose(list(gaps)))), (n_people,) * 2)
    _, groups = connected_components(links, directed=False)
    sizes = np.bincount(groups)
    return [pair for pair in gaps if sizes[groups[pair[0]]] <= _LARGEST_GROUP]
