"""Building an fMRI cohort: one Fisher-z connectome per person, stored parcel by parcel."""

from pathlib import Path

import numpy as np
import pandas as pd

from neurotrait.core.errors import InputError, counted, listing
from neurotrait.core.folder import Draft, write_folder
from neurotrait.core.intake import Intake
from neurotrait.core.participants import ID
from neurotrait.core.stored import Cohort
from neurotrait.core.tasks import count_jobs
from neurotrait.fmri import arrays, connectome
from neurotrait.fmri.layout import Layout, find_layout

KIND = "fMRI cohort"


def build_cohort(
    source: Path,
    participants: Path,
    out: Path,
    *,
    id_column: str | None,
    values: str | None,
    time_axis: str | None,
    max_dead: float,
    jobs: int | None,
    overwrite: bool,
) -> Cohort:
    intake = Intake(source, arrays.SUFFIXES, participants, id_column)
    options = {
        "input": source.resolve(),
        "participants": participants.resolve(),
        "id_column": id_column,
        "values": values,
        "time_axis": time_axis,
        "max_dead": max_dead,
    }
    with write_folder(out, KIND, options, fingerprint=None, overwrite=overwrite) as draft:
        intake.read(arrays.read_array, draft, bytes_per_second=4e7, jobs=count_jobs(jobs))
        layout = find_layout(intake, draft.parts, values, time_axis)
        _screen(intake, layout, max_dead)
        _store(intake, layout, draft)
    return Cohort.open(out)


def _screen(intake: Intake, layout: Layout, max_dead: float) -> None:
    """Exclude the files that give no connectome, have too many dead parcels, or are copies."""
    dead, sketches = {}, {}
    for name in list(intake.files):
        try:
            z = layout.connectome(name)
        except InputError as error:
            intake.exclude(name, str(error))
        else:
            dead[name], sketches[name] = np.isnan(z).all(0), connectome.sketch(z)

    # A parcel that most people lack is outside the field of view, which is no one's fault.
    expected = np.mean(list(dead.values()), axis=0) <= 0.5
    for name, lacks in dead.items():
        count = int(lacks[expected].sum())
        if lacks.all() or count > max(1 if max_dead else 0, max_dead * expected.sum()):
            intake.exclude(
                name, f"{lacks.sum()} of {len(lacks)} parcels are dead (--max-dead {max_dead:g})"
            )

    names = list(intake.files)
    found = connectome.copies(np.array([sketches[name] for name in names]))
    intake.exclude_copies([[names[row] for row in rows] for rows in found])
    owners = list(intake.files.values())
    pairs = connectome.lookalikes(np.array([sketches[name] for name in intake.files]))
    if alike := [f"{owners[a]} ~ {owners[b]}" for a, b in pairs if owners[a] != owners[b]]:
        intake.notes.append(
            f"Some connectomes are nearly the same: {listing(alike)}. They are kept. If a pair "
            "is one person, drop one id or give both the same value in a --groups column."
        )


def _store(intake: Intake, layout: Layout, draft: Draft) -> None:
    people, n_parcels = intake.by_person(), layout.n_parcels
    names = np.array(layout.names or [str(label) for label in range(1, n_parcels + 1)])
    shape = (n_parcels, len(people), n_parcels)
    stored = np.lib.format.open_memmap(draft.file("connectomes.npy"), "w+", np.float32, shape)
    dead = np.empty((len(people), n_parcels), bool)
    identical = []
    for row, (id_, files) in enumerate(people.items()):
        z = connectome.mean_of_runs([layout.connectome(name) for name in files])
        stored[:, row], dead[row] = z, np.isnan(z).all(0)
        first, second = np.divmod(np.flatnonzero(z >= connectome.LARGEST_Z - 1e-3), n_parcels)
        if len(first):
            identical.append(f"{names[first[0]]} and {names[second[0]]} in {id_}")
    stored.flush()
    del stored

    intake.note_repeats("each person's were averaged as Fisher z")
    if identical:
        intake.notes.append(f"Some parcels have identical signals: {listing(identical, 3)}.")
    if dead.any():
        intake.notes.append(
            f"Dead parcels: {counted(int(dead.any(0).sum()), 'parcel')} in "
            f"{counted(int(dead.any(1).sum()), 'person')}, named in dead_parcels.tsv. "
            "A study fills their connections in from its training people."
        )
    rows, columns = np.nonzero(dead)
    ids = np.array(list(people))
    labels = np.arange(1, n_parcels + 1)
    draft.table("parcels", pd.DataFrame({"parcel": labels, "name": names, "n_dead": dead.sum(0)}))
    draft.table(
        "dead_parcels",
        pd.DataFrame({ID: ids[rows], "parcel": labels[columns], "name": names[columns]}),
    )
    draft.table("files", pd.DataFrame({ID: intake.files.values(), "file": intake.files.keys()}))
    intake.publish(draft, list(people), {"n_parcels": n_parcels})
