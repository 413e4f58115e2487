"""From the text of a table of confounds or of head movement to a data frame."""

import re
from collections.abc import Sequence

import pandas as pd

from neurotrait.errors import InputError, raise_if_passing
from neurotrait.tables.delimited import (
    BLANKS,
    HEADER_WITHIN,
    MISSING,
    NUMBER,
    DelimitedText,
    MalformedTable,
    Row,
    find_header,
)

_NUMBER_CELL = re.compile(NUMBER)
_MISSING = MISSING | {"none"}  # as Python writes a missing value
_TRUTH_VALUES = {"true": "1", "false": "0"}


def parse_with_header(content: str, file_name: str) -> pd.DataFrame:
    """Return a table (volumes, confounds) whose header may stand under a title."""
    text = DelimitedText(content)
    lines = _lines(text)
    opening = [text.cells(line) for line in lines[:HEADER_WITHIN]]
    header_index = find_header(opening, _has_no_number, _merit_as_header) or 0
    names = _distinct_names(opening[header_index])
    return _table(text, lines[header_index + 1 :], names, file_name)


def parse_without_header(content: str, file_name: str) -> pd.DataFrame:
    """Return a table (volumes, parameters) as HCP and SPM write it, with blanks between numbers."""
    text = DelimitedText(content, separator=BLANKS)
    lines = _lines(text)
    width = len(text.cells(lines[0]))
    for number, line in enumerate(lines, start=1):
        # Between blanks, an empty cell leaves no trace, and the later ones would change columns.
        n_cells = len(line.split())
        if n_cells < width:
            raise MalformedTable(f"row {number} has {n_cells} cells, but should have {width}")
    return _table(text, lines, range(width), file_name)


def _lines(text: DelimitedText) -> list[str]:
    # A row of missing values is a volume too.
    lines = text.lines(keep_empty_rows=True)
    if not lines:
        raise MalformedTable("it is empty")
    return lines


def _has_no_number(row: Row) -> bool:
    return not any(map(_NUMBER_CELL.fullmatch, row))


def _merit_as_header(row: Row) -> tuple[bool, int]:
    """Prefer any row to a comment, and then the row with the most different names."""
    return not row[0].startswith("#"), len(set(row) - MISSING)


def _distinct_names(header: Row) -> list[str]:
    """Name every column as pandas would, so that a pattern such as `cosine*` finds repeats too."""
    names: dict[str, None] = {}
    for index, cell in enumerate(header):
        name = cell or f"Unnamed: {index}"
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{cell}.{repeats}"
        names[name] = None
    return list(names)


def _table(
    text: DelimitedText, lines: list[str], names: Sequence[str | int], file_name: str
) -> pd.DataFrame:
    """Put `lines` under `names`, without the rows at the end that hold nothing."""
    if not lines:
        return pd.DataFrame(columns=names)
    try:
        table = pd.DataFrame(text.numbers(lines), columns=names)
    except ValueError as error:  # a cell holds text, or a row is not as wide as the header
        raise_if_passing(error)
        table = _table_of_text(text, lines, names, file_name)
    return table.loc[: table.last_valid_index()]


def _table_of_text(
    text: DelimitedText, lines: list[str], names: Sequence[str | int], file_name: str
) -> pd.DataFrame:
    """Keep the cells as text, since only the columns that are used must hold numbers."""
    rows = text.rows(text.with_decimal_points(lines))
    width = len(names)
    widest = max(width, len(rows[0]))
    table = []
    for number, row in enumerate(rows, start=1):
        if len(row) > widest:
            raise MalformedTable(f"row {number} has {len(row)} cells, but should have {widest}")
        values = [_value(cell) for cell in row]
        # A separator may end every row. Any other surplus may have put cells under wrong names.
        if len(values) > width + 1 or any(values[width:]):
            raise InputError(f"{file_name} has rows with more cells than its header has names")
        table.append(values[:width] + [None] * (width - len(values)))
    return pd.DataFrame(table, columns=names, dtype=object)


def _value(cell: str) -> str | None:
    """Return None for a missing cell, and 1 or 0 for a flag that is written as a word."""
    word = cell.casefold()
    return None if word in _MISSING else _TRUTH_VALUES.get(word, cell)
