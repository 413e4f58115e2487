"""Comparing every connectome of a cohort with every other, without holding them all in memory.

A sketch is a few thousand of a connectome's connections (see `connectome.sketch`), by which copies
of a file are found. A fingerprint is its `telling_connections`, by which a second scan is found.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

_IN_MEMORY_BYTES = 100_000_000
_BLOCK_VALUES = 2**22
_VALUE_BYTES = np.dtype(np.float64).itemsize
_DIRECTIONS_SEED = 0

# Copies differ by no more than rounding, as a root mean square over their connections.
_ROUNDING = 5e-4
_DIRECTIONS_FOR_COPIES = 12

_CONNECTIONS_IN_FINGERPRINT = 1200
_PEOPLE_FOR_A_MEAN = 50


class Sketches:
    """Rows of equal length in a file. They are indexed as an array's rows are."""

    def __init__(self, file: IO[bytes], rows_in_file: list[int], width: int) -> None:
        self._file = file
        self._rows_in_file = rows_in_file
        self._width = width

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of connections."""
        return len(self), self._width

    def append(self, sketch: np.ndarray) -> None:
        """Add a row at the end."""
        self._width = len(sketch)
        row = len(self)
        self._file.seek(_VALUE_BYTES * self._width * row)
        self._file.write(np.asarray(sketch, np.float64).tobytes())
        self._rows_in_file.append(row)

    def subset(self, rows: list[int]) -> "Sketches":
        """Return some of the rows, for reading only."""
        return Sketches(self._file, [self._rows_in_file[row] for row in rows], self._width)

    def __len__(self) -> int:
        return len(self._rows_in_file)

    def __getitem__(self, row: int) -> np.ndarray:
        row_bytes = _VALUE_BYTES * self._width
        self._file.seek(row_bytes * self._rows_in_file[row])
        return np.frombuffer(self._file.read(row_bytes), np.float64)


Rows = Sketches | np.ndarray


@contextmanager
def collect(folder: Path) -> Iterator[Sketches]:
    """Give empty sketches, which move to a temporary file in `folder` once they are many."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder)) as file:
        yield Sketches(file, [], 0)


def blocks(sketches: Rows) -> Iterator[np.ndarray]:
    """Yield all the rows in order, a few megabytes at a time."""
    n_rows, width = sketches.shape
    step = max(1, _BLOCK_VALUES // width)
    for start in range(0, n_rows, step):
        stop = min(start + step, n_rows)
        yield np.array([sketches[row] for row in range(start, stop)])


def copies(sketches: Rows) -> list[list[int]]:
    """Return the sets of rows that are equal up to rounding in half precision or three decimals."""
    from scipy.spatial import KDTree

    width = sketches.shape[1]
    radius = _ROUNDING * np.sqrt(width)
    # Projecting never lengthens a distance, so copies are among the neighbours of a projection.
    directions = _random_directions(width, _DIRECTIONS_FOR_COPIES)
    points = np.vstack([block @ directions for block in blocks(sketches)])
    tree = KDTree(points)
    distances, _ = tree.query(points, k=2, distance_upper_bound=radius)
    # A point's nearest is itself. The rows with a second one in reach may belong to a set.
    unassigned = np.isfinite(distances[:, 1])

    def take_set_of(first: int) -> list[int]:
        unassigned[first] = False
        members = [first]
        for member in members:  # grows, as a copy of a copy belongs to the set too
            if not unassigned.any():
                break
            neighbours = np.array(tree.query_ball_point(points[member], radius))
            sketch = sketches[member]
            for other in neighbours[unassigned[neighbours]].tolist():
                if np.linalg.norm(sketches[other] - sketch) < radius:
                    unassigned[other] = False
                    members.append(other)
        return sorted(members)

    sets = []
    for row in np.flatnonzero(unassigned).tolist():
        if unassigned[row]:
            members = take_set_of(row)
            if len(members) > 1:
                sets.append(members)
    return sets


def rows_for_a_mean(n_rows: int) -> np.ndarray:
    """Choose the connectomes from whose mean `telling_connections` are picked.

    They are all of them, or at most half: a few left out would be alike just for that.
    """
    return np.arange(0, n_rows, max(1, n_rows // _PEOPLE_FOR_A_MEAN))


def telling_connections(mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of a mean connectome's strongest connections.

    These tell people apart far better than as many others do.
    """
    rows, columns = np.triu_indices(len(mean), 1)
    strongest = np.argsort(-mean[rows, columns], kind="stable")[:_CONNECTIONS_IN_FINGERPRINT]
    strongest.sort()
    return rows[strongest], columns[strongest]


def _random_directions(width: int, most: int) -> np.ndarray:
    """Return (width, at most `most`) random orthonormal columns, the same every time."""
    rng = np.random.default_rng(_DIRECTIONS_SEED)
    return np.linalg.qr(rng.standard_normal((width, min(width, most)))).Q
