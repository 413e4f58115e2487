"""The figures of an EEG study's scores and training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurotrait.eeg.summary import EegSummary
from neurotrait.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    horizontal_line,
    legend_above,
    percent_axis,
    whole_number_axis,
)
from neurotrait.reporting.labels import short_labels, subgroup_labels
from neurotrait.reporting.words import measure_name, measure_title
from neurotrait.study.targets import Target, stored_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_seeds(figure: Figure, seeds: pd.DataFrame, summary: EegSummary) -> None:
    """Draw each seed's score, over their mean and its interval."""
    axes = figure.subplots()
    target = stored_target(summary)
    scores = seeds[target.measure]
    low, high = summary.ci_low, summary.ci_high
    axes.axhspan(low, high, color=BLUE, alpha=0.12, linewidth=0, label="95% interval over people")
    axes.axhline(summary.balanced_accuracy, color=BLUE, linestyle="--", label="mean")
    horizontal_line(axes, target.chance, label="chance")
    axes.scatter(seeds["seed"], scores, color=BLUE, zorder=3, label="one seed")
    axes.set_xlim(seeds["seed"].min() - 0.5, seeds["seed"].max() + 0.5)
    axes.set_ylim(min(target.chance - 0.05, low - 0.03, scores.min() - 0.03), 1.02)
    whole_number_axis(axes.xaxis, "Seed")
    percent_axis(axes.yaxis, measure_title(target))
    legend_above(figure, columns=4)


def draw_training(figure: Figure, curves: pd.DataFrame, target: Target) -> None:
    """Draw loss and validation accuracy by epoch, and mark the epoch that each network kept."""

    def draw_curves(axes: Axes, column: str, colour: str, style: str, label: str | None) -> None:
        """Draw a thin line for each network, and a thick one for their mean."""
        by_network = curves.pivot(index="epoch", columns=["seed", "fold"], values=column)
        axes.plot(by_network.index, by_network.to_numpy(), color=colour, alpha=0.2, linewidth=0.7)
        axes.plot(by_network.mean(axis=1), style, color=colour, linewidth=2.2, label=label)
        whole_number_axis(axes.xaxis, "Epoch")

    validation_score = f"validation_{target.measure}"
    loss, accuracy = figure.subplots(1, 2)
    draw_curves(loss, "train_loss", GREY, "--", label="training")
    draw_curves(loss, "validation_loss", BLUE, "-", label="validation")
    draw_curves(accuracy, validation_score, BLUE, "-", label=None)
    kept = curves[curves["kept"]]
    accuracy.scatter(
        kept["epoch"],
        kept[validation_score],
        s=18,
        color=ORANGE,
        zorder=3,
        label="epoch kept",
    )
    horizontal_line(accuracy, target.chance)
    loss.set_ylabel("Class-weighted loss")
    loss.set_ylim(bottom=0)
    percent_axis(accuracy.yaxis, f"Validation {measure_name(target)}")
    legend_above(figure, columns=3)


def draw_confusion(figure: Figure, predictions: pd.DataFrame, summary: EegSummary) -> None:
    """Draw the confusion matrix, averaged over seeds. Each row's shares sum to one."""
    classes = [summary.positive, summary.negative]
    counts = pd.crosstab(predictions["truth"], predictions["predicted"])
    counts = counts.reindex(index=classes, columns=classes, fill_value=0)
    people = counts.to_numpy() / summary.n_seeds
    shares = people / people.sum(axis=1, keepdims=True)

    axes = figure.subplots()
    edges = [-0.5, 0.5, 1.5]
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        count = round(people[row, column], 1)
        text = f"{share:.0%}\n{count:g} {'person' if count == 1 else 'people'}"
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour)
    labels = short_labels(classes, 16)
    axes.set_xticks([0, 1], labels)
    axes.set_yticks([0, 1], labels)
    axes.set(xlabel="Predicted", ylabel="Recorded", ylim=(1.5, -0.5))
    axes.spines[:].set_visible(False)


def draw_subgroups(figure: Figure, cells: pd.DataFrame, summary: EegSummary) -> None:
    """Draw the size and the accuracy of each class in each subgroup, which is a row of `cells`."""
    sizes, scores = figure.subplots(1, 2, sharey=True)
    places = cells.groupby(["by", "level"], sort=False).ngroup().to_numpy()
    classes = [summary.positive, summary.negative]
    label_of_class = dict(zip(classes, short_labels(classes, 40), strict=True))

    def draw_class(name: str, shift: float, colour: str, hatch: str) -> None:
        in_class = (cells["class"] == name).to_numpy()
        rows = cells[in_class]
        y = places[in_class] + shift
        style = {"height": 0.38, "color": colour, "hatch": hatch, "edgecolor": "white"}
        sizes.barh(y, rows["n_in_sample"], label=label_of_class[name], **style)
        errors = rows["standard_error"].astype(float)
        scores.barh(y, rows["accuracy"], xerr=errors, capsize=2, **style)

    draw_class(summary.positive, shift=-0.2, colour=BLUE, hatch="")
    draw_class(summary.negative, shift=0.2, colour=ORANGE, hatch="//")
    labels = subgroup_labels(cells.drop_duplicates(["by", "level"]), 36)
    sizes.set_yticks(range(len(labels)), labels, fontsize=9)
    sizes.set_ylim(len(labels) - 0.5, -0.5)
    scores.set_xlim(0, 1.02)
    whole_number_axis(sizes.xaxis, "People in the sample")
    percent_axis(scores.xaxis, "Held-out people classified correctly")
    legend_above(figure, columns=2)
