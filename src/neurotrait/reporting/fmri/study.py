"""The words and figures of an fMRI study."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import counted, shorten
from neurotrait.reporting.checks import intervals
from neurotrait.reporting.drawing import BLUE, GREY, ORANGE, percent_axis, picture, whole_numbers
from neurotrait.reporting.fmri import checks as fmri_checks
from neurotrait.reporting.words import chance, trait
from neurotrait.storage.folders import Study

TEMPLATE = "fmri.html"


def answer(study: Study) -> tuple[str, str]:
    summary, best = study.summary, _ranked(study).iloc[0]
    parcels, found = counted(summary["n_parcels"], "parcel"), summary["n_significant"]
    name = "" if best["name"] == str(best["parcel"]) else f" ({best['name']})"
    evidence = (
        f"In {counted(summary['n_participants'], 'person')}, held-out balanced accuracy averages "
        f"{summary['balanced_accuracy']:.1%} over {parcels}, {chance(summary)}. The highest is "
        f"{best['balanced_accuracy']:.1%}, in parcel {best['parcel']}{name}."
    )
    transfer = "".join(
        f" In the test cohort {own['name']} ({counted(own['n_participants'], 'person')}) the "
        f"mean is {own['balanced_accuracy']:.1%}"
        + ("." if found is None else f", and {own['n_significant']} of {own['n_parcels']} count.")
        for own in summary["tests"]
    )
    if found is None:
        return (
            f"{trait(summary)} was not tested against chance.",
            f"{evidence}{transfer} A verdict needs 19 permutations; 999 make it stable.",
        )
    if summary["threshold"] >= 1:
        return (
            f"{trait(summary)} could not be tested in so small a sample.",
            f"{evidence}{transfer} Permuted labels also reach 100%, so no parcel can count.",
        )
    evidence += (
        f" A parcel counts if it exceeds {summary['threshold']:.1%}, which the best of all parcels "
        f"does in at most 5% of {counted(summary['n_permutations'], 'permutation')} of the labels."
    ) + transfer
    if found:
        return f"{trait(summary)} is detectable in {found:,} of {parcels}.", evidence
    return (
        f"{trait(summary)} was not detected in any of {parcels}.",
        f"{evidence} A small effect can go undetected in a sample of this size.",
    )


def content(study: Study) -> dict[str, Any]:
    summary, parcels = study.summary, _ranked(study)
    null, limit = study.table("null")["max_balanced_accuracy"], summary["threshold"]
    significant = parcels["p_fwe"] <= summary["alpha"]
    arms = [{**summary, "title": "Cross-validation", "suffix": ""}]
    arms += [
        {**own, "title": f"Test: {own['name']}", "suffix": f"_{own['name']}"}
        for own in summary["tests"]
    ]
    return {
        "arms": arms,
        "whole": study.table("models").set_index("model").to_dict("index").get("whole_brain"),
        "parcels": parcels.assign(significant=significant),
        "by_parcel": picture(_by_parcel, parcels, significant, limit, size=(9, 3.8)),
        "against_null": len(null) and picture(_against_null, parcels, null, limit, size=(9, 3)),
        **_networks(study, parcels),
        **({"reliability": study.table("reliability")} if study.has("reliability.tsv") else {}),
        **_brain(study, parcels, arms),
        **fmri_checks.content(study, parcels),
    }


def _networks(study: Study, parcels: pd.DataFrame) -> dict[str, Any]:
    if not study.has("networks.tsv"):
        return {}
    table = study.table("networks").sort_values("balanced_accuracy", ascending=False)
    height = 0.9 + 0.32 * len(table)
    return {
        "networks": table,
        "networks_figure": picture(_by_network, table, parcels, size=(9, height)),
    }


def _by_network(figure: Any, table: pd.DataFrame, parcels: pd.DataFrame) -> None:
    axes = figure.subplots()
    rows = pd.Index(table["network"]).get_indexer(parcels["network"])
    axes.scatter(parcels["balanced_accuracy"], rows + 0.25, 7, GREY, linewidths=0)
    intervals(axes, table, "balanced_accuracy")
    axes.set_yticks(range(len(table)), [shorten(name, 30) for name in table["network"]])
    percent_axis(axes.xaxis, "Balanced accuracy")


def _brain(study: Study, parcels: pd.DataFrame, arms: list[dict[str, Any]]) -> dict[str, Any]:
    # The pictures show an adult brain, on which another template's parcels would be misplaced.
    is_adult = study.summary["cohort_summary"].get("adult_template", True)
    if not (is_adult and study.file("atlas.nii.gz").exists()):
        return {}
    from neurotrait.reporting.fmri import brain

    placed = brain.place(study.file("atlas.nii.gz"), parcels["parcel"])
    if placed is None:
        return {}
    maps = {
        arm["title"]: pd.DataFrame(
            {
                "score": parcels[f"balanced_accuracy{arm['suffix']}"],
                "significant": parcels[f"p_fwe{arm['suffix']}"] <= study.summary["alpha"],
            }
        )
        for arm in arms
    }
    scores = pd.concat(maps.values())["score"]
    limits = (min(0.5, float(scores.min())), max(0.55, float(scores.max())))
    pictures = [
        picture(brain.draw, placed, {name: own}, limits, size=(9, 4.7))
        for name, own in maps.items()
    ]
    # Each picture that has a name of its own is also written to the folder figures.
    names = (f"brain_maps{arm['suffix']}_figure" for arm in arms)
    return {
        **dict(zip(names, pictures, strict=True)),
        "brain_maps": pictures,
        "viewer": brain.for_viewer(placed, parcels, maps, limits),
    }


def _ranked(study: Study) -> pd.DataFrame:
    parcels = study.parcels.dropna(subset="balanced_accuracy")
    return parcels.sort_values("balanced_accuracy", ascending=False, kind="stable")


def _by_parcel(
    figure: Any, parcels: pd.DataFrame, significant: pd.Series, limit: float | None
) -> None:
    axes = figure.subplots()
    axes.axhline(0.5, color="black", linewidth=0.8, label="50%")
    if limit is not None:
        axes.axhline(limit, color=ORANGE, linestyle="--", label=f"threshold ({limit:.1%})")
    others = "parcel" if limit is None else "not significant"
    for rows, label, face in ((significant, "significant", BLUE), (~significant, others, "none")):
        if rows.any():
            chosen = parcels[rows]
            axes.scatter(
                chosen["parcel"],
                chosen["balanced_accuracy"],
                s=20,
                facecolors=face,
                edgecolors=GREY if face == "none" else face,
                label=label,
            )
    whole_numbers(axes.xaxis, "Parcel")
    percent_axis(axes.yaxis, "Balanced accuracy")
    figure.legend(loc="outside upper center", ncols=4)


def _against_null(figure: Any, parcels: pd.DataFrame, null: pd.Series, limit: float | None) -> None:
    axes = figure.subplots()
    observed = parcels["balanced_accuracy"]
    # Scores come in steps; bins that hold unequal numbers of steps would look like structure.
    values = np.unique(np.round([*observed, *null], 7))
    step = np.diff(values).min() if len(values) > 1 else 0.01
    width = step * max(1, round(np.ptp(values) / 40 / step))
    bins = np.arange(values[0] - step / 2, values[-1] + width, width)
    for scores, label, style in (
        (null, "best parcel of each permutation", {"color": GREY, "alpha": 0.6}),
        (observed, "parcels, true labels", {"color": BLUE, "histtype": "step", "linewidth": 1.8}),
    ):
        axes.hist(scores, bins, weights=np.full(len(scores), 1 / len(scores)), label=label, **style)
    if limit is not None:
        axes.axvline(limit, color=ORANGE, linestyle="--", label="threshold")
    percent_axis(axes.xaxis, "Balanced accuracy")
    percent_axis(axes.yaxis, "Share")
    figure.legend(loc="outside upper center", ncols=3)
