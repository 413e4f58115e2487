"""The people that a study analyses: their labels, groups, covariates, ages and motion."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.notes import Notes
from neurotrait.storage.folders import Study
from neurotrait.tables.codes import value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import as_floats, is_amount, numbers
from neurotrait.tables.participants import ID_IN_COHORT

_AGE = r"age|age[_ ]\(?(in_)?(yrs|years)\)?|age_at_scan"


@dataclass
class Sample:
    """The rows that a study analyses. `table` keeps the cohort's row numbers as its index."""

    table: pd.DataFrame
    target: str = ""
    positive: str = ""
    negative: str = ""
    adjust: dict[str, str] = field(default_factory=dict)
    """Each adjusted column, and whether it is a `number` or a `category`."""
    groups: str | None = None
    blocks: str | None = None
    within: dict[str, str] = field(default_factory=dict)
    """More columns whose values labels never leave, by role: leave_out, harmonise or pool."""
    excluded: list[tuple[str, str]] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    everyone: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The table before anyone was dropped, with the columns that `--participants` added."""

    @classmethod
    def of_study(cls, study: Study) -> "Sample":
        """Return the training sample of a finished study."""
        names = ("target", "positive", "negative", "adjust", "groups", "blocks")
        design = {name: study.summary[name] for name in names}
        return cls(study.people, **design, within=study.summary.get("within", {}))

    @property
    def labels(self) -> np.ndarray:
        return (self.table[self.target] == self.positive).to_numpy()

    @property
    def units(self) -> np.ndarray:
        """A code per row; rows that share one are never split."""
        return self.codes(self.groups) if self.groups else pd.factorize(self.table[ID])[0]

    @property
    def case_codes(self) -> np.ndarray:
        """A code per row for its case, which is what gets one score: a person with one label."""
        return pd.MultiIndex.from_frame(
            self.table.filter([ID, self.target]).fillna("")
        ).factorize()[0]

    @property
    def first_rows(self) -> np.ndarray:
        """Each case's first row."""
        return np.unique(self.case_codes, return_index=True)[1]

    def cases(self) -> "Sample":
        """Return this sample with a row for each case."""
        return replace(self, table=self.table.iloc[self.first_rows])

    @property
    def adjust_as_typed(self) -> list[str]:
        return [f"{name}:{kind}" for name, kind in self.adjust.items()]

    @property
    def coded_covariates(self) -> list[str]:
        """The adjusted columns whose values are names, even if they are written as numbers."""
        return [
            name
            for name, kind in self.adjust.items()
            if kind == "category" or (self.table[name].nunique() <= 2 and not is_amount(name))
        ]

    @property
    def design_columns(self) -> list[str]:
        """The columns on which folds, permutations and models depend, in the table's order."""
        roles = {ID, ID_IN_COHORT, self.target, self.groups, self.blocks}
        roles.update(self.adjust, self.within.values())
        return [name for name in self.table if name in roles or name.casefold() == "split"]

    def codes(self, column: str) -> np.ndarray:
        return pd.factorize(value_keys(self.table[column]))[0]

    def names(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels, self.positive, self.negative)

    def covariates(self, like: "Sample | None" = None) -> np.ndarray:
        """Return the adjusted columns as numbers, with indicators for `like`'s categories."""
        like = like or self
        columns = [np.empty((len(self.table), 0))]
        for name, (theirs, kind) in zip(self.adjust, like.adjust.items(), strict=True):
            if kind == "number":
                columns.append(numbers(self.table, name).to_numpy()[:, None])
                continue
            codes, levels = pd.factorize(value_keys(like.table[theirs]))
            own = levels.get_indexer(value_keys(self.table[name]))[:, None]
            shares = np.bincount(codes) / len(codes)
            columns.append(np.where(own < 0, shares, own == np.arange(len(levels))))
            if (own < 0).any():
                note = (
                    f"Some values of {name} do not occur in training, so they are not adjusted for."
                )
                self.notes.add(note, about=self.table[name][own[:, 0] < 0].unique())
        return np.hstack(columns)

    def drop(self, rows: pd.Series, reason: str | pd.Series) -> None:
        reasons = pd.Series(reason, index=self.table.index)
        self.excluded += zip(self.table[ID][rows], reasons[rows], strict=True)
        self.table = self.table[~rows]

    def describe(self) -> dict[str, Any]:
        """Return the part of `summary.json` that every study shares."""
        people = self.table.groupby(self.target)[ID].nunique()
        return {
            "n_participants": self.table[ID].nunique(),
            "classes": {name: int(people[name]) for name in (self.positive, self.negative)},
            "target": self.target,
            "positive": self.positive,
            "negative": self.negative,
            "adjust": self.adjust,
            "groups": self.groups,
            "blocks": self.blocks,
            "within": self.within,
        }


def age_of(table: pd.DataFrame) -> pd.Series:
    return _described(table, _AGE)


def motion_of(table: pd.DataFrame) -> pd.Series:
    return _described(table, "mean_fd_measured|(func_)?mean_?fd|fd_mean")


def _described(table: pd.DataFrame, pattern: str) -> pd.Series:
    """Return the last column of such a name that holds numbers, or else NaN."""
    names = [name for name in table if re.fullmatch(pattern, name, re.IGNORECASE)]
    for name in reversed(names):
        values = as_floats(table[name])
        if values.notna().any():
            return values.where(values >= 0)
    return pd.Series(np.nan, table.index)
