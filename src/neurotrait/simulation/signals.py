"""Simulated people and their signals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import signal

from neurotrait.eeg.reading.channels import SCALP
from neurotrait.tables.ids import ID

_N_NETWORKS = 4
_RHYTHM_HZ = (9, 11)
_MICROVOLTS = 8
"""The size of the white noise from which an EEG is made."""


def people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a participants table in which half the people are in the group `planted`."""
    return pd.DataFrame(
        {
            ID: [f"sub-{number:03}" for number in range(1, count + 1)],
            "group": rng.permutation(np.resize(["planted", "control"], count)),
            "age": rng.integers(20, 70, count),
        }
    )


def parcel_series(
    n_volumes: int,
    n_parcels: int,
    coupled: Sequence[int],
    strength: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (volumes, parcels) in four networks.

    The `coupled` columns share one more signal, which makes up `strength` of their noise.
    """
    network_of_parcel = np.arange(n_parcels) * _N_NETWORKS // n_parcels
    in_network = network_of_parcel == np.arange(_N_NETWORKS)[:, None]  # (networks, parcels)
    loadings = np.where(in_network, 0.7, 0) + rng.normal(0, 0.2, in_network.shape)
    series = rng.standard_normal((n_volumes, n_parcels))
    # Trading private for shared noise leaves every other correlation as it was.
    shared = rng.standard_normal((n_volumes, 1))
    series[:, coupled] = np.sqrt(1 - strength) * series[:, coupled] + np.sqrt(strength) * shared
    series += rng.standard_normal((n_volumes, _N_NETWORKS)) @ loadings
    return _redden(series, 0.4, axis=0)


def eeg_signals(
    seconds: int, rate: int, electrodes: Sequence[str], strength: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (19, samples) microvolts of reddish noise, with a 10 Hz rhythm at `electrodes`.

    `strength` is the rhythm's standard deviation over that of the noise.
    """
    n_samples = seconds * rate
    band_pass = signal.butter(4, _RHYTHM_HZ, "bandpass", fs=rate, output="sos")
    rhythm = signal.sosfilt(band_pass, rng.standard_normal(n_samples))
    white_noise = rng.standard_normal((len(SCALP), n_samples))
    data = _redden(white_noise, rng.uniform(0.85, 0.9))
    channels = [SCALP.index(name) for name in electrodes]
    data[channels] += strength * data.std() * rhythm / rhythm.std()
    return _MICROVOLTS * data


def eeg_with_artefacts(
    n_channels: int, seconds: int, rate: int, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return reddish noise with large bursts in `share` of its seconds, and the noise alone.

    Both are (channels, samples).
    """
    sources = _redden(rng.standard_normal((n_channels, seconds * rate)), 0.8)
    source_sizes = 0.9 ** np.arange(n_channels)
    mixing = rng.standard_normal((n_channels, n_channels)) * source_sizes
    clean = mixing @ sources
    clean_sd = clean.std()

    data = clean.copy()
    for second in np.flatnonzero(rng.random(seconds) < share):
        burst = np.hanning(rate) * rng.standard_normal(rate) * rng.uniform(10, 40) * clean_sd
        topography = rng.standard_normal(n_channels)
        data[:, second * rate : (second + 1) * rate] += np.outer(topography, burst)
    return data, clean


def _redden(noise: np.ndarray, carry_over: float, axis: int = -1) -> np.ndarray:
    """Strengthen the low frequencies: each sample gains `carry_over` times the one before it."""
    return signal.lfilter([1], [1, -carry_over], noise, axis=axis)
