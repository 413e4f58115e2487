"""Measures by which a cohort's connectomes are judged."""

import numpy as np
import pandas as pd

from neurotrait.stats.outliers import FAR, flags, robust_z


def typicality(sketches: np.ndarray) -> np.ndarray:
    """Correlate each row with the mean of the other rows."""
    own = sketches - sketches.mean(1, keepdims=True)
    others = own.sum(0) - own
    with np.errstate(invalid="ignore", divide="ignore"):
        return (own * others).sum(1) / np.linalg.norm(own, axis=1) / np.linalg.norm(others, axis=1)


def flag_outliers(table: pd.DataFrame) -> pd.Series:
    """Say, for each person, in which ways they lie far from the rest. Nobody is removed for it."""
    marks = {
        "unusual connectome": robust_z(table["typicality"]) < -FAR,
        "unusual mean connectivity": robust_z(table["mean_z"]).abs() > FAR,
        "much motion": robust_z(np.log(table["mean_fd"].where(table["mean_fd"] > 0))) > FAR,
    }
    return flags({name: own & (len(table) >= 10) for name, own in marks.items()})
