"""The participants table: one row per person, every cell text or missing."""

import csv
import difflib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from neurotrait.core.errors import InputError, listing, shorten
from neurotrait.core.ids import match_ids, plain_id
from neurotrait.core.tables import MISSING, read_text

ID = "participant_id"
SEX_COLUMNS = ("sex", "gender")
_OTHER_ID_NAMES = ("participant", "subjectid", "subject", "subid", "fileid", "patientid", "id")
_SEXES = {
    **dict.fromkeys(["f", "female", "w", "woman", "women", "girl"], "female"),
    **dict.fromkeys(["m", "male", "man", "men", "boy"], "male"),
}
_HEADER_WITHIN = 50

Row = list[str]


def read_participants(path: Path, id_column: str | None = None) -> pd.DataFrame:
    """Read a TSV, CSV or xlsx table. Its id column comes first, named `participant_id`."""
    if not path.is_file():
        raise InputError(f"The participants table {path} does not exist.")
    wanted = [_squeeze(id_column)] if id_column else [_squeeze(ID), *_OTHER_ID_NAMES]
    rows = _rows(path, wanted)
    start = _header_row(rows, wanted)
    if start is None:
        first = next((row for row in rows if any(row)), [])
        raise InputError(
            f"{path} has no column named {id_column or ID}; it starts with: "
            f"{listing(first) or 'nothing'}. Name the column of ids {ID}, or give --id-column."
        )
    table = _frame(path, rows, start)
    found = [name for name in table if _squeeze(name) in wanted]
    found = [name for name in found if _squeeze(name) == wanted[0]] or found
    if len(found) > 1:
        raise InputError(f"{path}: ids could be in {listing(found)}. Choose with --id-column.")
    ids = table.pop(found[0])
    table = table.rename(columns={ID: f"{ID}_in_table"})
    table.insert(0, ID, ids)
    if ids.isna().any():
        raise InputError(f"{path}, row {ids.isna().idxmax()}: no id. Fill it in or delete the row.")
    for name in table:
        if name.casefold() in SEX_COLUMNS:
            table[name] = _spell_sex(table[name], _levels(path, name))
    return _one_row_each(path, table)


def join_tables(paths: Sequence[Path], id_column: str | None, notes: list[str]) -> pd.DataFrame:
    """Read the first table, and add the columns of the others."""
    table = read_participants(paths[0], id_column)
    for path in paths[1:]:
        table = add_columns(table, read_participants(path, id_column), path, notes)[0]
    return table


def add_columns(
    table: pd.DataFrame, other: pd.DataFrame, path: Path, notes: list[str], used: Sequence[str] = ()
) -> tuple[pd.DataFrame, pd.Series]:
    """Join by id the columns that only `other` has. Also return its ids as `table` has them.

    The tables must agree on the `used` columns.
    """
    ids, joins = match_ids(list(other[ID]), list(table[ID].unique()))
    if not any(ids):
        raise InputError(
            f"No id in {path} ({listing(other[ID], 3)}) is among the others "
            f"({listing(table[ID], 3)}). Use the same ids everywhere."
        )
    notes += joins
    matched = pd.Series(ids, other[ID], "str")
    rows = other[matched.notna().to_numpy()].set_index(matched.dropna().to_numpy())
    table, have = table.copy(), {name.casefold(): name for name in table}
    for name in other.columns.drop(ID):
        cells = table[ID].map(rows[name])
        if name.casefold() not in have:
            table[name] = cells
            continue
        ours, theirs = (value_keys(c.rename(name)) for c in (table[have[name.casefold()]], cells))
        if len(differ := table[ID][ours.notna() & theirs.notna() & (ours != theirs)].unique()):
            if name.casefold() in map(str.casefold, used):
                raise InputError(
                    f"{path} and the cohort differ in {name} for {listing(differ)}. "
                    "Correct one, or rename the column in that table."
                )
            notes.append(f"{path.name} gives another {name} for {listing(differ)}; it is ignored.")
    return table, matched


def value_keys(column: pd.Series) -> pd.Series:
    return column.map(lambda value: value_key(value, column.name), na_action="ignore")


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


def value_key(value: str, column: str) -> str:
    """Return what the spellings of one value share: `AD` and `ad`, `1` and `1.0`, `F` and `f`."""
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(value.split()).casefold())
    return _SEXES.get(key, key) if column.casefold() in SEX_COLUMNS else key


def _squeeze(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _rows(path: Path, wanted: list[str]) -> list[Row]:
    try:
        if path.suffix.lower() == ".xlsx":
            sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
            return _trimmed(sheet.to_numpy().tolist())
        text = read_text(path)

        def split(separator: str, strict: bool = False) -> Iterable[Row]:
            lines = io.StringIO(text, newline=None)
            return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

        def header_width(separator: str) -> int:
            top = _trimmed(islice(split(separator), _HEADER_WITHIN))
            start = _header_row(top, wanted)
            return 0 if start is None else len(top[start])

        # Spaces also occur inside names, so they separate only when nothing else does.
        separator = max("\t,;|", key=header_width)
        if header_width(separator) == 0 and header_width(" ") > 1 and not set("\t,;|") & set(text):
            separator = " "
        rows = _trimmed(split(separator))
        if any("\n" in cell for row in rows for cell in row):
            list(split(separator, strict=True))  # an unclosed quote would swallow later rows
        return rows
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}). Check its quotes, or save it again."
        ) from None


def _trimmed(rows: Iterable[Row]) -> list[Row]:
    return [[cell.strip() for cell in row] for row in rows]


def _header_row(rows: list[Row], wanted: list[str]) -> int | None:
    """Return the fullest row that names an id column: a title may name one too."""
    top = rows[:_HEADER_WITHIN]
    found = [i for i, row in enumerate(top) if any(_squeeze(cell) in wanted for cell in row)]
    return max(found, key=lambda i: sum(map(bool, top[i])), default=None)


def _frame(path: Path, rows: list[Row], start: int) -> pd.DataFrame:
    header = rows[start]
    names = [name or f"column_{i + 1}" for i, name in enumerate(header)]
    folded = [name.casefold() for name in names]
    if twice := [name for i, name in enumerate(names) if name.casefold() in folded[:i]]:
        raise InputError(f"{path} has two columns named {twice[0]}. Rename or delete one.")
    body = {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if not any(row) or row == header:
            continue
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, row {number}: {len(row)} cells under {len(header)} column names. "
                "Put quotes around a value that holds the separator."
            )
        cells = (row + [""] * len(header))[: len(header)]
        body[number] = [None if cell.casefold() in MISSING else cell for cell in cells]
    if not body:
        raise InputError(f"{path} has a header but no rows. Add a row for each person.")
    table = pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype="str")
    return table.loc[:, table.notna().any().to_numpy() | [bool(name) for name in header]]


def _levels(path: Path, column: str) -> dict[str, str]:
    """Return the sexes that a BIDS sidecar gives for a column's codes."""
    try:
        levels = json.loads(path.with_suffix(".json").read_bytes())[column]["Levels"]
        words = {
            code: str(text["Description"] if isinstance(text, dict) else text)
            for code, text in levels.items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    return {
        value_key(code, ""): _SEXES[word.casefold()]
        for code, word in words.items()
        if word.casefold() in _SEXES
    }


def _spell_sex(column: pd.Series, levels: dict[str, str]) -> pd.Series:
    spellings = _SEXES | levels

    def spell(cell: str) -> str | None:
        # Some tables repeat the value for each scan: `F,F`.
        parts = {value_key(part, "") for part in cell.strip(" .,;").split(",")} - MISSING
        return spellings.get(parts.pop()) if len(parts) == 1 else None

    known = column.map(spell, na_action="ignore")
    # Beside an unknown word and no F, M need not mean male (Spanish: H, M).
    if known.nunique() < 2 and known.count() < column.count():
        return column
    return known.fillna(column).astype("str")


def _one_row_each(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    table = table.drop_duplicates()
    keys = table[ID].map(plain_id)
    if keys.duplicated().any():
        rows = keys.index[keys == keys[keys.duplicated()].iloc[0]]
        raise InputError(
            f"{path}: {shorten(table.at[rows[0], ID])} has different rows ({listing(rows)}). "
            "Keep one row for each person."
        )
    return table.reset_index(drop=True)
