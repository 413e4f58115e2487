"""The page that shows an fMRI cohort's quality."""

from typing import Any

import pandas as pd

from neurotrait.errors import counted
from neurotrait.fmri.preparing.table_motion import motion_by_id
from neurotrait.reporting import cohort_tables
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.fmri import cohort_figures as figures
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Folder
from neurotrait.tables.ids import ID


def answer(cohort: Folder) -> Answer:
    """Say how many people are ready, left out, and flagged."""
    summary = cohort.summary
    return Answer(
        f"Connectomes of {counted(summary['n_parcels'], 'parcel')} are ready for "
        f"{counted(summary['n_participants'], 'person')}.",
        cohort_tables.losses_and_flags(cohort, cohort.table("quality")["outlier"], "person"),
    )


def content(cohort: Folder) -> dict[str, Any]:
    """Return the variables of fmri/cohort.html."""
    participants = cohort.people.set_index(ID, drop=False)
    people = cohort.table("quality").set_index(ID, drop=False)
    n_measured = people["mean_fd"].count()
    table_motion = _motion_in_table(participants, has_measured=n_measured > 0)
    people["mean_fd"] = people["mean_fd"].fillna(table_motion)
    parcels = cohort.parcels
    mean_connectome = cohort.array("mean_connectome")
    has_motion = people["mean_fd"].notna().any()
    variables = {
        "people": people,
        "has_motion": has_motion,
        "n_from_table": people["mean_fd"].count() - n_measured,
        "motion_column": table_motion.name,
        "sites": _by_site(participants, people),
        **cohort_tables.exclusions(cohort),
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


def _motion_in_table(participants: pd.DataFrame, *, has_measured: bool) -> pd.Series:
    """Return the motion that the user's table gives, and not the column that `prepare` added."""
    if has_measured:
        added = "mean_fd_measured" if "mean_fd_measured" in participants else "mean_fd"
        participants = participants.drop(columns=added, errors="ignore")
    return motion_by_id(participants)


def _by_site(participants: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame | None:
    medians = {name: (name, "median") for name in ("mean_fd", "n_volumes", "mean_z", "typicality")}
    return cohort_tables.by_site(
        participants,
        people,
        n=(ID, "size"),
        n_flagged=("outlier", "count"),
        coverage=("coverage", "mean"),
        **medians,
    )
