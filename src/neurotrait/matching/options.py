"""The options of `match`, whose docstring explains them, and its result."""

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
    """What `match` returns: the pairs, how alike the classes are, and who was left out.

    Attributes
    ----------
    table : pandas.DataFrame
        The matched people's rows, with the columns `pair` and `sample` added. A study takes it as
        its `participants`.
    balance : pandas.DataFrame
        A row for each `stage` (before, after, and each sample of a split) and matched `column`,
        with each class's `n_<class>` and `mean_<class>`, the `difference` in standard deviations
        from before matching, and Welch's `p`.
    excluded : pandas.DataFrame
        `participant_id` and `reason`, for whoever was left out.
    notes : list of str
        What the command line would print beside the tables.
    path : pathlib.Path
        The file that holds `table`.

    Examples
    --------
    >>> import neurotrait
    >>> matching = neurotrait.match("participants.tsv", target="group", on="age", out="by-age.tsv")
    >>> matching.balance["stage"].tolist()
    ['before', 'after']
    >>> len(matching.table) + len(matching.excluded)
    40
    """

    table: pd.DataFrame
    balance: pd.DataFrame
    excluded: pd.DataFrame
    notes: list[str]
    path: Path
