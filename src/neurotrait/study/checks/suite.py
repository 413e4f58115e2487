"""All checks of one study: settled before the long work, and written after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, check_range
from neurotrait.stats.confounding import PERMUTATIONS, Variable, from_confounds
from neurotrait.stats.intervals import People
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest
from neurotrait.study.checks.columns import by_case, read_column, resolve, usual_confounds, variable
from neurotrait.study.checks.confounds import FEWEST_PEOPLE, confounder_tests, screen, testable
from neurotrait.study.checks.fairness import compare_subgroups, levels_of
from neurotrait.study.held_out import HeldOut
from neurotrait.study.permutations import block_columns, labellings_of, leave_out_folds
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import AS_CATEGORY, PLACE, column_of, refuse_unclear_numbers
from neurotrait.tables.participants import ID_IN_COHORT

CONFOUNDS_ONLY = "confounds_only"
_MOST_FOUND = 8


@dataclass(frozen=True)
class Checks:
    """Everything here has a row for each case: a person with one label."""

    cases: Sample
    levels: dict[str, pd.Series]
    variables: dict[str, Variable]
    """Every column that can be tested."""
    named: list[str]
    usual: list[str]
    margin: float
    seed: int
    options: dict[str, Any]
    """As a manifest records them."""

    @classmethod
    def of(cls, sample: Sample, options: Mapping[str, Any]) -> Self:
        by, confounds, margin, seed = (
            options[name] for name in ("by", "confound", "margin", "seed")
        )
        check_range("--margin", margin, 0.001, 0.5)
        check_range("--seed", seed, 0, 2**32 - 1)
        cases = sample.case_codes
        if "leave_out" in sample.within:
            leave_out_folds(sample)  # refuses what cannot be left out, in any of a person's rows
        left_out = [name + AS_CATEGORY for name in filter(None, [sample.within.get("leave_out")])]
        by = resolve(sample, [*by, *left_out], "--by")
        levels = {name: levels_of(sample, name, forced, cases) for name, forced in by.items()}
        named, variables = resolve(sample, confounds, "--confound"), {}
        untyped = [typed for typed in confounds if column_of(typed) == typed]
        for name in resolve(sample, untyped, "--confound"):
            if not PLACE.fullmatch(name) and name not in sample.design_columns:
                refuse_unclear_numbers(sample.everyone[name], "--confound")
        for name in sample.table.columns.difference([ID, ID_IN_COHORT, sample.target], sort=False):
            column = read_column(
                sample.table,
                name,
                as_category=named.get(name, False) or name in block_columns(sample),
                option="--confound" if name in named else None,
            )
            if testable(own := variable(by_case(column, cases))):
                variables[name] = own
        for name in named:
            if name not in variables:
                raise InputError(
                    f"--confound {name} cannot be tested. It must not be the target, and needs "
                    f"{FEWEST_PEOPLE} people with a value, who neither all share one nor each have "
                    "a category of their own."
                )
        if (folds := sample.within.get("leave_out")) in named:
            sample.notes.add(
                f"Each {folds} had a model of its own, so it cannot be tested as a confound."
            )
        usual = [name for name in usual_confounds(sample) if name in variables]
        recorded: dict[str, Any] = {
            option: [name + AS_CATEGORY * forced for name, forced in columns.items()]
            for option, columns in (("by", by), ("confound", named))
        }
        return cls(sample.cases(), levels, variables, list(named), usual, margin, seed, recorded)

    @property
    def controlled(self) -> list[str]:
        return list(dict.fromkeys([*self.cases.adjust, *block_columns(self.cases)]))

    @property
    def expected(self) -> list[str]:
        """The confounds that were chosen without a look at the labels."""
        names = [*(self.named or self.usual), *self.controlled]
        return [name for name in dict.fromkeys(names) if self._informs(name)]

    @property
    def left_out(self) -> np.ndarray:
        """Each case's fold, if a column decides it; else zeros."""
        name = self.cases.within.get("leave_out")
        return self.cases.codes(name) if name else np.zeros(len(self.cases.table), int)

    @cached_property
    def associations(self) -> pd.DataFrame:
        """Every column that the study does not control, tested against the target."""
        skipped = [*self.controlled, self.cases.groups]
        others = {name: own for name, own in self.variables.items() if name not in skipped}
        return screen(others, self.usual, labellings_of(self.cases, PERMUTATIONS, self.seed))

    @cached_property
    def confounds(self) -> list[str]:
        """The columns to test the predictions against: those expected, and those found."""
        marked = self.associations["column"][self.associations["verdict"].notna()]
        found = list(filter(self._informs, marked))[:_MOST_FOUND]
        return list(dict.fromkeys([*self.expected, *found]))

    @property
    def fingerprint(self) -> str:
        """A digest of the columns that the checks of the predictions depend on."""
        values = [self.variables[name].values for name in self.confounds]
        subgroups = {by: list(levels) for by, levels in self.levels.items()}
        return digest(self.confounds, *values, subgroups)

    def _informs(self, name: str) -> bool:
        """Rule out what merely names the folds, and categories as small as matched pairs."""
        if name not in self.variables:
            return False
        own = self.variables[name].take(known := self.variables[name].known)
        if pd.Series(own.values).groupby(self.left_out[known]).nunique().max() == 1:
            return False
        return own.is_number or name in self.named or len(own.values) >= 5 * (own.codes.max() + 1)

    def baseline(self, people: People, folds: np.ndarray) -> dict[str, list[HeldOut]]:
        """Predict from the confounds alone. `folds` is runs by cases; -1 is never tested."""
        if not self.expected:
            return {}
        confounds = [self.variables[name] for name in self.expected]
        scores = [from_confounds(confounds, self.cases.labels, own) for own in folds]
        return {CONFOUNDS_ONLY: [HeldOut.of(people, np.array(scores))]}

    def write(
        self, draft: Draft, models: Mapping[str, HeldOut], tested: np.ndarray, *, seeded: bool
    ) -> dict[str, Any]:
        """Write the tables and return their summary. The first of `models` is the main one."""
        draft.table("associations", self.associations)
        confounds = {name: self.variables[name].take(tested) for name in self.confounds}
        confounds = {name: own for name, own in confounds.items() if testable(own)}
        draft.table(
            "confounds", confounder_tests(confounds, models, self.left_out[tested], self.seed)
        )

        main, ids = next(iter(models.values())), self.cases.table[ID].to_numpy()[tested]
        results = {
            by: compare_subgroups(own[tested], ids, main, self.margin, seeded=seeded)
            for by, own in self.levels.items()
        }
        for name in ("subgroups", "subgroup_classes", "subgroup_gaps") if results else ():
            table = pd.concat({by: own[name] for by, (own, _) in results.items()}, names=["by"])
            table = table.reset_index(level="by")
            draft.table(name, self._with_classes(table) if "class" in table else table)
        return {
            "main_model": next(iter(models)),
            "controlled": self.controlled,
            "within": block_columns(self.cases),
            "baseline_columns": self.expected,
            "margin": self.margin,
            "fairness": {by: verdict for by, (_, verdict) in results.items()},
        }

    def _with_classes(self, table: pd.DataFrame) -> pd.DataFrame:
        sizes = [
            int(((self.levels[by] == level).to_numpy() & (self.cases.labels == side)).sum())
            for by, level, side in table[["by", "level", "class"]].to_numpy()
        ]
        names = self.cases.names(table["class"].to_numpy(bool))
        return table.assign(**{"class": names, "n_in_sample": sizes})
