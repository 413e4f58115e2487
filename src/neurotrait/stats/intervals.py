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
    blocks: np.ndarray | None = None
    """A code for each person's site, say, if scores are to compare only people of one site."""

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the people."""
        blocks = None if self.blocks is None else self.blocks[rows]
        return self._replace(truth=self.truth[rows], units=self.units[rows], blocks=blocks)

    def within(self, blocks: np.ndarray) -> Self:
        """Score within blocks, unless there is only one, or the labels vary within none."""
        n_blocks = len(np.unique(blocks))
        n_cells = len(np.unique(np.column_stack([blocks, self.truth]), axis=0))
        return self._replace(blocks=blocks if 1 < n_blocks < n_cells else None)


def stratified_mean(
    values: np.ndarray,
    strata: Sequence[np.ndarray],
    people: People,
    *,
    added: float,
    lowest: float = 0.0,
    weights: np.ndarray | None = None,
) -> Estimate:
    """Average each person's value within each stratum, given as a mask, and then over the strata.

    Values lie between `lowest` and 1. As in Agresti and Caffo's interval, each stratum gets
    `added` imaginary people at both extremes, so that a small or perfect sample does not give a
    width of zero.
    """
    if weights is None:
        weights = np.ones(len(values))
    strata = [rows & (weights > 0) for rows in strata]
    if not all(rows.any() for rows in strata):
        return UNKNOWN
    inflation = CROSS_VALIDATION_INFLATION if people.cross_validated else 1.0
    added *= inflation
    units = np.unique(people.units, return_inverse=True)[1]
    deviations = np.zeros(len(values))
    means, centres = [], []
    variance = 0.0
    for rows in strata:
        weight = weights[rows]
        total = (weight * values[rows]).sum()
        # An imaginary person weighs as much as a typical unit.
        people_in_unit = len(weight) / len(np.unique(units[rows]))
        unit_size = people_in_unit * np.square(weight).sum() / weight.sum()
        size = weight.sum() + 2 * added * unit_size
        centre = (total + added * unit_size * (lowest + 1)) / size
        deviations[rows] = weight * (values[rows] - centre) / size
        variance += added * ((centre - lowest) ** 2 + (1 - centre) ** 2) * (unit_size / size) ** 2
        means.append(total / weight.sum())
        centres.append(centre)
    variance += np.sum(np.bincount(units, deviations) ** 2)
    value = np.mean(means)
    error = np.sqrt(inflation * variance) / len(strata)
    return Estimate(float(value), float(np.mean(centres)), float(error), lowest)


def standard_error(values: np.ndarray) -> float | None:
    """Return the standard error of the values' mean, or None if there is only one."""
    if len(values) < 2:
        return None
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))
