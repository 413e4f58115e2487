"""Measures by which a cohort's connectomes are judged."""

import numpy as np
import pandas as pd

from neurotrait.fmri.preparing.sketches import Rows, blocks
from neurotrait.stats.outliers import FAR, flags, robust_z

_FEWEST_PEOPLE_FOR_OUTLIERS = 10


def typicality(sketches: Rows) -> np.ndarray:
    """Correlate each row with the mean of the other rows."""
    total = sum(_centred(block).sum(0) for block in blocks(sketches))
    correlations = []
    for block in blocks(sketches):
        rows = _centred(block)
        others = total - rows
        norms = np.linalg.norm(rows, axis=1)
        norms_of_others = np.linalg.norm(others, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            correlations.append((rows * others).sum(1) / norms / norms_of_others)
    return np.concatenate(correlations)


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(1, keepdims=True)


def flag_outliers(table: pd.DataFrame) -> pd.Series:
    """Say, for each person, in which ways they lie far from the rest. Nobody is removed for it."""
    log_motion = np.log(table["mean_fd"].where(table["mean_fd"] > 0))
    marks = {
        "unusual connectome": robust_z(table["typicality"]) < -FAR,
        "unusual mean connectivity": robust_z(table["mean_z"]).abs() > FAR,
        "much motion": robust_z(log_motion) > FAR,
    }
    if len(table) < _FEWEST_PEOPLE_FOR_OUTLIERS:
        marks = dict.fromkeys(marks, pd.Series(False, table.index))
    return flags(marks)
