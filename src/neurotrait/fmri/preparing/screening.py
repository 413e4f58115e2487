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
    dead = {}
    with collect(layout.parts.path) as sketches:
        for name in list(intake.files):
            try:
                z = layout.connectome(name, keep=True)
            except InputError as error:
                intake.exclude(name, str(error))
            else:
                dead[name] = np.isnan(z).all(0)
                sketches.append(connectome.sketch(z))
        row_of = {name: row for row, name in enumerate(dead)}
        _exclude_dead(intake, dead, max_dead)

        names = list(intake.files)
        found = copies(sketches.subset([row_of[name] for name in names]))
        intake.exclude_copies([[names[row] for row in rows] for rows in found])
        _note_lookalikes(intake, sketches.subset([row_of[name] for name in intake.files]))


def _exclude_dead(intake: Intake, dead: dict[str, np.ndarray], max_dead: float) -> None:
    # A parcel that most people lack is outside the field of view, which is no one's fault.
    expected = np.mean(list(dead.values()), axis=0) <= 0.5
    for name, lacks in dead.items():
        count = int(lacks[expected].sum())
        if lacks.all() or count > max(1 if max_dead else 0, max_dead * expected.sum()):
            intake.exclude(
                name, f"{lacks.sum()} of {len(lacks)} parcels are dead (--max-dead {max_dead:g})"
            )


def _note_lookalikes(intake: Intake, sketches: Sketches) -> None:
    people, ids = pd.factorize(np.array(list(intake.files.values()), object))
    pairs = [f"{ids[people[a]]} ~ {ids[people[b]]}" for a, b in lookalikes(sketches, people)]
    if pairs:
        note = (
            "Some connectomes are nearly the same. They are kept. If a pair is one person, drop "
            "one id or give both the same value in a --groups column."
        )
        intake.notes.add(note, about=dict.fromkeys(pairs), most=5)
