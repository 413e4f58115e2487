"""Leaving out the files whose connectomes cannot be used."""

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import Intake
from neurotrait.errors import InputError
from neurotrait.fmri.preparing import connectome
from neurotrait.fmri.preparing.layout import Layout
from neurotrait.fmri.preparing.sketches import Sketches, collect, copies, lookalikes


def screen(intake: Intake, layout: Layout, max_dead: float) -> None:
    """Exclude the files that give no connectome, have too many dead parcels, or are copies."""
    dead_by_file = {}
    row_of = {}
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

        def sketches_of_remaining_files() -> Sketches:
            return sketches.subset([row_of[name] for name in intake.files])

        _exclude_dead(intake, dead_by_file, max_dead)
        _exclude_copies(intake, sketches_of_remaining_files())
        _note_lookalikes(intake, sketches_of_remaining_files())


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
                name, f"{dead.sum()} of {len(dead)} parcels are dead (--max-dead {max_dead:g})"
            )


def _exclude_copies(intake: Intake, sketches: Sketches) -> None:
    names = list(intake.files)
    sets_of_copies = []
    for rows in copies(sketches):
        sets_of_copies.append([names[row] for row in rows])
    intake.exclude_copies(sets_of_copies)


def _note_lookalikes(intake: Intake, sketches: Sketches) -> None:
    ids = list(intake.files.values())
    people, _ = pd.factorize(np.array(ids, object))
    pairs = [f"{ids[first]} ~ {ids[second]}" for first, second in lookalikes(sketches, people)]
    if pairs:
        note = (
            "Some connectomes are nearly the same. They are kept. If a pair is one person, drop "
            "one id or give both the same value in a --groups column."
        )
        intake.notes.add(note, about=dict.fromkeys(pairs), most=5)
