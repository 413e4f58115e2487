"""An EEG study's result in each cohort, in words."""

from neurotrait.eeg.summary import EegSummary, EegTestSummary
from neurotrait.reporting.verdict.records import Effect, Judged
from neurotrait.reporting.words import against_chance_sentences
from neurotrait.storage.folders import Study
from neurotrait.study.summary import Obstacle, read_summary


def judged_cohorts(study: Study) -> list[Judged]:
    """Return the training cohort, and then each test cohort."""
    summary = read_summary(study, EegSummary)
    cohorts = [Judged(study, summary, None, _effect(summary, summary))]
    cohorts += [Judged(study, summary, test, _effect(summary, test)) for test in summary.tests]
    return cohorts


def _effect(summary: EegSummary, result: EegSummary | EegTestSummary) -> Effect:
    sentences = against_chance_sentences(result, "the neural network has")
    if result is summary and result.inconclusive_because == Obstacle.NOT_LEARNED:
        sentences.append(f"In its own training people it reaches {summary.training_score:.1%}.")
    return Effect("from the EEG", sentences, result.n_tested)
