"""The checks' verdicts, in the sentences that stand under a study's answer."""

import numpy as np
import pandas as pd

from neurotrait.errors import listing
from neurotrait.reporting.checks.subgroups import gaps_to_show
from neurotrait.reporting.words import NOTICEABLE, trait_name
from neurotrait.stats.confounding import GOES_WITH, SIGNIFICANT, UNEVEN
from neurotrait.stats.permutations import ALPHA
from neurotrait.stats.subgroups import GAP, NO_GAP, SMALL_GAP, TOO_FEW
from neurotrait.storage.folders import Study
from neurotrait.study.summary import CheckedSummary, ChecksSummary, read_summary
from neurotrait.study.targets import Target, stored_target


def check_verdicts(study: Study) -> list[str]:
    """Return what a reader must know beside the score, the gravest first."""
    summary = read_summary(study, CheckedSummary)
    verdicts = list(summary.caveats)
    checks = summary.checks
    if checks is None:
        return verdicts
    target = stored_target(summary)
    verdicts += _misleading_score(study, checks, target)
    verdicts += _uncontrolled_columns(study, trait_name(summary))
    verdicts += _leaning(study, checks.main_model, summary.within.get("leave_out"), target)
    for by in checks.fairness:
        verdicts.append(_fairness(study, by, checks, target))
    return verdicts


def _misleading_score(study: Study, checks: ChecksSummary, target: Target) -> list[str]:
    """Warn if the blocks' mix of classes moves the score, or the confounds alone reach it."""
    models = study.table("models").set_index("model")
    main_model = models.loc[checks.main_model]
    score = main_model[target.measure]

    verdicts = []
    score_within_blocks = main_model.get("within_blocks", np.nan)
    if abs(score_within_blocks - score) >= NOTICEABLE:
        blocks = " and ".join(checks.within)
        verdicts.append(
            f"The mix of the classes differs by {blocks}, and that moves the score. Within each "
            f"{blocks} it is {score_within_blocks:.1%}, where chance is {target.chance:.0%}."
        )
    if "confounds_only" in models.index:
        baseline = models.loc["confounds_only"]
        if baseline["ci_low"] > target.chance and baseline[target.measure] >= score:
            columns = listing(checks.baseline_columns, most=8)
            verdicts.append(
                f"A model of {columns} alone does at least as well: {baseline[target.measure]:.1%}."
            )
    return verdicts


def _uncontrolled_columns(study: Study, trait: str) -> list[str]:
    """Name the columns that differ between the classes, and that the study does not control."""
    associations = study.table("associations")
    associated = associations["column"][associations["verdict"] == GOES_WITH]
    uneven = associations["column"][associations["verdict"] == UNEVEN]

    verdicts = []
    if len(associated):
        verdicts.append(
            f"Not controlled, and going with {trait} in this sample: "
            f"{listing(associated, most=8)}. "
            "Unless that is part of the trait, it may be a confound."
        )
    if len(uneven):
        verdicts.append(
            f"Not controlled, and uneven between the classes: {listing(uneven)}. Chance could "
            "have done that, but a model can use it all the same."
        )
    return verdicts


def _leaning(study: Study, main_model: str, left_out: str | None, target: Target) -> list[str]:
    """Say which confounds the scores follow even within a class, if any were tested.

    `left_out` is the column whose values were the folds, if there was one.
    """
    tests = study.table("confounds")
    main_tests = tests[tests["model"] == main_model]
    if main_tests.empty:
        return []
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
    if models.loc[main_model, "ci_low"] <= target.chance:  # there is no accuracy to explain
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


def _fairness(study: Study, by: str, checks: ChecksSummary, target: Target) -> str:
    """Say whether the subgroups of the column `by` are classified equally well."""
    verdict = checks.fairness[by]
    margin = f"{100 * checks.margin:g} points"
    gaps = gaps_to_show(study, target)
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
