"""Comparing every connectome of a cohort with every other, without holding them all in memory.

A sketch is a few thousand of a connectome's connections (see `connectome.sketch`).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

_IN_MEMORY_BYTES = 100_000_000
_BLOCK_VALUES = 2**22
_ALIKE = 0.8
# Along 256 random directions, a correlation of 0.8 has a standard error of 0.023.
_DIRECTIONS = 256
_WORTH_CHECKING = 0.65


class Sketches:
    """Rows of equal length in a file. They are indexed as an array's rows are."""

    def __init__(self, file: IO[bytes], rows: list[int], width: int) -> None:
        self._file, self._rows, self._width = file, rows, width

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), self._width

    def append(self, sketch: np.ndarray) -> None:
        self._width = len(sketch)
        self._file.seek(8 * self._width * len(self._rows))
        self._file.write(np.asarray(sketch, np.float64).tobytes())
        self._rows.append(len(self._rows))

    def subset(self, rows: list[int]) -> "Sketches":
        """Return some of the rows, for reading only."""
        return Sketches(self._file, [self._rows[row] for row in rows], self._width)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> np.ndarray:
        self._file.seek(8 * self._width * self._rows[row])
        return np.frombuffer(self._file.read(8 * self._width), np.float64)


Rows = Sketches | np.ndarray


@contextmanager
def collect(folder: Path) -> Iterator[Sketches]:
    """Give empty sketches, which move to a temporary file in `folder` once they are many."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder)) as file:
        yield Sketches(file, [], 0)


def blocks(sketches: Rows) -> Iterator[np.ndarray]:
    """Yield all the rows in order, a few megabytes at a time."""
    count, width = sketches.shape
    step = max(1, _BLOCK_VALUES // width)
    for start in range(0, count, step):
        yield np.array([sketches[row] for row in range(start, min(start + step, count))])


def copies(sketches: Rows) -> list[list[int]]:
    """Return the sets of rows that are equal up to rounding in half precision or three decimals."""
    from scipy.spatial import KDTree

    radius = 5e-4 * np.sqrt(sketches.shape[1])
    # Projecting never lengthens a distance, so copies are among the neighbours of a projection.
    directions = _directions(sketches.shape[1], 12)
    points = np.vstack([block @ directions for block in blocks(sketches)])
    tree = KDTree(points)
    to_nearest = tree.query(points, k=2, distance_upper_bound=radius)[0][:, 1]
    unassigned = np.isfinite(to_nearest)
    found = []
    for first in np.flatnonzero(unassigned).tolist():
        if not unassigned[first]:
            continue
        unassigned[first] = False
        members = [first]
        for member in members:  # grows, as a copy of a copy belongs to the set too
            if not unassigned.any():
                break
            near = np.array(tree.query_ball_point(points[member], radius))
            sketch = sketches[member]
            for other in near[unassigned[near]].tolist():
                if np.linalg.norm(sketches[other] - sketch) < radius:
                    unassigned[other] = False
                    members.append(other)
        if len(members) > 1:
            found.append(sorted(members))
    return found


def lookalikes(sketches: Rows, people: np.ndarray) -> list[tuple[int, int]]:
    """Pair rows of different `people` that depart from the cohort's mean in nearly the same way.

    A row is paired with the likest of the rows before it, so there are fewer pairs than rows.
    """
    count, width = sketches.shape
    if count < 10 or width < 100:
        return []
    mean = sum(block.sum(0) for block in blocks(sketches)) / count

    def departures(rows: np.ndarray) -> np.ndarray:
        rows = rows - mean
        return _unit(rows - rows.mean(1, keepdims=True))

    directions = _directions(width, _DIRECTIONS)
    points = np.vstack(
        [_unit(departures(block) @ directions).astype(np.float32) for block in blocks(sketches)]
    )
    pairs = []
    step = max(1, _BLOCK_VALUES // count)
    for start in range(0, count, step):
        likeness = points[start : start + step] @ points[: start + step].T
        for row, to_others in enumerate(likeness, start):
            near = np.flatnonzero(to_others[:row] > _WORTH_CHECKING)
            near = near[people[near] != people[row]]
            if len(near):
                likest = int(near[to_others[near].argmax()])
                first, second = departures(np.array([sketches[likest], sketches[row]]))
                if first @ second > _ALIKE:
                    pairs.append((likest, row))
    return sorted(pairs)


def _directions(width: int, most: int) -> np.ndarray:
    """Return random orthonormal columns, the same in every run."""
    return np.linalg.qr(np.random.default_rng(0).standard_normal((width, min(width, most))))[0]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
