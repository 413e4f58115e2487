"""From a user's file or data frame to a table of text, within a known amount of memory."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, shorten
from neurotrait.tables.archives import read_sheets
from neurotrait.tables.delimited import (
    FEWER_COLUMNS,
    HEADER_WITHIN,
    MAX_CELLS,
    MISSING,
    DelimitedText,
    IsHeader,
    MalformedTable,
    Row,
    find_header,
    read_text,
    unguarded,
)

MAX_DIFFERENT_VALUES = 5_000_000
_BLOCK_CELLS = 2**20


class SharedValues(dict[str, str | None]):
    """Maps a cell to its text, or to None if it is missing. Equal cells share one string.

    A string takes eight times the memory of a reference to it, and most tables repeat most values.
    """

    def __missing__(self, cell: str) -> str | None:
        value = None if cell.casefold() in MISSING else unguarded(cell)
        self[cell] = value
        return value


class NoHeader(Exception):
    """No row of a table passes for its header."""

    def __init__(self, first_row: Row) -> None:
        super().__init__(first_row)
        self.first_row = first_row


class _Rows(NamedTuple):
    """A source's rows, each parsed only when it is asked for, and how many hold something."""

    rows: Iterator[Row]
    n_filled: int


def check_size(what: object, n_rows: int, n_columns: int) -> None:
    """Refuse a table with too many cells. `what` is its name in the message."""
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{what} has {n_rows:,} rows of {n_columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. {FEWER_COLUMNS}"
        )


def read_cells(
    source: Path | pd.DataFrame, path: Path, is_header: IsHeader, values: SharedValues
) -> pd.DataFrame:
    """Return the table under the header, indexed by the numbers that a spreadsheet gives its rows.

    `path` is what messages call the source. If no row is a header, this raises `NoHeader`.
    """
    try:
        rows, n_filled = _open(source, path, is_header)
        opening = list(islice(rows, HEADER_WITHIN))
        header_index = find_header(opening, is_header)
        if header_index is None:
            filled_rows = (row for row in chain(opening, rows) if any(row))
            raise NoHeader(next(filled_rows, []))
        header = opening[header_index]
        body_start = header_index + 1
        check_size(path, n_filled - _count_filled_rows(opening[:body_start]), len(header))
        body = chain(opening[body_start:], rows)
        return _table(path, header, enumerate(body, start=body_start + 1), values)
    except MalformedTable as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}). Check its quotes, or save it again."
        ) from None


def _open(source: Path | pd.DataFrame, path: Path, is_header: IsHeader) -> _Rows:
    if isinstance(source, pd.DataFrame):
        check_size(path, len(source), len(source.columns))
        return _Rows(_frame_rows(source), n_filled=len(source) + 1)
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    if path.suffix.lower() == ".xlsx":
        rows = _sheet_with_header(path, is_header)
        return _Rows(iter(rows), _count_filled_rows(rows))
    text = DelimitedText(read_text(path, FEWER_COLUMNS), is_header=is_header)
    return _Rows(text.all_rows(), text.count_filled_rows())


def _count_filled_rows(rows: list[Row]) -> int:
    return sum(1 for row in rows if any(row))


def _sheet_with_header(path: Path, is_header: IsHeader) -> list[Row]:
    """Return the first sheet with a header, as notes may have a sheet before the table's.

    If none has one, return just the first row that holds something, for the message.
    """
    first_row: Row = []
    for rows in read_sheets(path):
        if find_header(rows, is_header) is not None:
            return rows
        if not first_row:
            first_row = next((row for row in rows if any(row)), [])
    return [first_row]


def _frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    """Yield the cells that a data frame's file would have."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    if index_names:
        frame = frame.reset_index(index_names)
    # One missing value makes pandas hold a column of whole numbers as 1.0, 2.0.
    frame = frame.convert_dtypes()
    yield [str(name).strip() for name in frame.columns]
    block_rows = max(1, _BLOCK_CELLS // max(1, len(frame.columns)))
    for start in range(0, len(frame), block_rows):
        block = frame.iloc[start : start + block_rows].astype("str")
        for row in block.to_numpy(object, na_value="").tolist():
            yield [cell.strip() for cell in row]


def _table(
    path: Path, header: Row, numbered_rows: Iterator[tuple[int, Row]], values: SharedValues
) -> pd.DataFrame:
    """Build the table, without empty rows, repeats of the header, and nameless empty columns."""
    names = _column_names(path, header)
    row_numbers, grid = _grid(path, header, numbered_rows, values)
    table = pd.DataFrame(grid, index=row_numbers, columns=names, dtype="str")
    nameless = [name for name, cell in zip(names, header, strict=True) if not cell]
    return table.drop(columns=[name for name in nameless if table[name].isna().all()])


def _column_names(path: Path, header: Row) -> pd.Index:
    names = pd.Index([unguarded(cell) or f"column_{i + 1}" for i, cell in enumerate(header)])
    repeated = names[names.str.casefold().duplicated()]
    if len(repeated):
        raise InputError(
            f"{path} has two columns named {shorten(repeated[0])}. Rename or delete one."
        )
    return names


def _grid(
    path: Path, header: Row, numbered_rows: Iterator[tuple[int, Row]], values: SharedValues
) -> tuple[list[int], np.ndarray]:
    """Return the numbers of the rows that hold data, and their cells (rows, columns)."""
    width = len(header)
    row_numbers: list[int] = []
    cells: list[str | None] = []
    for number, row in numbered_rows:
        if not any(row) or row == header:
            continue
        if any(row[width:]):
            raise InputError(
                f"{path}, row {number}: {len(row)} cells under {width} column names. "
                "Put quotes around a value that holds the separator."
            )
        row_numbers.append(number)
        cells += map(values.__getitem__, row[:width])
        cells += [None] * (width - len(row))
        if len(values) > MAX_DIFFERENT_VALUES:
            raise InputError(
                f"{path} is over the limit of {MAX_DIFFERENT_VALUES:,} different values. "
                f"{FEWER_COLUMNS}"
            )
    if not row_numbers:
        raise InputError(f"{path} has a header but no rows. Add a row for each person.")
    return row_numbers, np.array(cells, object).reshape(-1, width)
