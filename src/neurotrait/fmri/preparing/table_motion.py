"""Head motion from the participants table, which stands in where the files record none."""

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import Intake
from neurotrait.errors import InputError, counted
from neurotrait.fmri.preparing.confounds import too_much_motion
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import motion_of


def motion_by_id(table: pd.DataFrame) -> pd.Series:
    """Return each person's mean framewise displacement, or NaN, named after its column."""
    return motion_of(table).set_axis(table[ID])


def exclude_by_table(intake: Intake, max_fd: float) -> None:
    """Apply `--max-fd` to the files without a record of motion. The others met it when read.

    A person without a value cannot be shown to meet the limit, and so is left out.
    """
    unmeasured = [name for name in intake.files if intake.records[name].get("mean_fd") is None]
    if not unmeasured:
        return
    motion = motion_by_id(intake.table)
    ids = pd.Index([intake.files[name] for name in unmeasured])
    millimetres = motion.loc[ids].to_numpy()
    is_unknown = np.isnan(millimetres)
    if is_unknown.all() and len(unmeasured) == len(intake.files):
        raise InputError(
            "--max-fd needs each person's head motion, but there is no record of head motion in "
            "the files or in the participants table. Add a column mean_fd, in mm, to the table."
        )

    for name, moved in zip(unmeasured, millimetres, strict=True):
        if np.isnan(moved):
            intake.exclude(name, "has no record of head motion, and the table gives none either")
        elif moved > max_fd:
            intake.exclude(name, f"{too_much_motion(moved, max_fd)}, by the table's {motion.name}")
    if not is_unknown.all():
        intake.notes.add(
            "Where the files hold no record of head motion, --max-fd was applied to the column "
            f"{motion.name} of the participants table."
        )
    if is_unknown.any():
        intake.notes.add(
            f"Head motion is unknown for {counted(int(is_unknown.sum()), 'run')}. Such runs were "
            "left out, because they cannot be shown to meet --max-fd.",
            about=ids[is_unknown].unique(),
        )
