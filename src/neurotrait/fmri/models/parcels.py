"""The paper's model: one SVM for each parcel, of its connections with all the others."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import Connections, ParcelRow
from neurotrait.fmri.models.classifier import GridPoint
from neurotrait.fmri.models.fitting import FmriJob, FmriModel, Svm, plan_of
from neurotrait.storage.draft import Draft
from neurotrait.study.models import Application, Scores, array_name_of


class Parcels(FmriModel):
    """Each parcel is one run, and the model's result is their mean."""

    title = "Parcels, on average"
    in_learning_curve = True

    def tasks(self, job: FmriJob) -> list[Task]:
        plan = plan_of(job)
        tasks = []
        for row in job.settings.parcels:
            tests = {name: test for name, test in job.tests.items() if _has(test.data, row)}
            tasks.append(Svm(ParcelRow(row)).task(self.key(job, row), plan, job, tests))
        return tasks

    def held_out_scores(self, job: FmriJob) -> Scores:
        return self._scores(job, "decisions", list(job.settings.parcels))

    def test_scores(self, job: FmriJob, cohort: str) -> Scores:
        return self._scores(job, array_name_of(cohort), self.rows_in(job, cohort))

    def hyperparameters(self, job: FmriJob) -> dict[str, float]:
        return dict.fromkeys(GridPoint._fields, np.nan)  # each parcel has its own

    def recorded_settings(self, job: FmriJob) -> dict[str, Any]:
        return plan_of(job).recorded_settings

    def save(self, job: FmriJob, draft: Draft) -> None:
        """Keep the training people's connections, as an SVM is made of them."""
        job.training.data.pack(draft.file("models/connections.npy"))

    def predict(self, application: Application[Connections]) -> Scores:
        study, new = application.study, application.new
        fitted = study.parcels.dropna(subset="C")
        rows = pd.Index(study.table("models/parcels")["parcel"]).get_indexer(fitted["parcel"])
        labels, scores = [], []
        for row, parcel in zip(rows.tolist(), fitted.itertuples(), strict=True):
            if _has(new.data, row):
                point = GridPoint(parcel.C, parcel.gamma)
                svm = Svm(ParcelRow(row))
                training, store = application.training_set, application.store
                scores.append(svm.apply(point, training, new, store, application.device))
                labels.append(parcel.parcel)
        values = np.reshape(scores, (len(labels), len(new.data.people)))
        return Scores(values, {"parcel": np.array(labels, int), "model": "parcel"})

    def key(self, job: FmriJob, row: int) -> str:
        """Name one parcel's task."""
        return job.key(self.name, row)

    def rows_in(self, job: FmriJob, cohort: str) -> list[int]:
        """Return the rows of the classified parcels that a test cohort has."""
        return [row for row in job.settings.parcels if _has(job.tests[cohort].data, row)]

    def accuracies(self, job: FmriJob) -> np.ndarray:
        """Return the held-out balanced accuracies: (parcels, labellings)."""
        return self._stacked(job, "accuracies", list(job.settings.parcels))

    def inner_scores(self, job: FmriJob) -> np.ndarray:
        """Return (parcels, folds, cases): each fold's training people, scored without that fold.

        A person in whom a parcel is dead does not train it, and has NaN for it.
        """
        return self._stacked(job, "inner", list(job.settings.parcels))

    def tuned_values(self, job: FmriJob) -> pd.DataFrame:
        """Return each parcel's `C` and `gamma`, indexed by its label."""
        records = [job.store.parts.record(self.key(job, row)) for row in job.settings.parcels]
        return pd.DataFrame(records, list(job.settings.parcels.values()))[list(GridPoint._fields)]

    def _scores(self, job: FmriJob, array: str, rows: list[int]) -> Scores:
        labels = [job.settings.parcels[row] for row in rows]
        return Scores(self._stacked(job, array, rows), {"parcel": labels})

    def _stacked(self, job: FmriJob, array: str, rows: list[int]) -> np.ndarray:
        return np.array([job.store.array(self.key(job, row), array) for row in rows])


PARCELS = Parcels("parcel_mean")


def _has(connections: Connections, row: int) -> bool:
    return bool(connections.places[row] >= 0)
