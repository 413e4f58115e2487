"""All checks of one study: settled before the long work, and written after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from neurotrait.errors import InputError
from neurotrait.notes import Notes
from neurotrait.stats.confounding import PERMUTATIONS, Variable
from neurotrait.stats.intervals import People
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest
from neurotrait.study.checks.columns import (
    NamedColumn,
    as_variable,
    by_case,
    find_named,
    read_column,
    usual_confounds,
)
from neurotrait.study.checks.comparison import ModelResult
from neurotrait.study.checks.confounds import (
    FEWEST_PEOPLE,
    can_be_tested,
    confounder_tests,
    scores_from_confounds,
    screen,
)
from neurotrait.study.checks.fairness import compare_subgroups, levels_of
from neurotrait.study.design.permutations import block_columns, fixed_labellings
from neurotrait.study.design.planner import leave_out_folds
from neurotrait.study.options import CheckOptions
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import ChecksSummary
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import AS_CATEGORY, PLACE, column_of, refuse_unclear_numbers
from neurotrait.tables.participants import ID_IN_COHORT

CONFOUNDS_ONLY = "confounds_only"
_MOST_FOUND = 8
_FEWEST_IN_CATEGORY = 5


@dataclass(frozen=True, kw_only=True)
class Checks:
    """The columns that a study is checked against. Everything here has a row for each case."""

    cases: Sample
    by: dict[str, NamedColumn]
    levels: dict[str, pd.Series]
    """Each case's subgroup, for each `by` column."""
    named: dict[str, NamedColumn]
    """The confounds that the user named."""
    usual: list[str]
    """The columns of sex, age, motion and site."""
    variables: dict[str, Variable]
    """Every column that can be tested."""
    margin: float
    seed: int
    notes: Notes

    @classmethod
    def of(cls, sample: Sample, options: CheckOptions, notes: Notes) -> Self:
        """Read the columns, and refuse any that cannot be checked."""
        typed_by = list(options.by)
        if sample.leave_out:
            # This refuses what cannot be left out, in any of a person's rows.
            leave_out_folds(sample, sample.leave_out)
            typed_by.append(sample.leave_out + AS_CATEGORY)
        by = find_named(sample.table, typed_by, "--by")
        levels = {name: levels_of(sample, column, notes) for name, column in by.items()}
        named = find_named(sample.table, options.confound, "--confound")
        _refuse_unclear_confounds(sample, options.confound)
        variables = _read_variables(sample, named)
        if sample.leave_out in named:
            notes.add(
                f"Each {sample.leave_out} had a model of its own, so it cannot be tested as a "
                "confound."
            )
        return cls(
            cases=sample.cases(),
            by=by,
            levels=levels,
            named=named,
            usual=[name for name in usual_confounds(sample) if name in variables],
            variables=variables,
            margin=options.margin,
            seed=options.seed,
            notes=notes,
        )

    @property
    def named_columns(self) -> list[str]:
        """The columns that the user named for either check."""
        return [*self.by, *self.named]

    @property
    def recorded_options(self) -> dict[str, Any]:
        """The checks' options, as a manifest records them."""
        return {
            "by": list(map(str, self.by.values())),
            "confound": list(map(str, self.named.values())),
            "margin": self.margin,
            "seed": self.seed,
        }

    @property
    def controlled(self) -> list[str]:
        """The columns that the study adjusts for, or permutes within."""
        return list(dict.fromkeys([*self.cases.adjust, *block_columns(self.cases)]))

    @property
    def expected(self) -> list[str]:
        """The confounds that were chosen without a look at the labels."""
        names = dict.fromkeys([*(self.named or self.usual), *self.controlled])
        return [name for name in names if self._is_informative(name)]

    @property
    def left_out(self) -> np.ndarray:
        """Each case's fold, if a column decides it; else zeros."""
        if self.cases.leave_out:
            return self.cases.codes(self.cases.leave_out)
        return np.zeros(len(self.cases.table), int)

    @cached_property
    def associations(self) -> pd.DataFrame:
        """Every column that the study does not control, tested against the target."""
        skipped = [*self.controlled, self.cases.groups]
        others = {name: self.variables[name] for name in self.variables if name not in skipped}
        labellings = fixed_labellings(self.cases, PERMUTATIONS, self.seed, self.notes)
        return screen(others, self.usual, labellings)

    @cached_property
    def confounds(self) -> list[str]:
        """The columns to test the predictions against: those expected, and those found."""
        marked = self.associations["column"][self.associations["verdict"].notna()]
        found = [name for name in marked if self._is_informative(name)]
        return list(dict.fromkeys([*self.expected, *found[:_MOST_FOUND]]))

    @property
    def fingerprint(self) -> str:
        """A digest of the columns that the checks of the predictions depend on."""
        values = [self.variables[name].values for name in self.confounds]
        subgroups = {name: list(levels) for name, levels in self.levels.items()}
        return digest(self.confounds, *values, subgroups)

    def baseline(self, people: People, folds: np.ndarray) -> ModelResult | None:
        """Predict from the confounds alone, if there are any.

        `folds` is (runs, cases), with -1 for the cases that are never scored.
        """
        if not self.expected:
            return None
        target, labels = self.cases.target, self.cases.labels
        confounds = [self.variables[name] for name in self.expected]
        scores = np.array([scores_from_confounds(confounds, target, labels, run) for run in folds])
        return ModelResult(CONFOUNDS_ONLY, "Confounds alone", target.held_out(people, scores))

    def write(
        self, draft: Draft, results: Sequence[ModelResult], scored: np.ndarray, *, by_seed: bool
    ) -> ChecksSummary:
        """Check the results, of which the main model's comes first, and write the tables.

        `scored` marks the cases that the results hold.
        """
        draft.table("associations", self.associations)
        confounds = {}
        for name in self.confounds:
            variable = self.variables[name].take(scored)
            if can_be_tested(variable):
                confounds[name] = variable
        target, left_out = self.cases.target, self.left_out[scored]
        draft.table("confounds", confounder_tests(confounds, results, target, left_out, self.seed))

        main = results[0]
        comparisons = {
            name: compare_subgroups(
                levels, self.cases, scored, main.training, self.margin, by_seed=by_seed
            )
            for name, levels in self.levels.items()
        }
        if comparisons:
            for file in ("subgroups", "subgroup_classes", "subgroup_gaps"):
                tables = {name: getattr(comparisons[name], file) for name in comparisons}
                draft.table(file, pd.concat(tables, names=["by"]).reset_index(level="by"))
        return ChecksSummary(
            main_model=main.name,
            controlled=self.controlled,
            within=block_columns(self.cases),
            baseline_columns=self.expected,
            margin=self.margin,
            fairness={name: tables.verdict for name, tables in comparisons.items()},
        )

    def _is_informative(self, name: str) -> bool:
        """Rule out what merely names the folds, and categories as small as matched pairs."""
        if name not in self.variables:
            return False
        known = self.variables[name].known
        variable = self.variables[name].take(known)
        if pd.Series(variable.values).groupby(self.left_out[known]).nunique().max() == 1:
            return False
        if variable.is_number or name in self.named:
            return True
        return len(variable.values) >= _FEWEST_IN_CATEGORY * (variable.codes.max() + 1)


def _refuse_unclear_confounds(sample: Sample, typed: Sequence[str]) -> None:
    """Ask whether a confound's few whole numbers are amounts or codes, unless that is known."""
    without_kind = [text for text in typed if column_of(text) == text]
    for name in find_named(sample.table, without_kind, "--confound"):
        if not PLACE.fullmatch(name) and name not in sample.design_columns:
            refuse_unclear_numbers(sample.everyone[name], "--confound")


def _read_variables(sample: Sample, named: dict[str, NamedColumn]) -> dict[str, Variable]:
    """Read every column that can be tested, and demand that the `named` ones can."""
    case_codes = sample.case_codes
    categorical = {name for name in named if named[name].as_category} | set(block_columns(sample))
    variables = {}
    not_tested = [ID, ID_IN_COHORT, sample.target.column]
    for name in sample.table.columns.difference(not_tested, sort=False):
        option = "--confound" if name in named else None
        column = read_column(sample.table, name, as_category=name in categorical, option=option)
        variable = as_variable(by_case(column, case_codes))
        if can_be_tested(variable):
            variables[name] = variable
    for name in named:
        if name not in variables:
            raise InputError(
                f"--confound {name} cannot be tested. It must not be the target, and needs "
                f"{FEWEST_PEOPLE} people with a value, who neither all share one nor each have "
                "a category of their own."
            )
    return variables
