"""From a user's file or data frame to a table of text, within a known amount of memory."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, shorten
from neurotrait.tables.archives import read_sheets
from neurotrait.tables.delimited import (
    FEWER_COLUMNS,
    HEADER_WITHIN,
    MAX_CELLS,
    MISSING,
    Row,
    lines_of,
    read_text,
    separator_of,
    split_rows,
    unguarded,
)

MAX_DIFFERENT_VALUES = 5_000_000
_FILLED_LINE = re.compile(r'[^\s,;|"].*')
_BLOCK_CELLS = 2**20

IsHeader = Callable[[Row], bool]


class Values(dict[str, str | None]):
    """Maps a cell to its text, or to None if it is missing. Equal cells share one string.

    A string takes eight times the memory of a reference to it, and most tables repeat most values.
    """

    def __missing__(self, cell: str) -> str | None:
        value = self[cell] = None if cell.casefold() in MISSING else unguarded(cell)
        return value


def check_size(what: object, n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{what} has {n_rows:,} rows of {n_columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. {FEWER_COLUMNS}"
        )


def read_cells(
    source: Path | pd.DataFrame, path: Path, is_header: IsHeader, values: Values
) -> pd.DataFrame | Row:
    """Return the table under the header, indexed by the numbers that a spreadsheet gives its rows.

    If no row is a header, return the first row instead. `path` is what messages call the source.
    """
    try:
        n_rows, rows = _rows(source, path, is_header)
        opening = list(islice(rows, HEADER_WITHIN))
        headers = [i for i, row in enumerate(opening) if is_header(row)]
        if not headers:
            return next(filter(any, chain(opening, rows)), [])
        # The fullest is the header: a title may name the id column too.
        start = max(headers, key=lambda i: sum(map(bool, opening[i])))
        check_size(path, n_rows - sum(map(any, opening[: start + 1])), len(opening[start]))
        body = enumerate(chain(opening[start + 1 :], rows), start + 2)
        return _table(path, opening[start], body, values)
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}). Check its quotes, or save it again."
        ) from None


def _rows(
    source: Path | pd.DataFrame, path: Path, is_header: IsHeader
) -> tuple[int, Iterator[Row]]:
    """Return how many rows hold something, and all the rows, which are parsed only when asked."""
    if isinstance(source, pd.DataFrame):
        check_size(path, *source.shape)
        return len(source) + 1, _frame_rows(source)
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    if path.suffix.lower() == ".xlsx":
        rows = _sheet(path, is_header)
        return sum(map(any, rows)), iter(rows)
    text = read_text(path, FEWER_COLUMNS).replace("\r\n", "\n").replace("\r", "\n")
    return sum(1 for _ in _FILLED_LINE.finditer(text)), _text_rows(text, is_header)


def _sheet(path: Path, is_header: IsHeader) -> list[Row]:
    """Return the first sheet with a header, as notes may have a sheet before the table's."""
    first: list[Row] = []
    for rows in read_sheets(path):
        if any(map(is_header, rows[:HEADER_WITHIN])):
            return rows
        first = first or list(islice(filter(any, rows), 1))
    return first


def _text_rows(text: str, is_header: IsHeader) -> Iterator[Row]:
    separator = separator_of(list(islice(lines_of(text), 2 * HEADER_WITHIN)), is_header)
    n_rows = 0
    for row in split_rows(lines_of(text), separator):
        n_rows += 1
        yield row
    # An unclosed quote would have swallowed later rows.
    if n_rows < text.count("\n") + (not text.endswith("\n")):
        for _ in split_rows(lines_of(text), separator, strict=True):
            pass


def _frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    """Yield the cells that a data frame's file would have."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    # One missing value makes pandas hold a column of whole numbers as 1.0, 2.0.
    frame = (frame.reset_index(named) if named else frame).convert_dtypes()
    yield [str(name).strip() for name in frame.columns]
    step = max(1, _BLOCK_CELLS // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        block = frame.iloc[start : start + step].astype("str")
        for row in block.to_numpy(object, na_value="").tolist():
            yield [cell.strip() for cell in row]


def _table(
    path: Path, header: Row, body: Iterator[tuple[int, Row]], values: Values
) -> pd.DataFrame:
    names = pd.Index([unguarded(name) or f"column_{i + 1}" for i, name in enumerate(header)])
    if len(twice := names[names.str.casefold().duplicated()]):
        raise InputError(f"{path} has two columns named {shorten(twice[0])}. Rename or delete one.")
    width = len(header)
    numbers: list[int] = []
    cells: list[str | None] = []
    for number, row in body:
        if not any(row) or row == header:
            continue
        if any(row[width:]):
            raise InputError(
                f"{path}, row {number}: {len(row)} cells under {width} column names. "
                "Put quotes around a value that holds the separator."
            )
        numbers.append(number)
        cells += map(values.__getitem__, row[:width])
        cells += [None] * (width - len(row))
        if len(values) > MAX_DIFFERENT_VALUES:
            raise InputError(
                f"{path} is over the limit of {MAX_DIFFERENT_VALUES:,} different values. "
                f"{FEWER_COLUMNS}"
            )
    if not numbers:
        raise InputError(f"{path} has a header but no rows. Add a row for each person.")
    grid = np.array(cells, object).reshape(-1, width)
    del cells
    table = pd.DataFrame(grid, index=numbers, columns=names, dtype="str")
    empty = [name for name, given in zip(names, header, strict=True) if not given]
    return table.drop(columns=[name for name in empty if table[name].isna().all()])
