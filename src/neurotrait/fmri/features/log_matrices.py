"""Connectomes in tangent space: each person's matrix logarithm, computed once and kept on disk."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import (
    Connections,
    SvmFeatures,
    block_width,
    n_connections,
    shared_parcels,
)
from neurotrait.stats.linear import shrunk_logarithm
from neurotrait.storage.parts import Result
from neurotrait.study.models import Store

_VALUES_IN_TASK = 2**24
_READ_WIDTH = 2**14


class LogMatrices(SvmFeatures):
    """The upper triangle of the logarithm of each person's correlation matrix."""

    def count(self, n_parcels: int) -> int:
        return n_connections(n_parcels)

    def tasks(self, cohorts: Sequence[Connections], store: Store) -> list[Task]:
        # A logarithm depends on every parcel, so each set of shared parcels needs its own.
        parcels = shared_parcels(cohorts)
        seconds_each = 1.6e-10 * (len(parcels) + 50) ** 3
        tasks = []
        for cohort in cohorts:
            n_people = len(cohort.people)
            n_tasks = min(n_people, 1 + n_people * len(parcels) ** 2 // _VALUES_IN_TASK)
            for rows in np.array_split(np.arange(n_people), n_tasks):
                people = cohort.subset(rows)
                key = store.key("logarithms", people.path, people.people, parcels)
                work = partial(_logarithms, people, parcels)
                tasks.append(Task(key, work, seconds_each * len(rows)))
        return tasks

    def blocks(self, cohorts: Sequence[Connections], store: Store) -> Iterator[np.ndarray]:
        keys = [task.key for task in self.tasks(cohorts, store)]
        width = block_width(cohorts)
        for start in range(0, n_connections(len(shared_parcels(cohorts))), width):
            columns = slice(start, start + width)
            # Each piece is copied at once, so that only one file is mapped at a time.
            yield np.vstack([np.array(store.parts.array(key, "logs")[:, columns]) for key in keys])


def _logarithms(connections: Connections, parcels: np.ndarray) -> Result:
    """Return (people, connections). A dead parcel stands apart, and its values stay missing."""
    identity = np.eye(len(parcels), dtype=np.float32)
    upper = np.triu(np.ones(identity.shape, bool), 1)
    values = np.hstack(list(connections.upper_triangle(parcels, _READ_WIDTH)))
    with one_thread():
        for person in values:
            triangle = np.zeros_like(identity)
            triangle[upper] = np.nan_to_num(np.tanh(person))
            logarithm = shrunk_logarithm(triangle + triangle.T + identity)
            np.copyto(person, logarithm[upper], where=np.isfinite(person))
    return Result(arrays={"logs": values})
