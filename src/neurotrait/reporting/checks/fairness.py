"""Whether subgroups are classified equally well, in sentences."""

import pandas as pd

from neurotrait.reporting.checks.subgroups import gaps_to_show
from neurotrait.stats.subgroups import GAP, NO_GAP, SMALL_GAP, TOO_FEW
from neurotrait.storage.folders import Study
from neurotrait.study.summary import CheckedSummary
from neurotrait.study.targets import stored_target


def fairness_sentences(study: Study, summary: CheckedSummary) -> list[str]:
    """Give the verdict on each `--by` column."""
    checks = summary.checks
    if checks is None or not checks.fairness:
        return []
    gaps = gaps_to_show(study, stored_target(summary))
    margin = f"{100 * checks.margin:g} points"
    sentences = []
    for by, verdict in checks.fairness.items():
        widest = _widest_gap(gaps[(gaps["by"] == by) & (gaps["verdict"] == verdict)])
        wording = {
            GAP: f"Accuracy differs by {by}: {widest}.",
            TOO_FEW: (
                f"There are too few people to tell whether accuracy differs by {by}, or to rule "
                f"out a gap of {margin}."
            ),
            SMALL_GAP: f"Accuracy differs by {by}, but by less than the margin of {margin}.",
            NO_GAP: f"No difference by {by} was found, and every gap is under {margin}.",
        }
        sentences.append(wording[verdict])
    return sentences


def _widest_gap(gaps: pd.DataFrame) -> str:
    """Describe the widest of these gaps, within a sentence."""
    gaps = gaps.dropna(subset="gap")
    if gaps.empty:
        return "no two subgroups can be compared"
    widest = gaps.loc[gaps["gap"].abs().idxmax()]
    points = f"{100 * abs(widest['gap']):.1f}"
    if points == "0.0":
        return "the subgroups that can be compared score alike"
    direction = "higher" if widest["gap"] > 0 else "lower"
    return (
        f"{widest['measure']} is {points} points {direction} where {widest['by']} is "
        f"{widest['level']} than where it is {widest['minus']}"
    )
