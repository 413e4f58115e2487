"""Writing an fMRI cohort: one connectome per person, stored parcel by parcel, and its tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import Intake
from neurotrait.errors import counted, listing
from neurotrait.fmri.atlas.loading import write_layer
from neurotrait.fmri.atlas.parcellation import Parcellation
from neurotrait.fmri.preparing import connectome, quality
from neurotrait.fmri.preparing.layout import Layout
from neurotrait.fmri.preparing.sketches import Sketches, collect
from neurotrait.reporting import add_report
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import array_file, digest, write_array
from neurotrait.tables.ids import ID, file_stem

_BLOCK_VALUES = 2**24
_RUN_FACTS = ["mean_fd", "n_volumes", "n_dropped", "n_censored", "degrees_of_freedom", "on_brain"]


def store(
    intake: Intake,
    layout: Layout,
    parcellation: Parcellation | None,
    draft: Draft,
    facts: dict[str, Any],
    save_timeseries: bool,
) -> None:
    people, labels = intake.by_person(), np.arange(1, layout.n_parcels + 1)
    parcels = pd.DataFrame({"parcel": labels, "name": layout.names or labels.astype(str)})
    if parcellation:
        header, parcels = parcels["name"], parcellation.table.copy()
        if layout.named and (parcels["name"] == parcels["parcel"].astype(str)).all():
            parcels["name"] = header
        names = dict(zip(parcels["parcel"], parcels["name"], strict=True))
        write_layer(parcellation.merged(), names, draft.staging)
        facts |= {"atlases": list(parcels["atlas"].unique()), "credits": parcellation.credits}
    with collect(draft.parts.path) as sketches:
        dead, persons = _write_connectomes(intake, layout, parcels, draft, sketches)
    if save_timeseries:
        for id_, files in people.items():
            if series := [own for name in files if (own := layout.series(name)) is not None]:
                table = pd.DataFrame(np.vstack(series), columns=parcels["name"].to_numpy())
                draft.table(f"timeseries/{file_stem(id_)}", table)

    files = [name for own in people.values() for name in own]
    runs = pd.DataFrame([intake.records[name] for name in files]).reindex(columns=_RUN_FACTS)
    runs = pd.DataFrame({ID: map(intake.files.get, files), "file": files}).join(runs.astype(float))
    coverage = ~dead
    if "coverage" in intake.records[files[0]]["arrays"]:
        each = pd.DataFrame(
            [np.array(draft.parts.array(intake.keys[n], "coverage")) for n in files]
        )
        coverage = each.groupby(runs[ID], sort=False).mean().to_numpy()
        table = pd.DataFrame(coverage.round(3), columns=parcels["parcel"].astype(str).to_numpy())
        draft.table("coverage", pd.DataFrame({ID: list(people)}).join(table))
    by_person = runs.groupby(ID, sort=False)
    measured = pd.DataFrame(
        {
            "mean_fd": by_person["mean_fd"].mean(),
            "n_volumes": by_person["n_volumes"].sum(min_count=1),
            "coverage": coverage.mean(1),
        }
    )
    persons = measured.join(persons).assign(n_runs=by_person.size())
    draft.table("quality", persons.assign(outlier=quality.flag_outliers(persons)).reset_index())
    draft.table("files", runs)
    draft.table("parcels", parcels.assign(n_dead=dead.sum(0), coverage=coverage.mean(0)))
    rows, columns = np.nonzero(dead)
    dead_parcels = parcels[["parcel", "name"]].iloc[columns].set_index(persons.index[rows])
    draft.table("dead_parcels", dead_parcels.reset_index())

    intake.note_repeats("each person's were averaged as Fisher z")
    if dead.any():
        intake.notes.add(
            f"Dead or barely covered: {counted(int(dead.any(0).sum()), 'parcel')} "
            f"({listing(parcels['name'][dead.any(0)], 3)}) in "
            f"{counted(int(dead.any(1).sum()), 'person')}, named in dead_parcels.tsv. "
            "A study fills their connections in from its training people."
        )
    shown = measured if facts["pipeline"] != "arrays" else measured[["mean_fd"]]
    table = intake.rows(list(people), shown.dropna(axis=1, how="all").reset_index(drop=True))
    facts["digest"] = digest(parcels.to_csv(), persons.to_numpy(float))
    intake.publish(draft, table, {"n_parcels": len(parcels), **facts}, add_report)


def _write_connectomes(
    intake: Intake, layout: Layout, parcels: pd.DataFrame, draft: Draft, sketches: Sketches
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return which parcels are dead in whom, and each person's measures of quality."""
    people, size, names = intake.by_person(), len(parcels), parcels["name"].to_numpy()
    shape = (size, len(people), size)
    dead = np.empty((len(people), size), bool)
    total, count = np.zeros((size, size)), np.zeros((size, size), np.int32)
    identical, means = [], []
    each = (connectome.mean_of_runs(list(map(layout.connectome, own))) for own in people.values())
    written = _written(each, draft.file("connectomes.npy"), shape)
    for row, (id_, z) in enumerate(zip(people, written, strict=True)):
        known = np.isfinite(z)
        dead[row] = ~known.any(0)
        np.add(total, z, out=total, where=known)
        count += known
        sketches.append(connectome.sketch(z))
        means.append(z.mean(where=known))
        first, second = np.divmod(np.flatnonzero(z >= connectome.LARGEST_Z - 1e-3), size)
        if len(first):
            identical.append(f"{names[first[0]]} and {names[second[0]]} in {id_}")
    mean = total / np.where(count, count, np.nan)
    write_array(draft.file("mean_connectome.npy"), mean.astype(np.float32))
    if identical:
        intake.notes.add("Some parcels have identical signals.", about=identical)
    measures = {"mean_z": means, "typicality": quality.typicality(sketches)}
    return dead, pd.DataFrame(measures, index=list(people))


def _written(
    connectomes: Iterator[np.ndarray], path: Path, shape: tuple[int, int, int]
) -> Iterator[np.ndarray]:
    """Pass the connectomes on, and store them as (parcel, person, parcel), a block at a time."""
    size, count, _ = shape
    step = max(1, _BLOCK_VALUES // size**2)
    with array_file(path, shape) as file:
        start = file.tell()
        for first in range(0, count, step):
            block = np.empty((size, min(step, count - first), size), np.float32)
            for row, z in zip(range(block.shape[1]), connectomes, strict=False):
                block[:, row] = z
                yield z
            for parcel, rows in enumerate(block):
                file.seek(start + 4 * size * (parcel * count + first))
                file.write(rows.data)
