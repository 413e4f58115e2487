"""A linear model that weighs the parcels' scores against each other."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.models.fitting import FmriJob, FmriModel
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.stats.linear import RIDGE_SETTINGS
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import write_array
from neurotrait.study.models import Application, Scores
from neurotrait.study.targets import Target
from neurotrait.tables.ids import ID

_SAVED = "models/stack"


class Stack(FmriModel):
    """The weights are always learned from scores that the parcels gave people they had not seen."""

    title = "Stack of the parcels"
    needs_nested_scores = True

    def held_out_scores(self, job: FmriJob) -> Scores:
        design = job.design
        inner = PARCELS.inner_scores(job)
        outer = PARCELS.held_out_scores(job).values
        scores = []
        for fit in design.fits:
            seen, test = fit.split.seen, fit.split.test[design.scored]
            training = inner[:, fit.fold, seen]
            scores.append(_weighed(design.target, training, design.labels[seen], outer[:, test]))
        return Scores(design.held_out_by_seed(scores))

    def test_scores(self, job: FmriJob, cohort: str) -> Scores:
        design = job.design
        training = pd.DataFrame(self._learners_scores(job), list(job.settings.parcels.values()))
        labels = design.labels[design.learners]
        return _of_other_cohort(design.target, training, labels, PARCELS.test_scores(job, cohort))

    def recorded_settings(self, job: FmriJob) -> dict[str, Any]:
        return dict(RIDGE_SETTINGS)

    def save(self, job: FmriJob, draft: Draft) -> None:
        if not job.design.cross_validated:  # otherwise predictions.tsv has these scores
            write_array(draft.file(f"{_SAVED}.npy"), self._learners_scores(job))

    def predict(self, application: Application[Connections]) -> Scores | None:
        study, training_set = application.study, application.training_set
        parcels = study.parcels.dropna(subset="C")["parcel"]
        if training_set.learners.all():
            held_out = study.predictions.dropna(subset="fold")
            by_parcel = held_out.pivot(index="parcel", columns=ID, values="score")
            training = by_parcel.loc[parcels, study.people[ID]]
        else:
            training = pd.DataFrame(np.array(study.array(_SAVED)), parcels.sort_index())
        new = application.scores_of(PARCELS)
        if new is None or not len(new.values):  # the new people lack every classified parcel
            return None
        labels = training_set.labels[training_set.learners]
        return _of_other_cohort(application.target, training, labels, new)

    def _learners_scores(self, job: FmriJob) -> np.ndarray:
        """Return (parcels, learners) scores, each from an SVM that never saw its person."""
        if job.design.cross_validated:
            return PARCELS.held_out_scores(job).values
        return PARCELS.inner_scores(job)[:, 0, job.design.learners]


def _of_other_cohort(
    target: Target, training: pd.DataFrame, labels: np.ndarray, others: Scores
) -> Scores:
    """Learn from scores that are indexed by parcel, of the parcels that the `others` have."""
    shared = training.loc[others.runs["parcel"]].to_numpy()
    return Scores(_weighed(target, shared, labels, others.values)[None])


def _weighed(
    target: Target, training: np.ndarray, labels: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Learn the parcels' weights from (parcels, people) scores, and apply them to the others'."""
    # In single precision, the layout in memory decides the last digit.
    training, others = np.ascontiguousarray(training), np.ascontiguousarray(others)
    return target.linear_scores(training.T, labels, others.T)
