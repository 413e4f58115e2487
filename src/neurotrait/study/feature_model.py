"""Models that fit something small to a table of features, for either kind of data."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.stats.linear import RIDGE_SETTINGS
from neurotrait.stats.nuisance import Nuisance
from neurotrait.stats.scaling import standardise
from neurotrait.study.models import (
    Application,
    Data,
    Features,
    Inputs,
    Job,
    Model,
    Scores,
    Store,
    TrainingSet,
)
from neurotrait.study.targets import Target


class FeatureModel(Model[Data, Any]):
    """A model that needs only its `features` and `fit_and_score`.

    This class runs it in every fold, on test cohorts and on new people. It holds all the features
    in memory, and fits in the command's own process.
    """

    features: Features[Data]

    @abstractmethod
    def fit_and_score(
        self, target: Target, training: np.ndarray, labels: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """Learn from (cases, features) and their labels, and return a score for each of `others`.

        The features come imputed, adjusted and standardised, by what the training cases show. An
        imputed value is a random draw, so that being missing is no signal.
        """

    def preparation(self, cohorts: Sequence[Data], store: Store) -> list[Task]:
        return self.features.tasks(cohorts, store)

    def held_out_scores(self, job: Job[Data, Any]) -> Scores:
        design = job.design
        values = self._read([job.training.data], job.store)
        scores = []
        for fit in design.fits:
            rows = np.flatnonzero(fit.split.seen), np.flatnonzero(fit.split.test)
            scores.append(
                self._fit(design.target, values, job.training.nuisance, design.labels, *rows)
            )
        return job.by_seed(design.held_out_by_seed(scores))

    def test_scores(self, job: Job[Data, Any], cohort: str) -> Scores:
        design, test = job.design, job.tests[cohort]
        if not design.by_seed:
            masks = [design.learners]
            return Scores(self._transfer(design.target, job.training_set, masks, test, job.store))
        # As with networks, each seed's score is the mean of its folds' models.
        masks = [fit.split.seen for fit in design.fits]
        scores = self._transfer(design.target, job.training_set, masks, test, job.store)
        return job.by_seed(design.votes_by_seed(list(scores)))

    def predict(self, application: Application[Data]) -> Scores | None:
        if application.kept is None:
            return None
        kept, new = application.kept, application.new
        return Scores(
            self._transfer(application.target, kept, [kept.learners], new, application.store)
        )

    def _transfer(
        self,
        target: Target,
        training: TrainingSet[Data],
        masks: Sequence[np.ndarray],
        others: Inputs[Data],
        store: Store,
    ) -> np.ndarray:
        """Train on the cases of each mask, and score the others: (masks, their cases)."""
        values = self._read([training.inputs.data, others.data], store)
        nuisance = training.inputs.nuisance.followed_by(others.nuisance)
        scored = np.arange(len(training.labels), len(values))
        scores = [
            self._fit(target, values, nuisance, training.labels, np.flatnonzero(mask), scored)
            for mask in masks
        ]
        return np.array(scores)

    def _read(self, cohorts: Sequence[Data], store: Store) -> np.ndarray:
        return np.hstack(list(self.features.blocks(cohorts, store)), dtype=float)

    def _fit(
        self,
        target: Target,
        values: np.ndarray,
        nuisance: Nuisance,
        labels: np.ndarray,
        training_rows: np.ndarray,
        scored_rows: np.ndarray,
    ) -> np.ndarray:
        rows = np.concatenate([training_rows, scored_rows])
        n_train = len(training_rows)
        with one_thread():
            ready = standardise(torch.from_numpy(values[rows]), nuisance.take(rows), n_train)
        training, others = np.split(ready.numpy(), [n_train])
        return self.fit_and_score(target, training, labels[training_rows], others)


class LinearModel(FeatureModel[Data]):
    """The target's penalised linear model of the features."""

    def fit_and_score(
        self, target: Target, training: np.ndarray, labels: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        return target.linear_scores(training, labels, others)

    def recorded_settings(self, job: Job[Data, Any]) -> dict[str, Any]:
        return dict(RIDGE_SETTINGS)
