"""Counting who was left out of a cohort by class, and finding the classes that lost the most."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from neurotrait.tables.codes import is_known, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import site_column

OUTCOMES = ["n_kept", "n_excluded", "n_without_file"]
_MOST_CLASSES = 10
_ALPHA = 0.05
_LEAST_RATIO = 1.5
"""In a large cohort a smaller ratio of two shares can be significant, and still matter little."""


class Uneven(NamedTuple):
    """A class that lost clearly more of its people than its column's other classes did.

    Only people who have a file are counted.
    """

    column: str
    level: str
    n_excluded: int
    n_people: int
    n_others_excluded: int
    n_others: int

    @property
    def share(self) -> float:
        """The share of the class that was excluded."""
        return self.n_excluded / self.n_people

    @property
    def share_of_others(self) -> float:
        """The share of the other classes that was excluded."""
        return self.n_others_excluded / self.n_others


def classes_of(cells: pd.Series) -> pd.Series:
    """Return each cell's class under its first spelling, or NaN if it is unknown."""
    keys = value_keys(cells).where(is_known(cells))
    spellings = cells.groupby(keys).first()
    return keys.map(spellings).astype("str")


def count_by_class(
    people: pd.DataFrame, kept: Collection[str], with_file: Collection[str]
) -> pd.DataFrame:
    """Return a row of `OUTCOMES` for each `column` and `level` of a table with a row per person.

    The columns are the site, and any other with a few classes. The unknown `level` is NaN.
    """
    is_kept, has_file = people[ID].isin(kept), people[ID].isin(with_file)
    outcomes = pd.concat([is_kept, has_file & ~is_kept, ~has_file], axis=1, keys=OUTCOMES)
    site = site_column(people)
    rows = []
    for column in people.columns.drop(ID):
        if column == site or _has_few_classes(people[column]):
            counts = outcomes.groupby(classes_of(people[column]), dropna=False).sum()
            rows += [(column, *row) for row in counts.itertuples()]
    return pd.DataFrame(rows, columns=["column", "level", *OUTCOMES])


def _has_few_classes(cells: pd.Series) -> bool:
    if cells.nunique() > 10 * _MOST_CLASSES:  # too many to be spellings of a few, and slow to read
        return False
    return 2 <= classes_of(cells).nunique() <= min(_MOST_CLASSES, cells.count() / 2)


def uneven_classes(counts: pd.DataFrame) -> list[Uneven]:
    """Find the classes in a table of `count_by_class` that lost clearly more than the others.

    Fisher's exact test compares each with the rest of its column. Every column gets an equal share
    of the error rate, so that many sites do not hide an uneven diagnosis.
    """
    counts = counts.dropna(subset="level").assign(n=counts["n_kept"] + counts["n_excluded"])
    candidates = []
    for column, levels in counts.groupby("column", sort=False):
        n_excluded, n_people = int(levels["n_excluded"].sum()), int(levels["n"].sum())
        for row in levels.itertuples():
            if 0 < row.n < n_people:
                others = (n_excluded - row.n_excluded, n_people - row.n)
                candidates.append(Uneven(column, row.level, row.n_excluded, row.n, *others))
    n_levels = Counter(candidate.column for candidate in candidates)
    return [
        candidate
        for candidate in candidates
        if candidate.share > _LEAST_RATIO * candidate.share_of_others
        and _chance_of_so_many(candidate) < _ALPHA / len(n_levels) / n_levels[candidate.column]
    ]


def _chance_of_so_many(losses: Uneven) -> float:
    """Return the hypergeometric tail. Importing it from `scipy.stats` would slow `prepare`."""
    n_excluded = losses.n_excluded + losses.n_others_excluded
    in_class = np.arange(losses.n_excluded, min(losses.n_people, n_excluded) + 1)
    log_chances = (
        _log_choose(losses.n_people, in_class)
        + _log_choose(losses.n_others, n_excluded - in_class)
        - _log_choose(losses.n_people + losses.n_others, n_excluded)
    )
    return float(np.exp(log_chances).sum())


def _log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
