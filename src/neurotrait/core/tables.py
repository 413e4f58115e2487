"""Delimited text: reading what users saved, and reading and writing our own TSV files."""

import re
from pathlib import Path

import charset_normalizer
import pandas as pd

from neurotrait.core.errors import InputError

MISSING = frozenset({"", "n/a", "na", "nan", "null", "#n/a", "<na>"})
MAX_TEXT_BYTES = 500_000_000

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
_FORMULA = rf"(?!{NUMBER}$)'*[=+\-@]"
_NEEDS_GUARD = re.compile(rf"^(?={_FORMULA})")
_GUARD = re.compile(rf"^'(?={_FORMULA})")


def read_text(path: Path) -> str:
    """Decode a file in one of the encodings that editors and spreadsheets write."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB, the limit for text files.")
    match = charset_normalizer.from_path(
        path, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is damaged or is not text. Save it again as UTF-8.")
    return text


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
