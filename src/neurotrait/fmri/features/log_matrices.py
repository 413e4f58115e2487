"""Connectomes in tangent space: each person's matrix logarithm, computed once and kept on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import Connections
from neurotrait.stats.linear import shrunk_logarithm
from neurotrait.storage.files import digest
from neurotrait.storage.parts import Parts, Result

_CHUNK_VALUES = 2**24
_ROW_VALUES = 2**14


@dataclass(frozen=True)
class Logarithms:
    """Stands in for `Connections` in a model of the whole brain."""

    connections: Connections
    parts: Parts
    salt: str

    def tasks(self, among: np.ndarray) -> list[Task]:
        """Plan the logarithms. Each depends on every parcel, so other parcels need other tasks."""
        people, cost = np.arange(len(self.connections.people)), 1.6e-10 * (len(among) + 50) ** 3
        chunks = np.array_split(
            people, min(len(people), 1 + len(people) * len(among) ** 2 // _CHUNK_VALUES)
        )
        return [
            Task(
                digest(self.salt, self.connections.path, self.connections.people[own], among),
                partial(_logarithms, self.connections.subset(own), among),
                cost * len(own),
            )
            for own in chunks
        ]

    def blocks(self, parcel: None, among: np.ndarray, width: int) -> Iterator[np.ndarray]:
        keys = [task.key for task in self.tasks(among)]
        for start in range(0, len(among) * (len(among) - 1) // 2, width):
            yield np.vstack(
                [np.array(self.parts.array(key, "logs")[:, start : start + width]) for key in keys]
            )

    @property
    def people(self) -> np.ndarray:
        return self.connections.people


def _logarithms(connections: Connections, among: np.ndarray) -> Result:
    upper = np.triu(np.ones((len(among),) * 2, bool), 1)
    values = np.hstack(list(connections.blocks(None, among, _ROW_VALUES)))
    with one_thread():
        for row in values:
            matrix = np.zeros(upper.shape, np.float32)
            matrix[upper] = np.nan_to_num(np.tanh(row))
            logs = shrunk_logarithm(matrix + matrix.T + np.eye(len(among), dtype=np.float32))
            # A dead parcel stands apart in the matrix, and its connections stay missing.
            np.copyto(row, logs[upper], where=np.isfinite(row))
    return Result(arrays={"logs": values})
