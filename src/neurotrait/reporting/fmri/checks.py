"""Figures that look behind an fMRI study's scores: stability, overlap, function and volume."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import shorten
from neurotrait.reporting.drawing import BLUE, GREY, ORANGE, SERIES, percent_axis, picture
from neurotrait.stats.comparisons import densities, overlap
from neurotrait.storage.folders import Study


def content(study: Study, parcels: pd.DataFrame) -> dict[str, Any]:
    """`parcels` is ranked, the best first."""
    summary, best = study.summary, parcels["parcel"].iloc[0]
    facts = summary.get("interpretation", {})
    scores = {
        "Whole brain": study.table("model_predictions")
        .dropna(subset="fold")
        .query("model == 'whole_brain'"),
        f"Best parcel ({best})": study.predictions.dropna(subset="fold").query(f"parcel == {best}"),
    }
    scores = {name: own for name, own in scores.items() if len(own)}
    top = study.table("top_parcels")
    found: dict[str, Any] = {
        "facts": facts,
        "top": top,
        "overlap": picture(_overlap, scores, summary, size=(9, 3)),
    }
    if names := [test["name"] for test in summary["tests"]]:
        found["stability"] = study.table("stability")
        found["stability_figure"] = picture(_stability, parcels, names, size=(6, 4.6))
    if "literature" in facts:
        decoded = study.table("decoding").query("significant").merge(top["parcel"])
        found["decoded"] = decoded.sort_values("likelihood", ascending=False)
        if len(decoded):
            height = 1.2 + 0.26 * decoded["domain"].nunique()
            found["domains"] = picture(_domains, decoded, size=(9, height))
    if "volumes" in facts:
        found["volume_correlations"] = study.table("volume_correlations")
        found["volume_figure"] = picture(
            _volumes, study.table("volume_parcels"), summary, size=(9, 3.2)
        )
    if "matched" in facts:
        found["matched_figure"] = picture(
            _matched, study.table("subsamples"), facts["matched"], size=(9, 3.6)
        )
    return found


def _overlap(figure: Any, scores: dict[str, pd.DataFrame], summary: dict[str, Any]) -> None:
    classes = [summary["positive"], summary["negative"]]
    for axes, (title, table) in zip(
        figure.subplots(1, len(scores), squeeze=False)[0], scores.items(), strict=True
    ):
        a, b = (table["score"][table["truth"] == name].to_numpy() for name in classes)
        grid, curves = densities(a, b)
        lines = [
            axes.plot(grid, curve, style, color=colour)[0]
            for curve, style, colour in zip(curves, ("-", "--"), (BLUE, ORANGE), strict=True)
        ]
        axes.fill_between(grid, curves.min(0), color=GREY, alpha=0.35, linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlabel="InMemory-out score", ylabel="Density", yticks=[], ylim=(0, None))
        axes.set_title(f"{title}: {overlap(a, b):.0%} overlap", fontsize=10)
    figure.legend(
        lines, [shorten(name, 30) for name in classes], loc="outside upper center", ncols=2
    )


def _stability(figure: Any, parcels: pd.DataFrame, names: list[str]) -> None:
    axes = figure.subplots()
    for name, (colour, marker) in zip(names, SERIES * len(names), strict=False):
        theirs = parcels[f"balanced_accuracy_{name}"]
        axes.scatter(
            parcels["balanced_accuracy"], theirs, 14, colour, marker=marker, alpha=0.7, label=name
        )
    axes.axline((0.5, 0.5), slope=1, color=GREY, linewidth=0.8, label="equal")
    axes.set_aspect("equal", adjustable="datalim")
    percent_axis(axes.xaxis, "Balanced accuracy, cross-validation")
    percent_axis(axes.yaxis, "Balanced accuracy, test cohort")
    figure.legend(loc="outside upper center", ncols=3)


def _domains(figure: Any, decoded: pd.DataFrame) -> None:
    order = list(decoded.groupby("domain")["likelihood"].max().sort_values().index)
    rows = decoded["domain"].map(order.index)
    forward, reverse = figure.subplots(1, 2, sharey=True)
    for axes, column, label in (
        (forward, "likelihood", "Forward: likelihood ratio"),
        (reverse, "probability", "Reverse: P(domain | activation)"),
    ):
        axes.barh(
            range(len(order)),
            decoded.groupby("domain")[column].max()[order],
            color=BLUE,
            alpha=0.25,
        )
        axes.scatter(decoded[column], rows, 16, BLUE)
        axes.set_xlabel(label)
    forward.axvline(1, color="black", linewidth=0.8)
    forward.set_yticks(range(len(order)), [shorten(name, 40) for name in order])


def _volumes(figure: Any, table: pd.DataFrame, summary: dict[str, Any]) -> None:
    signed, absolute = figure.subplots(1, 2, sharey=True)
    signed.scatter(table["difference"], table["balanced_accuracy"], 12, BLUE, alpha=0.7)
    absolute.scatter(table["difference"].abs(), table["balanced_accuracy"], 12, BLUE, alpha=0.7)
    classes = " minus ".join(shorten(summary[side], 16) for side in ("positive", "negative"))
    signed.set_xlabel(f"Mean volume, {classes}")
    absolute.set_xlabel("Absolute difference in mean volume")
    percent_axis(signed.yaxis, "Balanced accuracy")


def _matched(figure: Any, table: pd.DataFrame, facts: dict[str, Any]) -> None:
    means, by_parcel = figure.subplots(1, 2)
    groups = {
        "Full\nsample": [facts["full"]],
        "Random\nsubsamples": facts["subsamples"],
        "Matched\nsample": [facts["balanced_accuracy"]],
    }
    for place, (values, colour) in enumerate(
        zip(groups.values(), (BLUE, GREY, ORANGE), strict=True)
    ):
        means.scatter(
            place + np.linspace(-0.15, 0.15, len(values)) * (len(values) > 1), values, 24, colour
        )
    means.set_xticks(range(3), list(groups))
    means.set_xlim(-0.5, 2.5)
    percent_axis(means.yaxis, f"Mean over {facts['over']} parcels")
    lower = table["p_lower_fdr"] < 0.05
    for rows, colour, marker, label in (
        (~lower, BLUE, "o", "parcel"),
        (lower, ORANGE, "v", "lower when matched"),
    ):
        if rows.any():
            by_parcel.scatter(
                table["subsample_mean"][rows],
                table["matched"][rows],
                16,
                colour,
                marker=marker,
                label=label,
            )
    by_parcel.axline((0.5, 0.5), slope=1, color=GREY, linewidth=0.8)
    percent_axis(by_parcel.xaxis, "Random subsamples")
    percent_axis(by_parcel.yaxis, "Matched sample")
    figure.legend(loc="outside upper right", ncols=2)
