"""What may pass from a cohort to a study's folder, and from there to its page.

A cohort holds everything. A study holds ids, but no file name or path. Its page holds counts.
"""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from neurotrait.cohorts.flow import (
    NOT_IN_COHORT,
    Step,
    count_steps,
    steps_of_choosing,
    steps_of_preparing,
)
from neurotrait.notes import without_names
from neurotrait.storage.folders import Cohort, Study
from neurotrait.tables.ids import ID

_NO_ROW = "a file that belongs to nobody in the participants table"
# A reason from `prepare` can hold a file's name and values from its content. So it is never
# edited, but replaced by the first of these phrases whose pattern it holds.
_CAUSES = {
    _NO_ROW: "no row in the participants table|not named as Temple's",
    "no file has this id": "no file has this id",
    "a file that could not be read": "cannot be (read|opened)|damaged",
    "a duplicate of another file": "duplicate",
    "no record of head motion": "no record of head motion",
    "too much head motion": "--max-fd|--censor",
    "too many dead parcels": "parcels are dead",
    "too short a recording": "too short|usable volumes|degrees of freedom",
    "missing or bad channels": "electrodes|channels",
}
_OTHER_CAUSE = "a file that could not be used"
# A study's own reasons name only columns, except for these.
_REWORDED = {
    r"in .*, but not in the cohort": NOT_IN_COHORT,
    r"not in (?!the cohort's own test set).*": "not in the --participants table",
    r"(.*) is '.*', neither female nor male": r"\1 is neither female nor male",
}


def cause_of(reason: str) -> str:
    """Say in general words why `prepare` left a person or a file out."""
    if reason in _CAUSES:
        return reason
    for cause, sign in _CAUSES.items():
        if re.search(sign, reason):
            return cause
    return _OTHER_CAUSE


def excluded_to_pass_on(cohort: Cohort) -> pd.DataFrame:
    """Return a cohort's exclusions without file names, which also stand in for unknown ids."""
    return _with_causes(cohort.excluded)


def summary_to_pass_on(cohort: Cohort) -> dict[str, Any]:
    """Return a cohort's summary without ids, file names or paths."""
    summary: dict[str, Any] = cohort.summary | {"notes": notes_to_show(cohort.summary["notes"])}
    if cohort.is_pool:
        summary["members"] = {
            name: member | {"notes": notes_to_show(member["notes"])}
            for name, member in summary["members"].items()
        }
    return summary


def notes_to_show(notes: Iterable[str]) -> list[str]:
    """Return notes without the people whom they concern."""
    return list(dict.fromkeys(map(without_names, notes)))


def reasons_to_show(reasons: pd.Series) -> pd.Series:
    """Word a study's own reasons for leaving people out so that they name no file and nobody."""
    reasons = reasons.map(without_names).astype("str")
    for pattern, general in _REWORDED.items():
        reasons = reasons.str.replace(re.compile(f"^{pattern}$", re.DOTALL), general, regex=True)
    return reasons


def count_excluded(study: Study) -> pd.DataFrame:
    """Return a study's flow table. If it wrote none, count its lists of ids, without classes."""
    if study.has("flow.tsv"):
        return study.table("flow")
    return pd.concat([_flow_in_training(study), *_flows_in_test_cohorts(study)], ignore_index=True)


def left_out(study: Study) -> int:
    """Count the people of a study's own cohort whom it did not analyse."""
    flow = count_excluded(study)
    return int(flow["n"][(flow["role"] == "training") & (flow["step"] == Step.LEFT_OUT)].sum())


def _flow_in_training(study: Study) -> pd.DataFrame:
    excluded = study.excluded
    chosen = steps_of_choosing(_with_reasons_to_show(excluded, "study"), study.people[ID])
    lost = _with_causes(excluded[excluded["stage"] == "prepare"])
    prepared = steps_of_preparing(lost, chosen[ID][chosen["step"] == Step.IN_COHORT])
    return count_steps(pd.concat([prepared, chosen]), study.summary["cohort"], "training")


def _flows_in_test_cohorts(study: Study) -> list[pd.DataFrame]:
    names = [test["name"] for test in study.summary["tests"]]
    if not names:
        return []
    excluded = _with_reasons_to_show(study.excluded, "test")
    predictions = study.predictions
    scored = predictions[predictions["fold"].isna()]
    flows = []
    for name in names:
        analysed = scored[ID][scored["cohort"] == name].unique()
        steps = steps_of_choosing(excluded[excluded["cohort"] == name], analysed)
        flows.append(count_steps(steps, name, "test"))
    return flows


def _with_reasons_to_show(excluded: pd.DataFrame, stage: str) -> pd.DataFrame:
    rows = excluded[excluded["stage"] == stage]
    return rows.assign(reason=reasons_to_show(rows["reason"]))


def _with_causes(excluded: pd.DataFrame) -> pd.DataFrame:
    causes = excluded["reason"].map(cause_of)
    return pd.DataFrame({ID: excluded[ID].mask(causes == _NO_ROW), "reason": causes})
