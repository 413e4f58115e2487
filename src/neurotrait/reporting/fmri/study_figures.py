"""The figures of an fMRI study's scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurotrait.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    draw_intervals,
    horizontal_line,
    legend_above,
    percent_axis,
    whole_number_axis,
)
from neurotrait.reporting.labels import short_labels
from neurotrait.reporting.words import measure_title
from neurotrait.study.targets import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUGH_NUMBER_OF_BINS = 40


def draw_parcels(
    figure: Figure, parcels: pd.DataFrame, threshold: float | None, target: Target
) -> None:
    """Draw each parcel's score with its interval. A study without permutations has no threshold."""
    axes = figure.subplots()

    def draw_dots(rows: pd.DataFrame, label: str, face: str, edge: str, marker: str = "o") -> None:
        if len(rows):
            axes.scatter(
                rows["parcel"],
                rows[target.measure],
                s=20,
                marker=marker,
                facecolors=face,
                edgecolors=edge,
                label=label,
            )

    intervals = parcels["parcel"], parcels["ci_low"], parcels["ci_high"]
    axes.vlines(*intervals, colors=GREY, alpha=0.3, linewidth=0.7, zorder=0)
    horizontal_line(axes, target.chance, label=f"{target.chance:.0%}")
    if threshold is not None:
        axes.axhline(threshold, color=ORANGE, linestyle="--", label=f"threshold ({threshold:.1%})")
    label_of_others = "parcel" if threshold is None else "not significant"
    draw_dots(parcels[parcels["found"]], "significant", face=BLUE, edge=BLUE)
    draw_dots(parcels[parcels["confounded"]], "confounded", face="none", edge=ORANGE, marker="X")
    draw_dots(parcels[~parcels["significant"]], label_of_others, face="none", edge=GREY)
    whole_number_axis(axes.xaxis, "Parcel")
    percent_axis(axes.yaxis, measure_title(target))
    legend_above(figure, columns=5)


def draw_against_null(
    figure: Figure, observed: pd.Series, null: pd.Series, threshold: float | None, target: Target
) -> None:
    """Draw histograms of the parcels' scores, and of the best score in each permutation."""
    axes = figure.subplots()
    bins = _bin_edges(np.concatenate([observed, null]))
    axes.hist(
        null,
        bins,
        weights=_equal_shares(null),
        label="best parcel of each permutation",
        color=GREY,
        alpha=0.6,
    )
    axes.hist(
        observed,
        bins,
        weights=_equal_shares(observed),
        label="parcels, true labels",
        color=BLUE,
        histtype="step",
        linewidth=1.8,
    )
    if threshold is not None:
        axes.axvline(threshold, color=ORANGE, linestyle="--", label="threshold")
    percent_axis(axes.xaxis, measure_title(target))
    percent_axis(axes.yaxis, "Share")
    legend_above(figure, columns=3)


def draw_networks(
    figure: Figure, networks: pd.DataFrame, parcels: pd.DataFrame, target: Target
) -> None:
    """Draw each network's mean score with its interval, and its parcels' scores just below."""
    axes = figure.subplots()
    rows = pd.Index(networks["network"]).get_indexer(parcels["network"])
    axes.scatter(parcels[target.measure], rows + 0.25, s=7, c=GREY, linewidths=0)
    scores = networks[target.measure]
    draw_intervals(axes, scores, networks["ci_low"], networks["ci_high"], target.chance)
    axes.set_yticks(range(len(networks)), short_labels(networks["network"], 30))
    percent_axis(axes.xaxis, measure_title(target))


def _bin_edges(scores: np.ndarray) -> list[float]:
    """Choose bins that each hold the same number of possible scores.

    Scores come in steps, and bins that hold unequal numbers of steps would look like structure.
    """
    values = np.unique(np.round(scores, 7))
    step = np.diff(values).min() if len(values) > 1 else 0.01
    steps_per_bin = max(1, round(np.ptp(values) / _ROUGH_NUMBER_OF_BINS / step))
    width = step * steps_per_bin
    return np.arange(values[0] - step / 2, values[-1] + width, width).tolist()


def _equal_shares(scores: pd.Series) -> np.ndarray:
    """Return the weights that make a histogram's bars sum to one."""
    return np.full(len(scores), 1 / len(scores))
