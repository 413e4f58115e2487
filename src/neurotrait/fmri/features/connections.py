"""A sample's connections, read from disk a parcel at a time, and the features made of them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from neurotrait.execution.tasks import stop_if_abandoned
from neurotrait.storage.files import array_file
from neurotrait.study.models import Features, Store

_BLOCK_VALUES = 2**21
_NARROWEST_BLOCK = 1024
_PARCELS_IN_SKETCH = 70


@dataclass(frozen=True)
class Connections:
    """Some people's Fisher z values. A parcel is given by its row among the study's usable ones."""

    path: Path
    """A cohort's (parcel, person, parcel) array, or a study's (connection, person) array."""
    people: np.ndarray
    """Each person's place in the file."""
    places: np.ndarray
    """Each parcel's place in the file, or -1 if this cohort lacks it."""

    @property
    def present(self) -> np.ndarray:
        """The parcels that this cohort has."""
        return np.flatnonzero(self.places >= 0)

    def subset(self, people: np.ndarray) -> Self:
        """Keep some of the people."""
        return replace(self, people=self.people[people])

    def between(self, parcel: int, others: np.ndarray) -> np.ndarray:
        """Return one parcel's connections with some others: (people, others)."""
        return self._between(self._open(), parcel, others)

    def upper_triangle(self, parcels: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Yield all connections among some parcels, as (people, about `width`) blocks."""
        row = 0
        while row < len(parcels) - 1:
            stop_if_abandoned()
            # Mapped anew for each block, so that a pass never has the whole file in memory.
            stored = self._open()
            pieces = []
            n_columns = 0
            while n_columns < width and row < len(parcels) - 1:
                pieces.append(self._between(stored, parcels[row], parcels[row + 1 :]))
                n_columns += pieces[-1].shape[1]
                row += 1
            yield np.hstack(pieces)

    def pack(self, path: Path) -> None:
        """Write the upper triangles, connection by person, as a study keeps them."""
        with array_file(path, (n_connections(len(self.places)), len(self.people))) as file:
            for block in self.upper_triangle(self.present, block_width([self])):
                file.write(np.ascontiguousarray(block.T).data)

    def mean_correlations(self, parcels: np.ndarray) -> np.ndarray:
        """Return the people's mean correlations among some parcels, with ones on the diagonal."""
        z = np.zeros((len(parcels), len(parcels)))
        for row, parcel in enumerate(parcels[:-1]):
            values = pd.DataFrame(self.between(parcel, parcels[row + 1 :]))
            z[row, row + 1 :] = values.mean().fillna(0)
        return np.tanh(z + z.T) + np.eye(len(parcels))

    def sketch(self, parcels: np.ndarray) -> np.ndarray:
        """Return some of each person's connections among `parcels`: enough to recognise them."""
        some = parcels[:: max(1, len(parcels) // _PARCELS_IN_SKETCH)]
        return np.nan_to_num(np.hstack(list(self.upper_triangle(some, 1)))).astype(float)

    def _open(self) -> np.ndarray:
        return np.asarray(np.load(self.path, mmap_mode="r"))

    def _between(self, stored: np.ndarray, parcel: int, others: np.ndarray) -> np.ndarray:
        place, other_places = self.places[parcel], self.places[others]
        if stored.ndim == 2:
            row, column = np.minimum(place, other_places), np.maximum(place, other_places)
            in_triangle = row * (2 * len(self.places) - row - 3) // 2 + column - 1
            return stored[in_triangle].T[self.people]
        # A slice reads from the file much faster than a list of places does.
        low, high = other_places.min(), other_places.max() + 1
        span = stored[place, self.people, low:high]
        if np.array_equal(other_places, np.arange(low, high)):
            return span
        return span.take(other_places - low, axis=1)


class SvmFeatures(Features[Connections]):
    """Features that can be counted beforehand, since an SVM's kernel is scaled by their number."""

    fit_in_memory = False
    """Whether everyone's can be held at once, and so need be read only once."""

    @abstractmethod
    def count(self, n_parcels: int) -> int:
        """Return the number of features in a brain of this many parcels."""


@dataclass(frozen=True)
class ParcelRow(SvmFeatures):
    """One parcel's connections with every other parcel."""

    parcel: int
    fit_in_memory = True

    def count(self, n_parcels: int) -> int:
        return n_parcels - 1

    def blocks(self, cohorts: Sequence[Connections], store: Store) -> Iterator[np.ndarray]:
        parcels = shared_parcels(cohorts)
        others = parcels[parcels != self.parcel]
        yield one_under_another([cohort.between(self.parcel, others) for cohort in cohorts])


class AllConnections(SvmFeatures):
    """Every connection of the brain, once."""

    def count(self, n_parcels: int) -> int:
        return n_connections(n_parcels)

    def blocks(self, cohorts: Sequence[Connections], store: Store) -> Iterator[np.ndarray]:
        parcels, width = shared_parcels(cohorts), block_width(cohorts)
        streams = [cohort.upper_triangle(parcels, width) for cohort in cohorts]
        return map(one_under_another, zip(*streams, strict=True))


def n_connections(n_parcels: int) -> int:
    """Count the pairs of parcels."""
    return n_parcels * (n_parcels - 1) // 2


def shared_parcels(cohorts: Sequence[Connections]) -> np.ndarray:
    """Return the parcels that all of these cohorts have."""
    return reduce(np.intersect1d, [cohort.present for cohort in cohorts])


def block_width(cohorts: Sequence[Connections]) -> int:
    """Return how many features of all these people to hold in memory at once."""
    return max(_NARROWEST_BLOCK, _BLOCK_VALUES // sum(len(cohort.people) for cohort in cohorts))


def one_under_another(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Stack the cohorts' blocks, without copying a single one."""
    return blocks[0] if len(blocks) == 1 else np.vstack(blocks)
