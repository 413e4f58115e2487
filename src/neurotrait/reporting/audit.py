"""The page of an audit."""

from typing import Any

import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting.words import Answer, chance_phrase, score_phrase
from neurotrait.stats.permutations import ALPHA
from neurotrait.stats.subgroups import GAP, TOO_FEW
from neurotrait.storage.folders import Study


def answer(study: Study) -> Answer:
    """Say whether the checks found fault with the predictions, and how accurate these are."""
    return Answer(_verdict(study.summary, study.table("confounds")), _evidence(study.summary))


def content(study: Study) -> dict[str, Any]:
    """Add nothing: the page has only the sections of the checks."""
    return {}


def _verdict(summary: dict[str, Any], confounds: pd.DataFrame) -> str:
    checks = summary["checks"]
    leaned_on = confounds["confound"][confounds["leans"]]
    subgroup_verdicts = list(checks["fairness"].values())

    faults = []
    if summary["p"] > ALPHA:
        faults.append("were not shown to beat chance")
    if leaned_on.isin(checks["baseline_columns"]).any():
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


def _evidence(summary: dict[str, Any]) -> str:
    people = counted(summary["n_tested"], "person")
    auc = f", and AUC {summary['auc']:.3f}" if "auc" in summary else ""
    return (
        f"In {people}, balanced accuracy is {score_phrase(summary)}, {chance_phrase(summary)}. "
        f"Sensitivity is {summary['sensitivity']:.1%}, "
        f"specificity {summary['specificity']:.1%}{auc}."
    )
