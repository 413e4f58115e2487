"""A table that a command wrote, as Python callers get it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd


class ResultTable(pd.DataFrame):
    """A data frame that also says where it was written, and what the command noted.

    Any table that is made from it, as by filtering, is a plain data frame.
    """

    # pandas needs to be told which attributes are not columns.
    _metadata = ["path", "notes"]  # noqa: RUF012
    path: Path
    notes: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, path: Path, notes: Iterable[str]) -> Self:
        """Attach a path and notes to a table."""
        result = cls(table)
        result.path = path
        result.notes = list(notes)
        return result
