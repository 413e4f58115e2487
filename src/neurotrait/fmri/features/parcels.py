"""Which parcels a study can use, and where a test cohort has them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from neurotrait.cohorts.overlap import Subset
from neurotrait.errors import InputError, listing
from neurotrait.fmri.features.connections import Connections
from neurotrait.notes import Notes
from neurotrait.storage.folders import Study
from neurotrait.tables.ids import ID

MAX_DEAD_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class UsableParcels:
    """The parcels that a training sample's models are made of, and that sample's connections."""

    table: pd.DataFrame
    """A row for each, with its label (`parcel`), its `name`, and its `atlas` if it has one."""
    connections: Connections
    n_in_cohort: int
    """The number of parcels in the training cohort, usable or not."""

    @classmethod
    def of(cls, people: Subset) -> Self:
        """Take those that a finished study kept, or those of a cohort that few people lack."""
        folder, rows = people.folder, people.table.index.to_numpy()
        if isinstance(folder, Study):
            table = folder.table("models/parcels")
            folder.array("models/connections")  # fails with a message if the file is damaged
            path = folder.path.absolute() / "models/connections.npy"
            connections = Connections(path, rows, np.arange(len(table)))
            return cls(table, connections, folder.summary["cohort_summary"]["n_parcels"])
        parcels = parcel_table(people)
        places = np.flatnonzero(parcels["usable"])
        if len(places) < 2:
            raise too_many_dead(people)
        table = parcels.iloc[places].filter(["parcel", "name", "atlas"]).reset_index(drop=True)
        return cls(table, _connections_in_cohort(people, places), len(parcels))

    def rows_of(self, labels: pd.Series) -> np.ndarray:
        """Return the rows of the parcels that have these labels."""
        return pd.Index(self.table["parcel"]).get_indexer(labels)

    def in_cohort(self, test: Subset, notes: Notes) -> Connections:
        """Find these parcels in a test cohort: by name if both name them, else by label."""
        test_parcels = parcel_table(test)
        if _has_names(self.table) and _has_names(test_parcels):
            places = self._places_by_name(test_parcels, test.name)
        else:
            places = self._places_by_label(test_parcels, test.name)
        is_usable = (places >= 0) & test_parcels["usable"].to_numpy()[places]
        lost = self.table["parcel"][~is_usable]
        n_shared = is_usable.sum()
        if n_shared < max(2, len(self.table) / 2):
            raise InputError(
                f"{test.name} lacks {len(lost)} of the {len(self.table)} training parcels."
            )
        if len(lost):
            notes.add(
                f"The cohort {test.name} lacks parcel {listing(lost, 10)}, so the models that "
                f"predict for it were trained on the {n_shared} shared parcels."
            )
        return _connections_in_cohort(test, np.where(is_usable, places, -1))

    def _places_by_name(self, test_parcels: pd.DataFrame, test_name: str) -> np.ndarray:
        names_are_unique = self.table["name"].is_unique and test_parcels["name"].is_unique
        keys = ["name"] if names_are_unique else ["parcel", "name"]
        test_keys = pd.MultiIndex.from_frame(test_parcels[keys])
        places = test_keys.get_indexer(pd.MultiIndex.from_frame(self.table[keys]))

        unmatched = test_parcels[~test_parcels.index.isin(places)]
        clashes = self.table[places < 0].merge(unmatched, on="parcel", suffixes=("", "_in_test"))
        if len(clashes):
            clash = clashes.iloc[0]
            raise InputError(
                f"Parcel {clash['parcel']} is {clash['name']} in the first cohort, but "
                f"{clash['name_in_test']} in {test_name}. Prepare both with the same atlas and "
                "names."
            )
        return places

    def _places_by_label(self, test_parcels: pd.DataFrame, test_name: str) -> np.ndarray:
        if "atlas" in self.table and "atlas" in test_parcels:
            atlases = sorted(set(self.table["atlas"]))
            test_atlases = sorted(set(test_parcels["atlas"]))
            if atlases != test_atlases:
                raise InputError(
                    f"The first cohort has the atlas {listing(atlases)}, but {test_name} has "
                    f"{listing(test_atlases)}. If they are the same, prepare both with "
                    "--atlas-names."
                )
        elif len(test_parcels) != self.n_in_cohort:
            raise InputError(
                f"{test_name} has {len(test_parcels)} parcels and the first cohort "
                f"{self.n_in_cohort}, with no names to pair them by. Prepare both with --atlas and "
                "--atlas-names."
            )
        return pd.Index(test_parcels["parcel"]).get_indexer(self.table["parcel"])


def parcel_table(people: Subset) -> pd.DataFrame:
    """Return a cohort's parcels, with `n_dead` among these people, and whether each is `usable`."""
    table = people.folder.parcels
    n_dead = dead_parcels(people)["parcel"].value_counts()
    table["n_dead"] = table["parcel"].map(n_dead).fillna(0).astype(int)
    return table.assign(usable=table["n_dead"] <= MAX_DEAD_SHARE * len(people.table))


def dead_parcels(people: Subset) -> pd.DataFrame:
    """Return a row for each of these people and each parcel that is dead in them."""
    dead = people.folder.table("dead_parcels")
    return dead[dead[ID].isin(people.table[ID])]


def too_many_dead(people: Subset) -> InputError:
    """Return the error for a sample in which there is nothing left to classify."""
    return InputError(
        "No parcel can be analysed: they are dead (have no usable signal) in over "
        f"{MAX_DEAD_SHARE:.0%} of the people. See {people.folder.path / 'dead_parcels.tsv'}."
    )


def _has_names(parcels: pd.DataFrame) -> bool:
    return bool((parcels["name"] != parcels["parcel"].astype(str)).any())


def _connections_in_cohort(people: Subset, places: np.ndarray) -> Connections:
    people.folder.array("connectomes")  # fails with a message if the file is damaged
    path = people.folder.path.absolute() / "connectomes.npy"
    return Connections(path, people.table.index.to_numpy(), places)
