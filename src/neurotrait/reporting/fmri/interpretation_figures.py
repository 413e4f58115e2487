"""The figures that look behind an fMRI study's scores."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurotrait.fmri.summary import FmriSummary, MatchedComparison
from neurotrait.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    SERIES,
    legend_above,
    percent_axis,
    vertical_line,
)
from neurotrait.reporting.labels import short_labels
from neurotrait.reporting.words import measure_title
from neurotrait.stats.comparisons import densities, overlap
from neurotrait.study.targets import stored_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FALSE_DISCOVERY_RATE = 0.05


def draw_overlap(
    figure: Figure, predictions: dict[str, pd.DataFrame], summary: FmriSummary
) -> None:
    """Draw the density of each class's scores, in a panel for each table of predictions."""
    panels = figure.subplots(1, len(predictions), squeeze=False).ravel()
    for axes, (title, rows) in zip(panels, predictions.items(), strict=True):
        positive = rows["score"][rows["truth"] == summary.positive].to_numpy()
        negative = rows["score"][rows["truth"] == summary.negative].to_numpy()
        grid, (positive_density, negative_density) = densities(positive, negative)
        lines = axes.plot(grid, positive_density, "-", color=BLUE)
        lines += axes.plot(grid, negative_density, "--", color=ORANGE)
        shared = np.minimum(positive_density, negative_density)
        axes.fill_between(grid, shared, color=GREY, alpha=0.35, linewidth=0)
        vertical_line(axes, 0)
        axes.set(xlabel="Held-out score", ylabel="Density", yticks=[], ylim=(0, None))
        axes.set_title(f"{title}: {overlap(positive, negative):.0%} overlap", fontsize=10)
    classes = short_labels([summary.positive, summary.negative], 30)
    figure.legend(lines, classes, loc="outside upper center", ncols=2)


def draw_stability(figure: Figure, parcels: pd.DataFrame, summary: FmriSummary) -> None:
    """Draw each parcel's score in each test cohort against its score in the training cohort."""
    target = stored_target(summary)
    held_out_by = "cross-validation" if summary.cross_validated else "predefined test set"
    axes = figure.subplots()
    confounded = []
    for test, look in zip(summary.tests, cycle(SERIES)):
        points = parcels[[target.measure, f"{target.measure}_{test.name}"]].to_numpy()
        is_confounded = (parcels["confounded"] | parcels[f"confounded_{test.name}"]).to_numpy()
        confounded += list(points[is_confounded])
        x, y = points[~is_confounded].T
        axes.scatter(x, y, s=14, c=look.colour, marker=look.marker, alpha=0.7, label=test.name)
    if confounded:
        x, y = np.transpose(confounded)
        axes.scatter(x, y, s=14, c=GREY, marker="x", label="confounded")
    axes.axline((target.chance, target.chance), slope=1, color=GREY, linewidth=0.8, label="equal")
    axes.set_aspect("equal", adjustable="datalim")
    percent_axis(axes.xaxis, f"{measure_title(target)}, {held_out_by}")
    percent_axis(axes.yaxis, f"{measure_title(target)}, test cohort")
    legend_above(figure, columns=3)


def draw_domains(figure: Figure, decoded: pd.DataFrame) -> None:
    """Draw forward and reverse inference, with a row for each domain and a dot for each parcel."""
    by_domain = decoded.groupby("domain")
    domains = by_domain["likelihood"].max().sort_values().index
    rows = domains.get_indexer(decoded["domain"])

    def draw_panel(axes: Axes, column: str, label: str) -> None:
        highest = by_domain[column].max()
        axes.barh(range(len(domains)), highest[domains], color=BLUE, alpha=0.25)
        axes.scatter(decoded[column], rows, s=16, c=BLUE)
        axes.set_xlabel(label)

    forward, reverse = figure.subplots(1, 2, sharey=True)
    draw_panel(forward, "likelihood", "Forward: likelihood ratio")
    draw_panel(reverse, "probability", "Reverse: P(domain | activation)")
    vertical_line(forward, 1)
    forward.set_yticks(range(len(domains)), short_labels(domains, 40))


def draw_volumes(figure: Figure, parcels: pd.DataFrame, summary: FmriSummary) -> None:
    """Draw each parcel's score against the classes' difference in its volume of grey matter."""
    target = stored_target(summary)
    signed, absolute = figure.subplots(1, 2, sharey=True)
    scores = parcels[target.measure]
    signed.scatter(parcels["difference"], scores, s=12, c=BLUE, alpha=0.7)
    absolute.scatter(parcels["difference"].abs(), scores, s=12, c=BLUE, alpha=0.7)
    classes = " minus ".join(short_labels([summary.positive, summary.negative], 16))
    signed.set_xlabel(f"Mean volume, {classes}")
    absolute.set_xlabel("Absolute difference in mean volume")
    percent_axis(signed.yaxis, measure_title(target))


def draw_matched(
    figure: Figure, parcels: pd.DataFrame, matched: MatchedComparison, chance: float
) -> None:
    """Compare a matched sample with random subsamples of its size, on average and by parcel."""
    means, by_parcel = figure.subplots(1, 2)
    _draw_matched_means(means, matched)
    _draw_matched_parcels(by_parcel, parcels, chance)
    figure.legend(loc="outside upper right", ncols=2)


def _draw_matched_means(axes: Axes, matched: MatchedComparison) -> None:
    def draw_column(place: int, scores: list[float], colour: str) -> None:
        half_width = 0.15 if len(scores) > 1 else 0
        offsets = np.linspace(-half_width, half_width, len(scores))
        axes.scatter(place + offsets, scores, s=24, c=colour)

    draw_column(0, [matched.full], BLUE)
    draw_column(1, matched.subsamples, GREY)
    draw_column(2, [matched.balanced_accuracy], ORANGE)
    axes.set_xticks([0, 1, 2], ["Full\nsample", "Random\nsubsamples", "Matched\nsample"])
    axes.set_xlim(-0.5, 2.5)
    percent_axis(axes.yaxis, f"Mean over {matched.over} parcels")


def _draw_matched_parcels(axes: Axes, parcels: pd.DataFrame, chance: float) -> None:
    def draw_dots(rows: pd.DataFrame, colour: str, marker: str, label: str) -> None:
        if len(rows):
            axes.scatter(
                rows["subsample_mean"], rows["matched"], s=16, c=colour, marker=marker, label=label
            )

    is_lower = parcels["p_lower_fdr"] < _FALSE_DISCOVERY_RATE
    draw_dots(parcels[~is_lower], BLUE, "o", "parcel")
    draw_dots(parcels[is_lower], ORANGE, "v", "lower when matched")
    axes.axline((chance, chance), slope=1, color=GREY, linewidth=0.8)
    percent_axis(axes.xaxis, "Random subsamples")
    percent_axis(axes.yaxis, "Matched sample")
