"""The words of an audit."""

from typing import Any

from neurotrait.errors import counted
from neurotrait.reporting.words import chance, scored
from neurotrait.stats.permutations import ALPHA
from neurotrait.stats.subgroups import GAP, TOO_FEW
from neurotrait.storage.folders import Study

TEMPLATE = "audit.html"


def answer(study: Study) -> tuple[str, str]:
    summary, confounds = study.summary, study.table("confounds")
    checks = summary["checks"]
    faults = ["lean on a confound"] * bool(
        confounds["confound"][confounds["leans"]].isin(checks["baseline_columns"]).any()
    )
    faults += ["differ between subgroups"] * (GAP in checks["fairness"].values())
    if summary["p"] > ALPHA:
        faults.insert(0, "were not shown to beat chance")
    if faults:
        verdict = f"These predictions {', and '.join(faults)}."
    elif confounds["leans"].any() or TOO_FEW in checks["fairness"].values():
        verdict = "These checks leave open whether the predictions are sound."
    elif len(confounds) or checks["fairness"]:
        verdict = "These checks found no fault in the predictions."
    else:
        verdict = "Nothing was checked: name columns with --confound or --by."
    people = counted(summary["n_tested"], "person")
    area = f", and AUC {summary['auc']:.3f}" if "auc" in summary else ""
    return verdict, (
        f"In {people}, balanced accuracy is {scored(summary)}, {chance(summary)}. Sensitivity is "
        f"{summary['sensitivity']:.1%}, specificity {summary['specificity']:.1%}{area}."
    )


def content(study: Study) -> dict[str, Any]:
    return {}
