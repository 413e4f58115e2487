"""The mean of the seeds' networks."""

from neurotrait.eeg.models.network import NETWORK, EegJob, EegModel
from neurotrait.study.design.records import Design
from neurotrait.study.models import Scores


class Ensemble(EegModel):
    """Each person's score is the mean of those that the seeds gave them. Nothing is trained."""

    title = "Ensemble of the seeds"

    def applies_to(self, design: Design) -> bool:
        return len(design.seeds) > 1

    def held_out_scores(self, job: EegJob) -> Scores:
        return Scores(NETWORK.held_out_scores(job).values.mean(0, keepdims=True))

    def test_scores(self, job: EegJob, cohort: str) -> Scores:
        return Scores(NETWORK.test_scores(job, cohort).values.mean(0, keepdims=True))
