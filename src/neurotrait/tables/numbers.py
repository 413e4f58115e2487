"""Reading a table's text as numbers, and telling amounts from codes."""

import re

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing, shorten
from neurotrait.tables.codes import MISSING_CODES, value_keys
from neurotrait.tables.delimited import NUMBER
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import ID_IN_COHORT

AS_CATEGORY, AS_NUMBER = ":category", ":number"
MOST_CODES = 12
"""A column with more different numbers than this is taken for a measure."""
PLACE = re.compile(
    r"(site|scanner|cent(er|re)|cohort)([_ ]?(id|name|code|no|num|number))?", re.IGNORECASE
)
"""The names of columns whose values are places, even where they are numbers."""
_MENTIONS_PLACE = re.compile("site|scanner|cent(er|re)|cohort|hospital|clinic|batch", re.IGNORECASE)
_AMOUNT = re.compile(
    r"(?<![a-z])(ages?|years?|yrs|months?|days?|count|n|score|total|iq|volumes?|weight|height|bmi)"
    r"(?![a-z])|educ",
    re.IGNORECASE,
)
# Leading zeros, or more digits than a float holds, mark a name.
_NAME_IN_DIGITS = r"0\d+|\d{16,}"


def column_of(typed: str) -> str:
    """Return the column's name in what a user typed, such as `site:category`."""
    return typed.removesuffix(AS_CATEGORY).removesuffix(AS_NUMBER)


def has_numbers(cells: pd.Series) -> bool:
    """Whether any cell is a number, in any spelling."""
    grouped = r"\d{1,3}(?:[,.'\s\xa0]\d{3})+(?:[,.]\d+)?"
    return bool((_pointed(cells).str.fullmatch(NUMBER) | cells.str.fullmatch(grouped)).any())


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
    values, name = whole_numbers(cells), cells.name
    if len(values) < 3 or is_amount(name):
        return
    nearly_consecutive = len(values) >= 0.75 * (values[-1] - values[0] + 1)
    numbered = nearly_consecutive and len(values) <= 0.75 * len(cells)
    few = len(values) <= min(MOST_CODES, len(cells) / 2)
    if numbered or few or _MENTIONS_PLACE.search(name):
        raise InputError(
            f"{option} {name}: its values ({listing(values, 4)}) could be amounts, or codes for "
            f"categories. Write {name}{AS_NUMBER} or {name}{AS_CATEGORY}."
        )


def with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of text with its columns of numbers converted. Ids stay text."""
    columns = dict(table.items())
    for name in table.select_dtypes("str").columns.difference([ID, ID_IN_COHORT]):
        # Each different value is read once. A missing cell has the place -1.
        places, spellings = pd.factorize(table[name])
        found = _numbers_or_none(pd.Series(spellings, name=name))
        if found is not None:
            values = pd.Series(np.append(found, np.nan)[places], table.index)
            columns[name] = values.astype(int) if (values % 1 == 0).all() else values
    return pd.DataFrame(columns, table.index)


def _numbers_or_none(cells: pd.Series) -> pd.Series | None:
    values, name = as_floats(cells), cells.name
    is_number = np.isfinite(values)
    if is_amount(name):  # an age of 89+ must not leave the other ages text
        if is_number.sum() <= len(cells) / 2:
            return None
    elif cells.empty or not is_number.all() or cells.str.fullmatch(_NAME_IN_DIGITS).any():
        return None
    if "," in "".join(cells):  # which may mark decimals or thousands
        try:
            numbers(cells[is_number].to_frame().assign(**{ID: ""}), name)
        except InputError:
            return None
    return values.where(is_number & ~values.isin(map(float, MISSING_CODES)))


def _pointed(cells: pd.Series) -> pd.Series:
    """Read commas as decimal ones, unless a cell shows that they list values: `20,20,21`."""
    return cells if cells.str.contains(",.*,").any() else cells.str.replace(",", ".")


def as_floats(cells: pd.Series) -> pd.Series:
    """Return NaN for each cell that is not a number."""
    return pd.to_numeric(_pointed(cells), errors="coerce").astype(float)


def numbers(table: pd.DataFrame, name: str, option: str = "--adjust", other: str = "") -> pd.Series:
    """Read a column as numbers. `other` is what the user could do instead of correcting it."""
    other = other or f"give --adjust {name}{AS_CATEGORY}" * (option == "--adjust")
    cells = table[name]
    values = as_floats(cells)
    commas = cells.str.contains(",", regex=False)
    bad, fix = ~np.isfinite(values), f"Correct it, or {other}." if other else "Correct it."
    if bad.any() and re.fullmatch(r"[<>≤≥]=? ?\d+|\d+ ?\+", bound := cells[bad.idxmax()]):
        number = re.sub(r"\D", "", bound)
        fix = (
            f"Say what it counts as, with --codes '{name}:{bound}={number}' on prepare or match, "
            f"or leave those people out with --where '{name}!={bound}'."
        )
    if not bad.any() and commas.any():
        grouped = r"-?[1-9]\d{0,2}[,.]\d{3}"
        unclear = cells.str.fullmatch(grouped)
        if unclear[commas].all():
            bad, fix = commas, "Its comma could mark thousands or decimals: write it without one."
        else:
            bad = unclear & ~commas
            fix = "Beside decimal commas its point could mark thousands: use one decimal mark."
    if bad.any():
        row = bad.idxmax()
        raise InputError(
            f"{option} {name}: the value '{shorten(cells[row])}' of {table.at[row, ID]} "
            f"is not a plain number. {fix}"
        )
    return values
