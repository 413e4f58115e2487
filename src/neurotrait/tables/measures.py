"""Recognising the usual columns of a participants table, such as age, site and family."""

import re

import numpy as np
import pandas as pd

from neurotrait.tables.codes import SEX_COLUMNS, is_known, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import MOST_CODES, PLACE, as_floats

_AGE = r"age|age[_ ]?\(?(in_)?(yrs|years)\)?|age_at_scan"
_MOTION = r"mean_fd_measured|(func_)?mean[_ ]?fd|fd[_ ]?mean"
# These can confound a study too, but are not in the years and millimetres that a page states.
_OTHER_AGE = (
    r"(interview|scan|eeg)_age"
    r"|age[_ ]?(at_\w+|(group|range|band|bin)s?|\(.*\)|(in_)?(months|weeks|days))"
)
_NOT_AGE_AT_RECORDING = r"age[_ ]?at_(?!scan|mri|eeg|visit|recording|baseline|assessment)\w+"
_OTHER_MOTION = (
    r"(head[_ ]?)?(motion|movement)|((max|median|mean)[_ ]?)?(fd|framewise[_ ]displacement|dvars)"
    r"|(movement_)?relative_?rms(_mean)?|\w*meanmotion|func_(num|perc)_fd"
)
_HEAD_SIZE = (
    r"(fs_)?(e?tiv|e?icv|tbv|(estimated_?)?(total[_ ]?)?intra[-_ ]?cranial[_ ]?vol(ume)?"
    r"|(total[_ ]?)?brain[_ ]?(vol(ume)?|size)|head[_ ]?(size|circumference|volume))"
    r"([_ ]?\(?(ml|cc|cm3?|mm3|l)\)?)?"
)
_FAMILY = re.compile(
    r"(rel_)?(family|fam|twin|twin[_ ]?pair|pedigree|sibship|household)"
    r"([-_. ]?(id|no|num|number|code))?|fid|mother[_ ]?id"
    r"|(subject|patient|person)[-_. ]?(id|no|num|number|code)",
    re.IGNORECASE,
)
# With fewer values, a column called `family` or `twin` is rather a history or a zygosity.
_FEWEST_FAMILIES = 8
_NAMED_AS_DATE = re.compile(
    r"(recording|scan|acq|acquisition|exam|eeg|mri)[-_. ]?(date|day|month|year)"
    r"|(date|day|year)([_ ]of[_ ](recording|scan|acquisition|exam))|date",
    re.IGNORECASE,
)
_NOT_OF_RECORDING = re.compile("birth|born|dob|onset|diagnos|death|surgery|injury", re.IGNORECASE)
_DATE = (
    r"^\s*(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
    r"|\d{1,2}[-. ]+[A-Za-z]{3,9}[-., ]+\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})(?!\d)"
)
_MONTHS = 12
_PLAUSIBLE_YEARS = (1900, 2100)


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
        return place["kind"].casefold()
    if age_of(table[[name]]).count():
        return "age"
    if motion_of(table[[name]]).count():
        return "mean_fd"
    return None


def nuisance_kind(table: pd.DataFrame, name: str) -> str | None:
    """Return the `kind_of` a column, or else motion, head size or date if it holds one of those."""
    kind = kind_of(table, name)
    if kind:
        return kind
    if _is_named(name, f"{_AGE}|{_OTHER_AGE}") and not _is_named(name, _NOT_AGE_AT_RECORDING):
        return "age"
    if _is_named(name, _OTHER_MOTION):
        return "motion"
    if _is_named(name, _HEAD_SIZE):
        return "head size"
    if days_of(table[name]).count():
        return "date"
    return None


def site_column(table: pd.DataFrame) -> str | None:
    """Name the column of sites or scanners that divides the people most finely, if any does."""
    # An empty cell counts as a value, since a table may name only the second of two sites.
    places = [name for name in table if PLACE.fullmatch(name)]
    n_values = {name: _keys(table[name]).nunique(dropna=False) for name in places}
    # A hospital_number that differs for nearly everyone is a record number.
    varying = [name for name in n_values if 1 < n_values[name] <= max(MOST_CODES, len(table) / 2)]
    return max(varying, key=lambda name: n_values[name], default=None)


def family_column(table: pd.DataFrame) -> str | None:
    """Name the column that joins most ids into families, or into people with several ids."""
    n_joined = {}
    for name in table.columns.drop(ID):
        if _FAMILY.fullmatch(name):
            n_members = table[ID].groupby(_keys(table[name])).nunique()
            if len(n_members) >= _FEWEST_FAMILIES and n_members.max() > 1:
                n_joined[name] = int((n_members - 1).sum())
    return max(n_joined, key=lambda name: n_joined[name], default=None)


def first_numbers(cells: pd.Series) -> pd.Series:
    """Read the first number in each cell, as of the ages `20-24` and `045Y`."""
    return as_floats(cells.str.extract(r"(\d+(?:[.,]\d+)?)", expand=False))


def days_of(cells: pd.Series) -> pd.Series:
    """Number each cell's day, if the column holds dates of recording. Otherwise all are NaN.

    A column of dates counts whatever its name, unless that speaks of a birth, an onset or the like.
    Plain numbers, such as years, count only under a name such as `recording_year`.
    """
    name = str(cells.name)
    no_days = pd.Series(np.nan, cells.index)
    if _NOT_OF_RECORDING.search(name):
        return no_days
    spellings = pd.Series(cells.dropna().unique(), dtype="str")
    dates = spellings.str.extract(_DATE, expand=False)
    if dates.count() > len(spellings) / 2:
        return cells.map(dict(zip(spellings, _day_numbers(dates), strict=True))).astype(float)
    if _NAMED_AS_DATE.fullmatch(name):
        return np.floor(as_floats(cells.where(is_known(cells))))
    return no_days


def _day_numbers(dates: pd.Series) -> pd.Series:
    """Number the days. The day is taken to come first unless a date shows that it cannot.

    Either reading keeps the people of one day together.
    """
    second_field = pd.to_numeric(dates.str.extract(r"^\d{1,2}[-/.](\d{1,2})", expand=False))
    starts_with_year = dates.str.match(r"\d{4}").any()
    is_day_first = not starts_with_year and not (second_field > _MONTHS).any()
    days = pd.to_datetime(dates, format="mixed", dayfirst=is_day_first, errors="coerce")
    is_plausible = days.dt.year.between(*_PLAUSIBLE_YEARS)  # 9999 often stands for unknown
    return days[is_plausible].map(pd.Timestamp.toordinal).reindex(days.index).astype(float)


def _is_named(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def _keys(cells: pd.Series) -> pd.Series:
    return value_keys(cells).where(is_known(cells))


def _last_with_numbers(table: pd.DataFrame, pattern: str) -> pd.Series:
    """Read the last column of such a name that holds numbers. Negative ones are missing."""
    for name in reversed([name for name in table if _is_named(name, pattern)]):
        values = as_floats(table[name])
        if values.notna().any():
            return values.where(values >= 0)
    return pd.Series(np.nan, table.index)
