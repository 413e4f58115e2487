"""Joining fMRI cohorts on the parcels that all of them have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.pooling import Member
from neurotrait.errors import listing
from neurotrait.execution.workers import Workers
from neurotrait.fmri.features.connections import shared_parcels
from neurotrait.fmri.features.measured import scan_measures
from neurotrait.fmri.features.parcels import UsableParcels, dead_parcels
from neurotrait.fmri.interpreting.maps import copy_atlas
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import array_file
from neurotrait.storage.folders import Cohort
from neurotrait.tables.ids import ID


def write_pool(
    draft: Draft, members: Sequence[Member], workers: Workers, notes: Notes
) -> dict[str, Any]:
    """Copy the members' connectomes. Parcels are labelled and named as in the first member."""
    first, *others = (member.people for member in members)
    usable = UsableParcels.of(first)
    # The notes of pairing parcels would speak of models, so they are not kept.
    cohorts = [usable.connections, *(usable.in_cohort(people, Notes()) for people in others)]
    shared = shared_parcels(cohorts)
    parcels = first.folder.parcels.iloc[usable.connections.places[shared]]
    lost = first.folder.parcels["parcel"].drop(parcels.index)
    if len(lost):
        notes.add(
            "The pool leaves out the parcels that are absent from a cohort, or dead (with no "
            f"usable signal) in many of its people: parcel {listing(lost, 10)}."
        )

    n_people = sum(len(cohort.people) for cohort in cohorts)
    with array_file(draft.file("connectomes.npy"), (len(shared), n_people, len(shared))) as file:
        for parcel in shared.tolist():
            for cohort in cohorts:
                file.write(np.ascontiguousarray(cohort.between(parcel, shared)).data)
    dead = [
        _dead_parcels_in_pool(member, cohort.places[shared], parcels)
        for member, cohort in zip(members, cohorts, strict=True)
    ]
    draft.table("dead_parcels", pd.concat(dead))
    draft.table("quality", pd.concat(map(_scan_measures_in_pool, members)))
    draft.table("parcels", parcels.drop(columns=["n_dead", "coverage"]))
    copy_atlas(first.folder, draft)
    return {"n_parcels": len(shared)}


def _scan_measures_in_pool(member: Member) -> pd.DataFrame:
    """Return what `prepare` measured in a member's people, under the pool's ids."""
    cohort = member.people.folder
    assert isinstance(cohort, Cohort)
    table = scan_measures(cohort).loc[member.people.table[ID]]
    return table.rename(index=member.new_ids).reset_index(names=ID)


def _dead_parcels_in_pool(
    member: Member, places: np.ndarray, parcels: pd.DataFrame
) -> pd.DataFrame:
    """Give a member's dead parcels the pool's ids and labels. It has the `parcels` at `places`."""
    labels_in_member = member.people.folder.parcels["parcel"].to_numpy()[places]
    dead = dead_parcels(member.people)
    dead = dead[dead["parcel"].isin(labels_in_member)]
    table = parcels[["parcel", "name"]].set_index(labels_in_member).loc[dead["parcel"]]
    table.insert(0, ID, dead[ID].map(member.new_ids).to_numpy())
    return table
