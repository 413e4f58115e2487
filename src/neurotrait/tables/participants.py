"""The participants table: one row per person, every cell text or missing."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError, listing, shorten
from neurotrait.notes import Notes
from neurotrait.options import Codes, Table
from neurotrait.tables.cells import NoHeader, SharedValues, read_cells
from neurotrait.tables.codes import (
    SEX_COLUMNS,
    check_used,
    decode,
    parse_codes,
    sidecar_sexes,
    spell_sex,
)
from neurotrait.tables.delimited import FEWER_COLUMNS, MAX_CELLS, Row
from neurotrait.tables.ids import ID, plain_id
from neurotrait.tables.joining import add_columns

# The columns that a pool adds.
COHORT = "cohort"
ID_IN_COHORT = "id_in_cohort"

MAX_PEOPLE = 1_000_000
_OTHER_ID_NAMES = ("participant", "subjectid", "subject", "subid", "fileid", "patientid", "id")


def read_rows(source: Table, id_column: str | None = None) -> pd.DataFrame:
    """Read a TSV, CSV or xlsx table, or a data frame, that may have several rows for a person.

    Every cell is text or missing. The id column comes first, named `participant_id`.
    """
    table = _read(source, id_column, SharedValues(), has_id_option=True)
    _spell_sexes(table, source)
    return table.reset_index(drop=True)


def read_participants(source: Table, id_column: str | None = None) -> pd.DataFrame:
    """Read a table as `read_rows` does, and demand one row for each person.

    This is for the tables to which no `--id-column` applies, so its errors do not advise that.
    """
    return join_tables([source], id_column, Notes(), has_id_option=False)


def join_tables(
    sources: Sequence[Table],
    id_column: str | None,
    notes: Notes,
    codes: Codes = (),
    used: Sequence[str] = (),
    *,
    has_id_option: bool = True,
) -> pd.DataFrame:
    """Read the first table, and add what the others know. They must agree on `used` columns."""
    if not sources:
        raise InputError("Give a participants table.")
    tables = _read_all(sources, id_column, has_id_option)
    _replace_codes(tables, codes)
    for index, source in enumerate(sources):
        _spell_sexes(tables[index], source)
        tables[index] = _one_row_each(tables[index], origin_of(source))
    joined = tables[0]
    for source, table in zip(sources[1:], tables[1:], strict=True):
        joined, _ = add_columns(joined, table, origin_of(source), notes, used, equal_rank=True)
    return joined


def origin_of(source: Table) -> Path:
    """Return a table's path, or what messages and manifests call one that has none."""
    return Path("the data frame" if isinstance(source, pd.DataFrame) else source)


def recorded_tables(sources: Sequence[Table]) -> list[Path]:
    """Return what a manifest calls each table: for a file, its absolute path."""
    return [
        origin_of(source) if isinstance(source, pd.DataFrame) else Path(source).resolve()
        for source in sources
    ]


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """Return the column that the user means: in any letter case, and sex also as gender.

    `option` is where the user typed `name`, for the message if there is no such column.
    """
    column = _column_meant(table, name)
    if column is not None:
        return column
    columns = _columns_by_key(table)
    close = difflib.get_close_matches(name.strip().casefold(), columns, n=1)
    hint = f" Did you mean {columns[close[0]]}?" if close else ""
    raise InputError(
        f"{option} {shorten(name)}: the participants table has no such column.{hint} "
        f"Its columns are {listing(table, 12)}."
    )


def has_column(table: pd.DataFrame, name: str) -> bool:
    """Whether `find_column` would find it."""
    return _column_meant(table, name) is not None


def _column_meant(table: pd.DataFrame, name: str) -> str | None:
    columns = _columns_by_key(table)
    key = name.strip().casefold()
    if key in columns:
        return columns[key]
    if key in SEX_COLUMNS:  # HCP and many others record sex under the name Gender
        for synonym in SEX_COLUMNS:
            if synonym in columns:
                return columns[synonym]
    return None


def _columns_by_key(table: pd.DataFrame) -> dict[str, str]:
    return {column.casefold(): column for column in table}


def _read_all(
    sources: Sequence[Table], id_column: str | None, has_id_option: bool
) -> list[pd.DataFrame]:
    """Read several tables, which share the limits on cells and on different values."""
    values = SharedValues()
    tables = []
    for source in sources:
        tables.append(_read(source, id_column, values, has_id_option))
        if sum(table.size for table in tables) > MAX_CELLS:
            raise InputError(
                f"With {origin_of(source)}, the tables are over the limit of {MAX_CELLS:,} cells "
                f"in all. {FEWER_COLUMNS}"
            )
    return tables


def _read(
    source: Table, id_column: str | None, values: SharedValues, has_id_option: bool
) -> pd.DataFrame:
    """Return a table as it stands, indexed by the numbers that a spreadsheet gives its rows."""
    path = origin_of(source)
    if not isinstance(source, pd.DataFrame):
        source = path
    id_names = [_squeezed(id_column)] if id_column else [_squeezed(ID), *_OTHER_ID_NAMES]

    def is_header(row: Row) -> bool:
        return any(_squeezed(cell) in id_names for cell in row)

    try:
        table = read_cells(source, path, is_header, values)
    except NoHeader as error:
        alternative = ", or give --id-column" if has_id_option else ""
        raise InputError(
            f"{path} has no column named {id_column or ID}; it starts with: "
            f"{listing(error.first_row) or 'nothing'}. Name the column of ids {ID}{alternative}."
        ) from None
    return _with_ids_first(table, _find_id_column(table, id_names, path, has_id_option), path)


def _squeezed(name: str) -> str:
    """Keep a name's letters and digits, in lower case: `Subject ID` becomes `subjectid`."""
    return re.sub(r"[\W_]", "", name.casefold())


def _find_id_column(
    table: pd.DataFrame, id_names: list[str], path: Path, has_id_option: bool
) -> str:
    """Return the column with the first of `id_names`, or else the only one with any of them."""
    candidates = [name for name in table if _squeezed(name) == id_names[0]]
    if not candidates:
        candidates = [name for name in table if _squeezed(name) in id_names]
    if len(candidates) > 1:
        fix = "Choose with --id-column." if has_id_option else f"Name only the right one {ID}."
        raise InputError(f"{path}: ids could be in {listing(candidates)}. {fix}")
    return candidates[0]


def _with_ids_first(table: pd.DataFrame, id_column: str, path: Path) -> pd.DataFrame:
    """Move the ids to the front as `participant_id`. Another column of that name is renamed."""
    ids = table[id_column]
    if ids.isna().any():
        raise InputError(f"{path}, row {ids.isna().idxmax()}: no id. Fill it in or delete the row.")
    others = table.drop(columns=id_column)
    others = others.rename(columns=lambda name: f"{name}_in_table" if name.lower() == ID else name)
    return pd.concat([ids.rename(ID), others], axis=1)


def _replace_codes(tables: list[pd.DataFrame], codes: Codes) -> None:
    """Apply --codes, in place, to each table that has the column."""
    all_names = dict.fromkeys(name for table in tables for name in table)
    all_columns = pd.DataFrame(columns=list(all_names))
    for typed, meanings in parse_codes(codes).items():
        key = find_column(all_columns, typed, "--codes").casefold()
        if key == ID:
            raise InputError(f"--codes {typed}: ids are not codes. Change them in the table.")
        places = [(table, name) for table in tables for name in table if name.casefold() == key]
        columns = [table[name] for table, name in places]
        check_used(columns[0].name, meanings, pd.concat(columns))
        for table, name in places:
            table[name] = decode(table[name], meanings)


def _spell_sexes(table: pd.DataFrame, source: Table) -> None:
    """Write the values of the columns sex and gender as `female` and `male`, in place."""
    for name in table:
        if name.casefold() in SEX_COLUMNS:
            cells = table[name]
            levels = {} if isinstance(source, pd.DataFrame) else sidecar_sexes(Path(source), cells)
            table[name] = spell_sex(cells, levels)


def _one_row_each(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop rows that repeat another exactly, and refuse different rows for one person."""
    if len(table) > MAX_PEOPLE:
        raise InputError(
            f"{path} has {len(table):,} rows; the limit is {MAX_PEOPLE:,} people. "
            "Keep only the people who are needed."
        )
    # Comparing whole rows is slow, so only those that share an id are compared.
    is_repeat = table[table[ID].duplicated(keep=False)].duplicated()
    if is_repeat.any():
        table = table.drop(index=is_repeat.index[is_repeat])
    people = table[ID].map(plain_id)
    repeated_people = people[people.duplicated()]
    if not repeated_people.empty:
        rows = people.index[people == repeated_people.iloc[0]]
        raise InputError(
            f"{path}: {shorten(table.at[rows[0], ID])} has different rows ({listing(rows)}). "
            "Keep one row for each person."
        )
    return table.reset_index(drop=True)
