"""The tables of the section on confounds: each test, with what it found in words."""

from typing import Any, NamedTuple

import pandas as pd

from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.verdict.variables import class_means, meaning_of
from neurotrait.stats.permutations import ALPHA
from neurotrait.study.summary import Verdict


class CohortTests(NamedTuple):
    """One cohort's tests. Each row is one of `confounds.tsv`, with words added."""

    test_cohort: str | None
    deciding_title: str
    """The model whose tests decide the verdict."""
    has_result: bool
    """Whether the verdict had anything for those tests to explain."""
    deciding: list[dict[str, Any]]
    found: list[dict[str, Any]]
    """The other models' tests that found something."""
    rest: list[dict[str, Any]]


def tests_by_cohort(cohorts: list[Judged]) -> list[CohortTests]:
    """Sort each cohort's tests by how much they matter. A cohort without any is skipped."""
    tables = []
    for judged in cohorts:
        tests = judged.confounds
        if tests.empty or judged.deciding_model is None:
            continue
        decides = tests["model"] == judged.deciding_model
        is_controlled = tests["column"].isin(judged.cohort.scored_within)
        is_found = tests["explains_all"] | (tests["leans"] & ~is_controlled)
        tables.append(
            CohortTests(
                test_cohort=judged.test.name if judged.test else None,
                deciding_title=judged.summary.model_titles[judged.deciding_model],
                has_result=judged.cohort.verdict in (Verdict.DETECTED, Verdict.CONFOUNDED),
                deciding=_in_words(judged, tests[decides]),
                found=_in_words(judged, tests[~decides & is_found]),
                rest=_in_words(judged, tests[~decides & ~is_found]),
            )
        )
    return tables


def _in_words(judged: Judged, tests: pd.DataFrame) -> list[dict[str, Any]]:
    gravest_first = tests.sort_values(["explains_all", "leans"], ascending=False, kind="stable")
    rows = gravest_first.to_dict("records")
    for row in rows:
        row["meaning"] = meaning_of(judged, row["confound"])
        row["means"] = class_means(judged, row["confound"])
        row["finding"] = _finding(judged, row)
    return rows


def _finding(judged: Judged, row: dict[str, Any]) -> str:
    cohort = judged.cohort
    column = row["column"]
    if row["is_joint"]:
        verb = "could" if row["explains_all"] else "cannot"
        return f"Together they {verb} account for the whole result."
    question = "" if column in cohort.nuisance else " Does it measure the trait itself?"
    if row["inseparable"] or column in cohort.inseparable:
        return f"It tells everyone's class, so it cannot be separated from the trait.{question}"
    if row["explains_all"] and not row["leans"]:
        reason = "The classes differ so much in it that"
        return f"{reason} it could account for the whole result.{question}"
    if row["explains_all"]:
        return f"It could account for the whole result.{question}"
    if column in cohort.scored_within:
        return "It is controlled."
    if not row["leans"]:
        return "No dependence was found."
    if row["p_target"] > ALPHA:
        return "The scores depend on it, but the classes do not clearly differ in it."
    if row["p_full"] <= ALPHA:
        return "The scores depend on it, but it cannot account for the whole result."
    return "The scores depend on it."
