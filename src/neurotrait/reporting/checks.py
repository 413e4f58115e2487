"""The verdicts and figures that all studies share: confounds, subgroups, models, sample size."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import listing, shorten
from neurotrait.reporting import subgroups
from neurotrait.reporting.drawing import BLUE, GREY, ORANGE, SERIES, percent_axis, picture
from neurotrait.stats.confounding import GOES_WITH, SIGNIFICANT, UNEVEN
from neurotrait.stats.permutations import ALPHA
from neurotrait.stats.subgroups import GAP, NO_GAP, SMALL_GAP, TOO_FEW
from neurotrait.storage.folders import Study

TITLES = {
    "parcel_mean": "Parcels, on average",
    SIGNIFICANT: "Significant parcels",
    "whole_brain": "Whole brain",
    "tangent": "Whole brain, tangent space",
    "stack": "Stack of the parcels",
    "network": "Network",
    "ensemble": "Ensemble of the seeds",
    "band_power": "Band power",
    "covariance": "Covariance, tangent space",
    "shuffled_time": "Network, time shuffled",
    "confounds_only": "Confounds alone",
    "audited": "These predictions",
}
MEASURES = {
    "": "balanced accuracy",
    "sensitivity_": "sensitivity",
    "specificity_": "specificity",
    "auc_": "AUC",
}
_MOST_GAPS = 200


def target_of(study: Study) -> str:
    return (
        "the true class"
        if study.summary["target"].casefold() == "truth"
        else study.summary["target"]
    )


def title(model: str) -> str:
    return TITLES.get(model) or f"Network, {model.replace('_', ' ')} band"


def verdicts(study: Study) -> list[str]:
    """Return what a reader must know beside the score, the gravest first."""
    if study.manifest["kind"] not in ("fMRI study", "EEG study", "audit study"):
        return []
    if "checks" not in study.summary:
        risk = " and its p-values may be too small" * bool(study.summary["adjust"])
        lacks = f"Version 0.1 wrote this study: it has no checks of confounds{risk}."
        return [f"{lacks} Its command with --overwrite mends that."]
    found = [*_misleading(study), *_unmatched(study), *_leaning(study)]
    return found + [_fairness(study, by) for by in study.summary["checks"]["fairness"]]


def _misleading(study: Study) -> list[str]:
    models, checks = study.table("models").set_index("model"), study.summary["checks"]
    main, texts = models.loc[checks["main_model"]], []
    if abs(main.get("within_blocks", np.nan) - main["balanced_accuracy"]) >= 0.02:
        blocks = " and ".join(checks["within"])
        texts.append(
            f"The mix of the classes differs by {blocks}, and that moves the score. Within each "
            f"{blocks} it is {main['within_blocks']:.1%}, where chance is 50%."
        )
    alone = models.to_dict("index").get("confounds_only")
    if alone and alone["ci_low"] > 0.5 and alone["balanced_accuracy"] >= main["balanced_accuracy"]:
        texts.append(
            f"A model of {listing(checks['baseline_columns'], 8)} alone does at least as well: "
            f"{alone['balanced_accuracy']:.1%}."
        )
    return texts


def _unmatched(study: Study) -> list[str]:
    table, target = study.table("associations"), target_of(study)
    strong, uneven = (table["column"][table["verdict"] == own] for own in (GOES_WITH, UNEVEN))
    texts = []
    if len(strong):
        texts.append(
            f"Not controlled, and going with {target} in this sample: {listing(strong, 8)}. "
            "Unless that is part of the trait, it may be a confound."
        )
    if len(uneven):
        texts.append(
            f"Not controlled, and uneven between the classes: {listing(uneven)}. Chance could "
            "have done that, but a model can use it all the same."
        )
    return texts


def _leaning(study: Study) -> list[str]:
    table, summary = study.table("confounds"), study.summary
    main = table[table["model"] == summary["checks"]["main_model"]]
    if main.empty:
        return []
    leans, left_out = main[main["leans"]], summary["within"].get("leave_out")
    scope = f" within a {left_out} ({left_out} itself cannot be tested)" if left_out else ""
    theirs = table["confound"][(table["model"] == SIGNIFICANT) & table["leans"]]
    if not theirs.isin(leans["confound"]).all():
        both = dict.fromkeys([*theirs, *leans["confound"]])
        return [f"All parcels, or the significant ones, lean on {listing(both, 12)}{scope}."]
    if leans.empty:
        return [f"No sign that the predictions lean on {listing(main['confound'], 12)}{scope}."]
    text = f"The predictions lean on {listing(leans['confound'], 12)}{scope}, even within a class."
    if study.table("models").set_index("model")["ci_low"][summary["checks"]["main_model"]] <= 0.5:
        return [text]
    whole = leans["confound"][~(leans["p_full"] <= ALPHA)]
    if len(whole):
        return [f"{text} All of their accuracy could come from {' or '.join(whole)}."]
    subject = "That" if len(leans) == 1 else "Each alone"
    return [f"{text} {subject} cannot explain all that the scores tell about the classes."]


def _fairness(study: Study, by: str) -> str:
    checks, gaps = study.summary["checks"], _gaps(study)
    verdict, margin = checks["fairness"][by], f"{100 * checks['margin']:g} points"
    own = gaps[(gaps["by"] == by) & (gaps["verdict"] == verdict)].dropna(subset="gap")
    widest = "no two subgroups can be compared"
    if len(own):
        row = own.iloc[own["gap"].abs().argmax()]
        widest = (
            f"{row['measure']} is {100 * abs(row['gap']):.1f} points "
            f"{'higher' if row['gap'] > 0 else 'lower'} for {row['level']} than for {row['minus']}"
        )
    texts = {
        GAP: f"gap found; {widest}.",
        TOO_FEW: f"too few people to tell, or to rule out a gap of {margin}. Here, {widest}.",
        SMALL_GAP: f"the subgroups differ, but by less than the margin of {margin}.",
        NO_GAP: f"no difference found. Every gap lies within the margin of {margin}.",
    }
    return f"By {by}: {texts[verdict]}"


def _gaps(study: Study) -> pd.DataFrame:
    """Return a row for each pair of subgroups and measure."""
    table, names = subgroups.shown(study, "subgroup_gaps"), ["gap", "ci_low", "ci_high", "verdict"]
    return pd.concat(
        table[["by", "level", "minus"]]
        .join(table.reindex(columns=[prefix + name for name in names]).set_axis(names, axis=1))
        .assign(measure=measure)
        for prefix, measure in MEASURES.items()
        if f"{prefix}gap" in table
    ).sort_index(kind="stable")


def content(study: Study) -> dict[str, Any]:
    """A study holds only the tables of the checks that ran."""
    names = ("models", "associations", "confounds", "sample_sizes")
    found = {name: study.table(name) for name in names if study.has(f"{name}.tsv")}
    shown: dict[str, Any] = {
        **found,
        "target": target_of(study),
        "checks": study.summary.get("checks"),
        "n_hidden_subgroups": subgroups.count_hidden(study),
    }
    if len(found.get("models", ())) > 1:
        height = 0.9 + 0.32 * len(found["models"])
        shown["models_figure"] = picture(_models, found["models"], size=(9, height))
    if study.has("subgroups.tsv") and len(table := subgroups.shown(study, "subgroups")):
        shown["subgroups"], gaps = table, _gaps(study).reset_index(drop=True)
        widest = gaps["gap"].abs().nlargest(_MOST_GAPS).index
        shown["gaps"] = gaps if len(gaps) <= _MOST_GAPS else gaps.loc[widest]
        shown["n_gaps"] = len(gaps)
        shown["fairness_figure"] = picture(_subgroups, table, size=(9, 1.1 + 0.28 * len(table)))
    if "sample_sizes" in found:
        shown["sample_sizes_figure"] = picture(_sizes, found["sample_sizes"], size=(7, 3.6))
    return shown


def intervals(
    axes: Any, table: pd.DataFrame, value: str, prefix: str = "", colours: Any = BLUE
) -> None:
    """Draw a dot and its interval on each row, the first on top."""
    rows = np.arange(len(table))
    axes.hlines(
        rows, table[f"{prefix}ci_low"], table[f"{prefix}ci_high"], colors=colours, linewidth=1.6
    )
    axes.scatter(table[value], rows, 26, colours, zorder=3)
    axes.axvline(0.5, color="black", linewidth=0.8)
    axes.set_ylim(len(table) - 0.5, -0.5)


def _models(figure: Any, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    special = {"confounds_only": ORANGE} | dict.fromkeys(
        ["parcel_mean", "network", "audited"], BLUE
    )
    intervals(
        axes, table, "balanced_accuracy", colours=[special.get(m, GREY) for m in table["model"]]
    )
    axes.set_yticks(range(len(table)), map(title, table["model"]))
    percent_axis(axes.xaxis, "InMemory-out balanced accuracy")


def _subgroups(figure: Any, table: pd.DataFrame) -> None:
    prefixes = [own for own in MEASURES if table.get(f"{own}ci_low", table["n"][:0]).count()] or [
        ""
    ]
    panels = figure.subplots(1, len(prefixes), sharex=True, sharey=True, squeeze=False)[0]
    for axes, prefix in zip(panels, prefixes, strict=True):
        intervals(axes, table, prefix[:-1] or "balanced_accuracy", prefix)
        percent_axis(axes.xaxis, MEASURES[prefix][0].upper() + MEASURES[prefix][1:])
        axes.locator_params("x", nbins=4)
    names = [
        f"{shorten(row.by, 14)}: {shorten(row.level, 20)} ({row.n})" for row in table.itertuples()
    ]
    panels[0].set_yticks(range(len(table)), names)


def _sizes(figure: Any, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    for index, (model, own) in enumerate(table.groupby("model", sort=False)):
        (colour, marker), score = SERIES[index], own["balanced_accuracy"]
        errors = [score - own["ci_low"], own["ci_high"] - score]
        x = own["n_training"] * 1.03**index  # so that the bars do not hide each other
        axes.errorbar(x, score, errors, color=colour, marker=marker, capsize=2, label=title(model))
    axes.axhline(0.5, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(sizes := table["n_training"].unique(), map(str, sizes))
    axes.set_xlabel("People trained on")
    percent_axis(axes.yaxis, "InMemory-out balanced accuracy")
    figure.legend(loc="outside upper center", ncols=3)
