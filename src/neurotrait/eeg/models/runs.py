"""An EEG study's tasks: its networks, and their retraining as controls or on fewer people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurotrait.eeg.design import Fit
from neurotrait.eeg.features.windows import StoredWindows, Windows
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Training, seconds, train, weights_of
from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.stats.splits import smaller_samples
from neurotrait.storage.draft import Draft
from neurotrait.storage.parts import Result
from neurotrait.study.sample import Sample

NETWORK = "network"
# One ShallowNet leaves a GPU waiting for kernel launches. A CPU has no such slack.
_TOGETHER = {"cpu": 1, "cuda": 10}


@dataclass(frozen=True)
class Run:
    """A network for each seed and fold."""

    name: str
    draft: Draft
    windows: Sequence[StoredWindows]
    """The training cohort's, then each test cohort's."""
    labels: np.ndarray
    fits: Sequence[Fit]
    settings: Training
    device: str

    @property
    def together(self) -> int:
        return _TOGETHER[self.device.partition(":")[0]] if self.settings.model == "shallow" else 1

    def tasks(self) -> list[Task]:
        tasks, main = [], self.name == NETWORK
        for first in range(0, len(self.fits), self.together):
            fits, key = self.fits[first : first + self.together], self._key(first)
            work = partial(
                _train,
                *(self.windows, self.labels, fits, self.settings, self.device, main),
                self.draft.parts.checkpoint(key),
            )
            cost = sum(seconds(self.windows[0], fit.split, self.settings) for fit in fits)
            tasks.append(Task(key, work, cost))
        return tasks

    def array(self, index: int, name: str) -> np.ndarray:
        return np.array(self.draft.parts.array(self._key(index), f"{name}-{index % self.together}"))

    def record(self, index: int) -> dict[str, Any]:
        return self.draft.parts.record(self._key(index))["fits"][index % self.together]

    @property
    def seeds(self) -> list[int]:
        return sorted({fit.seed for fit in self.fits})

    @property
    def folds(self) -> np.ndarray:
        """Seeds by cases; -1 marks those that are never tested."""
        folds = np.full((len(self.seeds), len(self.labels)), -1)
        for fit in self.fits:
            folds[fit.seed - self.fits[0].seed, fit.split.test] = fit.fold
        return folds

    def scores(self) -> list[np.ndarray]:
        names = ["scores", *(f"test{cohort}" for cohort in range(len(self.windows) - 1))]
        return self.by_seed(
            [[self.array(i, name) for name in names] for i in range(len(self.fits))]
        )

    def by_seed(self, scores: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
        """From each fit's scores for each cohort, to seeds by scored cases for each cohort."""
        (ours, *others), folds = zip(*scores, strict=True), self.folds
        held_out = np.empty(folds.shape)
        for fit, own in zip(self.fits, ours, strict=True):
            held_out[fit.seed - self.fits[0].seed, fit.split.test] = own
        # In a test cohort a seed's models, one for each fold, vote by their mean score.
        votes = [np.reshape(own, (len(folds), -1, len(own[0]))).mean(1) for own in others]
        return [held_out[:, folds[0] >= 0], *votes]

    def control(self, name: str) -> "Run":
        return replace(
            self, name=name, windows=[replace(own, control=name) for own in self.windows]
        )

    def smaller(self, cases: Sample) -> list["Run"]:
        """Keep the validation and test people, and train on fewer."""
        samples = {}
        for seed in self.seeds:
            trains = [fit.split.train > 0 for fit in self.fits if fit.seed == seed]
            rng = np.random.default_rng([seed, 5])
            samples[seed] = smaller_samples(cases.labels, cases.units, trains, rng)
        return [
            replace(
                self,
                name=f"size-{size}",
                windows=self.windows[:1],
                fits=[fit.among(samples[fit.seed][size]) for fit in self.fits],
            )
            for size in range(min(map(len, samples.values())))
        ]

    def _key(self, index: int) -> str:
        return self.draft.key(self.name, index // self.together, self.together)


def _train(
    windows: Sequence[Windows],
    labels: np.ndarray,
    fits: Sequence[Fit],
    settings: Training,
    device: str,
    main: bool,
    checkpoint: Path,
) -> Result:
    arrays: dict[str, np.ndarray] = {}
    starts = [(fit.split, fit.weight_seed) for fit in fits]
    with one_thread():
        feed = Feed(windows[0], device, settings.batch_size * len(fits))
        trained = train(feed, labels, starts, settings, checkpoint)
        records = [{"best_epoch": own.best_epoch, "at_once": feed.most} for own in trained]
        for index, (fit, (network, curves, _)) in enumerate(zip(fits, trained, strict=True)):
            own = {"scores": network.score(feed, fit.split.test)}
            if main:
                own["curves"], own["gradients"] = curves, network.gradients(feed, fit.split.test)
                own["weights"] = np.frombuffer(weights_of(network), np.uint8)
            arrays |= {f"{name}-{index}": values for name, values in own.items()}
        for cohort, theirs in enumerate(windows[1:]):
            feed = Feed(theirs, device, feed.most)
            for index, (network, *_) in enumerate(trained):
                arrays[f"test{cohort}-{index}"] = network.score(feed)
    return Result({"fits": records}, arrays)
