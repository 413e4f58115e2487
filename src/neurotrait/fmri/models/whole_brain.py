"""SVMs of the whole brain: of all connections, and of the connectomes' logarithms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import AllConnections, Connections, n_connections
from neurotrait.fmri.features.log_matrices import LogMatrices
from neurotrait.fmri.models.classifier import CrossValidation, GridPoint
from neurotrait.fmri.models.fitting import FmriJob, FmriModel, Svm, plan_of
from neurotrait.stats.linear import SHRINKAGE
from neurotrait.study.models import (
    Application,
    Scores,
    Store,
    array_name_of,
    stored_hyperparameters,
)

# With the kernel x'y / features, this is nearly a hard margin wherever features outnumber people.
_TANGENT_C = 4.0


class WholeBrain(FmriModel):
    """The parcels' RBF SVM, on all connections at once. It is not refitted to permuted labels."""

    title = "Whole brain"
    in_learning_curve = True
    svm = Svm(AllConnections())

    def with_grid(self, plan: CrossValidation, n_parcels: int) -> CrossValidation:
        """Set the grid to tune over. The parcels' is stated for one parcel's features."""
        return replace(plan, gammas=[gamma * 2 / n_parcels for gamma in plan.gammas])

    def preparation(self, cohorts: Sequence[Connections], store: Store) -> list[Task]:
        return self.svm.features.tasks(cohorts, store)

    def tasks(self, job: FmriJob) -> list[Task]:
        plan = replace(plan_of(job), labellings=job.design.labellings[:1], nested=False)
        plan = self.with_grid(plan, len(job.training.data.places))
        return [self.svm.task(job.key(self.name), plan, job, job.tests)]

    def held_out_scores(self, job: FmriJob) -> Scores:
        return Scores(job.store.array(job.key(self.name), "decisions")[None])

    def test_scores(self, job: FmriJob, cohort: str) -> Scores:
        return Scores(job.store.array(job.key(self.name), array_name_of(cohort))[None])

    def hyperparameters(self, job: FmriJob) -> dict[str, float]:
        record = job.store.parts.record(job.key(self.name))
        return {name: record[name] for name in GridPoint._fields}

    def recorded_settings(self, job: FmriJob) -> dict[str, Any]:
        return self.with_grid(plan_of(job), len(job.training.data.places)).recorded_settings

    def predict(self, application: Application[Connections]) -> Scores:
        stored = stored_hyperparameters(application.study, self.name)
        point = GridPoint(stored["C"], stored["gamma"])
        training, new = application.training_set, application.new
        values = self.svm.apply(point, training, new, application.store, application.device)
        return Scores(values[None])


class Tangent(WholeBrain):
    """A linear SVM of the connectomes' matrix logarithms, which needs no tuning."""

    title = "Whole brain, matrix logarithm"
    svm = Svm(LogMatrices(), linear=True)

    def with_grid(self, plan: CrossValidation, n_parcels: int) -> CrossValidation:
        return replace(plan, Cs=[_TANGENT_C], gammas=[0.5 / n_connections(n_parcels)], linear=True)

    def recorded_settings(self, job: FmriJob) -> dict[str, Any]:
        return super().recorded_settings(job) | {"shrinkage": SHRINKAGE}
