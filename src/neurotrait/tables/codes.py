"""What a table's values stand for: spellings of sex, a BIDS sidecar's levels, and `--codes`."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from neurotrait.errors import InputError, listing, shorten
from neurotrait.options import Codes, several
from neurotrait.tables.delimited import MISSING

SEX_COLUMNS = ("sex", "gender")
SEXES = ("female", "male")
MISSING_CODES = ("-999", "-9999")
_SEX_SPELLINGS = {
    **dict.fromkeys(["f", "female", "w", "woman", "women", "girl"], "female"),
    **dict.fromkeys(["m", "male", "man", "men", "boy"], "male"),
}

Meanings = dict[str, str]
"""A code, as `value_key` spells it, to what it stands for."""


class _Code(NamedTuple):
    """One entry of --codes, as the user gave it."""

    column: str
    code: Any
    meaning: str | None


def value_key(value: str, column: str) -> str:
    """Return what the spellings of one value share: `AD` and `ad`, `1` and `1.0`, `F` and `f`."""
    text = unicodedata.normalize("NFC", " ".join(value.split()))
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.casefold())
    return _SEX_SPELLINGS.get(key, key) if column.casefold() in SEX_COLUMNS else key


def column_key(name: str) -> str:
    """Return what the names of one column share: any letter case, and sex also as gender."""
    key = name.strip().casefold()
    return SEX_COLUMNS[0] if key in SEX_COLUMNS else key


def is_known(cells: pd.Series) -> pd.Series:
    """Mark the cells that are neither empty nor a code for missing."""
    return cells.notna() & ~value_keys(cells).isin(MISSING_CODES)


def value_keys(column: pd.Series) -> pd.Series:
    """Return the `value_key` of each cell. Missing cells stay missing."""
    keys = {value: value_key(value, column.name) for value in column.dropna().unique()}
    return column.map(keys).astype("str")


def parse_codes(codes: Codes) -> dict[str, Meanings]:
    """Return each column's meanings, from `SEX:1=male,2=female` or `{"SEX": {1: "male"}}`."""
    by_column: dict[str, Meanings] = {}
    for column, code, word in _each_code(codes):
        meanings = by_column.setdefault(column.strip().casefold(), {})
        key = value_key(str(code), "")
        meaning = "n/a" if word is None else str(word).strip()
        if key in meanings and meanings[key] != meaning:
            raise InputError(f"--codes gives {column} {code} two meanings. Keep one.")
        meanings[key] = meaning
    return by_column


def _each_code(codes: Codes) -> Iterator[_Code]:
    if isinstance(codes, Mapping):
        for column, meanings in codes.items():
            for code, meaning in meanings.items():
                yield _Code(column, code, meaning)
    else:
        for typed in several(codes):
            yield from _parse_typed_codes(typed)


def _parse_typed_codes(typed: str) -> list[_Code]:
    """Split `SEX:1=male,2=female`. A column's name may have colons, and a code may be `>=90`."""
    malformed = InputError(
        f"--codes {shorten(typed)}: write a column and its codes, as in SEX:1=male,2=female."
    )
    before_first_meaning = typed.partition("=")[0]
    column, _, first_code = before_first_meaning.rpartition(":")
    if not column or not first_code:
        raise malformed
    codes = []
    for pair in typed.removeprefix(f"{column}:").split(","):
        sides = re.split("(?<![<>])=", pair)
        if len(sides) != 2 or not all(side.strip() for side in sides):
            raise malformed
        code, meaning = sides
        codes.append(_Code(column, code, meaning))
    return codes


def decode(column: pd.Series, meanings: Meanings) -> pd.Series:
    """Replace the codes in a column. Its other values stay."""
    keys = column.map(lambda cell: value_key(cell, ""), na_action="ignore")
    is_code = keys.isin(list(meanings))
    words = keys[is_code].map(lambda key: meanings[key]).astype("str")
    words = words.mask(words.str.casefold().isin(MISSING))
    return column.mask(is_code, words)


def check_used(name: str, meanings: Meanings, cells: pd.Series) -> None:
    """Refuse codes of which the column `name` has none."""
    if not any(value_key(cell, "") in meanings for cell in cells.dropna().unique()):
        raise InputError(
            f"--codes {shorten(name)}: that column has no value {listing(meanings)}. "
            f"Its values are {listing(cells.dropna().unique(), 8) or 'all missing'}."
        )


def sidecar_sexes(table: Path, cells: pd.Series) -> Meanings:
    """Return the sexes that a table's BIDS sidecar gives for a column's codes."""
    path = table.with_suffix(".json")
    column = str(cells.name)
    if not path.is_file():
        return {}
    try:
        sidecar = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        if spell_sex(cells, {}).isin(SEXES).any():  # the words need no explaining
            return {}
        raise InputError(
            f"{path} may explain the codes of {column}, but is not valid JSON "
            f"({shorten(str(error))}). Correct it, or move it away."
        ) from None
    words = _described_levels(sidecar, column)
    return {
        value_key(code, ""): _SEX_SPELLINGS[word]
        for code, word in words.items()
        if word in _SEX_SPELLINGS
    }


def _described_levels(sidecar: Any, column: str) -> dict[str, str]:
    """Return a sidecar's description of each of a column's levels, in lower case."""
    words = {}
    try:
        entries = {name.casefold(): entry for name, entry in sidecar.items()}
        for code, level in entries[column.casefold()]["Levels"].items():
            description = level["Description"] if isinstance(level, dict) else level
            words[code] = str(description).strip(" .").casefold()
    except (LookupError, TypeError, AttributeError):  # it gives no levels for this column
        return {}
    return words


def spell_sex(column: pd.Series, levels: Meanings) -> pd.Series:
    """Write the known spellings, and the codes in `levels`, as `female` and `male`."""
    spellings = _SEX_SPELLINGS | levels

    def spell(cell: str) -> str | None:
        # Some tables repeat the value for each scan: `F,F`.
        listed = value_key(cell, "").strip(" .,;").split(",")
        keys = {value_key(part, "") for part in listed} - MISSING
        return spellings.get(keys.pop()) if len(keys) == 1 else None

    spelt = column.map({cell: spell(cell) for cell in column.dropna().unique()})
    # Beside an unknown word and no F, M need not mean male (Spanish: H, M).
    has_unknown_words = spelt.count() < column.count()
    if has_unknown_words and spelt.nunique() < 2:
        return column
    return spelt.astype("str").fillna(column)
