"""Joining fMRI cohorts on the parcels that all of them have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.overlap import shared_people
from neurotrait.errors import listing
from neurotrait.execution.workers import Workers
from neurotrait.fmri.features.alignment import check_alignment
from neurotrait.fmri.features.connections import (
    Connections,
    align,
    parcel_table,
    same_data,
    usable_parcels,
)
from neurotrait.fmri.interpreting.maps import copy_atlas
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import array_file
from neurotrait.study.arms import Part
from neurotrait.tables.ids import ID


def shared_ids(first: Part, second: Part) -> list[tuple[str, str]]:
    ours, theirs = _aligned([first, second])
    check_alignment(ours, theirs, second.name)
    copies = same_data(ours, first.sample.table, theirs, second.sample.table)
    return shared_people(first.sample, sources_of(first.cohort), second, copies)


def write_pool(
    draft: Draft, parts: Sequence[Part], renamed: Sequence[dict[str, str]], workers: Workers
) -> dict[str, Any]:
    first, notes = parts[0], Notes(parts[0].sample.notes)
    aligned = _aligned(parts)
    first.sample.notes._texts = notes._texts
    common = np.flatnonzero(np.min([own.places for own in aligned], axis=0) >= 0)
    parcels = first.cohort.parcels.iloc[aligned[0].places[common]]
    if len(lost := first.cohort.parcels["parcel"].drop(parcels.index)):
        first.sample.notes.add(f"Left out, as a cohort lacks them: parcel {listing(lost, 10)}.")

    n_people = sum(len(own.people) for own in aligned)
    with array_file(draft.file("connectomes.npy"), (len(common), n_people, len(common))) as file:
        for parcel in common.tolist():
            for own in aligned:
                file.write(np.ascontiguousarray(own.between(parcel, common)).data)
    dead = []
    for part, own, ids in zip(parts, aligned, renamed, strict=True):
        labels = part.cohort.parcels["parcel"].to_numpy()[own.places[common]]
        table = part.cohort.table("dead_parcels")
        table = table[table["parcel"].isin(labels) & table[ID].isin(ids)]
        ours = parcels[["parcel", "name"]].set_index(labels).loc[table["parcel"]]
        dead.append(ours.assign(**{ID: table[ID].map(ids).to_numpy()})[[ID, "parcel", "name"]])
    draft.table("dead_parcels", pd.concat(dead))
    draft.table("parcels", parcels.drop(columns=["n_dead", "coverage"]))
    copy_atlas(first.cohort, draft)
    return {"n_parcels": len(common)}


def _aligned(parts: Sequence[Part]) -> list[Connections]:
    table = parcel_table(parts[0])
    usable, ours = usable_parcels(parts[0], table)
    return [ours, *(align(usable, len(table), part) for part in parts[1:])]
