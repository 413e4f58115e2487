"""Every model's scores in every cohort, and what may be said of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.storage.folders import Study
from neurotrait.study.checks.columns import TREND
from neurotrait.study.checks.explanations import TOGETHER
from neurotrait.study.summary import CheckedSummary, Obstacle, TestCohortSummary, read_summary
from neurotrait.study.targets import stored_target


class Comparison(StrEnum):
    """How a model stands to the reference model, in the words of the table."""

    REFERENCE = "reference"
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    NOT_COMPARED = "not compared"


class ModelRow(NamedTuple):
    """One model in one cohort."""

    name: str
    title: str
    scores: Mapping[str, float]
    """Its columns of `models.tsv`, without the cohort's name. One that is absent is NaN."""
    obstacle: Obstacle | None
    confounded_by: list[str]
    """The nuisance variables that could account for its whole result."""
    comparison: Comparison


class ModelTable(NamedTuple):
    """The models of one cohort."""

    test_cohort: str | None
    """None for the study's own cohort."""
    scored_within: list[str]
    rows: list[ModelRow]

    def has(self, column: str) -> bool:
        """Whether any model has a value in a column."""
        return any(pd.notna(row.scores[column]) for row in self.rows)


@dataclass(frozen=True)
class _Tests:
    """The part of any study's summary that lists its test cohorts."""

    tests: list[TestCohortSummary]


_FURTHER_COLUMNS = (
    *("ci_low", "ci_high", "pooled", "within_blocks"),
    *("difference", "difference_ci_low", "difference_ci_high"),
)


def model_tables(study: Study) -> list[ModelTable]:
    """Return the table of the study's own cohort, and then each test cohort's."""
    summary = read_summary(study, CheckedSummary)
    tables = [_table(study, summary, summary, _confounds(study, None))]
    for test in read_summary(study, _Tests).tests:
        tables.append(_table(study, summary, test, _confounds(study, test.name)))
    return tables


def _confounds(study: Study, test_cohort: str | None) -> pd.DataFrame:
    """Return the rows of a cohort's confound tests in which a variable could explain a model."""
    name = "test_confounds" if test_cohort else "confounds"
    if not study.has(f"{name}.tsv"):
        return pd.DataFrame(columns=["model", "confound"])
    tests = study.table(name)
    if test_cohort:
        tests = tests[tests["cohort"] == test_cohort]
    return tests[tests["explains_all"].astype(bool)]


def _table(
    study: Study,
    summary: CheckedSummary,
    cohort: CheckedSummary | TestCohortSummary,
    explaining: pd.DataFrame,
) -> ModelTable:
    test_cohort = cohort.name if isinstance(cohort, TestCohortSummary) else None
    suffix = f"_{test_cohort}" if test_cohort else ""
    main_model = summary.checks.main_model if summary.checks else None
    target = stored_target(summary)
    # The model of the nuisance variables is not applied to test cohorts.
    scored = study.table("models").dropna(subset=target.measure + suffix)
    models = {row["model"]: row for row in scored.to_dict("records")}

    obstacles = {name: Obstacle.ONE_CLASS for name in models if models[name][f"one_class{suffix}"]}
    if main_model and cohort.inconclusive_because in (Obstacle.NOT_LEARNED, Obstacle.ONE_CLASS):
        obstacles[main_model] = cohort.inconclusive_because

    columns = [*target.all_measures, *_FURTHER_COLUMNS]
    rows = []
    for name, model in models.items():
        scores = {column: model.get(column + suffix, np.nan) for column in columns}
        variables = explaining["confound"][explaining["model"] == name]
        confounded_by = _nuisance_among(variables, cohort.nuisance)
        if name == main_model:
            confounded_by = cohort.confounded_by or confounded_by
        comparison = _comparison(model, scores, obstacles)
        title = summary.model_titles[name]
        rows.append(ModelRow(name, title, scores, obstacles.get(name), confounded_by, comparison))
    rows.sort(key=lambda row: row.name != main_model)
    return ModelTable(test_cohort, cohort.scored_within, rows)


def _nuisance_among(variables: pd.Series, nuisance: Mapping[str, str]) -> list[str]:
    """Name the nuisance columns behind some tested variables, which may be several at once."""
    names = []
    for variable in variables:
        parts = [variable] if variable in nuisance else variable.split(TOGETHER)
        names += [part.removesuffix(TREND) for part in parts]
    return [name for name in nuisance if name in names]


def _comparison(
    model: Mapping[str, Any], scores: Mapping[str, float], obstacles: Mapping[str, Obstacle]
) -> Comparison:
    """A model that cannot tell is neither better nor worse than another, nor another than it."""
    reference = model.get("compared_with")
    if model["model"] in obstacles or reference in obstacles:
        return Comparison.NOT_COMPARED
    if pd.isna(reference):
        return Comparison.REFERENCE
    if scores["difference_ci_low"] > 0:
        return Comparison.BETTER
    if scores["difference_ci_high"] < 0:
        return Comparison.WORSE
    return Comparison.UNCLEAR
