"""Whether two samples have the same mean pattern, as far as their noise lets one tell."""

from typing import NamedTuple

import numpy as np

from neurotrait.stats.comparisons import correlation


class Agreement(NamedTuple):
    """How alike two samples' mean patterns are, and how alike they could be."""

    r: float
    """The correlation of the two samples' means."""
    expected: float
    """What it would be for two samples of one population, of these sizes and with this noise."""


class _Variances(NamedTuple):
    """A population's two kinds of variance over features."""

    signal: float
    """That of its mean pattern."""
    noise: float
    """That of one person around the mean."""

    def reliability(self, n_people: int) -> float:
        """Return the share of signal in the mean of so many people."""
        return self.signal / (self.signal + self.noise / n_people + 1e-12)


def mean_agreement(first: np.ndarray, second: np.ndarray) -> Agreement:
    """Compare two arrays of (people, features). The first needs two people, the second one."""
    first_variances = _variances(first)
    # One person shows no noise, so is taken to be like the first sample.
    second_variances = _variances(second) if len(second) > 1 else first_variances
    first_reliability = first_variances.reliability(len(first))
    second_reliability = second_variances.reliability(len(second))
    return Agreement(
        r=float(correlation(first.mean(0), second.mean(0))),
        expected=float(np.sqrt(first_reliability * second_reliability)),
    )


def _variances(values: np.ndarray) -> _Variances:
    n_people, n_features = values.shape
    patterns = values - values.mean(1, keepdims=True)
    noise = float(patterns.var(0, ddof=1).mean())
    # What noise alone may leave in the mean: its expected variance, and three standard errors.
    left_over = noise / n_people * (1 + 3 * np.sqrt(2 / n_features))
    signal = max(0.0, float(patterns.mean(0).var() - left_over))
    return _Variances(signal, noise)
