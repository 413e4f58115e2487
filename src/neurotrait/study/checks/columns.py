"""A table's columns as variables: one value for each case, a number or a category."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.stats.confounding import Variable
from neurotrait.study.people.sample import Sample
from neurotrait.tables.codes import MISSING_CODES, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import nuisance_kind
from neurotrait.tables.numbers import (
    AS_CATEGORY,
    MOST_CODES,
    PLACE,
    as_floats,
    column_of,
    numbers,
)
from neurotrait.tables.participants import find_column

TREND = " (trend)"
"""Added to a date's name for the variable that takes it as a number, and not day by day."""
MEASURED = "measured"
"""The kind of a nuisance variable that `prepare` measured."""


class NamedColumn(NamedTuple):
    """A column that the user named for a check."""

    name: str
    """As the table spells it."""
    as_category: bool
    """Whether the user said that its numbers stand for categories."""

    def __str__(self) -> str:
        return self.name + AS_CATEGORY if self.as_category else self.name


def find_named(table: pd.DataFrame, typed: Iterable[str], option: str) -> dict[str, NamedColumn]:
    """Find the columns that the user typed, each once and by the table's spelling."""
    columns = {}
    for text in typed:
        name = find_column(table, column_of(text), option)
        columns[name] = NamedColumn(name, text.endswith(AS_CATEGORY))
    return columns


def categories(cells: pd.Series) -> pd.Series:
    """Give each value its first spelling, and read codes such as -999 as missing."""
    keys = value_keys(cells)
    return cells.groupby(keys.mask(keys.isin(MISSING_CODES))).transform("first").astype("str")


def read_column(
    table: pd.DataFrame, name: str, *, as_category: bool = False, option: str | None = None
) -> pd.Series:
    """Return floats, or text. With `option`, text among numbers is an error; else it is missing."""
    cells = categories(table[name])
    values = as_floats(cells)
    share_of_numbers = np.isfinite(values).sum() / max(cells.count(), 1)
    if as_category or PLACE.fullmatch(name) or cells.nunique() <= 2 or share_of_numbers < 0.5:
        return cells
    if option:
        known = table[cells.notna()]
        return numbers(known, name, option, f"give {name}{AS_CATEGORY}").reindex(table.index)
    return values.where(np.isfinite(values))


def is_measure(column: pd.Series) -> bool:
    """Whether a column holds too many different numbers for them to be codes."""
    return column.dtype == float and column.nunique() > MOST_CODES


def by_case(column: pd.Series, case_codes: np.ndarray) -> pd.Series:
    """Give each case its rows' value. If the rows differ, measures average and codes go missing."""
    rows_by_case = column.groupby(case_codes)
    if is_measure(column):
        return rows_by_case.mean()
    return rows_by_case.first().where(rows_by_case.nunique() == 1)


def of_all_rows(column: pd.Series, case_codes: np.ndarray) -> pd.Series:
    """Give each case its rows' mean, or the set of their categories.

    A fault in only some of a person's recordings is in their score too, so it must not be lost.
    """
    rows_by_case = column.groupby(case_codes)
    if column.dtype == float:
        return rows_by_case.mean()
    is_mixed = (rows_by_case.transform("nunique") > 1).to_numpy() & column.notna().to_numpy()
    sets = column[is_mixed].groupby(case_codes[is_mixed]).agg(lambda cells: repr(sorted({*cells})))
    values = rows_by_case.first()
    values[sets.index] = sets.astype("str")
    return values


def as_variable(column: pd.Series) -> Variable:
    """Turn floats, or text, into an array that the statistics can use."""
    if column.dtype == float:
        return Variable(column.to_numpy(), is_number=True)
    codes = pd.factorize(column)[0]
    return Variable(np.where(codes < 0, np.nan, codes), is_number=False)


def with_singles_joined(variable: Variable) -> Variable:
    """Put all who have a category to themselves in one, so that they can be compared."""
    if variable.is_number:
        return variable
    is_single = variable.known & ~pd.Series(variable.values).duplicated(keep=False).to_numpy()
    return variable._replace(values=np.where(is_single, -1.0, variable.values))


def nuisance_kinds(sample: Sample) -> dict[str, str]:
    """Find the columns that `prepare` measured or that hold age, a site and the like, by kind.

    A second column of the target's own kind, such as gender beside sex, is no nuisance.
    """
    table, target = sample.table, sample.target.column
    kinds = {name: nuisance_kind(table, name) for name in table.columns.drop([ID, target])}
    target_kind = nuisance_kind(table, target)
    recognised = {name: kind for name, kind in kinds.items() if kind and kind != target_kind}
    measured = [name for name in sample.measured if name in kinds and name not in recognised]
    return recognised | dict.fromkeys(measured, MEASURED)


def usual_confounds(sample: Sample) -> list[str]:
    """Name the nuisance columns that every study keeps. Dates identify people, so it drops them."""
    return [name for name, kind in nuisance_kinds(sample).items() if kind != "date"]
