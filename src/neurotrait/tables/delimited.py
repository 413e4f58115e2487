"""Delimited text: the one reader of what users saved, and our own TSV files.

`read_text` turns a file into text. `DelimitedText` cuts that into lines, finds the separator, and
gives rows of cells or an array of numbers. What the rows mean is left to each format's own module.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from neurotrait.errors import InputError

# Input up to these limits is read within 2 GB. benchmarks/limits.py measures that.
MAX_TEXT_BYTES = 200_000_000
MAX_LINES = 5_000_000
MAX_LINE_LENGTH = 2_000_000
MAX_CELLS = 20_000_000
FEWER_COLUMNS = (
    "Save a copy with only the ids and the columns that are needed, for example with `cut` or "
    "the `usecols` of pandas.read_csv."
)

MISSING = frozenset({"", "n/a", "na", "nan", "null", "#n/a", "<na>"})
"""The spellings of a missing value, in lower case."""
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
HEADER_WITHIN = 50
"""How many rows are searched for a header."""
BLANKS = " "
"""The separator that stands for any run of spaces and tabs."""

# In the order of preference: beside any of the others, a comma is a decimal one.
_SEPARATORS = ("\t", ";", "|", ",")
_LINES_SAMPLED = 50
_FILLED_LINE = re.compile(r'[^\s,;|"].*')
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMAS_BETWEEN_BLANKS = re.compile(r"(?:^|\s)-?\d+(?:,\d\S*)? +-?\d+,\d")

# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
_FORMULA = rf"(?!{NUMBER}$)'*[=+\-@]"
_NEEDS_GUARD = re.compile(rf"^(?={_FORMULA})")
_GUARD = re.compile(rf"^'(?={_FORMULA})")

Row = list[str]
IsHeader = Callable[[Row], bool]


class MalformedTable(Exception):
    """Text cannot be split into cells, as when a quote is never closed or a line is too long."""


def read_text(path: Path, if_too_large: str = "") -> str:
    """Decode a file in one of the encodings that editors and spreadsheets write.

    `if_too_large` tells the user what to do about a file beyond the limits.
    """
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        fault = f"has {size / 10**6:,.0f} MB; the limit is {MAX_TEXT_BYTES // 10**6} MB for text"
        raise InputError(f"{path} {fault}. {if_too_large}".strip())
    decoded = charset_normalizer.from_path(
        path, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is damaged or is not text. Save it again as UTF-8.")
    text = str(decoded)
    if len(text) > MAX_LINES and max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise InputError(f"{path} is over the limit of {MAX_LINES:,} lines. Save fewer rows.")
    return text


class DelimitedText:
    """A table as text, with tabs, semicolons, bars, commas or blanks between its cells.

    Unless a `separator` is given, a header that `is_header` recognises shows which it is. Failing
    that, the rows in the middle do, as they lie past any title.

    `all_rows` goes through the whole table. To read a part of it, choose among its `lines`, and
    pass those to `cells`, `rows` or `numbers`.
    """

    def __init__(
        self, text: str, *, is_header: IsHeader | None = None, separator: str | None = None
    ) -> None:
        # Windows' and old Macs' line ends become line feeds.
        self._text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        self.separator = separator or self._find_separator(is_header)

    def lines(self, *, keep_empty_rows: bool = False) -> list[str]:
        """Return the lines that are not blank, without their line ends.

        An empty row, such as `,,,`, is left out too unless `keep_empty_rows`.
        """
        lines = _not_blank(self._each_line(), keep_empty_rows)
        if self.separator == BLANKS:
            return [line.strip() for line in lines]
        return list(lines)

    def count_filled_rows(self) -> int:
        """Count the lines that hold a value. This is quick, as none is split into cells."""
        return sum(1 for _ in _FILLED_LINE.finditer(self._text))

    def cells(self, line: str) -> Row:
        """Split one line into cells, without the quotes and spaces around them."""
        return next(_split([line], self.separator))

    def rows(self, lines: Sequence[str]) -> list[Row]:
        """Split several lines into cells. A quoted cell may go on over several lines."""
        rows = list(_split(lines, self.separator))
        if len(rows) < len(lines):
            _check_quotes(lines, self.separator)
        return rows

    def all_rows(self) -> Iterator[Row]:
        """Yield every row, blank ones too, as a spreadsheet shows them. One is held at a time."""
        n_rows = 0
        # A quoted cell keeps the line feeds within it.
        for row in _split((line + "\n" for line in self._each_line()), self.separator):
            n_rows += 1
            yield row
        n_lines = self._text.count("\n")
        if not self._text.endswith("\n"):
            n_lines += 1
        if n_rows < n_lines:
            _check_quotes(self._each_line(), self.separator)

    def numbers(self, lines: Sequence[str]) -> np.ndarray:
        """Read lines of numbers into an array (rows, columns), with NaN for missing cells.

        This is much quicker than `rows`. It raises `ValueError` if a cell holds other text, or if
        the rows differ in length.
        """
        lines = self.with_decimal_points(lines)
        delimiter = None if self.separator == BLANKS else self.separator
        parse = partial(np.loadtxt, delimiter=delimiter, quotechar='"', comments=None, ndmin=2)
        # Nearly every table of confounds has missing cells in its first row.
        first_line = self.separator.join(map(_nan_if_missing, lines[0].split(delimiter)))
        try:
            return parse([first_line, *lines[1:]])
        except ValueError:
            # Other missing cells are rare, and reading cell by cell takes several times longer.
            return parse(lines, converters=_nan_if_missing)

    def with_decimal_points(self, lines: Sequence[str]) -> Sequence[str]:
        """Turn decimal commas into points, unless commas separate this table's cells."""
        if self.separator == "," or "," not in self._text:
            return lines
        return [line.replace(",", ".") for line in lines]

    def _each_line(self) -> Iterator[str]:
        """Yield the lines without their line ends, and without a second copy of the whole text."""
        text = self._text
        start = 0
        while (end := text.find("\n", start)) >= 0:
            yield text[start:end]
            start = end + 1
        if start < len(text):
            yield text[start:]

    def _find_separator(self, is_header: IsHeader | None) -> str:
        if is_header is None:
            return _separator_of_rows(self._each_line())
        opening = list(islice(self._each_line(), HEADER_WITHIN + _LINES_SAMPLED))
        return _separator_of_header(opening, is_header) or _separator_of_rows(opening)


def count_filled(row: Row) -> int:
    """Count the cells that are not empty."""
    return len(row) - row.count("")


def find_header(
    rows: Sequence[Row], is_header: IsHeader, merit: Callable[[Row], Any] = count_filled
) -> int | None:
    """Return the index of the header among the opening rows, or None if there is none.

    A title may pass for a header too, so the first row with the most `merit` is taken.
    """
    candidates = [index for index, row in enumerate(rows[:HEADER_WITHIN]) if is_header(row)]
    return max(candidates, key=lambda index: merit(rows[index]), default=None)


def _not_blank(lines: Iterable[str], keep_empty_rows: bool = False) -> Iterator[str]:
    for line in lines:
        if line and not line.isspace() and (keep_empty_rows or line.lstrip(" \t,;")):
            yield line


def _separator_of_header(lines: Sequence[str], is_header: IsHeader) -> str | None:
    """Return the separator that gives the widest header, or None if none gives a header."""
    best = None
    most_cells = 0
    for separator in _SEPARATORS:
        for row in _split(lines[:HEADER_WITHIN], separator):
            if len(row) > most_cells and is_header(row):
                best = separator
                most_cells = len(row)
    return best


def _separator_of_rows(lines: Iterable[str]) -> str:
    """Return the first separator that each line of a sample from the middle has outside quotes."""
    filled = [line for line in _not_blank(lines) if not line.lstrip().startswith("#")]
    middle = len(filled) // 2
    sample = filled[middle : middle + _LINES_SAMPLED]
    sample = [_QUOTED.sub("x", line) if '"' in line else line for line in sample]
    for separator in _SEPARATORS:
        in_every_line = all(separator in line for line in sample)
        # Tabs may do no more than indent the lines, or trail after them.
        if in_every_line and any(separator in line.strip() for line in sample):
            if separator == "," and _DECIMAL_COMMAS_BETWEEN_BLANKS.search(sample[0]):
                return BLANKS
            return separator
    return BLANKS


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    """Yield rows of stripped cells. With `strict`, a misplaced quote is an error."""
    lines = map(_short_enough, lines)
    if separator == BLANKS:
        lines = (line.replace("\t", " ") for line in lines)
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
            yield list(map(str.strip, row))
    except csv.Error as error:
        raise MalformedTable(str(error)) from None


def _short_enough(line: str) -> str:
    if len(line) > MAX_LINE_LENGTH:
        raise MalformedTable(f"a line is over the limit of {MAX_LINE_LENGTH:,} characters")
    return line


def _check_quotes(lines: Iterable[str], separator: str) -> None:
    """Raise if a quote is never closed, as it then swallows all later rows."""
    for _ in _split(lines, separator, strict=True):
        pass


def _nan_if_missing(cell: str) -> str:
    return "nan" if cell.strip().casefold() in MISSING else cell


def write_tsv(table: pd.DataFrame, path: Path, separator: str = "\t") -> None:
    """Write one of our own tables, in which no spreadsheet will find a formula to run."""
    table = _substitute(table, _NEEDS_GUARD, "'")
    table.to_csv(
        path, sep=separator, index=False, na_rep="n/a", float_format="%.8g", lineterminator="\n"
    )


def read_tsv(path: Path, text: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Read what `write_tsv` wrote. The `text` columns (default: all) are never made numbers."""
    dtype = "str" if text is None else dict.fromkeys(text, "str")
    table = pd.read_csv(path, sep="\t", dtype=dtype, keep_default_na=False, na_values=["n/a"])
    return _substitute(table, _GUARD, "")


def unguarded(cell: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return _GUARD.sub("", cell) if cell.startswith("'") else cell


def _substitute(table: pd.DataFrame, pattern: re.Pattern[str], replacement: str) -> pd.DataFrame:
    """Replace `pattern` at the start of the columns' names and of all cells of text."""
    table = table.rename(columns=lambda name: pattern.sub(replacement, name))
    for name in table.select_dtypes(include=["str", "object"]):
        cells = [cell for cell in table[name].unique() if isinstance(cell, str)]
        changed = {cell: pattern.sub(replacement, cell) for cell in cells if pattern.match(cell)}
        if changed:
            table[name] = table[name].replace(changed)
    return table
