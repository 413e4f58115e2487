"""The figure of a search's trials."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurotrait.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    horizontal_line,
    legend_above,
    percent_axis,
)
from neurotrait.reporting.labels import short_labels
from neurotrait.reporting.words import measure_name
from neurotrait.study.targets import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_JITTER_SEED = 0
"""Fixed, so that the same trials give the same figure."""


def draw_trials(figure: Figure, trials: pd.DataFrame, target: Target) -> None:
    """Draw each trial's score by its model, and against its learning rate."""
    by_model, by_rate = figure.subplots(1, 2, sharey=True)
    places, models = pd.factorize(trials["model"])
    scores = trials[target.measure]
    by_model.boxplot(
        [scores[trials["model"] == model] for model in models],
        positions=range(len(models)),
        tick_labels=short_labels(models, 16),
        showfliers=False,
        widths=0.5,
        medianprops={"color": "black"},
        boxprops={"color": GREY},
        whiskerprops={"color": GREY},
        capprops={"color": GREY},
    )
    jittered = places + np.random.default_rng(_JITTER_SEED).uniform(-0.15, 0.15, len(places))
    rates = trials["learning_rate"]

    def draw_dots(chosen: pd.Series, colour: str, marker: str, label: str) -> None:
        by_model.scatter(
            jittered[chosen], scores[chosen], s=18, c=colour, marker=marker, label=label, zorder=3
        )
        by_rate.scatter(rates[chosen], scores[chosen], s=18, c=colour, marker=marker)

    augmented = trials["augment"].astype(bool)
    draw_dots(~augmented, BLUE, "o", "no augmentation")
    draw_dots(augmented, ORANGE, "^", "augmentation")
    by_rate.set(xscale="log", xlabel="Learning rate", xlim=(8e-5, 1.2e-2))
    by_rate.xaxis.set_major_formatter(lambda rate, _: f"{rate:g}")
    for axes in (by_model, by_rate):
        horizontal_line(axes, target.chance)
    percent_axis(by_model.yaxis, f"Validation {measure_name(target)}")
    legend_above(figure, columns=2)
