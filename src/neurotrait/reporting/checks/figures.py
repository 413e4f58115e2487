"""The figures of the checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from neurotrait.reporting.checks.models import ModelRow, ModelTable
from neurotrait.reporting.checks.subgroups import Measure, measures_of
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
from neurotrait.reporting.labels import subgroup_labels
from neurotrait.reporting.words import capitalised, measure_name
from neurotrait.study.targets import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The main result is blue, and the baseline orange. Other models are grey.
_MODEL_COLOURS = {"parcel_mean": BLUE, "network": BLUE, "audited": BLUE, "confounds_only": ORANGE}


def draw_models(figure: Figure, table: ModelTable, target: Target) -> None:
    """Draw each model's score with its interval, and label those that are no finding."""
    axes = figure.subplots()
    colours = [_MODEL_COLOURS.get(row.name, GREY) for row in table.rows]
    models = pd.DataFrame([row.scores for row in table.rows])
    scores = models[target.measure]
    draw_intervals(axes, scores, models["ci_low"], models["ci_high"], target.chance, colours)
    axes.set_yticks(range(len(models)), [_model_label(row) for row in table.rows])
    percent_axis(axes.xaxis, f"Held-out {measure_name(target)}")


def _model_label(row: ModelRow) -> str:
    if row.obstacle:
        return f"{row.title} (inconclusive)"
    if row.confounded_by:
        return f"{row.title} (confounded)"
    return row.title


def draw_subgroups(figure: Figure, subgroups: pd.DataFrame, target: Target) -> None:
    """Draw each subgroup's scores with their intervals, in a panel for each measure."""
    measures = _measures_to_draw(subgroups, target)
    panels = figure.subplots(1, len(measures), sharex=True, sharey=True, squeeze=False).ravel()
    for axes, measure in zip(panels, measures, strict=True):
        draw_intervals(
            axes,
            subgroups[measure.column],
            subgroups[f"{measure.prefix}ci_low"],
            subgroups[f"{measure.prefix}ci_high"],
            target.chance,
        )
        percent_axis(axes.xaxis, capitalised(measure.title))
        axes.locator_params("x", nbins=3)
        axes.tick_params("x", labelsize=8)
    names = subgroup_labels(subgroups, 32)
    labels = [f"{name} ({n})" for name, n in zip(names, subgroups["n"], strict=True)]
    panels[0].set_yticks(range(len(subgroups)), labels, fontsize=8, linespacing=0.95)


def draw_sample_sizes(
    figure: Figure, sample_sizes: pd.DataFrame, titles: dict[str, str], target: Target
) -> None:
    """Draw each model's score against the number of people it was trained on."""
    axes = figure.subplots()
    for index, (model, curve) in enumerate(sample_sizes.groupby("model", sort=False)):
        scores = curve[target.measure]
        axes.errorbar(
            curve["n_training"] * 1.03**index,  # so that the bars do not hide each other
            scores,
            yerr=[scores - curve["ci_low"], curve["ci_high"] - scores],
            color=SERIES[index].colour,
            marker=SERIES[index].marker,
            capsize=2,
            label=titles[model],
        )
    horizontal_line(axes, target.chance)
    axes.set_xscale("log")
    axes.minorticks_off()
    sizes = sample_sizes["n_training"].unique()
    axes.set_xticks(sizes, [str(size) for size in sizes])
    axes.set_xlabel("People trained on")
    percent_axis(axes.yaxis, f"Held-out {measure_name(target)}")
    legend_above(figure, columns=3)


def _measures_to_draw(subgroups: pd.DataFrame, target: Target) -> list[Measure]:
    """Return the measures that any subgroup has an interval in, or else the main one alone."""
    measures = measures_of(target)
    known = [measure for measure in measures if subgroups[f"{measure.prefix}ci_low"].count()]
    return known or measures[:1]
