"""The preprocessing recipe, on arrays of channels by samples."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from scipy import signal

from neurotrait.errors import InputError

RATE = 100
BANDS: dict[str, tuple[float, float]] = {
    "delta": (0, 4),
    "theta": (4, 8),
    "alpha": (8, 12),
    "beta": (12, 30),
    "gamma": (30, 50),
}
_RATES = (50, 50_000)


def bands_within(lowest: float, highest: float) -> dict[str, tuple[float, float]]:
    """Cut `BANDS` down to what a filter passed. One with under 1 Hz left is dropped."""
    cut = {name: (max(low, lowest), min(high, highest)) for name, (low, high) in BANDS.items()}
    return {name: (low, high) for name, (low, high) in cut.items() if high - low >= 1}


def check_rate(rate: float) -> None:
    if not _RATES[0] <= rate <= _RATES[1]:
        raise InputError(f"is sampled at {rate:g} Hz, outside {_RATES[0]} to {_RATES[1]:,} Hz")


def resample(samples: np.ndarray, rate: float) -> np.ndarray:
    """Bring one whole channel to 100 Hz as the recipe without a band does. 50 Hz gets through."""
    ratio = Fraction(RATE / rate).limit_denominator(5_000)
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

    Also return the covariance before z-scoring, from which `rereference` can start again.
    """
    data = np.concatenate(stretches, axis=1)
    scale = data.std()
    data -= data.mean(0)
    data -= data.mean(1, keepdims=True)
    deviation = data.std(1, keepdims=True)
    if not (deviation > 1e-9 * scale).all():
        raise InputError("has no signal left under an average reference: its channels are equal")
    return (data / deviation).astype(np.float32), data @ data.T / data.shape[1]


def rereference(covariance: np.ndarray, channels: list[int]) -> np.ndarray:
    """Return the map from normalised data to `channels` normalised among themselves alone."""
    chosen = np.eye(len(covariance))[channels]
    reference = chosen - chosen.mean(0)
    deviations = np.sqrt(np.diag(reference @ covariance @ reference.T))
    return (reference * np.sqrt(np.diag(covariance)) / deviations[:, None]).astype(np.float32)


def window_starts(lengths: Sequence[int], window: int) -> list[int]:
    """Tile each stretch with windows. A remainder of half a window or more gets one at the end."""
    starts: list[int] = []
    offset = 0
    for length in lengths:
        starts += range(offset, offset + length - window + 1, window)
        if length > window and length % window >= window / 2:
            starts.append(offset + length - window)
        offset += length
    return starts
