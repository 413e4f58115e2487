"""A table that a command wrote, as Python callers get it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd


class ResultTable(pd.DataFrame):
    """A data frame that also says where it was written, and what the command noted.

    `predict` and `fmri.volumes` return one. Any table that is made from it, as by filtering, is a
    plain data frame.

    Attributes
    ----------
    path : pathlib.Path
        The file that holds the same table.
    notes : list of str
        What the command line would print beside it, such as who was left out.

    Examples
    --------
    >>> import neurotrait
    >>> table = neurotrait.fmri.volumes("grey-matter", cohort="cohort", out="volumes.tsv")
    >>> isinstance(table, neurotrait.ResultTable)
    True
    >>> table.path.name, table.notes
    ('volumes.tsv', [])
    """

    # pandas needs to be told which attributes are not columns.
    _metadata = ["path", "notes"]  # noqa: RUF012
    path: Path
    notes: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, path: Path, notes: Iterable[str]) -> Self:
        """Return `table` with its `path` and `notes` attached."""
        result = cls(table)
        result.path = path
        result.notes = list(notes)
        return result
