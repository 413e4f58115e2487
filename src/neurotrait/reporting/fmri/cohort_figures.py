"""The figures of an fMRI cohort's quality."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurotrait.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    legend_above,
    percent_axis,
    whole_number_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DOTS = 2000
"""More dots than this become one image, since a browser slows down with each of them."""


def draw_motion(figure: Figure, people: pd.DataFrame) -> None:
    """Draw a histogram of head motion, and mean connectivity against motion."""
    histogram, against_motion = figure.subplots(1, 2)
    label = "Mean framewise displacement (mm)"
    histogram.hist(people["mean_fd"].dropna(), bins=25, color=BLUE)
    histogram.set_xlabel(label)
    whole_number_axis(histogram.yaxis, "People")
    against_motion.scatter(people["mean_fd"], people["mean_z"], s=12, color=BLUE, alpha=0.6)
    against_motion.set(xlabel=label, ylabel="Mean connectivity (z)")
    _rasterise_crowds(figure)


def draw_coverage(figure: Figure, parcels: pd.DataFrame, people: pd.DataFrame) -> None:
    """Draw the mean coverage of each parcel, and of each person."""

    def draw_in_order(axes: Axes, coverage: pd.Series, label: str) -> None:
        axes.scatter(1 + np.arange(len(coverage)), coverage, s=9, color=BLUE, clip_on=False)
        whole_number_axis(axes.xaxis, label)

    by_parcel, by_person = figure.subplots(1, 2, sharey=True)
    draw_in_order(by_parcel, parcels["coverage"], "Parcels, in atlas order")
    draw_in_order(by_person, people["coverage"].sort_values(), "People, from the least covered")
    least = min(parcels["coverage"].min(), people["coverage"].min(), 0.9)
    by_parcel.set_ylim(max(0, least - 0.05), 1.01)
    percent_axis(by_parcel.yaxis, "Mean coverage")
    _rasterise_crowds(figure)


def draw_connectome(figure: Figure, connectome: np.ndarray) -> None:
    """Draw a connectome (parcels, parcels), with missing connections in grey."""
    axes = figure.subplots()
    limit = max(float(np.nanpercentile(np.abs(connectome), 99)), 1e-3)
    far_edge = len(connectome) + 0.5
    image = axes.imshow(
        connectome,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        extent=(0.5, far_edge, far_edge, 0.5),  # parcels are counted from 1
        interpolation="none",
        aspect="auto",
    )
    axes.set_facecolor(GREY)
    for axis in (axes.xaxis, axes.yaxis):
        whole_number_axis(axis, "Parcels, in atlas order")
    figure.colorbar(image, label="Fisher z", extend="both")


def draw_spread(figure: Figure, people: pd.DataFrame) -> None:
    """Draw each person's similarity to the others against their mean connectivity."""
    axes = figure.subplots()

    def draw_people(rows: pd.DataFrame, colour: str, marker: str, label: str) -> None:
        if len(rows):
            axes.scatter(
                rows["mean_z"], rows["typicality"], s=14, c=colour, marker=marker, label=label
            )

    is_outlier = people["outlier"].notna()
    draw_people(people[~is_outlier], BLUE, "o", "not flagged")
    draw_people(people[is_outlier], ORANGE, "^", "flagged")
    axes.set(xlabel="Mean connectivity (z)", ylabel="Similarity to the others (r)")
    legend_above(figure, columns=2)
    _rasterise_crowds(figure)


def _rasterise_crowds(figure: Figure) -> None:
    """Draw each set of very many dots as one image."""
    for axes in figure.axes:
        for dots in axes.collections:
            n_dots = len(np.asarray(dots.get_offsets()))
            dots.set_rasterized(n_dots > _MOST_DOTS)
