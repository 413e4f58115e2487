"""The simple steps of the recipe, on arrays of (channels, samples)."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from scipy import signal

from neurotrait.errors import InputError

RATE = 100
"""The sampling rate of every prepared recording, in Hz."""
BANDS: dict[str, tuple[float, float]] = {
    "delta": (0, 4),
    "theta": (4, 8),
    "alpha": (8, 12),
    "beta": (12, 30),
    "gamma": (30, 50),
}
_SLOWEST_SOURCE_HZ = 50
_FASTEST_SOURCE_HZ = 50_000
_LARGEST_DENOMINATOR = 5_000


def bands_within(lowest: float, highest: float) -> dict[str, tuple[float, float]]:
    """Cut `BANDS` down to what a filter passed. One with under 1 Hz left is dropped."""
    cut = {name: (max(low, lowest), min(high, highest)) for name, (low, high) in BANDS.items()}
    return {name: (low, high) for name, (low, high) in cut.items() if high - low >= 1}


def check_rate(rate: float) -> None:
    """Refuse a recording whose sampling rate is out of range."""
    if not _SLOWEST_SOURCE_HZ <= rate <= _FASTEST_SOURCE_HZ:
        raise InputError(
            f"is sampled at {rate:g} Hz, outside {_SLOWEST_SOURCE_HZ} to {_FASTEST_SOURCE_HZ:,} Hz"
        )


def resampling_ratio(rate: float) -> Fraction:
    """Return the number of samples at `RATE` for each one at `rate`, as a simple fraction."""
    return Fraction(RATE / rate).limit_denominator(_LARGEST_DENOMINATOR)


def resample(samples: np.ndarray, rate: float) -> np.ndarray:
    """Bring one whole channel to 100 Hz as the recipe without a band does. 50 Hz gets through."""
    ratio = resampling_ratio(rate)
    # The filter's ripple would turn a large offset into a tone.
    centred = samples - samples.mean()
    return signal.resample_poly(centred, ratio.numerator, ratio.denominator, padtype="line")


def high_pass(data: np.ndarray, hertz: float) -> np.ndarray:
    """Apply a fourth-order Butterworth filter forwards and backwards."""
    sections = signal.butter(4, hertz, "highpass", fs=RATE, output="sos")
    three_periods = round(3 * RATE / hertz)
    return signal.sosfiltfilt(sections, data, padlen=min(three_periods, data.shape[1] - 1))


def normalise(stretches: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Join a recording's stretches, take the average reference, and z-score each channel.

    Return that (channels, samples) signal, and its (channels, channels) covariance before
    z-scoring, from which `rereference` can start again.
    """
    data = np.concatenate(stretches, axis=1)
    scale = data.std()
    data -= data.mean(axis=0)
    data -= data.mean(axis=1, keepdims=True)
    deviations = data.std(axis=1, keepdims=True)
    if not (deviations > 1e-9 * scale).all():
        raise InputError("has no signal left under an average reference: its channels are equal")
    z_scores = (data / deviations).astype(np.float32)
    covariance = data @ data.T / data.shape[1]
    return z_scores, covariance


def rereference(covariance: np.ndarray, channels: list[int]) -> np.ndarray:
    """Return the matrix that turns normalised data into `channels` normalised by themselves.

    It is (chosen channels, all channels). It undoes the z-scoring, takes the average reference of
    the chosen channels alone, and z-scores them again.
    """
    choose = np.eye(len(covariance))[channels]
    reference = choose - choose.mean(axis=0)
    old_deviations = np.sqrt(np.diag(covariance))
    new_deviations = np.sqrt(np.diag(reference @ covariance @ reference.T))
    return (reference * old_deviations / new_deviations[:, None]).astype(np.float32)


def window_starts(lengths: Sequence[int], window: int) -> list[int]:
    """Tile each stretch with windows, and return their first samples in the joined stretches.

    A remainder of half a window or more gets one more window, which ends with the stretch.
    """
    starts: list[int] = []
    offset = 0
    for length in lengths:
        starts += range(offset, offset + length - window + 1, window)
        if length > window and length % window >= window / 2:
            starts.append(offset + length - window)
        offset += length
    return starts
