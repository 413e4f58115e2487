"""A sample's windows, read from disk a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy import fft

from neurotrait.eeg.preparing.clean import BANDS, RATE, bands_within, rereference
from neurotrait.errors import InputError
from neurotrait.storage.folders import PARTS
from neurotrait.storage.parts import Parts
from neurotrait.study.arms import Part

SHUFFLED = "shuffled_time"
CONTROLS = (SHUFFLED, *(f"no_{band}" for band in BANDS))


@dataclass(frozen=True)
class Windows(ABC):
    """Windows of recordings. A case is what gets one score: a person with one label."""

    cases: np.ndarray
    """Each recording's case."""
    recordings: np.ndarray
    """Each window's recording."""
    n_channels: int
    length: int
    bands: dict[str, tuple[float, float]] = field(default_factory=BANDS.copy, kw_only=True)
    """The edges of those frequency bands that the signals hold."""

    @abstractmethod
    def load(self, windows: np.ndarray) -> np.ndarray:
        """Return (windows, channels, samples)."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.recordings), self.n_channels, self.length

    def select(self, cases: np.ndarray | None = None) -> np.ndarray:
        """Return each window as often as `cases` (a mask, or counts) has its case."""
        every = np.arange(len(self.recordings))
        return every if cases is None else every.repeat(cases[self.cases[self.recordings]])

    def pool(self, windows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Average the windows' values by recording, and those by case, in the order of cases."""
        table = pd.DataFrame(values.reshape(len(values), -1).astype(float))
        by_recording = table.groupby(self.recordings[windows]).mean(skipna=False)
        by_case = by_recording.groupby(self.cases[by_recording.index]).mean(skipna=False)
        return by_case.to_numpy(copy=True).reshape(-1, *values.shape[1:])


@dataclass(frozen=True)
class ArrayWindows(Windows):
    data: np.ndarray

    def load(self, windows: np.ndarray) -> np.ndarray:
        return self.data[windows]


@dataclass(frozen=True)
class StoredWindows(Windows):
    parts: Parts
    keys: np.ndarray
    """Each recording's array."""
    starts: np.ndarray
    channels: list[int]
    control: str | None = None
    """One of `CONTROLS`, which spoils every window in the same way."""

    @classmethod
    def of(cls, part: Part, channels: Sequence[str]) -> Self:
        (cohort, sample), summary = part, part.cohort.summary
        parts = Parts(cohort.path.absolute() / PARTS)
        keys = cohort.table("recordings")["part"][sample.table.index].to_numpy(str)
        if not all(map(parts.has, keys)):
            raise InputError(f"Files are missing from {parts.path}. Run `eeg prepare` again.")
        starts = [parts.record(key)["starts"] for key in keys]
        return cls(
            cases=sample.case_codes,
            recordings=np.repeat(np.arange(len(keys)), [len(own) for own in starts]),
            n_channels=len(channels),
            length=round(summary["window"] * summary["rate"]),
            bands=bands_within(*summary["band"]) if summary.get("band") else BANDS,
            parts=parts,
            keys=keys,
            starts=np.concatenate(starts),
            channels=[summary["channels"].index(name) for name in channels],
        )

    def load(self, windows: np.ndarray) -> np.ndarray:
        batch = np.empty((len(windows), *self.shape[1:]), np.float32)
        for slot, window in zip(batch, windows, strict=True):
            key, start = self.keys[self.recordings[window]], self.starts[window]
            signal = self.parts.array(key, "signal")[:, start : start + self.length]
            if self.channels != list(range(len(signal))):
                signal = rereference(self.parts.array(key, "covariance"), self.channels) @ signal
            slot[:] = _spoil(signal, self.control, window) if self.control else signal
        return batch


def bands_of(length: int, bands: Mapping[str, tuple[float, float]] = BANDS) -> np.ndarray:
    """Mark which band, if any, each frequency of a window's real DFT lies in."""
    hertz = fft.rfftfreq(length, 1 / RATE)[:, None]
    lows, highs = np.array(list(bands.values()), float).T - 1e-4
    highs[-1] += 2e-4  # only the last band includes its upper edge
    return (lows < hertz) & (hertz <= highs)


def _spoil(signal: np.ndarray, control: str, seed: int) -> np.ndarray:
    if control == SHUFFLED:  # all channels alike, which keeps their covariance
        return signal[:, np.random.default_rng(seed).permutation(signal.shape[1])]
    kept = ~bands_of(signal.shape[1])[:, CONTROLS.index(control) - 1]
    return fft.irfft(fft.rfft(signal) * kept, signal.shape[1])
