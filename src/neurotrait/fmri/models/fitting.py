"""What the fMRI models share: their settings, and one SVM's task."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import (
    Connections,
    SvmFeatures,
    one_under_another,
    shared_parcels,
)
from neurotrait.fmri.models.classifier import (
    CrossValidation,
    GridPoint,
    cross_validate,
    estimated_seconds,
    fit_predict,
)
from neurotrait.stats.nuisance import Nuisance
from neurotrait.storage.parts import Result
from neurotrait.study.models import Inputs, Job, Model, Store, TrainingSet, array_name_of

_PARCELS_IN_SKETCH = 24
_FEWEST_TO_TRAIN = 4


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
        blocks: Iterable[np.ndarray] = self.features.blocks(cohorts, store)
        learners = training.learners
        if self.features.fit_in_memory:
            blocks = list(blocks)
            learners = _learners_with_values(learners, blocks, [learners])
        nuisance = self._with_sketch(training.inputs.nuisance.followed_by(others.nuisance), cohorts)
        with one_thread():
            return fit_predict(
                blocks, nuisance, training.labels, learners, point, device, self.linear
            )

    def _run(
        self,
        plan: CrossValidation,
        training: TrainingSet[Connections],
        tests: Mapping[str, Inputs[Connections]],
        store: Store,
        device: str,
    ) -> Result:
        cohorts = [training.inputs.data]
        plan = replace(plan, nuisance=self._with_sketch(plan.nuisance, cohorts))
        read = partial(self.features.blocks, cohorts, store)
        with one_thread():
            if self.features.fit_in_memory:
                blocks = list(read())
                training_sets = [plan.folds != fold for fold in range(plan.n_folds)]
                training_sets += [split.train for split in plan.needed_inner]
                learners = _learners_with_values(plan.learners, blocks, training_sets)
                plan = replace(plan, learners=learners)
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

    def _with_sketch(self, nuisance: Nuisance, cohorts: Sequence[Connections]) -> Nuisance:
        """Add the connections among a few parcels, by which every block's gaps are filled alike."""
        if self.features.fit_in_memory:
            return nuisance
        parcels = shared_parcels(cohorts)
        some = parcels[:: math.ceil(len(parcels) / _PARCELS_IN_SKETCH)]
        sketches = [np.hstack(list(cohort.upper_triangle(some, 1))) for cohort in cohorts]
        return nuisance._replace(sketch=one_under_another(sketches))


def _learners_with_values(
    learners: np.ndarray, blocks: Sequence[np.ndarray], training_sets: Sequence[np.ndarray]
) -> np.ndarray:
    """Keep people who lack every feature from training, unless that would empty a training set.

    Their values would be wholly drawn, and an SVM can learn what little sets a draw apart.
    """
    lacks_all = np.all([np.isnan(block[: len(learners)]).all(1) for block in blocks], axis=0)
    kept = learners & ~lacks_all
    if any((kept & train).sum() < _FEWEST_TO_TRAIN for train in training_sets):
        return learners
    return kept
