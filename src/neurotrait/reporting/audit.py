"""The page of an audit."""

from typing import Any

from neurotrait.auditing.summary import AuditSummary
from neurotrait.reporting.verdict.records import Effect, Judged
from neurotrait.reporting.words import against_chance_sentences
from neurotrait.storage.folders import Study
from neurotrait.study.summary import read_summary


def judged_cohorts(study: Study) -> list[Judged]:
    """Return the audited people, who are its only cohort."""
    summary = read_summary(study, AuditSummary)
    sentences = against_chance_sentences(summary, "the predictions have")
    if summary.auc is not None:
        sentences.append(f"The AUC is {summary.auc:.3f}.")
    return [Judged(study, summary, None, Effect("", sentences, summary.n_tested))]


def content(study: Study) -> dict[str, Any]:
    """Return the variables of audit.html, which has only the sections of the checks."""
    return {"summary": read_summary(study, AuditSummary), "tests": []}
