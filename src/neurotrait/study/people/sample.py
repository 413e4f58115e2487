"""The people that a study analyses, and the parts that their columns play."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import Selection
from neurotrait.errors import InputError
from neurotrait.notes import FEWEST_SHOWN
from neurotrait.stats.intervals import People
from neurotrait.stats.strata import crossed, linked
from neurotrait.storage.folders import Study
from neurotrait.study.summary import SampleSummary, StudySummary, read_summary
from neurotrait.study.targets import Target, stored_target
from neurotrait.tables.codes import is_known
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import site_column
from neurotrait.tables.numbers import is_amount
from neurotrait.tables.participants import ID_IN_COHORT

TEST_SET_NAMES = ("eval", "evaluation", "test", "testing")
"""The values by which a `split` column sets people aside, in lower case."""
_LARGEST_FAMILY = 20
_MOST_RELATIVES_LOST = 0.2
NEAR_COPY_OF = "near_copy_of"
"""A column that a study adds. People whose data are near copies have the first one's id in it."""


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
    inseparable: tuple[str, ...] = ()
    """Columns that were to be controlled, but within which the target does not vary."""
    by_default: tuple[str, ...] = ()
    """Which of the roles `blocks` and `groups` went to a column that the user did not name."""
    standardised_within: tuple[str, ...] = ()
    """The columns of sites whose mix of labels differs, and which the features must not reveal."""
    measured: tuple[str, ...] = ()
    """The columns that hold what `prepare` measured."""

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
            inseparable=tuple(summary.inseparable),
            by_default=tuple(summary.by_default),
            standardised_within=tuple(summary.standardised_within),
            measured=tuple(summary.measured),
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
        return self._joined_by([self.groups, NEAR_COPY_OF])

    @property
    def stated_units(self) -> np.ndarray:
        """The same, but without the families and near copies that the study found by itself."""
        return self._joined_by([] if "groups" in self.by_default else [self.groups])

    def is_in_a_group(self, column: str) -> np.ndarray:
        """Mark the rows that a column of groups links to others, as an empty cell does not.

        Nor does a value that too many share for a family, such as 0, if the study found the column.
        """
        is_linked = is_known(self.table[column]).to_numpy()
        if column == self.groups and "groups" in self.by_default:
            sizes = self.table[ID].groupby(self.codes(column)).transform("nunique")
            return is_linked & (sizes <= _LARGEST_FAMILY).to_numpy()
        return is_linked

    def without_relatives(self, rows: np.ndarray, reason: str) -> Self:
        """Leave out people whose relatives are on another side, but ask first if they are many."""
        if "groups" in self.by_default and rows.mean() > _MOST_RELATIVES_LOST:
            raise InputError(
                f"By the column {self.groups}, {rows.mean():.0%} of the sample {reason}. If its "
                "values are not families, or start again at each site, give --groups none."
            )
        return self.without(rows, reason)

    def _joined_by(self, columns: list[str | None]) -> np.ndarray:
        """Give one code to all rows that an id, or a value in one of the columns, links."""
        ids = pd.factorize(self.table[ID])[0]
        rows, first_alike = np.arange(len(ids)), [_first_alike(ids)]
        for name in columns:
            if name and name in self.table:
                is_linked = self.is_in_a_group(name)
                first_alike.append(np.where(is_linked, _first_alike(self.codes(name)), rows))
        if len(first_alike) == 1:
            return ids
        return linked(len(rows), np.tile(rows, len(first_alike)), np.concatenate(first_alike))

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

    @property
    def block_columns(self) -> list[str]:
        """The columns within whose values labels are permuted, and scores are computed."""
        names = [self.blocks, *self.within.values(), *self.adjusted(Covariate.CATEGORY)]
        return [name for name in dict.fromkeys(names) if name and name not in self.inseparable]

    @property
    def block_codes(self) -> np.ndarray:
        """A code for each row's combination of the `block_columns`. The labels are not used."""
        return crossed([self.codes(name) for name in self.block_columns], len(self.table))

    @property
    def in_mixed_blocks(self) -> np.ndarray:
        """A mask of the rows in whose block the labels vary. No other row counts in a score."""
        return pd.Series(self.labels).groupby(self.block_codes).transform("nunique").to_numpy() > 1

    def as_scored(self, *, cross_validated: bool) -> People:
        """Return the rows as the statistics of held-out predictions take them."""
        return People(self.labels, self.units, cross_validated).within(self.block_codes)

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
        used = {ID, ID_IN_COHORT, self.target.column, self.groups, self.blocks, NEAR_COPY_OF}
        used.update(self.adjust, self.within.values(), self.inseparable, [split_column(self.table)])
        return [name for name in self.table if name in used]

    def describe(self) -> SampleSummary:
        """Count the people, and name the columns that play a part."""
        near_copies = self.table.filter([ID, NEAR_COPY_OF]).dropna()
        scored = self.take(self.set_aside) if self.split else self
        scored_within = [name for name in self.block_columns if scored.codes(name).max() > 0]
        if scored.as_scored(cross_validated=False).blocks is None:
            scored_within = []
        return SampleSummary(
            n_participants=self.table[ID].nunique(),
            **self.target.describe(self.table),
            adjust={name: str(kind) for name, kind in self.adjust.items()},
            groups=self.groups,
            blocks=self.blocks,
            within=self.within,
            by_default=list(self.by_default),
            scored_within=scored_within,
            n_compared=scored.table[ID][scored.in_mixed_blocks].nunique(),
            standardised_within=list(self.standardised_within),
            n_near_copies=near_copies[ID].nunique() if NEAR_COPY_OF in near_copies else 0,
            measured=list(self.measured),
            where=list(self.conditions),
            sites=self.count_by_site(),
            sites_set_aside=self.count_by_site(self.set_aside),
        )

    def count_by_site(self, rows: np.ndarray | None = None) -> dict[str, int]:
        """Count the people, or those of a mask, by site. Sites of one or two go together."""
        if rows is None:
            rows = np.ones(len(self.table), bool)
        column = site_column(self.everyone.drop(columns=self.target.column, errors="ignore"))
        if column is None or column not in self.table:
            return {}
        by_site = self.table[rows].groupby(self.codes(column)[rows])
        names, sizes = by_site[column].first(), by_site[ID].nunique()
        names = names.where(is_known(names) & (sizes >= FEWEST_SHOWN), "other or unknown")
        return {name: int(size) for name, size in sizes.groupby(names).sum().items()}


def _first_alike(codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the first row that has its code."""
    return np.unique(codes, return_index=True)[1][codes]


def split_column(table: pd.DataFrame) -> str | None:
    """Return the column that is named `split`, in any letter case, if there is one."""
    return next((name for name in table if name.casefold() == "split"), None)
