"""What a table's values stand for: spellings of sex, a BIDS sidecar's levels, and `--codes`."""

import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError, listing, shorten
from neurotrait.options import Codes, several
from neurotrait.tables.delimited import MISSING

SEX_COLUMNS = ("sex", "gender")
MISSING_CODES = ("-999", "-9999")
_SEXES = {
    **dict.fromkeys(["f", "female", "w", "woman", "women", "girl"], "female"),
    **dict.fromkeys(["m", "male", "man", "men", "boy"], "male"),
}

Meanings = dict[str, str]
"""A code, as `value_key` spells it, to what it stands for."""


def value_key(value: str, column: str) -> str:
    """Return what the spellings of one value share: `AD` and `ad`, `1` and `1.0`, `F` and `f`."""
    text = unicodedata.normalize("NFC", " ".join(value.split()))
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.casefold())
    return _SEXES.get(key, key) if column.casefold() in SEX_COLUMNS else key


def column_key(name: str) -> str:
    """Return what the names of one column share: any letter case, and sex also as gender."""
    key = name.strip().casefold()
    return SEX_COLUMNS[0] if key in SEX_COLUMNS else key


def is_known(cells: pd.Series) -> pd.Series:
    """Mark the cells that are neither empty nor a code for missing."""
    return cells.notna() & ~value_keys(cells).isin(MISSING_CODES)


def value_keys(column: pd.Series) -> pd.Series:
    keys = {value: value_key(value, column.name) for value in column.dropna().unique()}
    return column.map(keys).astype("str")


def parse_codes(codes: Codes) -> dict[str, Meanings]:
    """Return each column's meanings, from `SEX:1=male,2=female` or `{"SEX": {1: "male"}}`."""
    if isinstance(codes, Mapping):
        given = [(name, code, word) for name, own in codes.items() for code, word in own.items()]
    else:
        given = [triple for item in several(codes) for triple in _triples(item)]
    found: dict[str, Meanings] = {}
    for name, code, word in given:
        own = found.setdefault(name.strip().casefold(), {})
        meaning = "n/a" if word is None else str(word).strip()
        if own.setdefault(value_key(str(code), ""), meaning) != meaning:
            raise InputError(f"--codes gives {name} {code} two meanings. Keep one.")
    return found


def decode(column: pd.Series, meanings: Meanings) -> pd.Series:
    """Replace the codes in a column. Its other values stay."""
    keys = column.map(lambda cell: value_key(cell, ""), na_action="ignore")
    coded = keys.isin(list(meanings))
    words = keys[coded].map(lambda key: meanings[key]).astype("str")
    return column.mask(coded, words.mask(words.str.casefold().isin(MISSING)))


def check_used(name: str, meanings: Meanings, cells: pd.Series) -> None:
    if not any(value_key(cell, "") in meanings for cell in cells.dropna().unique()):
        raise InputError(
            f"--codes {shorten(name)}: that column has no value {listing(meanings)}. "
            f"Its values are {listing(cells.dropna().unique(), 8) or 'all missing'}."
        )


def sidecar_sexes(table: Path, cells: pd.Series) -> Meanings:
    """Return the sexes that a table's BIDS sidecar gives for a column's codes."""
    path, column = table.with_suffix(".json"), str(cells.name)
    if not path.is_file():
        return {}
    try:
        sidecar = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        if spell_sex(cells, {}).isin(["female", "male"]).any():  # the words need no explaining
            return {}
        raise InputError(
            f"{path} may explain the codes of {column}, but is not valid JSON "
            f"({shorten(str(error))}). Correct it, or move it away."
        ) from None
    try:
        levels = {name.casefold(): own for name, own in sidecar.items()}[column.casefold()]
        words = {
            code: str(text["Description"] if isinstance(text, dict) else text)
            .strip(" .")
            .casefold()
            for code, text in levels["Levels"].items()
        }
    except (LookupError, TypeError, AttributeError):  # it gives no levels for this column
        return {}
    return {value_key(code, ""): _SEXES[word] for code, word in words.items() if word in _SEXES}


def spell_sex(column: pd.Series, levels: Meanings) -> pd.Series:
    """Write the known spellings as `female` and `male`."""
    spellings = _SEXES | levels

    def spell(cell: str) -> str | None:
        # Some tables repeat the value for each scan: `F,F`.
        listed = value_key(cell, "").strip(" .,;").split(",")
        parts = {value_key(part, "") for part in listed} - MISSING
        return spellings.get(parts.pop()) if len(parts) == 1 else None

    known = column.map({cell: spell(cell) for cell in column.dropna().unique()})
    # Beside an unknown word and no F, M need not mean male (Spanish: H, M).
    if known.nunique() < 2 and known.count() < column.count():
        return column
    return known.astype("str").fillna(column)


def _triples(item: str) -> list[tuple[str, str, str]]:
    name, _, first = item.partition("=")[0].rpartition(":")
    pairs = [re.split("(?<![<>])=", pair) for pair in item[len(name) + 1 :].split(",")]
    if not (name and first) or any(
        len(pair) != 2 or not all(map(str.strip, pair)) for pair in pairs
    ):
        raise InputError(
            f"--codes {shorten(item)}: write a column and its codes, as in SEX:1=male,2=female."
        )
    return [(name, code, word) for code, word in pairs]
