"""Narrowing a table of people, and recording why each one is left out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, counted, listing, shorten
from neurotrait.notes import FEWEST_SHOWN, Notes
from neurotrait.options import Table
from neurotrait.tables.codes import Meanings, decode, is_known, value_key, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.joining import add_columns
from neurotrait.tables.measures import days_of
from neurotrait.tables.numbers import MOST_CODES
from neurotrait.tables.participants import find_column, origin_of, read_participants

UNMET = "does not meet"
"""How the reason starts when someone fails a `--where` condition."""
LISTED = "listed in the --participants table"
"""The condition that stands for that option."""
_CONDITION = re.compile(r"(?P<column>[^!=<>]+)(?P<relation>!=|==?)(?P<values>.+)")


class Exclusion(NamedTuple):
    """Someone who was left out, and why."""

    participant_id: str
    reason: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Selection:
    """Some rows of a participants table. Narrowing it gives a new selection."""

    table: pd.DataFrame
    """The chosen rows, as text. The index is each row's place in the cohort's data."""
    everyone: pd.DataFrame
    """The table before anyone was left out, with the columns that `--participants` added."""
    excluded: tuple[Exclusion, ...] = ()
    conditions: tuple[str, ...] = ()
    """The `--where` conditions that they meet, in words that name nobody."""

    def codes(self, column: str) -> np.ndarray:
        """Number a column's values from 0. Two spellings of one value get the same number.

        So do two times of one day, and all empty cells.
        """
        cells = self.table[column]
        days = days_of(cells)
        return pd.factorize(days if days.count() else value_keys(cells), use_na_sentinel=False)[0]

    def take(self, rows: np.ndarray) -> Self:
        """Keep some rows, by position or by mask, without counting the others as left out."""
        return replace(self, table=self.table.iloc[rows])

    def without(self, rows: pd.Series | np.ndarray, reason: str | pd.Series) -> Self:
        """Leave out the rows that a mask marks, for one reason or for a reason each."""
        reasons = pd.Series(reason, index=self.table.index)
        exclusions = map(Exclusion, self.table[ID][rows], reasons[rows])
        return replace(self, table=self.table[~rows], excluded=(*self.excluded, *exclusions))

    def with_column(self, column: str, cells: pd.Series) -> Self:
        """Replace a column's cells."""
        table = self.table.copy(deep=False)
        table[column] = cells
        return replace(self, table=table)

    def having(self, column: str) -> Self:
        """Leave out the people who have no value in a column."""
        narrowed = self.without(~is_known(self.table[column]), f"{column} is missing")
        if narrowed.table.empty:
            raise InputError(
                f"None of the chosen people has a value for {column}. Fill in that column."
            )
        return narrowed

    def meeting(self, conditions: Sequence[str]) -> Self:
        """Leave out the people who fail one of the `--where` conditions."""
        narrowed = self
        for condition in conditions:
            fails, wording = _failing(condition, narrowed.table, self.table)
            narrowed = narrowed.without(fails, f"{UNMET} {wording}")
            narrowed = replace(narrowed, conditions=(*narrowed.conditions, wording))
            if narrowed.table.empty:
                raise InputError(
                    f"--where {shorten(condition)} leaves nobody. Loosen the conditions."
                )
        return narrowed

    def exclusions(self) -> pd.DataFrame:
        """Return a row for each person who was left out, and each reason."""
        return pd.DataFrame(list(self.excluded), columns=[ID, "reason"]).drop_duplicates()


def select_everyone(table: pd.DataFrame) -> Selection:
    """Start from a whole table."""
    return Selection(table=table, everyone=table)


def select_listed(
    table: pd.DataFrame,
    participants: Table,
    used: Sequence[str],
    codes: Mapping[str, Meanings],
    notes: Notes,
) -> Selection:
    """Keep the people whom the `--participants` table lists, and add its columns.

    The two tables must agree on the `used` columns. The `codes` that the cohort was prepared with
    hold for the added table too.
    """
    path = origin_of(participants)
    listed = read_participants(participants)
    for name in listed:
        meanings = codes.get(name.casefold(), {})
        # The table may be decoded already, so codes that stand for other codes are left alone.
        if meanings and not any(value_key(word, "") in meanings for word in meanings.values()):
            listed[name] = decode(listed[name], meanings)
    joined, ids_in_cohort = add_columns(table, listed, path, notes, used)

    absent = ids_in_cohort.index[ids_in_cohort.isna()]
    if len(absent):
        note = (
            f"The --participants table lists {counted(len(absent), 'person')} whom the cohort does "
            "not have."
        )
        notes.add(note, about=absent)
    excluded = tuple(Exclusion(id_, f"in {path.name}, but not in the cohort") for id_ in absent)
    selection = Selection(table=joined, everyone=joined, excluded=excluded, conditions=(LISTED,))
    return selection.without(~joined[ID].isin(ids_in_cohort), f"not in {path.name}")


def condition_column(condition: str) -> str:
    """Return the name of the column in a `--where` condition, as the user typed it."""
    return re.split("[!=]", condition)[0].strip()


def _failing(condition: str, table: pd.DataFrame, before: pd.DataFrame) -> tuple[pd.Series, str]:
    """Mark the rows that fail a condition, and word the condition so that it names nobody.

    Values are looked up in the table `before` any condition, so that their order does not matter.
    """
    parsed = _CONDITION.fullmatch(condition)
    if not parsed:
        raise InputError(f"--where {shorten(condition)}: write COLUMN=A,B or COLUMN!=A,B.")
    name = find_column(before, parsed["column"], "--where")
    present = set(value_keys(before[name]).dropna())
    values = {value_key(parsed["values"], name)}
    if not values <= present:  # otherwise any comma is part of one value
        values = {value_key(value, name) for value in parsed["values"].split(",")}
    if unknown := sorted(values - present):
        raise InputError(
            f"--where {shorten(condition)}: nobody has {name} {listing(unknown)}. "
            f"Its values are {listing(before[name].dropna().unique(), 12)}."
        )

    keys = value_keys(table[name])
    if parsed["relation"] == "!=":
        fails = keys.isna() | keys.isin(values)
    else:
        fails = ~keys.isin(values)
    if _identifies(before, name, values):
        return fails, f"a condition on {name}"
    return fails, condition


def _identifies(table: pd.DataFrame, column: str, values: set[str]) -> bool:
    """Whether these values are ids, names or rare ones, which a report must not show."""
    n_holders = table[ID].groupby(value_keys(table[column])).nunique()
    is_rare = n_holders[list(values)].min() < FEWEST_SHOWN
    is_like_names = len(n_holders) > MOST_CODES and n_holders.median() <= 2 * FEWEST_SHOWN
    return bool(is_rare or is_like_names)
