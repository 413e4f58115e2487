"""Whether two samples have the same mean pattern, as far as their noise lets one tell."""

from typing import NamedTuple

import numpy as np

from neurotrait.stats.comparisons import correlation


class Agreement(NamedTuple):
    r: float
    """The correlation of the two samples' means."""
    expected: float
    """What it would be for two samples of one population, of these sizes and with this noise."""


def mean_agreement(first: np.ndarray, second: np.ndarray) -> Agreement:
    """Compare two arrays of people by features. The first needs two people, the second one."""
    signal, noise = _signal_and_noise(first)
    their_signal, their_noise = _signal_and_noise(second) if len(second) > 1 else (signal, noise)
    reliability = signal / (signal + noise / len(first) + 1e-12)
    their_reliability = their_signal / (their_signal + their_noise / len(second) + 1e-12)
    r = float(correlation(first.mean(0), second.mean(0)))
    return Agreement(r, float(np.sqrt(reliability * their_reliability)))


def _signal_and_noise(values: np.ndarray) -> tuple[float, float]:
    """Return the variance over features of the population's mean, and of one person around it."""
    patterns = values - values.mean(1, keepdims=True)
    noise = float(patterns.var(0, ddof=1).mean())
    # What noise alone may leave in the mean: its expected variance, and three standard errors.
    left_over = noise / len(values) * (1 + 3 * np.sqrt(2 / values.shape[1]))
    return max(0.0, float(patterns.mean(0).var() - left_over)), noise
