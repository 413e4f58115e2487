"""Reading all of a sample's columns that its predictions can be tested against."""

from collections.abc import Mapping, Sequence

import pandas as pd

from neurotrait.errors import InputError
from neurotrait.stats.confounding import Variable
from neurotrait.study.checks.columns import (
    MEASURED,
    TREND,
    NamedColumn,
    as_variable,
    find_named,
    is_measure,
    of_all_rows,
    read_column,
    with_singles_joined,
)
from neurotrait.study.checks.confounds import FEWEST_PEOPLE, can_be_tested
from neurotrait.study.people.sample import NEAR_COPY_OF, Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import days_of, first_numbers
from neurotrait.tables.numbers import PLACE, column_of, refuse_unclear_numbers
from neurotrait.tables.participants import ID_IN_COHORT


def refuse_unclear_confounds(sample: Sample, typed: Sequence[str]) -> None:
    """Ask whether a confound's few whole numbers are amounts or codes, unless that is known."""
    without_kind = [text for text in typed if column_of(text) == text]
    for name in find_named(sample.table, without_kind, "--confound"):
        if not PLACE.fullmatch(name) and name not in [*sample.design_columns, *sample.measured]:
            refuse_unclear_numbers(sample.everyone[name], "--confound")


def read_variables(
    sample: Sample,
    named: Mapping[str, NamedColumn],
    kinds: Mapping[str, str],
    ignored: Sequence[str],
) -> dict[str, Variable]:
    """Read every column that can be tested, with a value for each case.

    `kinds` are those of the recognised nuisance columns.
    """
    case_codes = sample.case_codes
    categorical = {name for name in named if named[name].as_category}
    categorical.update(sample.block_columns, sample.inseparable)
    not_tested = [ID, ID_IN_COHORT, NEAR_COPY_OF, sample.target.column, *ignored]
    variables: dict[str, Variable] = {}
    for name in sample.table.columns.difference(not_tested, sort=False):
        if kinds.get(name) == "date":
            variables |= _of_date(name, days_of(sample.table[name]), sample)
            continue
        option = "--confound" if name in named else None
        column = read_column(sample.table, name, as_category=name in categorical, option=option)
        if name in sample.block_columns or PLACE.fullmatch(name):  # no site is a site of its own
            column = column.fillna("")
        elif kinds.get(name) == "age" and column.dtype != float and name not in categorical:
            ages = first_numbers(column)
            column = ages if ages.count() == column.count() else column
        variables[name] = as_variable(of_all_rows(column, case_codes))
        if kinds.get(name) == MEASURED:  # most sets of bad channels occur once
            variables[name] = with_singles_joined(variables[name])
    return {name: variable for name, variable in variables.items() if can_be_tested(variable)}


def refuse_untestable(named: Mapping[str, NamedColumn], variables: Mapping[str, Variable]) -> None:
    """Demand that the confounds which the user named can be tested."""
    for name in named:
        if name not in variables and name + TREND not in variables:
            raise InputError(
                f"--confound {name} cannot be tested. It must not be the target, and needs "
                f"{FEWEST_PEOPLE} people with a value. Their values must vary, and must not put "
                "each person in a category of their own."
            )


def _of_date(name: str, days: pd.Series, sample: Sample) -> dict[str, Variable]:
    """A day's recordings can be alike, and equipment drifts over the years, so test for both."""
    first_days = days.groupby(sample.case_codes).min()
    day_codes = first_days.rank(method="dense").to_numpy()
    variables = {name: with_singles_joined(Variable(day_codes, is_number=False))}
    if is_measure(first_days):
        variables[name + TREND] = as_variable(first_days)
    return variables
