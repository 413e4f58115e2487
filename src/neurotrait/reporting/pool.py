"""The page of a pooled cohort."""

from typing import Any

from neurotrait.errors import counted, listing
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Folder


def answer(cohort: Folder) -> Answer:
    """Say who was pooled, and how many parcels or channels they share."""
    summary = cohort.summary
    people = counted(summary["n_participants"], "person")
    if "n_parcels" in summary:
        shared = counted(summary["n_parcels"], "parcel")
    else:
        shared = counted(len(summary["channels"]), "channel")
    return Answer(
        f"This cohort pools {people} from {listing(summary['members'])}.",
        f"It holds the {shared} that all of these cohorts have. Each cohort's own report shows the "
        "quality of its data, and its exclusions by class.",
    )


def content(cohort: Folder) -> dict[str, Any]:
    """Add nothing: the page is made from the summary alone."""
    return {}
