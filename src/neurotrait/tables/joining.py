"""Adding one table's cells to another's, by id."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.tables.cells import check_size
from neurotrait.tables.codes import SEX_COLUMNS, SEXES, column_key, is_known, value_keys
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
    ids, id_notes = match_ids(list(other[ID]), list(table[ID].unique()))
    if not any(ids):
        raise InputError(
            f"No id in {path} ({listing(other[ID], 3)}) is among the others "
            f"({listing(table[ID], 3)}). Use the same ids everywhere."
        )
    notes.extend(id_notes)
    counterparts = _counterparts(table, other)
    n_new = sum(counterpart is None for counterpart in counterparts.values())
    check_size(f"The table joined with {path}", len(table), len(table.columns) + n_new)
    aligned = _in_order_of(table, other, ids)

    table = table.copy(deep=False)
    added = {}
    used_keys = {column_key(name) for name in used}
    for name, counterpart in counterparts.items():
        incoming = aligned[name]
        if counterpart is None or _is_other_coding_of_sex(table[counterpart], incoming):
            added[name] = incoming
            continue
        existing = table[counterpart]
        both_known = is_known(existing) & is_known(incoming)
        agreeing = _agree(existing[both_known], incoming[both_known])
        differing_ids = table[ID][both_known][~agreeing]
        if differing_ids.empty:
            table[counterpart] = _filled(existing, incoming, table[ID], notes)
            continue

        # Columns that mostly differ, such as two dates, only share a name.
        contradiction = equal_rank and len(differing_ids) <= both_known.sum() / 2
        if contradiction or column_key(name) in used_keys:
            first_table = "the table before it" if equal_rank else "the cohort"
            raise InputError(
                f"{path} and {first_table} differ in {name} for "
                f"{listing(differing_ids.unique())}. Correct one, or rename the column in that "
                "table."
            )
        if name.casefold() != counterpart.casefold():  # Sex beside Gender
            added[name] = incoming
        elif equal_rank:
            new_name = _free_name(name, [*table, *other, *added])
            added[new_name] = incoming
            notes.add(
                f"Two tables have a column {name}, with different values. The later table's column "
                f"was renamed {new_name}."
            )
        else:
            note = f"The added table gives other values of {name}. The earlier values were kept."
            notes.add(note, about=differing_ids.unique())

    new_columns = [cells.rename(name) for name, cells in added.items()]
    return pd.concat([table, *new_columns], axis=1), pd.Series(ids, index=other[ID], dtype="str")


def _in_order_of(table: pd.DataFrame, other: pd.DataFrame, ids: list[str | None]) -> pd.DataFrame:
    """Return a row of `other` for each row of `table`, empty where it has none.

    `ids` gives the id in `table` of each row of `other`.
    """
    is_matched = [id_ is not None for id_ in ids]
    by_id = other.set_axis(ids)[is_matched]
    return by_id.reindex(table[ID].to_numpy()).set_axis(table.index)


def _counterparts(table: pd.DataFrame, other: pd.DataFrame) -> dict[str, str | None]:
    """Map each column of `other` to the column of `table` that means the same, if there is one."""
    columns_by_key = {name.casefold(): name for name in table}
    other_keys = {name.casefold() for name in other}
    # Sex and Gender are one column, unless a table has both and so tells them apart.
    sex, gender = SEX_COLUMNS
    for key, synonym in ((sex, gender), (gender, sex)):
        if key in columns_by_key and key not in other_keys:
            columns_by_key.setdefault(synonym, columns_by_key[key])
    return {name: columns_by_key.get(name.casefold()) for name in other.columns.drop(ID)}


def _is_other_coding_of_sex(existing: pd.Series, incoming: pd.Series) -> bool:
    """Whether Sex and Gender share no value, as with 1 and 2 beside female and male."""
    if str(existing.name).casefold() == str(incoming.name).casefold():
        return False
    existing_values = _known_values(existing)
    incoming_values = _known_values(incoming)
    in_words = (existing_values | incoming_values) <= set(SEXES)
    return bool(existing_values) and not in_words and existing_values.isdisjoint(incoming_values)


def _known_values(cells: pd.Series) -> set[str]:
    return set(value_keys(cells[is_known(cells)]))


def _agree(existing: pd.Series, incoming: pd.Series) -> pd.Series:
    """Compare cells as values: `30.5` agrees with `30,50`."""
    existing_keys = value_keys(existing)
    incoming_keys = value_keys(incoming)
    same_number = _as_numbers(existing_keys) == _as_numbers(incoming_keys)
    return (existing_keys == incoming_keys) | same_number


def _as_numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce")


def _filled(existing: pd.Series, incoming: pd.Series, ids: pd.Series, notes: Notes) -> pd.Series:
    """Return the `existing` column, with its gaps filled from the `incoming` one."""
    gaps = ~is_known(existing) & is_known(incoming)
    if gaps.any():
        people = counted(ids[gaps].nunique(), "person")
        notes.add(
            f"The column {existing.name} had no value for {people}, so their values were taken "
            "from the added table."
        )
    return existing.mask(gaps, incoming)


def _free_name(name: str, taken: Sequence[str]) -> str:
    """Return the first of `name_2`, `name_3` and so on that is not taken."""
    taken_keys = {other.casefold() for other in taken}
    number = 2
    while f"{name}_{number}".casefold() in taken_keys:
        number += 1
    return f"{name}_{number}"
