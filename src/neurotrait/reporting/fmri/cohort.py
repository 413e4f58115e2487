"""The words and figures of an fMRI cohort's quality page."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting.drawing import BLUE, GREY, ORANGE, percent_axis, picture, whole_numbers
from neurotrait.storage.folders import Cohort

TEMPLATE = "fmri_cohort.html"
_MOST_PEOPLE = 2000
"""Beyond this many, a table is cut short and a figure's dots become one image."""


def answer(cohort: Cohort) -> tuple[str, str]:
    summary, flagged = cohort.summary, int(cohort.table("quality")["outlier"].count())
    return (
        f"Connectomes of {counted(summary['n_parcels'], 'parcel')} are ready for "
        f"{counted(summary['n_participants'], 'person')}.",
        f"Left out: {summary['n_excluded']:,} (people or files). "
        f"Kept, but far from the rest and worth a look: {counted(flagged, 'person')}.",
    )


def content(cohort: Cohort) -> dict[str, Any]:
    people, parcels = cohort.table("quality"), cohort.parcels
    moved = people["mean_fd"].notna().any()
    return {
        "people": people,
        "most_people": _MOST_PEOPLE,
        "outliers": people.dropna(subset="outlier"),
        "parcels": parcels[parcels["n_dead"] > 0].sort_values("n_dead", ascending=False),
        "motion": moved and picture(_motion, people, size=(9, 3)),
        "coverage": picture(_coverage, parcels, people, size=(9, 3)),
        "connectome": picture(_connectome, cohort.array("mean_connectome"), size=(5.8, 4.6)),
        "spread": len(people) > 2 and picture(_spread, people, size=(9, 3.2)),
    }


def _motion(figure: Any, people: pd.DataFrame) -> None:
    counts, against = figure.subplots(1, 2)
    label = "Mean framewise displacement (mm)"
    counts.hist(people["mean_fd"].dropna(), bins=25, color=BLUE)
    counts.set_xlabel(label)
    whole_numbers(counts.yaxis, "People")
    against.scatter(people["mean_fd"], people["mean_z"], s=12, color=BLUE, alpha=0.6)
    against.set(xlabel=label, ylabel="Mean connectivity (z)")
    _flatten_crowds(figure)


def _coverage(figure: Any, parcels: pd.DataFrame, people: pd.DataFrame) -> None:
    by_parcel, by_person = figure.subplots(1, 2, sharey=True)
    for axes, values, label in (
        (by_parcel, parcels["coverage"], "Parcels, in atlas order"),
        (by_person, people["coverage"].sort_values(), "People, from the least covered"),
    ):
        axes.scatter(1 + np.arange(len(values)), values, s=9, color=BLUE, clip_on=False)
        whole_numbers(axes.xaxis, label)
    least = min(parcels["coverage"].min(), people["coverage"].min(), 0.9)
    by_parcel.set_ylim(max(0, least - 0.05), 1.01)
    percent_axis(by_parcel.yaxis, "Mean coverage")
    _flatten_crowds(figure)


def _connectome(figure: Any, mean: np.ndarray) -> None:
    axes, size = figure.subplots(), len(mean)
    limit = max(float(np.nanpercentile(np.abs(mean), 99)), 1e-3)
    extent = (0.5, size + 0.5, size + 0.5, 0.5)
    image = axes.imshow(
        mean, "RdBu_r", vmin=-limit, vmax=limit, extent=extent, interpolation="none", aspect="auto"
    )
    axes.set_facecolor(GREY)
    for axis in (axes.xaxis, axes.yaxis):
        whole_numbers(axis, "Parcels, in atlas order")
    figure.colorbar(image, label="Fisher z", extend="both")


def _spread(figure: Any, people: pd.DataFrame) -> None:
    axes, flagged = figure.subplots(), people["outlier"].notna()
    for rows, colour, marker, label in (
        (~flagged, BLUE, "o", "person"),
        (flagged, ORANGE, "^", "outlier"),
    ):
        if rows.any():
            own = people[rows]
            axes.scatter(own["mean_z"], own["typicality"], 14, colour, marker=marker, label=label)
    axes.set(xlabel="Mean connectivity (z)", ylabel="Likeness to the others (r)")
    figure.legend(loc="outside upper center", ncols=2)
    _flatten_crowds(figure)


def _flatten_crowds(figure: Any) -> None:
    """Draw thousands of dots as one image, since a browser slows down with each of them."""
    for axes in figure.axes:
        for dots in axes.collections:
            dots.set_rasterized(len(dots.get_offsets()) > _MOST_PEOPLE)
