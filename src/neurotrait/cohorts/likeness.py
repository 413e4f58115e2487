"""Finding people whose data are far more alike than those of two strangers."""

from collections.abc import Sequence

import numpy as np

_FEWEST_PEOPLE = 10
_FEWEST_FEATURES = 100
_RANK_OF_STRANGER = 7
_LEAST_GAP = 5.0
_BLOCK_VALUES = 2**22


def alike_people(
    fingerprints: np.ndarray, ids: Sequence[str], sites: np.ndarray
) -> list[tuple[str, str]]:
    """Pair the ids that are probably one person. `fingerprints` is (rows, features)."""
    if len(ids) < _FEWEST_PEOPLE or fingerprints.shape[1] < _FEWEST_FEATURES:
        return []
    points = np.nan_to_num(fingerprints).astype(np.float32)
    for site in np.unique(sites):
        points[sites == site] -= points[sites == site].mean(axis=0)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    found = set()
    step = max(1, _BLOCK_VALUES // len(points))
    for start in range(0, len(points), step):
        block = points[start : start + step] @ points.T
        np.fill_diagonal(block[:, start:], 0)
        stranger = np.partition(block, -_RANK_OF_STRANGER, axis=1)[:, -_RANK_OF_STRANGER]
        spread = np.median(np.abs(block), axis=1) / 0.6745
        for row, other in np.argwhere(block > (stranger + _LEAST_GAP * spread)[:, None]):
            found.add((ids[start + row], ids[other]))
    return sorted((one, other) for one, other in found if one < other and (other, one) in found)
