"""The options of `match`, and its result. Its docstring explains the options."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from neurotrait.errors import InputError
from neurotrait.options import Codes, Options, Seed, Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class MatchOptions(Options):
    """The options of `match`."""

    table: tuple[Table, ...]
    target: str
    out: Path
    on: tuple[str, ...]
    exact: tuple[str, ...]
    caliper: tuple[str, ...]
    max_difference: float
    family: str | None
    split: str | None
    where: tuple[str, ...]
    id_column: str | None
    codes: Codes
    seed: Seed
    overwrite: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.max_difference > 0:
            raise InputError(f"--max-difference must be above 0, but is {self.max_difference}.")
        if not self.on and not self.exact:
            raise InputError("Name the columns to match with --on or --exact.")


@dataclass(frozen=True)
class Matching:
    """The matched people with their `pair` and `sample`, balance before and after, and losses."""

    table: pd.DataFrame
    balance: pd.DataFrame
    excluded: pd.DataFrame
    notes: list[str]
    path: Path
