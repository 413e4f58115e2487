"""Simulated people and their signals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import signal

from neurotrait.eeg.reading.channels import SCALP
from neurotrait.tables.ids import ID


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
    """Return (volumes, parcels) in four networks. The `coupled` columns share one more signal."""
    home = np.arange(n_parcels) * 4 // n_parcels == np.arange(4)[:, None]
    loadings = 0.7 * home + rng.normal(0, 0.2, home.shape)
    series = rng.standard_normal((n_volumes, n_parcels))
    # Trading private for shared noise leaves every other correlation as it was.
    shared = rng.standard_normal((n_volumes, 1))
    series[:, coupled] = np.sqrt(1 - strength) * series[:, coupled] + np.sqrt(strength) * shared
    series += rng.standard_normal((n_volumes, 4)) @ loadings
    return signal.lfilter([1], [1, -0.4], series, axis=0)


def eeg_signals(
    seconds: int, rate: int, electrodes: Sequence[str], strength: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (19, samples) microvolts of reddish noise, with a 10 Hz rhythm at `electrodes`."""
    noise = rng.standard_normal((len(SCALP) + 1, seconds * rate))
    data = signal.lfilter([1], [1, -rng.uniform(0.85, 0.9)], noise[1:])
    band = signal.butter(2, [9, 11], "bandpass", fs=rate, output="sos")
    rhythm = signal.sosfilt(band, noise[0])
    data[[SCALP.index(name) for name in electrodes]] += (
        strength * data.std() * rhythm / rhythm.std()
    )
    return 8 * data


def eeg_with_artefacts(
    n_channels: int, seconds: int, rate: int, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return reddish noise with large bursts in `share` of its seconds, and the noise alone."""
    sources = signal.lfilter([1], [1, -0.8], rng.standard_normal((n_channels, seconds * rate)))
    clean = (rng.standard_normal((n_channels, n_channels)) * 0.9 ** np.arange(n_channels)) @ sources
    data, size = clean.copy(), clean.std()
    for second in np.flatnonzero(rng.random(seconds) < share):
        burst = np.hanning(rate) * rng.standard_normal(rate) * rng.uniform(10, 40) * size
        data[:, second * rate : (second + 1) * rate] += np.outer(
            rng.standard_normal(n_channels), burst
        )
    return data, clean
