"""Scores with their uncertainty over people. Rows of one unit count as one draw."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

# Under cross-validation each person both trains the others' models and is scored by models that
# they trained. On noise that doubles the variance of the mean score.
CROSS_VALIDATION_INFLATION = 2.0


class Estimate(NamedTuple):
    """A score that lies between `lowest` and 1, with its standard error."""

    value: float
    centre: float
    """The interval's middle, which lies a little nearer to chance."""
    error: float
    lowest: float = 0.0

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Return the ends of a confidence interval, which always holds the value."""
        half_width = NormalDist().inv_cdf((1 + confidence) / 2) * self.error
        low = np.minimum(self.centre - half_width, self.value)
        high = np.maximum(self.centre + half_width, self.value)
        return float(np.clip(low, self.lowest, 1)), float(np.clip(high, self.lowest, 1))

    def minus(self, other: "Estimate") -> "Estimate":
        """Subtract a score of other people."""
        error = np.hypot(self.error, other.error)
        return Estimate(self.value - other.value, self.centre - other.centre, error, lowest=-1.0)

    def as_columns(self, name: str, prefix: str = "") -> dict[str, float]:
        """Lay out the value and its 95% interval for a row of a table."""
        low, high = self.interval()
        return {name: self.value, f"{prefix}ci_low": low, f"{prefix}ci_high": high}


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


class People(NamedTuple):
    """The people who were scored."""

    truth: np.ndarray
    """Each person's label."""
    units: np.ndarray
    """A code for each person. Relatives share one."""
    cross_validated: bool
    """Whether they also trained the models that scored the others."""

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the people."""
        return self._replace(truth=self.truth[rows], units=self.units[rows])


def stratified_mean(
    values: np.ndarray,
    strata: Sequence[np.ndarray],
    people: People,
    *,
    added: float,
    lowest: float = 0.0,
) -> Estimate:
    """Average each person's value within each stratum, given as a mask, and then over the strata.

    Values lie between `lowest` and 1. As in Agresti and Caffo's interval, each stratum gets
    `added` imaginary people at both extremes, so that a small or perfect sample does not give a
    width of zero.
    """
    if not all(rows.any() for rows in strata):
        return UNKNOWN
    inflation = CROSS_VALIDATION_INFLATION if people.cross_validated else 1.0
    added *= inflation
    units = np.unique(people.units, return_inverse=True)[1]
    deviations = np.zeros(len(values))
    centres = []
    variance = 0.0
    for rows in strata:
        unit_size = rows.sum() / len(np.unique(units[rows]))
        size = rows.sum() + 2 * added * unit_size
        centre = (values[rows].sum() + added * unit_size * (lowest + 1)) / size
        deviations[rows] = (values[rows] - centre) / size
        variance += added * ((centre - lowest) ** 2 + (1 - centre) ** 2) * (unit_size / size) ** 2
        centres.append(centre)
    variance += np.sum(np.bincount(units, deviations) ** 2)
    value = np.mean([values[rows].mean() for rows in strata])
    error = np.sqrt(inflation * variance) / len(strata)
    return Estimate(float(value), float(np.mean(centres)), float(error), lowest)


def standard_error(values: np.ndarray) -> float | None:
    """Return the standard error of the values' mean, or None if there is only one."""
    if len(values) < 2:
        return None
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))
