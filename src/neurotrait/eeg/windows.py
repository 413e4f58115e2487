"""A sample's windows, read from disk a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurotrait.core.errors import InputError
from neurotrait.core.participants import ID
from neurotrait.core.stored import PARTS
from neurotrait.core.tasks import Parts
from neurotrait.core.transfer import Part
from neurotrait.eeg.clean import rereference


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
    channels: list[int]
    length: int

    @classmethod
    def of(cls, part: Part, channels: Sequence[str]) -> "Windows":
        (cohort, sample), summary = part, part.cohort.summary
        parts = Parts(cohort.path.absolute() / PARTS)
        keys = list(cohort.table("recordings")["part"][sample.table.index])
        if not all(map(parts.has, keys)):
            raise InputError(f"Files are missing from {parts.path}. Run `eeg prepare` again.")
        starts = [parts.record(key)["starts"] for key in keys]
        identity = sample.table.filter([ID, sample.target]).fillna("")
        return cls(
            parts,
            keys,
            cases=pd.MultiIndex.from_frame(identity).factorize()[0],
            recordings=np.repeat(np.arange(len(keys)), [len(own) for own in starts]),
            starts=np.concatenate(starts),
            channels=[summary["channels"].index(name) for name in channels],
            length=round(summary["window"] * summary["rate"]),
        )

    @property
    def first_rows(self) -> np.ndarray:
        """Each case's first row in the sample."""
        return np.unique(self.cases, return_index=True)[1]

    def select(self, cases: np.ndarray | None = None) -> np.ndarray:
        """Return each window as often as `cases` (a mask, or counts) has its case."""
        every = np.arange(len(self.starts))
        return every if cases is None else every.repeat(cases[self.cases[self.recordings]])

    def load(self, windows: np.ndarray) -> np.ndarray:
        batch = np.empty((len(windows), len(self.channels), self.length), np.float32)
        for slot, window in zip(batch, windows, strict=True):
            key, start = self.keys[self.recordings[window]], self.starts[window]
            signal = self.parts.array(key, "signal")[:, start : start + self.length]
            if self.channels != list(range(len(signal))):
                signal = rereference(self.parts.array(key, "covariance"), self.channels) @ signal
            slot[:] = signal
        return batch

    def pool(self, windows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Average the windows' values by recording, and those by case, in the order of cases."""
        table = pd.DataFrame(values.reshape(len(values), -1).astype(float))
        by_recording = table.groupby(self.recordings[windows]).mean(skipna=False)
        by_case = by_recording.groupby(self.cases[by_recording.index]).mean(skipna=False)
        return by_case.to_numpy().reshape(-1, *values.shape[1:])
