"""Leaving out the files whose connectomes cannot be used."""

from contextlib import suppress

import numpy as np

from neurotrait.cohorts.intake import Intake
from neurotrait.cohorts.likeness import Fingerprints, alike_people
from neurotrait.errors import InputError
from neurotrait.fmri.preparing import connectome
from neurotrait.fmri.preparing.layout import Layout
from neurotrait.fmri.preparing.sketches import (
    Sketches,
    collect,
    copies,
    rows_for_a_mean,
    telling_connections,
)
from neurotrait.fmri.preparing.table_motion import exclude_by_table


def screen(intake: Intake, layout: Layout, max_dead: float, max_fd: float | None) -> None:
    """Exclude copies, and files with no connectome, too many dead parcels or too much motion."""
    dead_by_file = {}
    row_of = {}
    fingerprint_of = {}
    telling = telling_connections(_rough_mean(list(intake.files), layout))
    with collect(layout.parts.path) as sketches:
        for name in list(intake.files):
            try:
                z = layout.connectome(name, keep=True)
            except InputError as error:
                intake.exclude(name, str(error))
            else:
                dead_by_file[name] = np.isnan(z).all(0)
                row_of[name] = len(sketches)
                sketches.append(connectome.sketch(z))
                fingerprint_of[name] = z[telling].astype(np.float32)

        _exclude_dead(intake, dead_by_file, max_dead)
        _exclude_copies(intake, sketches.subset([row_of[name] for name in intake.files]))
    if max_fd is not None:  # after the copies, of which it could otherwise spare one
        exclude_by_table(intake, max_fd)
    _note_near_copies(intake, np.array([fingerprint_of.pop(name) for name in intake.files]))


def _rough_mean(names: list[str], layout: Layout) -> np.ndarray:
    """Return the mean connectome of some of the files."""
    total, count = np.zeros((2, layout.n_parcels, layout.n_parcels))
    for row in rows_for_a_mean(len(names)):
        with suppress(InputError):  # `screen` excludes the file, and says why
            z = layout.connectome(names[row], keep=True)
            total += np.nan_to_num(z)
            count += ~np.isnan(z)
    return total / np.maximum(count, 1)


def _exclude_dead(intake: Intake, dead_by_file: dict[str, np.ndarray], max_dead: float) -> None:
    """Exclude the files in which more than the share `max_dead` of parcels is dead."""
    # A parcel that most people lack is outside the field of view, which is no one's fault.
    expected = np.mean(list(dead_by_file.values()), axis=0) <= 0.5
    most_dead = max_dead * expected.sum()
    if max_dead > 0:
        most_dead = max(most_dead, 1)  # even in a small atlas, one dead parcel is allowed
    for name, dead in dead_by_file.items():
        if dead.all() or dead[expected].sum() > most_dead:
            intake.exclude(
                name,
                f"{dead.sum()} of {len(dead)} parcels are dead, with no usable signal "
                f"(--max-dead {max_dead:g})",
            )


def _exclude_copies(intake: Intake, sketches: Sketches) -> None:
    names = list(intake.files)
    sets_of_copies = []
    for rows in copies(sketches):
        sets_of_copies.append([names[row] for row in rows])
    intake.exclude_copies(sets_of_copies)


def _note_near_copies(intake: Intake, values: np.ndarray) -> None:
    ids = list(intake.files.values())
    pairs = alike_people(Fingerprints(values, ids, sites=np.zeros(len(ids), int)))
    if pairs:
        note = (
            "Some people's connectomes are so alike that they may be one person under two ids, or "
            "twins. They stay in the cohort, and a study keeps such people together in one fold."
        )
        intake.notes.add(note, about=[f"{one} ~ {other}" for one, other in pairs], most=5)
