"""The summary of an audit, as typed records."""

from dataclasses import dataclass

from neurotrait.study.summary import AgainstChance, CheckedSummary


@dataclass(frozen=True, kw_only=True)
class AuditFacts:
    """What was audited, and its scores beside the balanced accuracy."""

    cohort: str
    """The name of the study, or of the table without its ending."""
    sensitivity: float
    specificity: float
    auc: float | None = None
    """None if the table has no scores."""
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class AuditSummary(CheckedSummary, AgainstChance, AuditFacts):
    """The whole summary of an audit."""
