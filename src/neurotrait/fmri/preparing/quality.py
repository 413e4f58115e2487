"""Measures by which a cohort's connectomes are judged."""

import numpy as np
import pandas as pd

from neurotrait.fmri.preparing.sketches import Rows, blocks
from neurotrait.stats.outliers import FAR, flags, robust_z
from neurotrait.tables.ids import ID

_FEWEST_PEOPLE_FOR_OUTLIERS = 10
# The mean square z may exceed that of chance by this share, plus this many sampling errors.
_NOISE_MARGIN = 0.25
_NOISE_MARGIN_IN_SDS = 4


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


def is_white_noise(mean_square_z: pd.Series, n_live: np.ndarray, runs: pd.DataFrame) -> pd.Series:
    """Mark the people whose parcels correlate no more than independent random series would.

    `mean_square_z` is by id, and `n_live` counts the same people's parcels. `runs` is the table of
    files. A matrix does not tell its number of volumes, and so is never marked.
    """
    freedom = runs["degrees_of_freedom"].fillna(runs["n_volumes"] - 1)
    variances = (1 / (freedom - 2)).groupby(runs[ID])  # of a run's Fisher z, by chance
    by_chance = variances.sum(skipna=False) / variances.size() ** 2
    n_connections = n_live * (n_live - 1) / 2
    margin = _NOISE_MARGIN + _NOISE_MARGIN_IN_SDS * np.sqrt(2 / n_connections)
    return mean_square_z < (1 + margin) * by_chance[mean_square_z.index]


def flag_outliers(table: pd.DataFrame, white_noise: pd.Series) -> pd.Series:
    """Give each person's reasons, if any, to look at their data. Nobody is removed for them."""
    log_motion = np.log(table["mean_fd"].where(table["mean_fd"] > 0))
    marks = {
        "unusual connectome": robust_z(table["typicality"]) < -FAR,
        "unusual mean connectivity": robust_z(table["mean_z"]).abs() > FAR,
        "much motion": robust_z(log_motion) > FAR,
    }
    if len(table) < _FEWEST_PEOPLE_FOR_OUTLIERS:
        marks = dict.fromkeys(marks, pd.Series(False, table.index))
    return flags({"white noise": white_noise} | marks)
