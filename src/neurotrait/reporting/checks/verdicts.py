"""The checks' verdicts, in the sentences that stand under a study's answer."""

import numpy as np
import pandas as pd

from neurotrait.errors import listing
from neurotrait.reporting.checks.subgroups import gaps_to_show
from neurotrait.reporting.words import CHANCE, NOTICEABLE, target_phrase
from neurotrait.stats.confounding import GOES_WITH, SIGNIFICANT, UNEVEN
from neurotrait.stats.permutations import ALPHA
from neurotrait.stats.subgroups import GAP, NO_GAP, SMALL_GAP, TOO_FEW
from neurotrait.storage.folders import Study


def check_verdicts(study: Study) -> list[str]:
    """Return what a reader must know beside the score, the gravest first."""
    if "checks" not in study.summary:
        return [_written_without_checks(study)]
    verdicts = _misleading_score(study) + _uncontrolled_columns(study) + _leaning(study)
    for by in study.summary["checks"]["fairness"]:
        verdicts.append(_fairness(study, by))
    return verdicts


def _written_without_checks(study: Study) -> str:
    risk = " and its p-values may be too small" if study.summary["adjust"] else ""
    return (
        f"Version 0.1 wrote this study: it has no checks of confounds{risk}. "
        "Its command with --overwrite mends that."
    )


def _misleading_score(study: Study) -> list[str]:
    """Warn if the blocks' mix of classes moves the score, or the confounds alone reach it."""
    checks = study.summary["checks"]
    models = study.table("models").set_index("model")
    main_model = models.loc[checks["main_model"]]
    score = main_model["balanced_accuracy"]

    verdicts = []
    score_within_blocks = main_model.get("within_blocks", np.nan)
    if abs(score_within_blocks - score) >= NOTICEABLE:
        blocks = " and ".join(checks["within"])
        verdicts.append(
            f"The mix of the classes differs by {blocks}, and that moves the score. Within each "
            f"{blocks} it is {score_within_blocks:.1%}, where chance is 50%."
        )
    if "confounds_only" in models.index:
        baseline = models.loc["confounds_only"]
        if baseline["ci_low"] > CHANCE and baseline["balanced_accuracy"] >= score:
            columns = listing(checks["baseline_columns"], most=8)
            verdicts.append(
                f"A model of {columns} alone does at least as well: "
                f"{baseline['balanced_accuracy']:.1%}."
            )
    return verdicts


def _uncontrolled_columns(study: Study) -> list[str]:
    """Name the columns that differ between the classes, and that the study does not control."""
    associations = study.table("associations")
    associated = associations["column"][associations["verdict"] == GOES_WITH]
    uneven = associations["column"][associations["verdict"] == UNEVEN]

    verdicts = []
    if len(associated):
        verdicts.append(
            f"Not controlled, and going with {target_phrase(study.summary)} in this sample: "
            f"{listing(associated, most=8)}. "
            "Unless that is part of the trait, it may be a confound."
        )
    if len(uneven):
        verdicts.append(
            f"Not controlled, and uneven between the classes: {listing(uneven)}. Chance could "
            "have done that, but a model can use it all the same."
        )
    return verdicts


def _leaning(study: Study) -> list[str]:
    """Say which confounds the scores follow even within a class, if any were tested."""
    main_model = study.summary["checks"]["main_model"]
    tests = study.table("confounds")
    main_tests = tests[tests["model"] == main_model]
    if main_tests.empty:
        return []
    left_out = study.summary["within"].get("leave_out")
    scope = f" within a {left_out} ({left_out} itself cannot be tested)" if left_out else ""

    main_leans = main_tests[main_tests["leans"]]
    parcel_leans = tests[(tests["model"] == SIGNIFICANT) & tests["leans"]]
    if not parcel_leans["confound"].isin(main_leans["confound"]).all():
        either = pd.concat([parcel_leans["confound"], main_leans["confound"]]).unique()
        return [f"All parcels, or the significant ones, lean on {listing(either, most=12)}{scope}."]
    if main_leans.empty:
        tested = listing(main_tests["confound"], most=12)
        return [f"No sign that the predictions lean on {tested}{scope}."]

    leaned_on = listing(main_leans["confound"], most=12)
    verdict = f"The predictions lean on {leaned_on}{scope}, even within a class."
    models = study.table("models").set_index("model")
    if models.loc[main_model, "ci_low"] <= CHANCE:  # there is no accuracy to explain
        return [verdict]
    return [f"{verdict} {_how_much_is_explained(main_leans)}"]


def _how_much_is_explained(leans: pd.DataFrame) -> str:
    """Say, from the full tests, whether a confound that the scores lean on could explain it all."""
    more_than_confound = leans["p_full"] <= ALPHA  # false where the test could not be made
    sufficient = leans["confound"][~more_than_confound]
    if len(sufficient):
        return f"All of their accuracy could come from {' or '.join(sufficient)}."
    subject = "That" if len(leans) == 1 else "Each alone"
    return f"{subject} cannot explain all that the scores tell about the classes."


def _fairness(study: Study, by: str) -> str:
    """Say whether the subgroups of the column `by` are classified equally well."""
    checks = study.summary["checks"]
    verdict = checks["fairness"][by]
    margin = f"{100 * checks['margin']:g} points"
    gaps = gaps_to_show(study)
    widest = _widest_gap(gaps[(gaps["by"] == by) & (gaps["verdict"] == verdict)])
    sentences = {
        GAP: f"gap found; {widest}.",
        TOO_FEW: f"too few people to tell, or to rule out a gap of {margin}. Here, {widest}.",
        SMALL_GAP: f"the subgroups differ, but by less than the margin of {margin}.",
        NO_GAP: f"no difference found. Every gap lies within the margin of {margin}.",
    }
    return f"By {by}: {sentences[verdict]}"


def _widest_gap(gaps: pd.DataFrame) -> str:
    """Describe the widest of these gaps, within a sentence."""
    gaps = gaps.dropna(subset="gap")
    if gaps.empty:
        return "no two subgroups can be compared"
    widest = gaps.loc[gaps["gap"].abs().idxmax()]
    direction = "higher" if widest["gap"] > 0 else "lower"
    return (
        f"{widest['measure']} is {100 * abs(widest['gap']):.1f} points {direction} "
        f"for {widest['level']} than for {widest['minus']}"
    )
