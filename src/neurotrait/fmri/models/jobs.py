"""A study's tasks: one parcel's classifier, or the whole brain's, within and across cohorts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.fmri.features.connections import Connections, stacked
from neurotrait.fmri.features.log_matrices import Logarithms
from neurotrait.fmri.models.classifier import Design, cross_validate, fit_predict
from neurotrait.stats.linear import linear_scores
from neurotrait.stats.scaling import Nuisance
from neurotrait.storage.files import digest
from neurotrait.storage.parts import Parts, Result

WHOLE_BRAIN, TANGENT, STACK = "whole_brain", "tangent", "stack"
PARCEL_MEAN = "parcel_mean"
# With the kernel x'y / features, this is nearly a hard margin wherever features outnumber people.
_TANGENT_C = 4.0

Model = int | str
"""A parcel's row among the usable ones, `WHOLE_BRAIN` or `TANGENT`."""


class Group(NamedTuple):
    """People to train on, or to apply a model to."""

    connections: Connections
    nuisance: Nuisance


@dataclass(frozen=True)
class Reader:
    """Reads any model's features. `salt` names the logarithms that `parts` keeps."""

    parts: Parts
    salt: str

    def blocks(
        self, model: Model, people: Sequence[Connections], among: np.ndarray
    ) -> Iterator[np.ndarray]:
        sources = [self._logarithms(own) for own in people] if model == TANGENT else people
        return stacked(sources, None if isinstance(model, str) else model, among)

    def tangent_tasks(self, pairs: Sequence[tuple[Connections, Connections]]) -> list[Task]:
        """Plan the logarithms that training on one group and scoring another will need."""
        tasks = (
            task
            for training, test in pairs
            for own in (training, test)
            for task in self._logarithms(own).tasks(test.present)
        )
        return list({task.key: task for task in tasks}.values())

    def _logarithms(self, connections: Connections) -> Logarithms:
        return Logarithms(connections, self.parts, self.salt)


@dataclass(frozen=True)
class Job:
    """One design, run with several models."""

    name: Any
    reader: Reader
    models: Sequence[Model]
    connections: Connections
    design: Design
    tests: Sequence[Group] = ()

    @property
    def parcels(self) -> list[int]:
        return [own for own in self.models if not isinstance(own, str)]

    def key(self, model: Model) -> str:
        return digest(self.reader.salt, self.name, model)

    def record(self, model: Model) -> dict[str, Any]:
        return self.reader.parts.record(self.key(model))

    def gather(self, name: str, models: Sequence[Model] | None = None) -> np.ndarray:
        """Stack one result of some models; by default, of the parcels."""
        keys = map(self.key, models or self.parcels)
        return np.array([np.array(self.reader.parts.array(key, name)) for key in keys])

    def task(self, model: Model, device: str) -> Task:
        design, n_parcels = self.design, len(self.connections.places)
        size = _n_features(model, n_parcels)
        if isinstance(model, str):  # neither permuted nor stacked
            design = replace(design, labellings=design.labellings[:1], nested=False)
            # The grid is stated for one parcel's features.
            design = replace(design, gammas=[gamma * 2 / n_parcels for gamma in design.gammas])
            if model == TANGENT:
                design = replace(design, Cs=[_TANGENT_C], gammas=[0.5 / size], linear=True)
            design = replace(design, inner=design.inner if len(design.grid) > 1 else [])
        work = partial(_classify, self.reader, model, self.connections, design, self.tests, device)
        return Task(self.key(model), work, _seconds(design, size))


def run_jobs(
    jobs: Sequence[Job],
    workers: Workers,
    title: str,
    shorter: Sequence[str] = (),
    beside: Sequence[Task] = (),
) -> None:
    reader = jobs[0].reader
    pairs = [
        (job.connections, test)
        for job in jobs
        if TANGENT in job.models
        for test in [job.connections, *(own.connections for own in job.tests)]
    ]
    tasks = [job.task(model, workers.device) for job in jobs for model in job.models]
    workers.run(
        [reader.tangent_tasks(pairs), [*tasks, *beside]], reader.parts, title=title, shorter=shorter
    )


def apply_model(
    reader: Reader,
    model: Model,
    training: Group,
    labels: np.ndarray,
    test: Group,
    C: float,
    gamma: float,
    device: str,
) -> np.ndarray:
    """Train on the whole sample and score `test`, on the parcels that both have."""
    shared = test.connections.present
    if not isinstance(model, str) and model not in shared:
        return np.full(len(test.connections.people), np.nan, np.float32)
    gamma *= _n_features(model, len(training.connections.places)) / _n_features(model, len(shared))
    blocks = reader.blocks(model, [training.connections, test.connections], shared)
    nuisance = training.nuisance.followed_by(test.nuisance)
    with one_thread():
        return fit_predict(blocks, nuisance, labels, C, gamma, device, model == TANGENT)


def stack_within(job: Job) -> np.ndarray:
    """Combine the parcels in each fold, with weights from predictions that the fold never saw."""
    inner, outer, design = job.gather("inner"), job.gather("decisions"), job.design
    scores = np.empty(len(design.folds))
    for fold in range(inner.shape[1]):
        test = design.folds == fold
        scores[test] = stack(inner[:, fold, ~test], design.labellings[0, ~test], outer[:, test])
    return scores


def stack(held_out: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Weigh (parcels, people) decision values. A parcel that `others` lack gets no weight."""
    shared = np.isfinite(others[:, 0])
    return linear_scores(held_out[shared].T, labels, others[shared].T)


def _n_features(model: Model, n_parcels: int) -> int:
    return n_parcels * (n_parcels - 1) // 2 if isinstance(model, str) else n_parcels - 1


def _seconds(design: Design, n_features: int) -> float:
    count, n = design.labellings.shape
    n_folds, seconds = design.folds.max() + 1, 0.0
    # The solver's rounds grow as the box binds more.
    rounds = [max(8, 7 / (C * -np.expm1(-2 * gamma * n_features))) for C, gamma in design.grid]
    for splits, share, fits, each in (
        (n_folds, 1 - 1 / n_folds, min(count, len(rounds)), np.median(rounds)),
        (len(design.inner), 0.6, len(rounds), 1.9 * sum(rounds)),  # slow rows share few products
    ):
        m = share * (n if design.learners is None else design.learners.sum())
        seconds += splits * (
            n_features * n * (8e-9 + 2.4e-11 * m)
            + fits * (2.5e-3 + 1e-8 * m**2 + 2e-11 * m**3)
            + count * min(each, 500) * (2.5e-11 * m**2 + 2.5e-9 * m)
        )
    return seconds


def _classify(
    reader: Reader,
    model: Model,
    training: Connections,
    design: Design,
    tests: Sequence[Group],
    device: str,
) -> Result:
    read: Callable[[], Iterator[np.ndarray]] = partial(
        reader.blocks, model, [training], training.present
    )
    with one_thread():
        outcome = cross_validate(read if isinstance(model, str) else next(read()), design, device)
    C, gamma = np.exp(np.log(design.grid)[outcome.picks].mean(0))
    arrays = {"scores": outcome.scores, "decisions": outcome.decisions}
    if design.nested:
        arrays["inner"] = outcome.inner_decisions
    source, labels = Group(training, design.nuisance), design.labellings[0]
    for index, test in enumerate(tests):
        arrays[f"test{index}"] = apply_model(reader, model, source, labels, test, C, gamma, device)
    return Result({"C": C, "gamma": gamma}, arrays)
