"""Finding the numbers, and the labels of their rows and columns, in a table saved as text."""

import re
from typing import NamedTuple

import numpy as np

from neurotrait.errors import InputError, raise_if_passing, shorten
from neurotrait.tables.delimited import BLANKS, MISSING, NUMBER, DelimitedText, MalformedTable, Row

MAX_VALUES = 50_000_000
_NUMBER_CELL = re.compile(rf"{NUMBER}|[+-]?(?:inf|infinity|nan)", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # not a spreadsheet's error, such as #DIV/0!
_INDEX_NAMES = frozenset({"", "time", "t", "tr", "volume", "frame", "index", "timepoint"})
_MOST_LABEL_COLUMNS = 2
# Whole numbers stand out as labels if more than this share of the other values are fractions.
_LEAST_FRACTIONS = 0.25
_NO_NUMBERS = "holds no table of numbers, or has text after its numbers"


class LabelledArray(NamedTuple):
    """An array (rows, columns), with the labels that its file gives it."""

    values: np.ndarray
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None


def read_text_array(text: DelimitedText) -> LabelledArray:
    """Read a table of numbers that may have a title, a header, comments and labelled rows."""
    lines = _without_trailing_separator(text.lines(), text.separator)
    if not lines:
        raise InputError("is empty")
    try:
        width = len(text.cells(lines[len(lines) // 2]))
        if width * len(lines) > MAX_VALUES + width + len(lines):  # besides a header and labels
            raise InputError(f"is {len(lines):,} by {width:,}; the limit is {MAX_VALUES:,} values")
        # Whatever stands above the first row of numbers is a title, or the header.
        start = _first_row_of_numbers(text, lines, width)
        values, row_labels = _read_body(text, lines[start:])
        column_labels = _column_labels(text, lines[:start], values.shape[1], width)
    except MalformedTable:
        raise InputError(_NO_NUMBERS) from None
    array = LabelledArray(values, row_labels, column_labels)
    return _without_counting_column(_without_counting_row(array))


def _without_trailing_separator(lines: list[str], separator: str) -> list[str]:
    """Drop a separator that ends every row, as it would make a last column of missing values."""
    if separator == BLANKS:
        return lines
    if all(line.rstrip(" ").endswith(separator) for line in lines if separator in line):
        return [line.rstrip(" ").removesuffix(separator) for line in lines]
    return lines


def _first_row_of_numbers(text: DelimitedText, lines: list[str], width: int) -> int:
    """Return the index of the first line that holds only numbers, perhaps after labels."""
    n_labels = min(_MOST_LABEL_COLUMNS, width - 1)
    for index, line in enumerate(lines):
        filled = [cell for cell in text.cells(line)[n_labels:] if cell]
        if filled and not _COMMENT.match(line) and all(map(_is_number, filled)):
            return index
    raise InputError(_NO_NUMBERS)


def _read_body(text: DelimitedText, lines: list[str]) -> tuple[np.ndarray, list[str] | None]:
    """Return the numbers in `lines`, and the rows' labels if one column of text gives them."""
    lines = [line for line in lines if not _COMMENT.match(line)]
    n_labels = _count_labels(text.cells(lines[-1]))
    row_labels = [text.cells(line)[0] for line in lines] if n_labels == 1 else None
    if n_labels:
        lines = [text.separator.join(text.cells(line)[n_labels:]) for line in lines]
    try:
        return text.numbers(lines), row_labels
    except ValueError as error:
        raise_if_passing(error)
        cause = str(error).partition(";")[0]  # what follows is NumPy's advice to programmers
        raise InputError(f"damaged: {shorten(cause, 120)}") from None


def _count_labels(row: Row) -> int:
    """Count the cells of text before a row's first number."""
    for index, cell in enumerate(row):
        if _is_number(cell):
            return index
    raise InputError(_NO_NUMBERS)


def _is_number(cell: str) -> bool:
    """Whether a cell holds a number, or stands for a missing one."""
    return bool(_NUMBER_CELL.fullmatch(cell.replace(",", "."))) or cell.casefold() in MISSING


def _column_labels(
    text: DelimitedText, lines_above: list[str], n_columns: int, width: int
) -> list[str] | None:
    """Return the header's names for the `n_columns` of numbers. `width` counts labels too."""
    headers = []
    for line in lines_above:
        # A header may be written as a comment, and AFNI puts a # before each name.
        row = [cell.lstrip("# ") for cell in text.cells(line.lstrip("# "))]
        if n_columns <= len(row) <= width and all(row[1:]):
            headers.append(row)
    if not headers:
        return None
    # Of two rows as wide as the data, the one with fewer distinct cells gives units. In a tie the
    # lower one is the header.
    header = max(reversed(headers), key=lambda row: len(set(row)))
    return header[-n_columns:]


def _without_counting_row(array: LabelledArray) -> LabelledArray:
    """Make a header of a first row that only numbers the columns, or gives their time."""
    values, row_labels, column_labels = array
    if column_labels is not None or len(values) <= 2 or not _only_counts(values[0, 1:], values[1:]):
        return array
    column_labels = _as_labels(values[0])
    if column_labels[0] == "nan":  # the empty corner above the rows' labels
        column_labels[0] = ""
    if row_labels is not None:
        row_labels = row_labels[1:]
    return LabelledArray(values[1:], row_labels, column_labels)


def _without_counting_column(array: LabelledArray) -> LabelledArray:
    """Drop a first column that only numbers the rows, or gives their time."""
    values, row_labels, column_labels = array
    first_column, rest = values[:, 0], values[:, 1:]
    named_as_index = column_labels is not None and column_labels[0].casefold() in _INDEX_NAMES
    if not named_as_index and not _only_counts(first_column, rest):
        return array
    if column_labels is not None:
        column_labels = column_labels[1:]
    if row_labels is None and _has_uneven_steps(first_column):  # no times, but parcels' labels
        row_labels = _as_labels(first_column)
    return LabelledArray(rest, row_labels, column_labels)


def _only_counts(numbers: np.ndarray, rest: np.ndarray) -> bool:
    """Whether a row or column holds even times, or labels: whole numbers, unlike the `rest`."""
    if len(numbers) < 3 or not np.isfinite(numbers).all() or len(set(numbers)) < len(numbers):
        return False
    steps = np.diff(numbers)
    if len(numbers) > 3 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6):
        return True
    return bool((numbers % 1 == 0).all()) and _share_of_fractions(rest) > _LEAST_FRACTIONS


def _has_uneven_steps(numbers: np.ndarray) -> bool:
    if len(numbers) < 3 or not np.isfinite(numbers).all():
        return False
    return bool(np.ptp(np.diff(numbers)) > 0.5)


def _share_of_fractions(values: np.ndarray) -> float:
    return float(np.mean(np.isfinite(values) & (values != np.rint(values))))


def _as_labels(numbers: np.ndarray) -> list[str]:
    return [f"{number:.10g}" for number in numbers]
