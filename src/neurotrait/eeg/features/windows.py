"""A sample's windows, read from disk a batch at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy import fft

from neurotrait.cohorts.overlap import Subset
from neurotrait.eeg.preparing.clean import BANDS, RATE, bands_within, rereference
from neurotrait.errors import InputError
from neurotrait.storage.manifest import PARTS
from neurotrait.storage.parts import Parts
from neurotrait.study.people.arms import Arm

Alteration = Callable[[np.ndarray, int], np.ndarray]
"""Takes a (channels, samples) window and its number, and returns the window changed."""

WHOLE_HERTZ = np.arange(RATE // 2 + 1)
"""The frequencies that gradients are reported at."""

_EDGE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Windows(ABC):
    """Windows of recordings. A case is what gets one score: a person with one label."""

    cases: np.ndarray
    """Each recording's case."""
    recordings: np.ndarray
    """Each window's recording."""
    n_channels: int
    length: int
    """The number of samples in a window."""
    bands: dict[str, tuple[float, float]] = field(default_factory=BANDS.copy, kw_only=True)
    """The edges of those frequency bands that the signals hold."""

    @abstractmethod
    def load(self, windows: np.ndarray) -> np.ndarray:
        """Return (windows, channels, samples)."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of windows, channels and samples."""
        return len(self.recordings), self.n_channels, self.length

    @property
    def case_of_window(self) -> np.ndarray:
        """Each window's case."""
        return self.cases[self.recordings]

    def select(self, cases: np.ndarray | None = None) -> np.ndarray:
        """Return each window as often as `cases` (a mask, or counts) has its case; else once."""
        every = np.arange(len(self.recordings))
        if cases is None:
            return every
        return every.repeat(cases[self.case_of_window])

    def average_by_case(self, windows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Average the windows' values by recording, and those by case, in the order of cases."""
        table = pd.DataFrame(values.reshape(len(values), -1).astype(float))
        by_recording = table.groupby(self.recordings[windows]).mean(skipna=False)
        by_case = by_recording.groupby(self.cases[by_recording.index]).mean(skipna=False)
        return by_case.to_numpy(copy=True).reshape(-1, *values.shape[1:])


@dataclass(frozen=True)
class ArrayWindows(Windows):
    """Windows that are in memory."""

    data: np.ndarray

    def load(self, windows: np.ndarray) -> np.ndarray:
        return self.data[windows]


@dataclass(frozen=True)
class StoredWindows(Windows):
    """Windows of a cohort's recordings, on some of its channels."""

    parts: Parts
    keys: np.ndarray
    """Each recording's name in `parts`."""
    starts: np.ndarray
    """Each window's first sample in its recording."""
    channels: list[int]
    """The rows of the stored signals to use."""
    alteration: Alteration | None = None
    """What a control does to every window."""

    @classmethod
    def of(cls, arm: Arm, channels: Sequence[str]) -> Self:
        """Find the windows of an arm's recordings."""
        summary = arm.cohort.summary
        parts, keys = stored_signals(arm.subset)
        starts = [parts.record(key)["starts"] for key in keys]
        return cls(
            cases=arm.sample.case_codes,
            recordings=np.repeat(np.arange(len(keys)), list(map(len, starts))),
            n_channels=len(channels),
            length=round(summary["window"] * summary["rate"]),
            bands=bands_within(*summary["band"]) if summary["band"] else BANDS,
            parts=parts,
            keys=keys,
            starts=np.concatenate(starts),
            channels=[summary["channels"].index(name) for name in channels],
        )

    def load(self, windows: np.ndarray) -> np.ndarray:
        batch = np.empty((len(windows), self.n_channels, self.length), np.float32)
        for slot, window in zip(batch, windows, strict=True):
            key, start = self.keys[self.recordings[window]], self.starts[window]
            signal = self.parts.array(key, "signal")[:, start : start + self.length]
            if self.channels != list(range(len(signal))):
                signal = rereference(self.parts.array(key, "covariance"), self.channels) @ signal
            if self.alteration:
                signal = self.alteration(signal, window)
            slot[:] = signal
        return batch


def stored_signals(people: Subset) -> tuple[Parts, np.ndarray]:
    """Return where a cohort keeps its signals, and the names of these people's recordings."""
    parts = Parts(people.folder.path.absolute() / PARTS)
    keys = people.folder.table("recordings")["part"][people.table.index].to_numpy(str)
    if not all(map(parts.has, keys)):
        raise InputError(f"Files are missing from {parts.path}. Run `eeg prepare` again.")
    return parts, keys


def batches(items: np.ndarray, most: int) -> list[np.ndarray]:
    """Split evenly: a last batch of a few windows would jolt the weights and the batch norm."""
    return np.array_split(items, math.ceil(len(items) / most))


def bands_of(length: int, bands: Mapping[str, tuple[float, float]] = BANDS) -> np.ndarray:
    """Mark the band, if any, of each frequency of a window's real DFT: (frequencies, bands)."""
    hertz = fft.rfftfreq(length, 1 / RATE)[:, None]
    lows, highs = np.array(list(bands.values()), float).T - _EDGE_TOLERANCE
    highs[-1] += 2 * _EDGE_TOLERANCE  # only the last band includes its upper edge
    return (lows < hertz) & (hertz <= highs)


def whole_hertz_of(length: int) -> np.ndarray:
    """Mark the nearest of `WHOLE_HERTZ` to each frequency of a window's real DFT."""
    return np.floor(fft.rfftfreq(length, 1 / RATE) + 0.5)[:, None] == WHOLE_HERTZ
