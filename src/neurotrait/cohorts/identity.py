"""Recognising one person in two cohorts from the data themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

_BLOCK_VALUES = 2**22


def same_person(
    ours: np.ndarray,
    ids: Sequence[str],
    theirs: np.ndarray,
    their_ids: Sequence[str],
    *,
    rich: bool,
    members: tuple[np.ndarray, np.ndarray],
) -> list[tuple[int, int]]:
    """Pair the rows that are one person. Ids must be spelt alike.

    Equal ids are one person if many of them are each other's closest match. With `rich` features,
    so is any pair that is far closer than the next closest. `members` names each row's cohort on
    both sides, as ids are judged for each pair of cohorts by itself.
    """
    if len(ours) < 3:
        return []
    shift = np.zeros(ours.shape[1])
    if min(len(ours), len(theirs)) >= 10:  # sites and pipelines shift everyone alike
        shift = ours.mean(0) - theirs.mean(0)
    cohorts = [np.flatnonzero(members[0] == member) for member in np.unique(members[0])]
    # For each of our cohorts, the row in it that is closest to each of their rows.
    closest = np.empty((len(cohorts), len(theirs)), int)
    pairs = set()
    for start, shifted, plain in _distances(theirs, ours, shift):
        for cohort, rows in enumerate(cohorts):
            closest[cohort, start : start + len(shifted)] = rows[shifted[:, rows].argmin(1)]
        if rich:
            pairs |= _far_closer(shifted, start) | _far_closer(plain, start)

    our_names, their_names = np.asarray(ids), np.asarray(their_ids)
    for rows, closest_rows in zip(cohorts, closest, strict=True):
        rows_of_id = defaultdict(list)
        for row in rows.tolist():
            rows_of_id[ids[row]].append(row)
        for their_member in np.unique(members[1]):
            their_rows = np.flatnonzero(members[1] == their_member)
            names = their_names[their_rows]
            confirmed = set(names[our_names[closest_rows[their_rows]] == names])
            # By chance a closest match has the same id once in all, or twice if classes lie apart.
            if len(confirmed) >= max(8, 0.1 * len(rows_of_id.keys() & set(names))):
                for their_row in their_rows.tolist():
                    pairs |= {(row, their_row) for row in rows_of_id.get(their_ids[their_row], [])}
    return sorted(pairs)


def _distances(
    theirs: np.ndarray, ours: np.ndarray, shift: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield squared distances to all our rows for a block of theirs at a time.

    Each block comes as its first row, the distances after adding `shift`, and those without it.
    """
    norms, along_shift = np.einsum("ij,ij->i", ours, ours), ours @ shift
    step = max(1, _BLOCK_VALUES // max(ours.shape))
    for start in range(0, len(theirs), step):
        block = theirs[start : start + step]
        common = norms - 2 * block @ ours.T
        shifted = np.square(block + shift).sum(1)[:, None] + common - 2 * along_shift
        yield start, shifted, np.square(block).sum(1)[:, None] + common


def _far_closer(distances: np.ndarray, start: int) -> set[tuple[int, int]]:
    """Pair our row with theirs wherever it is far closer than our next closest."""
    first, second = np.partition(distances, 1, axis=1)[:, :2].T
    rows = np.flatnonzero(first < 0.2 * second).tolist()
    return {(int(distances[row].argmin()), start + row) for row in rows}
