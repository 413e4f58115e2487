"""Linear models of band power and of covariance, on the networks' folds."""

import math
from functools import partial

import numpy as np
from scipy import fft

from neurotrait.eeg.features.windows import Windows, bands_of
from neurotrait.eeg.models.runs import Run
from neurotrait.eeg.networks.scoring import batches
from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.stats.linear import linear_scores, shrunk_logarithm
from neurotrait.storage.draft import Draft
from neurotrait.storage.parts import Result

BASELINES = ("band_power", "covariance")
_CASES_IN_TASK = 100


def feature_tasks(draft: Draft, cohort: int, windows: Windows) -> list[Task]:
    count = windows.cases.max() + 1
    each = 8e-9 * math.prod(windows.shape) / count
    return [
        Task(draft.key("features", cohort, own), partial(_features, windows, own), each * len(own))
        for own in batches(np.arange(count), _CASES_IN_TASK)
    ]


def baseline_scores(run: Run, name: str) -> list[np.ndarray]:
    """Fit a model beside each network, on its training and validation people."""
    ours, *others = (
        np.vstack(
            [
                np.array(run.draft.parts.array(task.key, name))
                for task in feature_tasks(run.draft, *own)
            ]
        )
        for own in enumerate(run.windows)
    )
    found = []
    for _, _, (train, validation, test) in run.fits:
        rows, scored = (train > 0) | validation, [ours[test], *others]
        scores = linear_scores(ours[rows], run.labels[rows], np.vstack(scored))
        found.append(np.split(scores, np.cumsum(list(map(len, scored)))[:-1]))
    return run.by_seed(found)


def _features(windows: Windows, cases: np.ndarray) -> Result:
    chosen = np.flatnonzero(np.isin(windows.cases[windows.recordings], cases))
    bands, upper = (
        bands_of(windows.length).astype(np.float32),
        np.triu_indices(windows.n_channels),
    )
    powers, logs = [], []
    with one_thread():
        for batch in batches(chosen, 8):
            x = windows.load(batch)
            power = np.abs(fft.rfft(x, norm="forward")) ** 2 @ bands
            powers.append(np.log(power + 1e-12).reshape(len(x), -1))
            # Channels are z-scored, so the identity is a fair point to shrink to.
            logs.append(shrunk_logarithm(x @ x.mT / windows.length)[:, *upper])
    pooled = (windows.pool(chosen, np.vstack(own)) for own in (powers, logs))
    return Result(arrays=dict(zip(BASELINES, pooled, strict=True)))
