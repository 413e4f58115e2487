"""What the fMRI models share: their settings, and one SVM's task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import (
    Connections,
    SvmFeatures,
    shared_parcels,
)
from neurotrait.fmri.models.classifier import (
    CrossValidation,
    GridPoint,
    cross_validate,
    estimated_seconds,
    fit_predict,
)
from neurotrait.storage.parts import Result
from neurotrait.study.models import Inputs, Job, Model, Store, TrainingSet, array_name_of


@dataclass(frozen=True)
class FmriSettings:
    """The options that the fMRI models share."""

    Cs: Sequence[float]
    gammas: Sequence[float]
    """For the features of one parcel."""
    parcels: Mapping[int, int]
    """The label of each parcel to classify, by its row among the usable ones."""

    @property
    def is_tuned(self) -> bool:
        """Whether there is more than one pair of C and gamma to choose from."""
        return len(self.Cs) * len(self.gammas) > 1


FmriJob = Job[Connections, FmriSettings]
FmriModel = Model[Connections, FmriSettings]


def plan_of(job: FmriJob) -> CrossValidation:
    """Lay out a job's design as the classifier takes it."""
    design = job.design
    return CrossValidation(
        labellings=design.labellings,
        nuisance=job.training.nuisance,
        folds=design.folds[0],
        learners=design.learners,
        inner=design.inner,
        Cs=job.settings.Cs,
        gammas=job.settings.gammas,
        nested=design.nested,
        sites=design.people.blocks,
    )


@dataclass(frozen=True)
class Svm:
    """One SVM: of a parcel's row, or of features that span the whole brain."""

    features: SvmFeatures
    linear: bool = False

    def task(
        self,
        key: str,
        plan: CrossValidation,
        job: FmriJob,
        tests: Mapping[str, Inputs[Connections]],
    ) -> Task:
        """Plan its cross-validation, and its scoring of the `tests`.

        The record has the tuned `C` and `gamma`. The arrays are `accuracies` by labelling, held-out
        `decisions`, `inner` ones if nested, and one named by `array_name_of` for each test cohort.
        """
        work = partial(self._run, plan, job.training_set, tests, job.store, job.device)
        n_features = self.features.count(len(job.training.data.places))
        return Task(key, work, estimated_seconds(plan, n_features))

    def apply(
        self,
        point: GridPoint,
        training: TrainingSet[Connections],
        others: Inputs[Connections],
        store: Store,
        device: str,
    ) -> np.ndarray:
        """Train once more and score other people, on the parcels that both cohorts have."""
        cohorts = [training.inputs.data, others.data]
        # The kernel's width is relative to the number of features, which the others may lower.
        n_trained = self.features.count(len(training.inputs.data.places))
        n_shared = self.features.count(len(shared_parcels(cohorts)))
        point = point._replace(gamma=point.gamma * (n_trained / n_shared))
        blocks = self.features.blocks(cohorts, store)
        nuisance = training.inputs.nuisance.followed_by(others.nuisance)
        with one_thread():
            return fit_predict(
                blocks, nuisance, training.labels, training.learners, point, device, self.linear
            )

    def _run(
        self,
        plan: CrossValidation,
        training: TrainingSet[Connections],
        tests: Mapping[str, Inputs[Connections]],
        store: Store,
        device: str,
    ) -> Result:
        read = partial(self.features.blocks, [training.inputs.data], store)
        with one_thread():
            if self.features.fit_in_memory:
                blocks = list(read())
                outcome = cross_validate(lambda: blocks, plan, device)
            else:
                outcome = cross_validate(read, plan, device)
        arrays = {"accuracies": outcome.accuracies, "decisions": outcome.decisions[plan.folds >= 0]}
        if plan.nested:
            arrays["inner"] = outcome.inner_decisions
        # For other cohorts, each hyperparameter is the geometric mean of the folds' picks.
        point = GridPoint(*np.exp(np.log(plan.grid)[outcome.picks].mean(0)))
        for name, test in tests.items():
            arrays[array_name_of(name)] = self.apply(point, training, test, store, device)
        return Result(point._asdict(), arrays)
