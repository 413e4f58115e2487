"""The people that a study analyses, and the parts that their columns play."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import Selection
from neurotrait.storage.folders import Study
from neurotrait.study.summary import SampleSummary, StudySummary, read_summary
from neurotrait.study.targets import Target, stored_target
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import is_amount
from neurotrait.tables.participants import ID_IN_COHORT

TEST_SET_NAMES = ("eval", "evaluation", "test", "testing")
"""The values by which a `split` column sets people aside, in lower case."""


class Covariate(StrEnum):
    """How an adjusted column is read."""

    NUMBER = "number"
    CATEGORY = "category"


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample(Selection):
    """The rows that a study analyses. It never changes: narrowing it gives a new sample.

    A row is a person (fMRI) or a recording (EEG). A *case* is what gets one score: a person with
    one label. A *unit* is what no split divides: a person, or a group such as a family.
    """

    target: Target
    adjust: Mapping[str, Covariate] = field(default_factory=dict)
    """The columns that are regressed out of the features."""
    groups: str | None = None
    """The column whose values are the units."""
    blocks: str | None = None
    """The column within which the user has labels permuted."""
    harmonise: str | None = None
    """The column within which features are standardised."""
    leave_out: str | None = None
    """The column whose values are the folds."""
    pool: str | None = None
    """The column that tells the members of a pooled cohort apart."""
    split: str | None = None
    """The column that sets a test set aside, which then takes the place of folds."""

    @classmethod
    def of_study(cls, study: Study) -> Self:
        """Return the sample of a finished study's training cohort."""
        summary = read_summary(study, StudySummary)
        table = study.people
        return cls(
            table=table,
            everyone=table,
            target=stored_target(summary),
            adjust={name: Covariate(kind) for name, kind in summary.adjust.items()},
            groups=summary.groups,
            blocks=summary.blocks,
            harmonise=summary.within.get("harmonise"),
            leave_out=summary.within.get("leave_out"),
            pool=summary.within.get("pool"),
            split=None if summary.cross_validated else split_column(table),
        )

    @property
    def labels(self) -> np.ndarray:
        """Each row's label."""
        return self.target.labels(self.table)

    @property
    def strata(self) -> np.ndarray:
        """Each row's stratum, by which splits are stratified."""
        return self.target.strata(self.labels)

    @property
    def units(self) -> np.ndarray:
        """A code for each row's unit."""
        if self.groups:
            return self.codes(self.groups)
        return pd.factorize(self.table[ID])[0]

    @property
    def case_codes(self) -> np.ndarray:
        """A code for each row's case. People to predict for may have no label."""
        ids_and_labels = self.table.filter([ID, self.target.column]).fillna("")
        return pd.MultiIndex.from_frame(ids_and_labels).factorize()[0]

    @property
    def set_aside(self) -> np.ndarray:
        """A mask of the rows that the `split` column keeps from all training."""
        if self.split is None:
            return np.zeros(len(self.table), bool)
        return self.table[self.split].str.casefold().isin(TEST_SET_NAMES).to_numpy()

    def cases(self) -> Self:
        """Return this sample with only the first row of each case."""
        return self.take(np.unique(self.case_codes, return_index=True)[1])

    @property
    def within(self) -> dict[str, str]:
        """The columns that limit permutations because of another role, by that role."""
        roles = {"harmonise": self.harmonise, "leave_out": self.leave_out, "pool": self.pool}
        return {role: column for role, column in roles.items() if column}

    def adjusted(self, kind: Covariate) -> list[str]:
        """Name the adjusted columns of one kind."""
        return [name for name in self.adjust if self.adjust[name] == kind]

    @property
    def adjust_as_typed(self) -> list[str]:
        """The values of `--adjust` that read each column as this sample does."""
        return [f"{name}:{kind}" for name, kind in self.adjust.items()]

    @property
    def coded_covariates(self) -> list[str]:
        """The adjusted columns whose values are names, even if they are written as numbers."""
        coded = []
        for name, kind in self.adjust.items():
            has_two_codes = self.table[name].nunique() <= 2 and not is_amount(name)
            if kind == Covariate.CATEGORY or has_two_codes:
                coded.append(name)
        return coded

    @property
    def design_columns(self) -> list[str]:
        """The columns on which folds, permutations and models depend, in the table's order."""
        used = {ID, ID_IN_COHORT, self.target.column, self.groups, self.blocks}
        used.update(self.adjust, self.within.values(), [split_column(self.table)])
        return [name for name in self.table if name in used]

    def describe(self) -> SampleSummary:
        """Count the people, and name the columns that play a part."""
        return SampleSummary(
            n_participants=self.table[ID].nunique(),
            **self.target.describe(self.table),
            adjust={name: str(kind) for name, kind in self.adjust.items()},
            groups=self.groups,
            blocks=self.blocks,
            within=self.within,
        )


def split_column(table: pd.DataFrame) -> str | None:
    """Return the column that is named `split`, in any letter case, if there is one."""
    return next((name for name in table if name.casefold() == "split"), None)
