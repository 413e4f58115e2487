"""Names and phrases that the pages share."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from neurotrait.auditing.summary import AuditSummary
from neurotrait.eeg.summary import EegSummary, EegTestSummary
from neurotrait.errors import counted, shorten
from neurotrait.study.summary import SampleSummary, Verdict
from neurotrait.study.targets import Target, stored_target

_MOST_JOINED = 8
NOTICEABLE = 0.02
"""Two scores that differ by this much are worth stating separately."""


class Answer(NamedTuple):
    """What the page of a cohort, a search or a plan says first."""

    verdict: str
    """One sentence, which is the page's heading."""
    evidence: str
    """The numbers behind it."""


def capitalised(text: str) -> str:
    """Make the first letter a capital. Unlike `str.capitalize`, leave the others as they are."""
    return text[0].upper() + text[1:]


def measure_name(target: Target) -> str:
    """Name the main measure within a sentence, as in 'balanced accuracy'."""
    return target.measure.replace("_", " ")


def measure_title(target: Target) -> str:
    """Name the main measure on an axis or over a column."""
    return capitalised(measure_name(target))


def trait_name(summary: SampleSummary) -> str:
    """Name the trait within a sentence. An audited table may call it only `truth`."""
    if summary.target.casefold() == "truth":
        return "the true class"
    return summary.target


def class_name(summary: SampleSummary, name: str) -> str:
    """Name a class within a sentence. A bare code means nothing without its column."""
    is_code = name[0].isdigit() or name.casefold() in ("true", "false", "yes", "no")
    return f"{summary.target} = {name}" if is_code else name


def joined(items: Iterable[str], last: str = "and") -> str:
    """Join words as a sentence does, as in 'a, b and c'. A long list is cut short."""
    words = [shorten(item, 120) for item in items]
    if len(words) > _MOST_JOINED:
        words[_MOST_JOINED - 1 :] = [f"{len(words) - _MOST_JOINED + 1} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def measure_within(cohort: SampleSummary) -> str:
    """Name the main measure, and what it was computed within."""
    name = measure_name(stored_target(cohort))
    if not cohort.scored_within:
        return name
    return f"within-{'-and-'.join(cohort.scored_within)} {name}"


def interval(low: float | None, high: float | None) -> str:
    """State a 95% interval after a score, or nothing if it is unknown."""
    return "" if pd.isna(low) else f" (95% interval {low:.1%} to {high:.1%})"


def chance_phrase(cohort: SampleSummary, permuted_mean: float | None) -> str:
    """State the level of chance.

    Permuted labels that keep their link to a confound need not score as a guess does.
    """
    chance = stored_target(cohort).chance
    roles = [*cohort.adjust, cohort.blocks, *cohort.within.values()]
    # A score within blocks owes nothing to them.
    kept = [name for name in dict.fromkeys(roles) if name and name not in cohort.scored_within]
    if kept and permuted_mean is not None and abs(permuted_mean - chance) >= NOTICEABLE:
        return f"where chance, given {joined(kept)}, is {permuted_mean:.1%}"
    return f"where chance is {chance:.0%}"


def scored_people(count: int, *, cross_validated: bool) -> str:
    """Say who was scored, to follow 'In'."""
    if cross_validated:
        return f"cross-validation of {counted(count, 'person')}"
    return counted(count, "held-out person")


def against_chance_sentences(
    result: EegSummary | EegTestSummary | AuditSummary, subject_has: str
) -> list[str]:
    """State one score with its interval and its p, and then each class's."""
    p = "" if result.p is None else f" (p = {result.p:.3f})"
    was_cross_validated = isinstance(result, EegSummary) and result.cross_validated
    people = scored_people(result.n_tested, cross_validated=was_cross_validated)
    sentences = [
        f"In {people}, {subject_has} a "
        f"{measure_within(result)} of {result.balanced_accuracy:.1%}"
        f"{interval(result.ci_low, result.ci_high)}, "
        f"{chance_phrase(result, result.permuted_mean)}{p}.",
        f"Sensitivity for {class_name(result, result.positive)} is {result.sensitivity:.1%}, and "
        f"specificity is {result.specificity:.1%}.",
    ]
    if result.verdict == Verdict.NOT_DETECTED:
        sentences.append(f"A true score of up to {result.ci_high:.1%} is still possible.")
    return sentences
