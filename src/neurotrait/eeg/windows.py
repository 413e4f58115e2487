"""A cohort's windows, read from disk a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurotrait.core.errors import InputError
from neurotrait.core.stored import PARTS, Cohort
from neurotrait.core.tasks import Parts


@dataclass(frozen=True)
class Windows:
    """Windows of recordings. A case is what gets one score: a person with one label."""

    parts: Parts
    keys: Sequence[str]
    """Each recording's array."""
    cases: np.ndarray
    """Each recording's case."""
    recordings: np.ndarray
    """Each window's recording."""
    starts: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, cohort: Cohort, rows: np.ndarray, cases: np.ndarray) -> "Windows":
        parts = Parts(cohort.path.absolute() / PARTS)
        keys = list(cohort.table("recordings")["part"].iloc[rows])
        if not all(map(parts.has, keys)):
            raise InputError(f"Files are missing from {parts.path}. Run `eeg prepare` again.")
        starts = [parts.record(key)["starts"] for key in keys]
        recordings = np.repeat(np.arange(len(keys)), [len(own) for own in starts])
        summary = cohort.summary
        shape = (len(summary["channels"]), round(summary["window"] * summary["rate"]))
        return cls(parts, keys, cases, recordings, np.concatenate(starts), shape)

    def select(self, cases: np.ndarray) -> np.ndarray:
        """Return the windows of the cases that a mask marks."""
        return np.flatnonzero(cases[self.cases[self.recordings]])

    def load(self, windows: np.ndarray) -> np.ndarray:
        batch = np.empty((len(windows), *self.shape), np.float32)
        for slot, window in zip(batch, windows, strict=True):
            signal = self.parts.array(self.keys[self.recordings[window]], "signal")
            slot[:] = signal[:, self.starts[window] : self.starts[window] + self.shape[1]]
        return batch

    def pool(self, windows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Average window scores by recording, and those by case, in the order of cases."""
        recordings, by_recording = _means(self.recordings[windows], scores)
        return _means(self.cases[recordings], by_recording)[1]


def _means(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    names, codes = np.unique(groups, return_inverse=True)
    return names, np.bincount(codes, values) / np.bincount(codes)
