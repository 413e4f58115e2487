"""The words and figure of a search over networks and their settings."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import counted, shorten
from neurotrait.reporting.drawing import BLUE, GREY, ORANGE, percent_axis, picture
from neurotrait.storage.folders import Study

TEMPLATE = "eeg_search.html"


def answer(study: Study) -> tuple[str, str]:
    summary, best = study.summary, study.summary["best"]
    options = [
        f"--{name.replace('_', '-')} {best[name]:.3g}"
        for name in ("learning_rate", "weight_decay", "dropout")
    ]
    options = [f"--model {best['model']}", *options, *["--augment"] * best["augment"]]
    used = study.manifest["options"]
    options += [
        f"--{name.replace('_', '-')} {used[name]}"
        for name in ("epochs", "batch_size", "train_size", "groups")
        if used[name]
    ]
    if not summary["own_test_set"]:
        options.append("--participants <this folder>/split.tsv")
    trials = counted(study.manifest["options"]["trials"], "trial")
    seen, unseen = (counted(summary[key], "person") for key in ("n_validation", "n_untouched"))
    return (
        f"Of {trials}, one with {best['model']} did best.",
        f"Its balanced accuracy of {summary['balanced_accuracy']:.1%} on {seen} set aside for "
        f"validation is optimistic, as it was chosen for it. To score it on the {unseen} whom the "
        f"search never saw, run eeg study on this sample with: {' '.join(options)}",
    )


def content(study: Study) -> dict[str, Any]:
    trials = study.table("trials")
    return {
        "trials": trials,
        "models": study.table("models"),
        "search": picture(_trials, trials, size=(9, 3.4)),
    }


def _trials(figure: Any, trials: pd.DataFrame) -> None:
    by_model, by_rate = figure.subplots(1, 2, sharey=True)
    places, models = pd.factorize(trials["model"])
    scores = trials["balanced_accuracy"]
    by_model.boxplot(
        [scores[places == place] for place in range(len(models))],
        positions=range(len(models)),
        tick_labels=[shorten(name, 16) for name in models],
        showfliers=False,
        widths=0.5,
        medianprops={"color": "black"},
        **{f"{part}props": {"color": GREY} for part in ("box", "whisker", "cap")},
    )
    jittered = places + np.random.default_rng(0).uniform(-0.15, 0.15, len(places))
    for augment, colour, marker, label in (
        (False, BLUE, "o", "no augmentation"),
        (True, ORANGE, "^", "augmentation"),
    ):
        own = trials["augment"] == augment
        by_model.scatter(
            jittered[own], scores[own], 18, colour, marker=marker, label=label, zorder=3
        )
        by_rate.scatter(trials["learning_rate"][own], scores[own], 18, colour, marker=marker)
    by_rate.set(xscale="log", xlabel="Learning rate", xlim=(8e-5, 1.2e-2))
    by_rate.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    for axes in (by_model, by_rate):
        axes.axhline(0.5, color="black", linewidth=0.8)
    percent_axis(by_model.yaxis, "Validation balanced accuracy")
    figure.legend(loc="outside upper center", ncols=2)
