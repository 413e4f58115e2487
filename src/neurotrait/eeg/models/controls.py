"""The network trained and scored again on altered recordings, to show what it relies on."""

from functools import partial

import numpy as np
from scipy import fft

from neurotrait.eeg.features.windows import bands_of
from neurotrait.eeg.models.network import NetworkModel
from neurotrait.eeg.preparing.clean import BANDS


class ShuffledTime(NetworkModel):
    """Without the order of the samples, and so without any rhythm."""

    title = "Network, time shuffled"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.alteration = shuffle_time


class WithoutBand(NetworkModel):
    """Without the frequency band that its name, such as `no_alpha`, ends in."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        band = name.removeprefix("no_")
        self.title = f"Network, no {band} band"
        self.alteration = partial(remove_band, band)


def shuffle_time(signal: np.ndarray, window: int) -> np.ndarray:
    """Shuffle all channels alike, which keeps their covariance. A window's order never changes."""
    return signal[:, np.random.default_rng(window).permutation(signal.shape[1])]


def remove_band(band: str, signal: np.ndarray, window: int) -> np.ndarray:
    """Set a band's frequencies to zero."""
    length = signal.shape[1]
    is_kept = ~bands_of(length)[:, list(BANDS).index(band)]
    return fft.irfft(fft.rfft(signal) * is_kept, length)
