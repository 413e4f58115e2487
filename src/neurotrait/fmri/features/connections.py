"""A sample's connections, read from disk a parcel at a time, and parcels aligned across cohorts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from neurotrait.cohorts.identity import same_person
from neurotrait.cohorts.overlap import members_of, own_ids
from neurotrait.errors import InputError, listing
from neurotrait.execution.tasks import stop_if_abandoned
from neurotrait.fmri.preparing import sketches
from neurotrait.storage.files import array_file
from neurotrait.storage.folders import Study
from neurotrait.study.arms import Part
from neurotrait.tables.ids import ID, bare_id

MAX_DEAD_SHARE = 0.2
_BLOCK_VALUES = 2**21


class Source(Protocol):
    @property
    def people(self) -> np.ndarray: ...

    def blocks(self, parcel: Any, among: np.ndarray, width: int) -> Iterator[np.ndarray]: ...


@dataclass(frozen=True)
class Connections:
    """Parcels are addressed by their row in the study's table of usable parcels."""

    path: Path
    """A cohort's (parcel, person, parcel) array, or a study's (connection, person) array."""
    people: np.ndarray
    places: np.ndarray
    """Each parcel's place in the file, or -1 if it has none."""

    @classmethod
    def of_study(cls, study: Study) -> "Connections":
        people = np.arange(study.array("models/connections").shape[1])
        places = np.arange(len(study.table("models/parcels")))
        return cls(study.path.absolute() / "models/connections.npy", people, places)

    @property
    def present(self) -> np.ndarray:
        return np.flatnonzero(self.places >= 0)

    def subset(self, people: np.ndarray) -> "Connections":
        return replace(self, people=self.people[people])

    def blocks(self, parcel: int | None, among: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Yield people by features: one parcel's, or for None all, about `width` at a time."""
        if parcel is not None:
            yield self.between(parcel, among[among != parcel])
            return
        first = 0
        while first < len(among) - 1:
            stop_if_abandoned()
            # Mapped anew for each block, so that a pass never has the whole file in memory.
            stored, held, count = self._open(), [], 0
            while count < width and first < len(among) - 1:
                held.append(self._between(stored, among[first], among[first + 1 :]))
                first, count = first + 1, count + held[-1].shape[1]
            yield np.hstack(held)

    def pack(self, path: Path) -> None:
        """Write the upper triangles, connection by person."""
        size = len(self.places)
        shape = (size * (size - 1) // 2, len(self.people))
        with array_file(path, shape) as file:
            for block in self.blocks(None, self.present, block_width([self])):
                file.write(np.ascontiguousarray(block.T).data)

    def mean(self, among: np.ndarray) -> np.ndarray:
        """Return the mean correlations among some parcels, with ones on the diagonal."""
        z = np.zeros((len(among),) * 2)
        for row, parcel in enumerate(among[:-1]):
            z[row, row + 1 :] = (
                pd.DataFrame(self.between(parcel, among[row + 1 :])).mean().fillna(0)
            )
        return np.tanh(z + z.T) + np.eye(len(among))

    def sketch(self, among: np.ndarray) -> np.ndarray:
        """Return some of each person's connections: enough to recognise them."""
        some = among[:: max(1, len(among) // 70)]
        return np.nan_to_num(np.hstack(list(self.blocks(None, some, 1)))).astype(float)

    def between(self, parcel: int, others: np.ndarray) -> np.ndarray:
        """Return people by `others`."""
        return self._between(self._open(), parcel, others)

    def _open(self) -> np.ndarray:
        return np.asarray(np.load(self.path, mmap_mode="r"))

    def _between(self, stored: np.ndarray, parcel: int, others: np.ndarray) -> np.ndarray:
        own, theirs = self.places[parcel], self.places[others]
        if stored.ndim == 3:
            low, high = theirs.min(), theirs.max() + 1
            span = stored[own, self.people, low:high]
            return (
                span if np.array_equal(theirs, np.arange(low, high)) else span.take(theirs - low, 1)
            )
        i, j = np.minimum(own, theirs), np.maximum(own, theirs)
        return stored[i * (2 * len(self.places) - i - 3) // 2 + j - 1].T[self.people]


def block_width(parts: Sequence[Source]) -> int:
    return max(1024, _BLOCK_VALUES // sum(len(part.people) for part in parts))


def stacked(parts: Sequence[Source], parcel: int | None, among: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of features for the people of several samples, one under the other."""
    sources = [part.blocks(parcel, among, block_width(parts)) for part in parts]
    return sources[0] if len(parts) == 1 else map(np.vstack, zip(*sources, strict=True))


def parcel_table(part: Part) -> pd.DataFrame:
    """Return a cohort's parcels, with `n_dead` and `usable` for this sample."""
    table, dead = part.cohort.parcels, part.cohort.table("dead_parcels")
    counts = dead["parcel"][dead[ID].isin(part.sample.table[ID])].value_counts()
    table["n_dead"] = table["parcel"].map(counts).fillna(0).astype(int)
    return table.assign(usable=table["n_dead"] <= MAX_DEAD_SHARE * len(part.sample.table))


def usable_parcels(part: Part, table: pd.DataFrame) -> tuple[pd.DataFrame, Connections]:
    """Return the usable rows of a `parcel_table`, each with its `place`, and their connections."""
    usable = table[table["usable"]].reset_index(names="place")
    return usable, connections_of(part, usable["place"].to_numpy())


def connections_of(part: Part, places: np.ndarray) -> Connections:
    part.cohort.array("connectomes")  # fails with a message if the file is damaged
    path = part.cohort.path.absolute() / "connectomes.npy"
    return Connections(path, part.sample.table.index.to_numpy(), places)


def align(parcels: pd.DataFrame, n_in_cohort: int, test: Part) -> Connections:
    """Find the training `parcels` in a test cohort: by name if both name them, else by label."""
    theirs = parcel_table(test)
    named = all((table["name"] != table["parcel"].astype(str)).any() for table in (parcels, theirs))
    if named:
        places = (
            pd.Index(theirs["name"]).get_indexer(parcels["name"])
            if theirs["name"].is_unique and parcels["name"].is_unique
            else _same_label_and_name(parcels, theirs)
        )
        strangers = theirs[~theirs.index.isin(places)]
        clash = parcels[places < 0].merge(strangers, on="parcel")
        if len(clash):
            label, ours, other = clash[["parcel", "name_x", "name_y"]].iloc[0]
            raise InputError(
                f"Parcel {label} is {ours} in the first cohort, but {other} in {test.name}. "
                "Prepare both with the same atlas and names."
            )
    elif len(theirs) == n_in_cohort or ("atlas" in theirs and "atlas" in parcels):
        places = pd.Index(theirs["parcel"]).get_indexer(parcels["parcel"])
    else:
        raise InputError(
            f"{test.name} has {len(theirs)} parcels and the first cohort {n_in_cohort}, with no "
            "names to pair them by. Prepare both with --atlas and --atlas-names."
        )
    if not named and "atlas" in theirs and "atlas" in parcels:
        atlases = [sorted(set(table["atlas"])) for table in (parcels, theirs)]
        if atlases[0] != atlases[1]:
            raise InputError(
                f"The first cohort has the atlas {listing(atlases[0])}, but {test.name} has "
                f"{listing(atlases[1])}. If they are the same, prepare both with --atlas-names."
            )
    places = np.where((places >= 0) & theirs["usable"].to_numpy()[places], places, -1)
    lost = parcels["parcel"][places < 0]
    if len(parcels) - len(lost) < max(2, len(parcels) / 2):
        raise InputError(f"{test.name} lacks {len(lost)} of the {len(parcels)} training parcels.")
    if len(lost):
        test.sample.notes.add(
            f"{test.name} lacks parcel {listing(lost, 10)}, so its models were trained on the "
            f"{len(parcels) - len(lost)} shared parcels."
        )
    return connections_of(test, places)


def same_data(
    training: Connections, table: pd.DataFrame, test: Connections, test_table: pd.DataFrame
) -> list[tuple[str, str]]:
    """Pair the ids whose connectomes show them to be one person."""
    ours, theirs = (part.sketch(test.present) for part in (training, test))
    ids, test_ids = (list(map(bare_id, own_ids(own))) for own in (table, test_table))
    members = members_of(table), members_of(test_table)
    pairs = same_person(ours, ids, theirs, test_ids, rich=ours.shape[1] >= 50, members=members)
    for rows in sketches.copies(np.vstack([ours, theirs])):
        pairs += [(rows[0], row - len(ours)) for row in rows if rows[0] < len(ours) <= row]
    return [(table[ID].iloc[a], test_table[ID].iloc[b]) for a, b in pairs]


def _same_label_and_name(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
    keys = [pd.MultiIndex.from_frame(table[["parcel", "name"]]) for table in (theirs, ours)]
    return keys[0].get_indexer(keys[1])
