"""What a simulated study returns, for the calibration to count."""

from typing import NamedTuple

DEFAULT = "default options"
"""The outcome whose power is compared with that of its design's other outcomes."""


class Finding(NamedTuple):
    """Whether a study reports an effect, and whether it would be right to."""

    is_made: bool
    is_true: bool = False


class Interval(NamedTuple):
    """A score, and an interval that should cover that score's mean over all studies."""

    value: float
    low: float
    high: float
