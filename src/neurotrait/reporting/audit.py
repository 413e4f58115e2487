"""The page of an audit."""

from typing import Any

import pandas as pd

from neurotrait.auditing.summary import AuditSummary
from neurotrait.errors import counted
from neurotrait.reporting.words import Answer, chance_phrase, measure_name, score_phrase
from neurotrait.stats.permutations import ALPHA
from neurotrait.stats.subgroups import GAP, TOO_FEW
from neurotrait.storage.folders import Study
from neurotrait.study.summary import read_summary
from neurotrait.study.targets import stored_target


def answer(study: Study) -> Answer:
    """Say whether the checks found fault with the predictions, and how accurate these are."""
    summary = read_summary(study, AuditSummary)
    return Answer(_verdict(summary, study.table("confounds")), _evidence(summary))


def content(study: Study) -> dict[str, Any]:
    """Return the variables of audit.html, which has only the sections of the checks."""
    return {"summary": read_summary(study, AuditSummary), "tests": []}


def _verdict(summary: AuditSummary, confounds: pd.DataFrame) -> str:
    checks = summary.checks
    assert checks is not None and summary.p is not None  # every audit has both
    leaned_on = confounds["confound"][confounds["leans"]]
    subgroup_verdicts = list(checks.fairness.values())

    faults = []
    if summary.p > ALPHA:
        faults.append("were not shown to beat chance")
    if leaned_on.isin(checks.baseline_columns).any():
        faults.append("lean on a confound")
    if GAP in subgroup_verdicts:
        faults.append("differ between subgroups")

    if faults:
        return f"These predictions {', and '.join(faults)}."
    if len(leaned_on) or TOO_FEW in subgroup_verdicts:
        return "These checks leave open whether the predictions are sound."
    if len(confounds) or subgroup_verdicts:
        return "These checks found no fault in the predictions."
    return "Nothing was checked: name columns with --confound or --by."


def _evidence(summary: AuditSummary) -> str:
    people = counted(summary.n_tested, "person")
    auc = "" if summary.auc is None else f", and AUC {summary.auc:.3f}"
    measure = measure_name(stored_target(summary))
    chance = chance_phrase(summary, summary.permuted_mean)
    return (
        f"In {people}, {measure} is {score_phrase(summary)}, {chance}. "
        f"Sensitivity is {summary.sensitivity:.1%}, "
        f"specificity {summary.specificity:.1%}{auc}."
    )
