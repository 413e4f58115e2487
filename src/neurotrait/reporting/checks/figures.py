"""The figures of the checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from neurotrait.errors import shorten
from neurotrait.reporting.checks.subgroups import BALANCED_ACCURACY, MEASURES, Measure
from neurotrait.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    SERIES,
    draw_intervals,
    horizontal_line,
    legend_above,
    percent_axis,
)
from neurotrait.reporting.words import CHANCE, capitalised, model_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The main result is blue, and the baseline orange. Other models are grey.
_MODEL_COLOURS = {"parcel_mean": BLUE, "network": BLUE, "audited": BLUE, "confounds_only": ORANGE}


def draw_models(figure: Figure, models: pd.DataFrame) -> None:
    """Draw each model's balanced accuracy with its interval."""
    axes = figure.subplots()
    colours = [_MODEL_COLOURS.get(model, GREY) for model in models["model"]]
    draw_intervals(axes, models["balanced_accuracy"], models["ci_low"], models["ci_high"], colours)
    axes.set_yticks(range(len(models)), [model_title(model) for model in models["model"]])
    percent_axis(axes.xaxis, "Held-out balanced accuracy")


def draw_subgroups(figure: Figure, subgroups: pd.DataFrame) -> None:
    """Draw each subgroup's scores with their intervals, in a panel for each measure."""
    measures = [measure for measure in MEASURES if _has_intervals(subgroups, measure)]
    if not measures:
        measures = [BALANCED_ACCURACY]
    panels = figure.subplots(1, len(measures), sharex=True, sharey=True, squeeze=False).ravel()
    for axes, measure in zip(panels, measures, strict=True):
        draw_intervals(
            axes,
            subgroups[measure.column],
            subgroups[f"{measure.prefix}ci_low"],
            subgroups[f"{measure.prefix}ci_high"],
        )
        percent_axis(axes.xaxis, capitalised(measure.title))
        axes.locator_params("x", nbins=4)
    labels = [
        f"{shorten(row.by, 14)}: {shorten(row.level, 20)} ({row.n})"
        for row in subgroups.itertuples()
    ]
    panels[0].set_yticks(range(len(subgroups)), labels)


def draw_sample_sizes(figure: Figure, sample_sizes: pd.DataFrame) -> None:
    """Draw each model's balanced accuracy against the number of people it was trained on."""
    axes = figure.subplots()
    for index, (model, curve) in enumerate(sample_sizes.groupby("model", sort=False)):
        scores = curve["balanced_accuracy"]
        axes.errorbar(
            curve["n_training"] * 1.03**index,  # so that the bars do not hide each other
            scores,
            yerr=[scores - curve["ci_low"], curve["ci_high"] - scores],
            color=SERIES[index].colour,
            marker=SERIES[index].marker,
            capsize=2,
            label=model_title(model),
        )
    horizontal_line(axes, CHANCE)
    axes.set_xscale("log")
    axes.minorticks_off()
    sizes = sample_sizes["n_training"].unique()
    axes.set_xticks(sizes, [str(size) for size in sizes])
    axes.set_xlabel("People trained on")
    percent_axis(axes.yaxis, "Held-out balanced accuracy")
    legend_above(figure, columns=3)


def _has_intervals(subgroups: pd.DataFrame, measure: Measure) -> bool:
    column = f"{measure.prefix}ci_low"
    return column in subgroups and subgroups[column].notna().any()
