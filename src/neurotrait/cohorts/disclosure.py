"""What may pass from a cohort to a study's folder, and from there to its page.

A cohort holds everything. A study holds ids, but no file name or path. Its page holds counts.
"""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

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
    "too much head motion": "--max-fd|--censor",
    "too many dead parcels": "parcels are dead",
    "too short a recording": "too short|usable volumes|degrees of freedom",
    "missing or bad channels": "electrodes|channels",
}
_OTHER_CAUSE = "a file that could not be used"
# A study's own reasons name only columns, except for these.
_REWORDED = {
    r"in .*, but not in the cohort": "in the --participants table, but not in the cohort",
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
    excluded = cohort.excluded
    causes = excluded["reason"].map(cause_of)
    return pd.DataFrame({ID: excluded[ID].mask(causes == _NO_ROW), "reason": causes})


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


def count_excluded(study: Study) -> pd.DataFrame:
    """Count the people or files that a study lacks, by `cohort`, `stage` and `reason`."""
    excluded = study.excluded
    reasons = excluded["reason"].map(without_names).astype("str")
    for pattern, general in _REWORDED.items():
        reasons = reasons.str.replace(re.compile(f"^{pattern}$", re.DOTALL), general, regex=True)
    from_prepare = excluded["stage"] == "prepare"
    excluded["reason"] = reasons.mask(from_prepare, excluded["reason"].map(cause_of))
    counts = excluded.groupby(["cohort", "stage", "reason"], sort=False).size()
    return counts.reset_index(name="n")
