"""The kinds of trait that a study can predict. This module alone decides which kind a trait is."""

from neurotrait.cohorts.selection import Selection
from neurotrait.notes import Notes
from neurotrait.study.summary import SampleSummary
from neurotrait.study.targets.base import HeldOut, Target
from neurotrait.study.targets.two_classes import TwoClasses

__all__ = ["HeldOut", "Target", "TwoClasses", "choose_target", "stored_target"]


def choose_target(
    people: Selection, column: str, positive: str | None, notes: Notes
) -> tuple[Selection, Target]:
    """Read a column as a target. Also return the people who have a usable value of it."""
    return TwoClasses.choose(people, column, positive, notes)


def stored_target(summary: SampleSummary) -> Target:
    """Return the target of a finished study."""
    return TwoClasses(summary.target, summary.positive, summary.negative)
