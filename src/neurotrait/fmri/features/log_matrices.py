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
from neurotrait.stats.imputation import choose_donors
from neurotrait.stats.linear import shrunk_logarithm
from neurotrait.stats.nuisance import keys_of_values
from neurotrait.storage.parts import Result
from neurotrait.study.models import Store

_VALUES_IN_TASK = 2**24
_READ_WIDTH = 2**14
_N_CANDIDATES = 3
_PARCELS_IN_KEY = 8


class LogMatrices(SvmFeatures):
    """The upper triangle of the logarithm of each person's correlation matrix."""

    def count(self, n_parcels: int) -> int:
        return n_connections(n_parcels)

    def tasks(self, cohorts: Sequence[Connections], store: Store) -> list[Task]:
        # A logarithm depends on every parcel, so each set of shared parcels needs its own.
        parcels = shared_parcels(cohorts)
        seconds_each = 1.6e-10 * (len(parcels) + 50) ** 3
        training = cohorts[0]
        tasks = []
        for cohort in cohorts:
            n_people = len(cohort.people)
            n_tasks = min(n_people, 1 + n_people * len(parcels) ** 2 // _VALUES_IN_TASK)
            for rows in np.array_split(np.arange(n_people), n_tasks):
                people = cohort.subset(rows)
                key = store.key("logarithms", people.path, people.people, training.people, parcels)
                work = partial(_logarithms, people, training, parcels)
                tasks.append(Task(key, work, seconds_each * len(rows)))
        return tasks

    def blocks(self, cohorts: Sequence[Connections], store: Store) -> Iterator[np.ndarray]:
        keys = [task.key for task in self.tasks(cohorts, store)]
        width = block_width(cohorts)
        for start in range(0, n_connections(len(shared_parcels(cohorts))), width):
            columns = slice(start, start + width)
            # Each piece is copied at once, so that only one file is mapped at a time.
            yield np.vstack([np.array(store.parts.array(key, "logs")[:, columns]) for key in keys])


def _logarithms(connections: Connections, training: Connections, parcels: np.ndarray) -> Result:
    """Return (people, connections). A dead parcel's own values stay missing.

    Losing a parcel also shifts the logarithm's other values, which would show who lost it. So the
    same parcel is taken from a donor of the training cohort, and the donor's shift is subtracted.
    The labels play no part. As the logarithms serve every fold, the donor may be in any fold.
    """
    values = _read(connections, parcels)
    incomplete = np.flatnonzero(np.isnan(values).any(1))
    donors = _donors(values[incomplete], training, parcels)
    upper = np.triu(np.ones((len(parcels), len(parcels)), bool), 1)
    with one_thread():
        for person in values:
            np.copyto(person, _logarithm(person, upper), where=np.isfinite(person))
        for row, donor in zip(incomplete, donors, strict=True):
            with_same_gaps = np.where(np.isnan(values[row]), np.nan, donor)
            values[row] -= _logarithm(with_same_gaps, upper) - _logarithm(donor, upper)
    return Result(arrays={"logs": values})


def _logarithm(z: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Take one person's Fisher z, in the cells `upper`. A dead parcel stands apart."""
    identity = np.eye(len(upper), dtype=np.float32)
    triangle = np.zeros_like(identity)
    triangle[upper] = np.nan_to_num(np.tanh(z))
    return shrunk_logarithm(triangle + triangle.T + identity)[upper]


def _donors(values: np.ndarray, training: Connections, parcels: np.ndarray) -> list[np.ndarray]:
    """Return a donor's connections for each person: of a few, the one who shares fewest gaps."""
    if not len(values):
        return []
    training_keys = keys_of_values(_read(training, parcels[:_PARCELS_IN_KEY]))
    chosen = choose_donors(keys_of_values(values), np.ones(len(values), bool), training_keys)
    rows, places = np.unique(chosen[:, :_N_CANDIDATES], return_inverse=True)
    candidates = _read(training.subset(rows), parcels)
    donors = []
    for person, own_places in zip(values, places, strict=True):
        n_shared_gaps = np.isnan(candidates[own_places][:, np.isnan(person)]).sum(1)
        donors.append(candidates[own_places[n_shared_gaps.argmin()]])
    return donors


def _read(connections: Connections, parcels: np.ndarray) -> np.ndarray:
    return np.hstack(list(connections.upper_triangle(parcels, _READ_WIDTH)))
