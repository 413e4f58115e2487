"""Reading a table's text as numbers, and telling amounts from codes."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing, shorten
from neurotrait.tables.codes import MISSING_CODES, value_keys
from neurotrait.tables.delimited import NUMBER
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import ID_IN_COHORT

# What users add to a column's name, to say how it is to be read.
AS_CATEGORY = ":category"
AS_NUMBER = ":number"

MOST_CODES = 12
"""A column with more different numbers than this is taken for a measure."""
PLACE = re.compile(
    r"(?:(?:scan|scanning|scanlog|imaging|mri?|eeg|acq|acquisition|recording|study|assessment)"
    r"[-_.: ]*)?"
    r"(?P<kind>site|scanner|cent(?:er|re)|cohort|hospital|clinic|institution|manufacturer"
    r"|amplifier)"
    r"(?:[-_. ]?(?:id|id_l|name|code|no|num|number|label|model|type))?",
    re.IGNORECASE,
)
"""The names of columns whose values are places or machines, even where they are numbers.

Only some words may come first, since `tumour_site` and `onset_site` are places in the body.
"""
_MENTIONS_PLACE = re.compile("site|scanner|cent(er|re)|cohort|hospital|clinic|batch", re.IGNORECASE)
_AMOUNT = re.compile(
    r"(?<![a-z])(ages?|years?|yrs|months?|days?|count|n|score|total|iq|volumes?|weight|height|bmi)"
    r"(?![a-z])|educ",
    re.IGNORECASE,
)
# Leading zeros, or more digits than a float holds, mark a name.
_NAME_IN_DIGITS = r"0\d+|\d{16,}"
_WITH_THOUSANDS = r"\d{1,3}(?:[,.'\s\xa0]\d{3})+(?:[,.]\d+)?"
_THOUSANDS_OR_DECIMALS = r"-?[1-9]\d{0,2}[,.]\d{3}"
_BOUND = r"[<>≤≥]=? ?\d+|\d+ ?\+"  # such as >89 or 89+


class _Fault(NamedTuple):
    """The cells that keep a column from being read as numbers, and what to do about them."""

    cells: pd.Series
    fix: str


def column_of(typed: str) -> str:
    """Return the column's name in what a user typed, such as `site:category`."""
    return typed.removesuffix(AS_CATEGORY).removesuffix(AS_NUMBER)


def has_numbers(cells: pd.Series) -> bool:
    """Whether any cell is a number, in any spelling."""
    is_plain_number = _with_decimal_points(cells).str.fullmatch(NUMBER)
    return bool((is_plain_number | cells.str.fullmatch(_WITH_THOUSANDS)).any())


def is_amount(name: str) -> bool:
    """Whether a column's name says that it counts or measures something."""
    return bool(_AMOUNT.search(name))


def whole_numbers(cells: pd.Series) -> list[int]:
    """Return a column's different values, in order, if all are whole numbers; else nothing."""
    keys = value_keys(cells).dropna()
    keys = keys[~keys.isin(MISSING_CODES)].drop_duplicates()
    return sorted(set(map(int, keys))) if keys.str.fullmatch(r"-?\d{1,15}").all() else []


def refuse_unclear_numbers(cells: pd.Series, option: str) -> None:
    """Ask whether a column of small whole numbers holds amounts, or codes for categories.

    A straight line through hospitals 1 to 20 means nothing. With two values it makes no difference.
    """
    name = cells.name
    values = whole_numbers(cells)
    if len(values) < 3 or is_amount(name):
        return
    nearly_consecutive = len(values) >= 0.75 * (values[-1] - values[0] + 1)
    often_repeated = len(values) <= 0.75 * len(cells)
    few = len(values) <= min(MOST_CODES, len(cells) / 2)
    if (nearly_consecutive and often_repeated) or few or _MENTIONS_PLACE.search(name):
        raise InputError(
            f"{option} {name}: its values ({listing(values, 4)}) could be amounts, or codes for "
            f"categories. Write {name}{AS_NUMBER} or {name}{AS_CATEGORY}."
        )


def with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of text with its columns of numbers converted. Ids stay text."""
    columns = dict(table.items())
    for name in table.select_dtypes("str").columns.difference([ID, ID_IN_COHORT]):
        # Each different value is read once.
        places, spellings = pd.factorize(table[name])
        distinct_values = _numbers_or_none(pd.Series(spellings, name=name))
        if distinct_values is not None:
            # A missing cell has the place -1, and so gets the NaN at the end.
            values = pd.Series(np.append(distinct_values, np.nan)[places], table.index)
            columns[name] = values.astype(int) if (values % 1 == 0).all() else values
    return pd.DataFrame(columns, table.index)


def _numbers_or_none(cells: pd.Series) -> pd.Series | None:
    """Return a column's numbers, with NaN for codes for missing; None if it should stay text."""
    values = as_floats(cells)
    is_number = np.isfinite(values)
    if is_amount(cells.name):  # an age of 89+ must not leave the other ages text
        if is_number.sum() <= len(cells) / 2:
            return None
    elif cells.empty or not is_number.all() or cells.str.fullmatch(_NAME_IN_DIGITS).any():
        return None
    if "," in "".join(cells) and _unclear_marks(cells[is_number]):
        return None
    return values.where(is_number & ~values.isin(map(float, MISSING_CODES)))


def _with_decimal_points(cells: pd.Series) -> pd.Series:
    """Read commas as decimal ones, unless a cell shows that they list values: `20,20,21`."""
    return cells if cells.str.contains(",.*,").any() else cells.str.replace(",", ".")


def as_floats(cells: pd.Series) -> pd.Series:
    """Read cells as numbers, with NaN for each that is not one."""
    return pd.to_numeric(_with_decimal_points(cells), errors="coerce").astype(float)


def numbers(table: pd.DataFrame, name: str, option: str = "--adjust", other: str = "") -> pd.Series:
    """Read a column as numbers, and refuse it if a cell is no number or could be one of two.

    `option` is where the user named the column, and `other` is what they could do instead of
    correcting it.
    """
    if not other and option == "--adjust":
        other = f"give --adjust {name}{AS_CATEGORY}"
    cells = table[name]
    values = as_floats(cells)
    fault = _no_numbers(cells[~np.isfinite(values)], other) or _unclear_marks(cells)
    if fault:
        row = fault.cells.index[0]
        raise InputError(
            f"{option} {name}: the value '{shorten(cells[row])}' of {table.at[row, ID]} "
            f"is not a plain number. {fault.fix}"
        )
    return values


def _no_numbers(bad_cells: pd.Series, other: str) -> _Fault | None:
    """Say what to do about the cells that hold no number, if there are any."""
    if bad_cells.empty:
        return None
    name = bad_cells.name
    first = bad_cells.iloc[0]
    if re.fullmatch(_BOUND, first):
        number = re.sub(r"\D", "", first)
        fix = (
            f"Say what it counts as, with --codes '{name}:{first}={number}' on prepare or match, "
            f"or leave those people out with --where '{name}!={first}'."
        )
    elif other:
        fix = f"Correct it, or {other}."
    else:
        fix = "Correct it."
    return _Fault(bad_cells, fix)


def _unclear_marks(cells: pd.Series) -> _Fault | None:
    """Find the numbers whose comma or point could mark thousands as well as decimals."""
    has_comma = cells.str.contains(",", regex=False)
    if not has_comma.any():
        return None
    unclear = cells.str.fullmatch(_THOUSANDS_OR_DECIMALS)
    if unclear[has_comma].all():
        fix = "Its comma could mark thousands or decimals: write it without one."
        return _Fault(cells[has_comma], fix)
    unclear_points = unclear & ~has_comma
    if unclear_points.any():
        fix = "Beside decimal commas its point could mark thousands: use one decimal mark."
        return _Fault(cells[unclear_points], fix)
    return None
