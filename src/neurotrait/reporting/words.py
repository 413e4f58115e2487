"""Names and phrases that the pages share."""

from typing import NamedTuple

from neurotrait.errors import listing
from neurotrait.study.summary import AgainstChance, CheckedSummary, SampleSummary
from neurotrait.study.targets import Target, stored_target

NOTICEABLE = 0.02
"""Two scores that differ by this much are worth stating separately."""


class Answer(NamedTuple):
    """What a page says first."""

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


def score_phrase(result: AgainstChance) -> str:
    """State a score with its interval, and its p if it has one."""
    details = f"95% interval over people {result.ci_low:.1%} to {result.ci_high:.1%}"
    if result.p is not None:
        details += f"; p = {result.p:.3f}"
    return f"{result.balanced_accuracy:.1%} ({details})"


def chance_phrase(summary: CheckedSummary, permuted_mean: float | None) -> str:
    """State the level of chance.

    Permuted labels that keep their link to a site or a confound need not score as a guess does.
    """
    chance = stored_target(summary).chance
    controlled = summary.checks.controlled if summary.checks else []
    if controlled and permuted_mean is not None and abs(permuted_mean - chance) >= NOTICEABLE:
        return f"where chance, given {listing(controlled)}, is {permuted_mean:.1%}"
    return f"where chance is {chance:.0%}"
