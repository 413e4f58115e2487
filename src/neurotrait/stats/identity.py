"""Recognising one person in two cohorts from the data themselves."""

from collections.abc import Sequence

import numpy as np


def same_person(
    ours: np.ndarray,
    ids: Sequence[str],
    theirs: np.ndarray,
    their_ids: Sequence[str],
    *,
    rich: bool,
) -> list[tuple[int, int]]:
    """Pair the rows that are one person. Ids must be spelt alike.

    Equal ids are one person if many of them are each other's closest match. With `rich` features,
    so is any pair that is far closer than the next closest.
    """
    if len(ours) < 3:
        return []
    if min(len(ours), len(theirs)) >= 10:  # sites and pipelines shift everyone alike
        centred = _distances(theirs - theirs.mean(0), ours - ours.mean(0))
    else:
        centred = _distances(theirs, ours)
    pairs = set()
    for distances in (centred, _distances(theirs, ours)) if rich else ():
        first, second = np.partition(distances, 1, axis=1)[:, :2].T
        pairs |= {
            (int(distances[row].argmin()), int(row)) for row in np.flatnonzero(first < 0.2 * second)
        }
    equal = np.asarray(their_ids)[:, None] == np.asarray(ids)
    hits = equal[np.arange(len(theirs)), centred.argmin(1)]
    # By chance a closest match has the same id once in all, or twice if the classes lie apart.
    if len(set(np.asarray(their_ids)[hits])) >= max(8, 0.1 * len(set(ids) & set(their_ids))):
        pairs |= {(int(a), int(b)) for b, a in np.argwhere(equal)}
    return sorted(pairs)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.square(a).sum(1)[:, None] + np.square(b).sum(1) - 2 * a @ b.T
