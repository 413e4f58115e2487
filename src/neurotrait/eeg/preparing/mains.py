"""Measuring mains interference: the power at 50 or 60 Hz over that of the frequencies beside it."""

from collections import defaultdict

import numpy as np
from scipy import fft

from neurotrait.eeg.preparing.clean import RATE

_MAINS_HZ = (50, 60)
# In the spectrum of one second, a tone spills 2 Hz to either side.
_NEIGHBOURS_HZ = np.array([-5, -4, -3, 3, 4, 5])
_MOST_SECONDS = 40


class MainsMeter:
    """Takes a recording's unfiltered channels one at a time, and gives its mains power."""

    def __init__(self) -> None:
        self._ratios: dict[int, list[float]] = defaultdict(list)

    def add(self, samples: np.ndarray, rate: float) -> None:
        """Measure an unbroken piece of one channel, at each frequency that its rate can hold."""
        measurable = [hertz for hertz in _MAINS_HZ if hertz <= rate / 2]
        if not measurable or len(samples) < round(rate):
            return
        power = _power_by_hertz(samples, rate)
        for hertz in measurable:
            neighbours = hertz + _NEIGHBOURS_HZ
            floor = np.median(power[neighbours[neighbours < len(power)]])
            if floor > 0:
                self._ratios[hertz].append(power[hertz] / floor)

    def decibels(self) -> float | None:
        """Return the channels' mean ratio at the stronger frequency. None if none was measured."""
        strongest = max((np.mean(ratios) for ratios in self._ratios.values()), default=0)
        return float(10 * np.log10(strongest)) if strongest > 0 else None


def _power_by_hertz(samples: np.ndarray, rate: float) -> np.ndarray:
    """Return the mean power at 0, 1, 2, ... Hz of seconds from all over the piece."""
    length = round(rate)
    n_seconds = len(samples) // length
    step = -(-n_seconds // _MOST_SECONDS)
    seconds = samples[: n_seconds * length].reshape(n_seconds, length)[::step]
    centred = seconds - seconds.mean(axis=1, keepdims=True)
    return np.square(np.abs(fft.rfft(centred * np.hanning(length)))).mean(axis=0)


def mains_power_in_spectra(log_spectra: np.ndarray) -> np.ndarray:
    """Return the decibels at 50 Hz in the spectra (recordings, frequencies) that a cohort stores.

    They end at 50 Hz, so the neighbours lie below it. A band-pass would have removed the peak.
    """
    below_mains = np.linspace(-RATE / 2, 0, log_spectra.shape[1])
    peak = log_spectra[:, below_mains > -1].max(axis=1)
    is_neighbour = np.isin(below_mains.round(), _NEIGHBOURS_HZ)
    return 10 * (peak - np.median(log_spectra[:, is_neighbour], axis=1)).astype(float)
