"""The page that shows an fMRI cohort's quality."""

from typing import Any

from neurotrait.errors import counted
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.fmri import cohort_figures as figures
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Folder


def answer(cohort: Folder) -> Answer:
    """Say how many people are ready, left out, and worth a look."""
    summary = cohort.summary
    n_outliers = int(cohort.table("quality")["outlier"].count())
    return Answer(
        f"Connectomes of {counted(summary['n_parcels'], 'parcel')} are ready for "
        f"{counted(summary['n_participants'], 'person')}.",
        f"Left out: {summary['n_excluded']:,} (people or files). "
        f"Kept, but far from the rest and worth a look: {counted(n_outliers, 'person')}.",
    )


def content(cohort: Folder) -> dict[str, Any]:
    """Return the variables of fmri/cohort.html."""
    people = cohort.table("quality")
    parcels = cohort.parcels
    mean_connectome = cohort.array("mean_connectome")
    has_motion = people["mean_fd"].notna().any()
    variables = {
        "people": people,
        "has_motion": has_motion,
        "outliers": people.dropna(subset="outlier"),
        "dead_parcels": parcels[parcels["n_dead"] > 0].sort_values("n_dead", ascending=False),
        "coverage_figure": picture(figures.draw_coverage, parcels, people, size=(9, 3)),
        "connectome_figure": picture(figures.draw_connectome, mean_connectome, size=(5.8, 4.6)),
    }
    if has_motion:
        variables["motion_figure"] = picture(figures.draw_motion, people, size=(9, 3))
    if len(people) > 2:
        variables["spread_figure"] = picture(figures.draw_spread, people, size=(9, 3.2))
    return variables
