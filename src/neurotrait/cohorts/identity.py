"""Recognising one person in two cohorts from the data themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_BLOCK_VALUES = 2**22
_FEWEST_TO_COMPARE = 3
_FEWEST_FOR_A_SHIFT = 10
# By chance a closest match has the same id once in all, or twice if the classes lie apart.
_FEWEST_CONFIRMED = 8
_LEAST_SHARE_CONFIRMED = 0.1
# A squared distance is far closer than another if it is below this share of it.
_FAR_CLOSER = 0.2

_Pairs = set[tuple[int, int]]


class _Distances(NamedTuple):
    """Squared distances (test rows in a block, training rows)."""

    start: int
    """The block's first test row."""
    shifted: np.ndarray
    """After moving the test rows by the difference between the two sides' means."""
    plain: np.ndarray


def same_person(
    training: np.ndarray,
    training_ids: Sequence[str],
    test: np.ndarray,
    test_ids: Sequence[str],
    *,
    rich: bool,
    members: tuple[np.ndarray, np.ndarray],
) -> list[tuple[int, int]]:
    """Return each pair of a training row and a test row that are one person.

    Both arrays are (people, features), and ids must be spelt alike on both sides. Equal ids are one
    person if many of them are each other's closest match. With `rich` features, so is any pair
    that is far closer than the next closest. `members` names each row's cohort on both sides, as
    ids are judged for each pair of cohorts by itself.
    """
    if len(training) < _FEWEST_TO_COMPARE:
        return []
    training_members, test_members = members
    training_cohorts = _rows_by_cohort(training_members)
    # For each training cohort, the row in it that is closest to each test row.
    closest = np.empty((len(training_cohorts), len(test)), int)
    pairs: _Pairs = set()
    for start, shifted, plain in _distances(training, test):
        for cohort, rows in enumerate(training_cohorts):
            closest[cohort, start : start + len(shifted)] = rows[shifted[:, rows].argmin(axis=1)]
        if rich:
            pairs |= _far_closer(shifted, start) | _far_closer(plain, start)

    test_cohorts = _rows_by_cohort(test_members)
    for training_rows, closest_rows in zip(training_cohorts, closest, strict=True):
        training_rows_by_id = defaultdict(list)
        for row in training_rows.tolist():
            training_rows_by_id[training_ids[row]].append(row)
        closest_ids = [training_ids[row] for row in closest_rows.tolist()]
        for test_rows in test_cohorts:
            pairs |= _pairs_by_id(training_rows_by_id, test_rows.tolist(), test_ids, closest_ids)
    return sorted(pairs)


def _rows_by_cohort(members: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(members == member) for member in np.unique(members)]


def _distances(training: np.ndarray, test: np.ndarray) -> Iterator[_Distances]:
    """Yield the distances to all training rows for one block of test rows at a time."""
    shift = np.zeros(training.shape[1])
    if min(len(training), len(test)) >= _FEWEST_FOR_A_SHIFT:
        shift = training.mean(axis=0) - test.mean(axis=0)  # sites and pipelines shift all alike
    squared_norms = np.einsum("ij,ij->i", training, training)
    along_shift = training @ shift
    block_rows = max(1, _BLOCK_VALUES // max(training.shape))
    for start in range(0, len(test), block_rows):
        block = test[start : start + block_rows]
        common = squared_norms - 2 * block @ training.T
        shifted = np.square(block + shift).sum(axis=1)[:, None] + common - 2 * along_shift
        yield _Distances(start, shifted, plain=np.square(block).sum(axis=1)[:, None] + common)


def _far_closer(distances: np.ndarray, start: int) -> _Pairs:
    """Pair each test row of a block with a training row that is far closer than any other."""
    closest, next_closest = np.partition(distances, 1, axis=1)[:, :2].T
    rows = np.flatnonzero(closest < _FAR_CLOSER * next_closest).tolist()
    return {(int(distances[row].argmin()), start + row) for row in rows}


def _pairs_by_id(
    training_rows_by_id: dict[str, list[int]],
    test_rows: list[int],
    test_ids: Sequence[str],
    closest_ids: Sequence[str],
) -> _Pairs:
    """Pair the rows of two cohorts by id, if the data confirm enough of the ids that they share.

    `closest_ids` has, for each test row, the id of the closest row in the training cohort.
    """
    shared = [row for row in test_rows if test_ids[row] in training_rows_by_id]
    shared_ids = {test_ids[row] for row in shared}
    confirmed_ids = {test_ids[row] for row in shared if closest_ids[row] == test_ids[row]}
    if len(confirmed_ids) < max(_FEWEST_CONFIRMED, _LEAST_SHARE_CONFIRMED * len(shared_ids)):
        return set()
    return {
        (training_row, test_row)
        for test_row in shared
        for training_row in training_rows_by_id[test_ids[test_row]]
    }
