"""Adding one table's cells to another's, by id."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.tables.cells import check_size
from neurotrait.tables.codes import SEX_COLUMNS, column_key, is_known, value_keys
from neurotrait.tables.ids import ID, match_ids


def add_columns(
    table: pd.DataFrame,
    other: pd.DataFrame,
    path: Path,
    notes: Notes,
    used: Sequence[str] = (),
    *,
    equal_rank: bool = False,
) -> tuple[pd.DataFrame, pd.Series]:
    """Add the columns that only `other` has, and fill the cells that only `other` knows.

    Also return the ids of `other` as `table` has them. The tables must agree on the `used`
    columns. In any other column `table` outranks `other`, unless they are of `equal_rank`.
    """
    ids, joins = match_ids(list(other[ID]), list(table[ID].unique()))
    if not any(ids):
        raise InputError(
            f"No id in {path} ({listing(other[ID], 3)}) is among the others "
            f"({listing(table[ID], 3)}). Use the same ids everywhere."
        )
    notes.extend(joins)
    names = _counterparts(table, other)
    n_new = sum(ours is None for ours in names.values())
    check_size(f"The table joined with {path}", len(table), table.shape[1] + n_new)
    matched = pd.Series(ids, other[ID], "str")
    aligned = other.set_axis(ids)[matched.notna().to_numpy()].reindex(table[ID].to_numpy())
    aligned = aligned.set_axis(table.index)

    table, added = table.copy(deep=False), {}
    used_names = {column_key(name) for name in used}
    for name, our_name in names.items():
        theirs = aligned[name]
        if our_name is None or _other_coding_of_sex(table[our_name], theirs):
            added[name] = theirs
            continue
        ours = table[our_name]
        both = is_known(ours) & is_known(theirs)
        differing = table[ID][both][~_agree(ours[both], theirs[both])]
        if differing.empty:
            table[our_name] = _filled(ours, theirs, table[ID], notes)
            continue
        # Columns that mostly differ, such as two dates, only share a name.
        contradiction = equal_rank and len(differing) <= both.sum() / 2
        if contradiction or column_key(name) in used_names:
            raise InputError(
                f"{path} and {'the table before it' if equal_rank else 'the cohort'} differ in "
                f"{name} for {listing(differing.unique())}. Correct one, or rename the column in "
                "that table."
            )
        if name.casefold() != our_name.casefold():
            added[name] = theirs
        elif equal_rank:
            new_name = _free_name(name, [*table, *other, *added])
            added[new_name] = theirs
            notes.add(f"Two tables have unlike columns {name}. The later one is {new_name}.")
        else:
            note = f"The added table gives other values of {name}. That column of it was not read."
            notes.add(note, about=differing.unique())
    return pd.concat([table, *(cells.rename(n) for n, cells in added.items())], axis=1), matched


def _counterparts(table: pd.DataFrame, other: pd.DataFrame) -> dict[str, str | None]:
    """Map each column of `other` to the column of `table` that means the same, if there is one."""
    ours = {name.casefold(): name for name in table}
    theirs = {name.casefold() for name in other}
    # Sex and Gender are one column, unless a table has both and so tells them apart.
    for name, synonym in (SEX_COLUMNS, SEX_COLUMNS[::-1]):
        if name in ours and name not in theirs:
            ours.setdefault(synonym, ours[name])
    return {name: ours.get(name.casefold()) for name in other.columns.drop(ID)}


def _other_coding_of_sex(ours: pd.Series, theirs: pd.Series) -> bool:
    """Whether Sex and Gender share no value, as with 1 and 2 beside female and male."""
    if str(ours.name).casefold() == str(theirs.name).casefold():
        return False
    our_values, their_values = (set(value_keys(c[is_known(c)])) for c in (ours, theirs))
    in_words = our_values | their_values <= {"female", "male"}
    return bool(our_values) and not in_words and our_values.isdisjoint(their_values)


def _agree(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """Compare cells as values: `30.5` agrees with `30,50`."""
    our_keys, their_keys = value_keys(ours), value_keys(theirs)
    our_numbers, their_numbers = (
        pd.to_numeric(keys.str.replace(",", "."), errors="coerce")
        for keys in (our_keys, their_keys)
    )
    return (our_keys == their_keys) | (our_numbers == their_numbers)


def _filled(ours: pd.Series, theirs: pd.Series, ids: pd.Series, notes: Notes) -> pd.Series:
    gaps = ~is_known(ours) & is_known(theirs)
    if gaps.any():
        people = counted(ids[gaps].nunique(), "person")
        notes.add(f"{ours.name} was missing for {people}, and was taken from the added table.")
    return ours.mask(gaps, theirs)


def _free_name(name: str, taken: Sequence[str]) -> str:
    keys, number = {other.casefold() for other in taken}, 2
    while f"{name}_{number}".casefold() in keys:
        number += 1
    return f"{name}_{number}"
