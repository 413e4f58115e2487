"""Measures by which a cohort's connectomes are judged."""

import numpy as np
import pandas as pd

from neurotrait.fmri.preparing.sketches import Rows, blocks
from neurotrait.stats.outliers import FAR, flags, robust_z


def typicality(sketches: Rows) -> np.ndarray:
    """Correlate each row with the mean of the other rows."""
    total = sum(_centred(block).sum(0) for block in blocks(sketches))
    likeness = []
    for rows in map(_centred, blocks(sketches)):
        others = total - rows
        sizes, sizes_of_others = np.linalg.norm(rows, axis=1), np.linalg.norm(others, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            likeness.append((rows * others).sum(1) / sizes / sizes_of_others)
    return np.concatenate(likeness)


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(1, keepdims=True)


def flag_outliers(table: pd.DataFrame) -> pd.Series:
    """Say, for each person, in which ways they lie far from the rest. Nobody is removed for it."""
    marks = {
        "unusual connectome": robust_z(table["typicality"]) < -FAR,
        "unusual mean connectivity": robust_z(table["mean_z"]).abs() > FAR,
        "much motion": robust_z(np.log(table["mean_fd"].where(table["mean_fd"] > 0))) > FAR,
    }
    return flags({name: own & (len(table) >= 10) for name, own in marks.items()})
