"""The words and figures of an EEG study."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import counted, shorten
from neurotrait.reporting.drawing import BLUE, GREY, ORANGE, percent_axis, picture, whole_numbers
from neurotrait.reporting.eeg import checks as eeg_checks
from neurotrait.reporting.subgroups import shown
from neurotrait.reporting.words import chance, scored, trait
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.folders import Study

TEMPLATE = "eeg.html"


def answer(study: Study) -> tuple[str, str]:
    summary = study.summary
    people = counted(summary["n_tested"], "person")
    evidence = f"In {people}, held-out balanced accuracy is {scored(summary)}, {chance(summary)}."
    if summary["standard_error"] is not None:
        evidence += (
            f" Its standard error over {summary['n_seeds']} seeds is "
            f"{100 * summary['standard_error']:.1f} points, which reflects only the luck of "
            "training and splitting."
        )
    for own in summary["tests"]:
        evidence += (
            f" In the test cohort {own['name']} ({counted(own['n_tested'], 'person')}) it is "
            f"{scored(own)}."
        )
    if summary["ci_low"] > 0.5 and summary.get("p", 0) <= ALPHA:
        return f"{trait(summary)} is detectable from the EEG.", evidence
    if summary["ci_low"] > 0.5 or summary.get("p", 1) <= ALPHA:
        evidence += f" A detection needs both an interval above 50% and a p of {ALPHA} or less."
    return (
        f"{trait(summary)} was not detected from the EEG.",
        f"{evidence} A small effect can go undetected in a sample of this size.",
    )


def content(study: Study) -> dict[str, Any]:
    summary, every = study.summary, study.table("seeds")
    seeds, gradients = every.query("role == 'training'"), shown(study, "gradients")
    n_maps, subgroups = len(gradients.groupby(["by", "level"])), {}
    if study.manifest["options"]["by"] and len(cells := shown(study, "subgroup_classes")):
        subgroups = {"subgroup_classes": cells, "subgroup_gaps": shown(study, "subgroup_gaps")}
        subgroups["subgroups_figure"] = picture(eeg_checks.subgroups, cells, summary, size=(9, 3.4))
    return {
        **subgroups,
        "head_maps": picture(eeg_checks.head_maps, gradients, summary, size=(9, 1 + 1.7 * n_maps)),
        "strongest": gradients.loc[gradients.query("by == 'everyone'")["gradient"].abs().idxmax()],
        "seeds": seeds,
        "by_seed": picture(_by_seed, seeds, summary, size=(9, 3.2)),
        "curves": picture(_curves, study.table("learning_curves"), size=(9, 3.2)),
        "confusion": picture(
            _confusion, study.predictions.dropna(subset="fold"), summary, size=(4.4, 3.2)
        ),
    }


def _by_seed(figure: Any, seeds: pd.DataFrame, summary: dict[str, Any]) -> None:
    axes = figure.subplots()
    low, high = summary["ci_low"], summary["ci_high"]
    axes.axhspan(low, high, color=BLUE, alpha=0.12, linewidth=0, label="95% interval over people")
    axes.axhline(summary["balanced_accuracy"], color=BLUE, linestyle="--", label="mean")
    axes.axhline(0.5, color="black", linewidth=0.8, label="chance")
    axes.scatter(seeds["seed"], seeds["balanced_accuracy"], color=BLUE, zorder=3, label="one seed")
    axes.set_xlim(seeds["seed"].min() - 0.5, seeds["seed"].max() + 0.5)
    axes.set_ylim(min(0.45, low - 0.03, seeds["balanced_accuracy"].min() - 0.03), 1.02)
    whole_numbers(axes.xaxis, "Seed")
    percent_axis(axes.yaxis, "Balanced accuracy")
    figure.legend(loc="outside upper center", ncols=4)


def _curves(figure: Any, curves: pd.DataFrame) -> None:
    loss, accuracy = figure.subplots(1, 2)
    for axes, column, colour, style, label in (
        (loss, "train_loss", GREY, "--", "training"),
        (loss, "validation_loss", BLUE, "-", "validation"),
        (accuracy, "validation_balanced_accuracy", BLUE, "-", None),
    ):
        lines = curves.pivot(index="epoch", columns=["seed", "fold"], values=column)
        axes.plot(lines.index, lines.to_numpy(), color=colour, alpha=0.2, linewidth=0.7)
        axes.plot(lines.mean(axis=1), style, color=colour, linewidth=2.2, label=label)
        whole_numbers(axes.xaxis, "Epoch")
    kept = curves[curves["kept"]]
    accuracy.scatter(
        kept["epoch"],
        kept["validation_balanced_accuracy"],
        s=18,
        color=ORANGE,
        zorder=3,
        label="epoch kept",
    )
    accuracy.axhline(0.5, color="black", linewidth=0.8)
    loss.set_ylabel("Class-weighted loss")
    loss.set_ylim(bottom=0)
    percent_axis(accuracy.yaxis, "Validation balanced accuracy")
    figure.legend(loc="outside upper center", ncols=3)


def _confusion(figure: Any, predictions: pd.DataFrame, summary: dict[str, Any]) -> None:
    axes = figure.subplots()
    classes = [summary["positive"], summary["negative"]]
    counts = pd.crosstab(predictions["truth"], predictions["predicted"])
    people = counts.reindex(index=classes, columns=classes, fill_value=0).to_numpy()
    people = people / summary["n_seeds"]
    shares = people / people.sum(1, keepdims=True)
    axes.pcolormesh([-0.5, 0.5, 1.5], [-0.5, 0.5, 1.5], shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{share:.0%}\n{round(people[row, column], 1):g} people"
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour)
    names = [shorten(name, 16) for name in classes]
    axes.set_xticks([0, 1], names)
    axes.set_yticks([0, 1], names)
    axes.set(xlabel="Predicted", ylabel="Recorded", ylim=(1.5, -0.5))
    axes.spines[:].set_visible(False)
