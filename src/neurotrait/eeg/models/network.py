"""The paper's model: a neural network, trained for each seed and fold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurotrait.eeg.features.windows import (
    Alteration,
    StoredWindows,
    Windows,
    bands_of,
    whole_hertz_of,
)
from neurotrait.eeg.models.learning import probed_cases
from neurotrait.eeg.models.saved import apply_saved_networks, weights_file
from neurotrait.eeg.networks.architectures import architecture_of
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.eeg.networks.training import Start, estimated_seconds, train, weights_of
from neurotrait.eeg.options import Training
from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.storage.draft import Draft
from neurotrait.storage.parts import Result
from neurotrait.study.design.records import Fit
from neurotrait.study.models import MAIN_JOB, Application, Job, Model, Scores, array_name_of
from neurotrait.study.targets import Target

EegJob = Job[StoredWindows, Training]
EegModel = Model[StoredWindows, Training]


class NetworkModel(EegModel):
    """Trains the networks and scores people with them. Each seed is one run."""

    alteration: Alteration | None = None
    """What is done to every window first."""

    def keeps_details(self, job: EegJob) -> bool:
        """Whether each fit's weights, learning curves, gradients and further scores are wanted."""
        return False

    def tasks(self, job: EegJob) -> list[Task]:
        design, size = job.design, _fits_in_task(job)
        trainer = _Trainer(
            windows=replace(job.training.data, alteration=self.alteration),
            tests={
                name: replace(test.data, alteration=self.alteration)
                for name, test in job.tests.items()
            },
            target=design.target,
            labels=design.labels,
            settings=job.settings,
            device=job.device,
            keeps_details=self.keeps_details(job),
        )
        tasks = []
        for first in range(0, len(design.fits), size):
            fits, key = design.fits[first : first + size], self._key(job, first)
            work = partial(trainer.run, fits, job.store.parts.checkpoint(key))
            seconds = [estimated_seconds(trainer.windows, fit.split, job.settings) for fit in fits]
            tasks.append(Task(key, work, sum(seconds)))
        return tasks

    def held_out_scores(self, job: EegJob) -> Scores:
        return job.by_seed(job.design.held_out_by_seed(self.arrays(job, "scores")))

    def test_scores(self, job: EegJob, cohort: str) -> Scores:
        return job.by_seed(job.design.votes_by_seed(self.arrays(job, array_name_of(cohort))))

    def recorded_settings(self, job: EegJob) -> dict[str, Any]:
        return {"estimator": "network", **asdict(job.settings)}

    def array(self, job: EegJob, index: int, name: str) -> np.ndarray:
        """Return one array of the fit at `index`."""
        return job.store.array(self._key(job, index), f"{name}-{index % _fits_in_task(job)}")

    def arrays(self, job: EegJob, name: str) -> list[np.ndarray]:
        """Return one array of every fit."""
        return [self.array(job, index, name) for index in range(len(job.design.fits))]

    def record(self, job: EegJob, index: int) -> dict[str, Any]:
        """Return a fit's `best_epoch`, and how many windows the device took `at_once`."""
        return job.store.parts.record(self._key(job, index))["fits"][index % _fits_in_task(job)]

    def _key(self, job: EegJob, index: int) -> str:
        size = _fits_in_task(job)
        return job.key(self.name, index // size, size)


class MainNetwork(NetworkModel):
    """The network of the unaltered recordings, whose weights the study keeps."""

    title = "Network"
    in_learning_curve = True

    def keeps_details(self, job: EegJob) -> bool:
        return job.name == MAIN_JOB

    def save(self, job: EegJob, draft: Draft) -> None:
        for index, fit in enumerate(job.design.fits):
            weights = self.array(job, index, "weights").tobytes()
            draft.file(weights_file(fit.seed, fit.fold + 1)).write_bytes(weights)

    def predict(self, application: Application[StoredWindows]) -> Scores:
        return apply_saved_networks(application)


NETWORK = MainNetwork("network")


def start_of(fit: Fit) -> Start:
    """Give a fit's network a seed that no other seed or fold has."""
    return Start(fit.split, int(np.random.SeedSequence([fit.seed, fit.fold]).generate_state(1)[0]))


def _fits_in_task(job: EegJob) -> int:
    return 1 if job.device == "cpu" else architecture_of(job.settings.model).together_on_gpu


@dataclass(frozen=True, kw_only=True)
class _Trainer:
    """All that a worker needs to train some fits and score with them."""

    windows: Windows
    tests: Mapping[str, Windows]
    target: Target
    labels: np.ndarray
    settings: Training
    device: str
    keeps_details: bool

    def run(self, fits: Sequence[Fit], checkpoint: Path) -> Result:
        """Train the fits in step. Each array's name ends in its fit's place among them."""
        arrays = {}
        with one_thread():
            feed = Feed(self.windows, self.device, self.settings.batch_size * len(fits))
            starts = list(map(start_of, fits))
            trained = train(feed, self.target, self.labels, starts, self.settings, checkpoint)
            records = [
                {"best_epoch": result.best_epoch, "at_once": feed.most} for result in trained
            ]
            for place, (network, curves, _) in enumerate(trained):
                arrays[f"scores-{place}"] = network.score(feed, fits[place].split.test)
                if self.keeps_details:
                    details = {"curves": curves} | self._details(network, feed, fits[place])
                    arrays |= {f"{name}-{place}": values for name, values in details.items()}
            for cohort, windows in self.tests.items():
                feed = Feed(windows, self.device, feed.most)
                for place, result in enumerate(trained):
                    arrays[f"{array_name_of(cohort)}-{place}"] = result.network.score(feed)
        return Result({"fits": records}, arrays)

    def _details(self, network: Network, feed: Feed, fit: Fit) -> dict[str, np.ndarray]:
        """Return a trained network's weights, and what shows whether and what it has learned."""
        test, length = fit.split.test, self.windows.length
        in_band = bands_of(length, self.windows.bands)
        gradients = network.gradients(feed, test, np.hstack([in_band, whole_hertz_of(length)]))
        by_band, by_frequency = np.split(gradients, [in_band.shape[1]], axis=2)
        strata = self.target.named_strata(self.labels).values()
        return {
            "weights": np.frombuffer(weights_of(network), np.uint8),
            "training_scores": network.score(feed, probed_cases(fit, self.target, self.labels)),
            "scores_without_bands": network.scores_without_bands(feed, test),
            "gradients": np.ascontiguousarray(by_band),
            # (strata, channels, frequencies). Each person's own would take ten times the space.
            "summed_gradients": np.array([by_frequency[rows[test]].sum(0) for rows in strata]),
        }
