"""Recognising the usual columns of a participants table: sex, age, head motion and site."""

import re

import numpy as np
import pandas as pd

from neurotrait.tables.codes import SEX_COLUMNS
from neurotrait.tables.numbers import PLACE, as_floats

_AGE = r"age|age[_ ]\(?(in_)?(yrs|years)\)?|age_at_scan"
_MOTION = r"mean_fd_measured|(func_)?mean_?fd|fd_mean"


def age_of(table: pd.DataFrame) -> pd.Series:
    """Return each row's age, or NaN. The series is named after its column, if there is one."""
    return _last_with_numbers(table, _AGE)


def motion_of(table: pd.DataFrame) -> pd.Series:
    """Return each row's mean framewise displacement, or NaN."""
    return _last_with_numbers(table, _MOTION)


def kind_of(table: pd.DataFrame, name: str) -> str | None:
    """Return sex, age, mean_fd, or a kind of place such as site, if the column holds one."""
    if name.casefold() in SEX_COLUMNS:
        return "sex"
    place = PLACE.fullmatch(name)
    if place:
        return place[1].casefold()
    if age_of(table[[name]]).count():
        return "age"
    if motion_of(table[[name]]).count():
        return "mean_fd"
    return None


def _last_with_numbers(table: pd.DataFrame, pattern: str) -> pd.Series:
    """Read the last column of such a name that holds numbers. Negative ones are missing."""
    names = [name for name in table if re.fullmatch(pattern, name, re.IGNORECASE)]
    for name in reversed(names):
        values = as_floats(table[name])
        if values.notna().any():
            return values.where(values >= 0)
    return pd.Series(np.nan, table.index)
