"""The words of a pooled cohort."""

from typing import Any

from neurotrait.errors import counted, listing
from neurotrait.storage.folders import Study

TEMPLATE = "pool.html"


def answer(cohort: Study) -> tuple[str, str]:
    summary = cohort.summary
    people = counted(summary["n_participants"], "person")
    if "n_parcels" in summary:
        shared = counted(summary["n_parcels"], "parcel")
    else:
        shared = counted(len(summary["channels"]), "channel")
    return (
        f"{people} are pooled from {listing(summary['members'])}.",
        f"They share {shared}. Each cohort's own report shows its quality.",
    )


def content(cohort: Study) -> dict[str, Any]:
    return {}
