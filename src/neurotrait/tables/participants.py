"""The participants table: one row per person, every cell text or missing."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError, listing, shorten
from neurotrait.notes import Notes
from neurotrait.options import Codes, Table
from neurotrait.tables.cells import Values, read_cells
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
COHORT, ID_IN_COHORT = "cohort", "id_in_cohort"
MAX_PEOPLE = 1_000_000
_OTHER_ID_NAMES = ("participant", "subjectid", "subject", "subid", "fileid", "patientid", "id")


def read_rows(source: Table, id_column: str | None = None) -> pd.DataFrame:
    """Read a TSV, CSV or xlsx table, or a data frame, that may have several rows for a person.

    Every cell is text or missing. The id column comes first, named `participant_id`.
    """
    return _with_sexes(source, _read(source, id_column, Values())).reset_index(drop=True)


def read_participants(source: Table, id_column: str | None = None) -> pd.DataFrame:
    """Read a table as `read_rows` does, and demand one row for each person."""
    return join_tables([source], id_column, Notes())


def join_tables(
    sources: Sequence[Table],
    id_column: str | None,
    notes: Notes,
    codes: Codes = (),
    used: Sequence[str] = (),
) -> pd.DataFrame:
    """Read the first table, and add what the others know. They must agree on `used` columns."""
    if not sources:
        raise InputError("Give a participants table.")
    tables = _read_all(sources, id_column)
    columns = pd.DataFrame(columns=list(dict.fromkeys(name for own in tables for name in own)))
    for typed, meanings in parse_codes(codes).items():
        key = find_column(columns, typed, "--codes").casefold()
        if key == ID:
            raise InputError(f"--codes {typed}: ids are not codes. Change them in the table.")
        places = [(own, name) for own in tables for name in own if name.casefold() == key]
        check_used(places[0][1], meanings, pd.concat([own[name] for own, name in places]))
        for own, name in places:
            own[name] = decode(own[name], meanings)
    table, *others = (
        _one_row_each(origin_of(source), _with_sexes(source, own))
        for source, own in zip(sources, tables, strict=True)
    )
    for source, other in zip(sources[1:], others, strict=True):
        table = add_columns(table, other, origin_of(source), notes, used, equal_rank=True)[0]
    return table


def origin_of(source: Table) -> Path:
    """Return a table's path, or what messages and manifests call one that has none."""
    return Path("the data frame" if isinstance(source, pd.DataFrame) else source)


def recorded_tables(sources: Sequence[Table]) -> list[Path]:
    return [origin_of(s) if isinstance(s, pd.DataFrame) else Path(s).resolve() for s in sources]


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """Return the column that the user means, whatever its letter case."""
    columns = {column.casefold(): column for column in table}
    key = name.strip().casefold()
    if key in columns:
        return columns[key]
    # HCP and many others record sex under the name Gender.
    if key in SEX_COLUMNS and (others := set(SEX_COLUMNS).intersection(columns)):
        return columns[others.pop()]
    close = difflib.get_close_matches(key, columns, n=1)
    hint = f" Did you mean {columns[close[0]]}?" if close else ""
    raise InputError(
        f"{option} {shorten(name)}: the participants table has no such column.{hint} "
        f"Its columns are {listing(table, 12)}."
    )


def has_column(table: pd.DataFrame, name: str) -> bool:
    """Whether `find_column` would find it: in any letter case, and sex also as gender."""
    try:
        find_column(table, name, "")
    except InputError:
        return False
    return True


def _squeeze(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _read_all(sources: Sequence[Table], id_column: str | None) -> list[pd.DataFrame]:
    """Read several tables, which share the limits on cells and on different values."""
    values, tables = Values(), []
    for source in sources:
        tables.append(_read(source, id_column, values))
        if sum(table.size for table in tables) > MAX_CELLS:
            raise InputError(
                f"With {origin_of(source)}, the tables are over the limit of {MAX_CELLS:,} cells "
                f"in all. {FEWER_COLUMNS}"
            )
    return tables


def _read(source: Table, id_column: str | None, values: Values) -> pd.DataFrame:
    """Return a table as it stands, indexed by the numbers that a spreadsheet gives its rows."""
    path = origin_of(source)
    wanted = [_squeeze(id_column)] if id_column else [_squeeze(ID), *_OTHER_ID_NAMES]

    def is_header(row: Row) -> bool:
        return any(_squeeze(cell) in wanted for cell in row)

    table = read_cells(
        source if isinstance(source, pd.DataFrame) else path, path, is_header, values
    )
    if isinstance(table, list):
        raise InputError(
            f"{path} has no column named {id_column or ID}; it starts with: "
            f"{listing(table) or 'nothing'}. Name the column of ids {ID}, or give --id-column."
        )
    found = [name for name in table if _squeeze(name) in wanted]
    found = [name for name in found if _squeeze(name) == wanted[0]] or found
    if len(found) > 1:
        raise InputError(f"{path}: ids could be in {listing(found)}. Choose with --id-column.")
    ids, others = table[found[0]], table.drop(columns=found[0])
    others = others.rename(columns=lambda name: f"{name}_in_table" if name.lower() == ID else name)
    if ids.isna().any():
        raise InputError(f"{path}, row {ids.isna().idxmax()}: no id. Fill it in or delete the row.")
    return pd.concat([ids.rename(ID), others], axis=1)


def _with_sexes(source: Table, table: pd.DataFrame) -> pd.DataFrame:
    for name in table:
        if name.casefold() in SEX_COLUMNS:
            cells = table[name]
            levels = {} if isinstance(source, pd.DataFrame) else sidecar_sexes(Path(source), cells)
            table[name] = spell_sex(cells, levels)
    return table


def _one_row_each(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    if len(table) > MAX_PEOPLE:
        raise InputError(
            f"{path} has {len(table):,} rows; the limit is {MAX_PEOPLE:,} people. "
            "Keep only the people who are needed."
        )
    repeats = table[table[ID].duplicated(keep=False)].duplicated()
    if repeats.any():
        table = table.drop(index=repeats.index[repeats])
    keys = table[ID].map(plain_id)
    if keys.duplicated().any():
        rows = keys.index[keys == keys[keys.duplicated()].iloc[0]]
        raise InputError(
            f"{path}: {shorten(table.at[rows[0], ID])} has different rows ({listing(rows)}). "
            "Keep one row for each person."
        )
    return table.reset_index(drop=True)
