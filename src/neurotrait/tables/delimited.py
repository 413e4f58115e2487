"""Delimited text: reading what users saved, and reading and writing our own TSV files."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import charset_normalizer
import pandas as pd

from neurotrait.errors import InputError

MISSING = frozenset({"", "n/a", "na", "nan", "null", "#n/a", "<na>"})
# Input up to these limits is read within 2 GB. benchmarks/limits.py measures that.
MAX_TEXT_BYTES = 200_000_000
MAX_LINES = 5_000_000
MAX_LINE_LENGTH = 2_000_000
MAX_CELLS = 20_000_000
FEWER_COLUMNS = (
    "Save a copy with only the ids and the columns that are needed, for example with `cut` or "
    "the `usecols` of pandas.read_csv."
)
HEADER_WITHIN = 50

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
_FORMULA = rf"(?!{NUMBER}$)'*[=+\-@]"
_NEEDS_GUARD = re.compile(rf"^(?={_FORMULA})")
_GUARD = re.compile(rf"^'(?={_FORMULA})")
# In the order of preference: beside any of the others, a comma is a decimal one.
_SEPARATORS = "\t;|,"

Row = list[str]


def read_text(path: Path, if_too_large: str = "") -> str:
    """Decode a file in one of the encodings that editors and spreadsheets write.

    `if_too_large` tells the user what to do about a file beyond the limits.
    """
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        fault = f"has {size / 10**6:,.0f} MB; the limit is {MAX_TEXT_BYTES // 10**6} MB for text"
        raise InputError(f"{path} {fault}. {if_too_large}".strip())
    match = charset_normalizer.from_path(
        path, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is damaged or is not text. Save it again as UTF-8.")
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise InputError(f"{path} is over the limit of {MAX_LINES:,} lines. Save fewer rows.")
    return text


def lines_of(text: str) -> Iterator[str]:
    """Yield the lines one at a time, each with its line feed."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def split_rows(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    rows = csv.reader(
        map(_short_enough, lines), delimiter=separator, skipinitialspace=True, strict=strict
    )
    return (list(map(str.strip, row)) for row in rows)


def _short_enough(line: str) -> str:
    if len(line) > MAX_LINE_LENGTH:
        raise csv.Error(f"a line is over the limit of {MAX_LINE_LENGTH:,} characters")
    return line


def separator_of(lines: Sequence[str], is_header: Callable[[Row], bool] | None = None) -> str:
    """Return the mark between cells; a space stands for any run of blanks.

    A header that `is_header` recognises decides. Otherwise rows from the middle do, past any title.
    """
    if is_header:
        widths = {
            mark: max(
                map(len, filter(is_header, split_rows(lines[:HEADER_WITHIN], mark))), default=0
            )
            for mark in _SEPARATORS
        }
        if any(widths.values()):
            return max(widths, key=widths.__getitem__)
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    rows = [re.sub(r'"[^"]*"', "x", line) for line in filled[len(filled) // 2 :][:50]]
    for mark in _SEPARATORS:
        if all(mark in row for row in rows) and any(mark in row.strip() for row in rows):
            decimal = mark == "," and re.search(r"(?:^|\s)-?\d+(?:,\d\S*)? +-?\d+,\d", rows[0])
            return " " if decimal else mark
    return " "


def unguarded(cell: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return _GUARD.sub("", cell) if cell.startswith("'") else cell


def write_tsv(table: pd.DataFrame, path: Path, separator: str = "\t") -> None:
    table = _substitute(table, _NEEDS_GUARD, "'")
    table.to_csv(
        path, sep=separator, index=False, na_rep="n/a", float_format="%.8g", lineterminator="\n"
    )


def read_tsv(path: Path, text: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Read what `write_tsv` wrote. The `text` columns (default: all) are never made numbers."""
    dtype = "str" if text is None else dict.fromkeys(text, "str")
    table = pd.read_csv(path, sep="\t", dtype=dtype, keep_default_na=False, na_values=["n/a"])
    return _substitute(table, _GUARD, "")


def _substitute(table: pd.DataFrame, pattern: re.Pattern[str], new: str) -> pd.DataFrame:
    table = table.rename(columns=lambda name: pattern.sub(new, name))
    for name in table.select_dtypes(include=["str", "object"]):
        cells = [cell for cell in table[name].unique() if isinstance(cell, str)]
        changed = {cell: pattern.sub(new, cell) for cell in cells if pattern.match(cell)}
        if changed:
            table[name] = table[name].replace(changed)
    return table
