"""A table's columns as variables: one value for each case, a number or a category."""

import numpy as np
import pandas as pd

from neurotrait.stats.confounding import Variable
from neurotrait.study.sample import Sample, age_of, motion_of
from neurotrait.tables.codes import MISSING_CODES, SEX_COLUMNS, value_keys
from neurotrait.tables.numbers import AS_CATEGORY, MOST_CODES, PLACE, as_floats, column_of, numbers
from neurotrait.tables.participants import find_column


def resolve(sample: Sample, typed: list[str], option: str) -> dict[str, bool]:
    """Return the columns that the user named, and whether each was called a category."""
    return {
        find_column(sample.table, column_of(name), option): name.endswith(AS_CATEGORY)
        for name in typed
    }


def categories(cells: pd.Series) -> pd.Series:
    """Give each value its first spelling, and mark the codes for missing."""
    keys = value_keys(cells)
    return cells.groupby(keys.mask(keys.isin(MISSING_CODES))).transform("first").astype("str")


def read_column(
    table: pd.DataFrame, name: str, *, as_category: bool = False, option: str | None = None
) -> pd.Series:
    """Return floats, or text. With `option`, text among numbers is an error; else it is missing."""
    cells = categories(table[name])
    values = as_floats(cells)
    share = np.isfinite(values).sum() / max(cells.count(), 1)
    if as_category or PLACE.fullmatch(name) or cells.nunique() <= 2 or share < 0.5:
        return cells
    if option:
        known = table[cells.notna()]
        return numbers(known, name, option, f"give {name}{AS_CATEGORY}").reindex(table.index)
    return values.where(np.isfinite(values))


def is_measure(column: pd.Series) -> bool:
    """Whether a column holds too many different numbers for them to be codes."""
    return column.dtype == float and column.nunique() > MOST_CODES


def by_case(column: pd.Series, cases: np.ndarray) -> pd.Series:
    """Give each case its rows' value. If they differ, measures average; codes go missing."""
    groups = column.groupby(cases)
    if is_measure(column):
        return groups.mean()
    return groups.first().where(groups.nunique() == 1)


def variable(column: pd.Series) -> Variable:
    if column.dtype == float:
        return Variable(column.to_numpy(), True)
    codes = pd.factorize(column)[0]
    return Variable(np.where(codes < 0, np.nan, codes), False)


def kind_of(table: pd.DataFrame, name: str) -> str | None:
    """Recognise a column of sex, age, mean_fd or site, or of another kind of place."""
    if name.casefold() in SEX_COLUMNS:
        return "sex"
    if place := PLACE.fullmatch(name):
        return place[1].casefold()
    measures = {"age": age_of, "mean_fd": motion_of}
    return next((kind for kind, read in measures.items() if read(table[[name]]).count()), None)


def usual_confounds(sample: Sample) -> list[str]:
    return [
        name for name in sample.table.columns.drop(sample.target) if kind_of(sample.table, name)
    ]
