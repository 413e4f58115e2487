"""All checks of one cohort's predictions: settled before the long work, and run after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neurotrait.errors import InputError
from neurotrait.notes import FEWEST_SHOWN, Notes
from neurotrait.stats.confounding import PERMUTATIONS, Variable
from neurotrait.stats.intervals import People
from neurotrait.stats.linear import RIDGE_SETTINGS
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest
from neurotrait.study.checks.columns import TREND, NamedColumn, find_named, nuisance_kinds
from neurotrait.study.checks.comparison import Claim, ModelResult
from neurotrait.study.checks.confounds import can_be_tested, scores_from_confounds, screen
from neurotrait.study.checks.explanations import Explainer
from neurotrait.study.checks.fairness import compare_subgroups, levels_of
from neurotrait.study.checks.variables import (
    read_variables,
    refuse_unclear_confounds,
    refuse_untestable,
)
from neurotrait.study.checks.verdict import conclude
from neurotrait.study.design.permutations import fixed_labellings
from neurotrait.study.design.planner import leave_out_folds
from neurotrait.study.options import CheckOptions
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import ChecksSummary, Conclusion
from neurotrait.study.targets import HeldOut
from neurotrait.tables.numbers import AS_CATEGORY, column_of
from neurotrait.tables.participants import has_column

CONFOUNDS_ONLY = "confounds_only"
_NAMED = "named"
_MOST_FOUND = 20
_FEWEST_IN_CATEGORY = 5
_MOST_IN_BASELINE = 200
"""Each category is a feature of that model, which thousands of days would make too slow."""


class Assessment(NamedTuple):
    """What the checks make of one cohort's predictions."""

    conclusion: Conclusion
    confounds: pd.DataFrame
    """Each variable's tests against each model."""
    confound_means: pd.DataFrame
    """Each tested number's mean in each class."""
    confounds_of_runs: list[list[str]]
    """For each run of the main model, the nuisance variables that could explain its success."""


@dataclass(frozen=True, kw_only=True)
class Checks:
    """The columns that a study is checked against. Everything here has a row for each case."""

    cases: Sample
    by: dict[str, NamedColumn]
    levels: dict[str, pd.Series]
    """Each case's subgroup, for each `by` column."""
    named: dict[str, NamedColumn]
    """The confounds that the user named."""
    kinds: dict[str, str]
    """The kind of each nuisance column, the named and the controlled ones included."""
    ignored: list[str]
    variables: dict[str, Variable]
    """Every column that can be tested."""
    margin: float
    seed: int
    notes: Notes

    @classmethod
    def of(cls, sample: Sample, options: CheckOptions, notes: Notes) -> Self:
        """Read the columns, and refuse any that cannot be checked."""
        refuse_unclear_confounds(sample, options.confound)
        checks = cls._read(sample, options, notes)
        refuse_untestable(checks.named, checks.variables)
        return checks

    @classmethod
    def of_test_cohort(cls, sample: Sample, options: CheckOptions, notes: Notes) -> Self:
        """Read a test cohort's columns. It need not have those that the user named."""

        def present(typed: Sequence[str]) -> tuple[str, ...]:
            return tuple(text for text in typed if has_column(sample.table, column_of(text)))

        options = CheckOptions(
            by=(),
            confound=present(options.confound),
            ignore=present(options.ignore),
            margin=options.margin,
            seed=options.seed,
        )
        return cls._read(sample, options, notes)

    @classmethod
    def _read(cls, sample: Sample, options: CheckOptions, notes: Notes) -> Self:
        typed_by = list(options.by)
        if sample.leave_out:
            # This refuses what cannot be left out, in any of a person's rows.
            leave_out_folds(sample, sample.leave_out)
            typed_by.append(sample.leave_out + AS_CATEGORY)
        by = find_named(sample.table, typed_by, "--by")
        levels = {name: levels_of(sample, column, notes) for name, column in by.items()}
        named = find_named(sample.table, options.confound, "--confound")
        ignored = list(find_named(sample.table, options.ignore, "--ignore"))
        for name in named.keys() & ignored:
            raise InputError(
                f"The column {name} is given to both --confound and --ignore. Choose one."
            )
        kinds = nuisance_kinds(sample)
        variables = read_variables(sample, named, kinds, ignored)
        for name in [*named, *sample.adjust, *sample.block_columns, *sample.inseparable]:
            kinds.setdefault(name, _NAMED)
        if sample.leave_out in named:
            notes.add(
                f"Each {sample.leave_out} was held out and scored by a different model, so "
                f"{sample.leave_out} cannot be tested as a confound."
            )
        return cls(
            cases=sample.cases(),
            by=by,
            levels=levels,
            named=named,
            kinds=kinds,
            ignored=ignored,
            variables=variables,
            margin=options.margin,
            seed=options.seed,
            notes=notes,
        )

    @property
    def named_columns(self) -> list[str]:
        """The columns that the user named for either check, or exempted from them."""
        return [*self.by, *self.named, *self.ignored]

    @property
    def recorded_options(self) -> dict[str, Any]:
        """The checks' options, as a manifest records them."""
        return {
            "by": list(map(str, self.by.values())),
            "confound": list(map(str, self.named.values())),
            "ignore": self.ignored,
            "margin": self.margin,
            "seed": self.seed,
        }

    @property
    def controlled(self) -> list[str]:
        """The columns that the study adjusts for, or permutes within."""
        return list(dict.fromkeys([*self.cases.adjust, *self.cases.block_columns]))

    @cached_property
    def nuisance(self) -> list[str]:
        """The variables that can decide the verdict. The labels had no part in choosing them."""
        names = [name for name in self.variables if name.removesuffix(TREND) in self.kinds]
        unneeded = [name for name in self.cases.block_columns if not self._is_informative(name)]
        names = [name for name in names if self._varies_in_folds(name) and name not in unneeded]
        target, labels = self.cases.target, self.cases.labels
        one_sided = [
            name for name in names if not target.varies(labels[self.variables[name].known])
        ]
        for name in one_sided:
            self.notes.add(
                f"The column {name.removesuffix(TREND)} has values for only one class, so it could "
                "not be checked as a confound."
            )
        return [name for name in names if name not in one_sided]

    @property
    def baseline_columns(self) -> list[str]:
        """The nuisance variables that a model can learn from."""
        informative = [name for name in self.nuisance if self._is_informative(name)]
        return [name for name in informative if self._n_categories(name) <= _MOST_IN_BASELINE]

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
        return screen(others, self.nuisance, labellings)

    @cached_property
    def confounds(self) -> list[str]:
        """The columns to test the predictions against: the nuisance variables, and those found."""
        marked = self.associations["column"][self.associations["verdict"].notna()]
        found = [name for name in marked if self._is_informative(name)]
        return list(dict.fromkeys([*self.nuisance, *found[:_MOST_FOUND]]))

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
        if not self.baseline_columns:
            return None
        target, labels = self.cases.target, self.cases.labels
        confounds = [self.variables[name] for name in self.baseline_columns]
        scores = np.array([scores_from_confounds(confounds, target, labels, run) for run in folds])
        return ModelResult(
            CONFOUNDS_ONLY,
            "Nuisance variables alone",
            target.held_out(people, scores),
            settings=RIDGE_SETTINGS | {"columns": self.baseline_columns},
        )

    def assess(self, models: Mapping[str, HeldOut], claim: Claim, scored: np.ndarray) -> Assessment:
        """Test the models, of which the main one comes first, and give that one its verdict.

        `scored` marks the cases that the models scored.
        """
        cases = self.cases
        variables = {name: self.variables[name].take(scored) for name in self.confounds}
        variables = {name: variables[name] for name in variables if can_be_tested(variables[name])}
        explanations = Explainer(
            models=models,
            claim=claim,
            variables=variables,
            nuisance=self.nuisance,
            blocks=cases.block_columns,
            adjusted=[name for name in variables if name in self._adjusted_amounts],
            target=cases.target,
            left_out=self.left_out[scored],
            seed=self.seed,
        ).explain()
        tested = [name.removesuffix(TREND) for name in variables if name in self.nuisance]
        conclusion = conclude(
            claim,
            explanations,
            main_model=next(iter(models)),
            nuisance={name: self.kinds[name] for name in [*tested, *self._inseparable]},
            controlled=self.controlled,
            inseparable=self._inseparable,
            ignored=self.ignored,
        )
        means = self._means(variables, cases.labels[scored])
        return Assessment(conclusion, explanations.table, means, explanations.of_runs)

    def write(
        self, draft: Draft, main: ModelResult, scored: np.ndarray, *, by_seed: bool
    ) -> ChecksSummary:
        """Write the columns' associations with the target, and the main model's subgroups."""
        draft.table("associations", self.associations)
        # A subgroup's errors are the ones that its people meet, whichever site they are at.
        held_out = main.training.pooled()
        comparisons = {
            name: compare_subgroups(
                levels, self.cases, scored, held_out, self.margin, by_seed=by_seed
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
            within=self.cases.block_columns,
            baseline_columns=self.baseline_columns,
            margin=self.margin,
            fairness={name: tables.verdict for name, tables in comparisons.items()},
        )

    @property
    def _adjusted_amounts(self) -> list[str]:
        return [name for name in self.cases.adjust if name not in self.cases.block_columns]

    @property
    def _inseparable(self) -> list[str]:
        return [name for name in self.cases.inseparable if name not in self.ignored]

    def _means(self, variables: Mapping[str, Variable], labels: np.ndarray) -> pd.DataFrame:
        """Describe the numbers by class. Dates, and the values of a few people, identify them."""
        rows = []
        for name, variable in variables.items():
            if not variable.is_number or self.kinds.get(name.removesuffix(TREND)) == "date":
                continue
            for class_name, members in self.cases.target.named_strata(labels).items():
                values = variable.values[members & variable.known]
                if len(values) >= FEWEST_SHOWN:
                    rows.append((name, class_name, len(values), values.mean()))
        return pd.DataFrame(rows, columns=["confound", "class", "n", "mean"])

    def _n_categories(self, name: str) -> int:
        variable = self.variables[name]
        return 0 if variable.is_number else pd.Series(variable.values).nunique()

    def _varies_in_folds(self, name: str) -> bool:
        """Rule out what merely names the folds."""
        values = pd.Series(self.variables[name].values)
        return bool(values.groupby(self.left_out).nunique().max() > 1)

    def _is_informative(self, name: str) -> bool:
        """Also rule out categories as small as matched pairs, unless the user named them."""
        if name not in self.variables or not self._varies_in_folds(name):
            return False
        n_known = self.variables[name].known.sum()
        return name in self.named or n_known >= _FEWEST_IN_CATEGORY * self._n_categories(name)
