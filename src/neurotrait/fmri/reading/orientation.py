"""Telling which way time runs in a table of parcel series: down its rows (0), or across (1)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

_EXAMINED_SIDE = 600
_LEAST_STANDARD_ERRORS = 5
_LEAST_LIKENESS_RATIO = 3
_MOST_ROUGHNESS_RATIO = 0.7
_TINY = 1e-30


class _Likeness(NamedTuple):
    """How alike people are in the correlations between their columns."""

    mean: float
    standard_errors: float
    """The mean, divided by its standard error."""


def names_parcels(labels: Sequence[str] | None) -> bool:
    """Whether labels are more than a counter (`V1`, `V2`). Only parcels have such names."""
    if not labels:
        return False
    return len({label.rstrip("0123456789.") for label in labels}) > 1


def time_axis_by_labels(
    row_labels: Sequence[str] | None, column_labels: Sequence[str] | None
) -> int | None:
    """Return the axis that does not name parcels, or None if neither does."""
    if names_parcels(row_labels):
        return 1
    if names_parcels(column_labels):
        return 0
    return None


def time_axis_by_values(tables: Iterable[np.ndarray]) -> int | None:
    """Return the axis of time in people's tables of one shape, or None if they do not show it.

    People share the pattern of correlations between parcels. Between volumes at rest they share
    only the dependence on the lag, so that is removed before patterns are compared.
    """
    as_given = [
        np.nan_to_num(table[:_EXAMINED_SIDE, :_EXAMINED_SIDE], posinf=0, neginf=0)
        for table in tables
    ]
    # For each axis, the tables as (volumes, parcels) if time runs along that axis.
    series_by_axis = (as_given, [table.T for table in as_given])

    likeness_by_axis = [_likeness(series) for series in series_by_axis]
    worse, better = sorted(likeness_by_axis)
    is_certain = better.standard_errors > _LEAST_STANDARD_ERRORS
    if is_certain and better.mean > _LEAST_LIKENESS_RATIO * worse.mean:
        return likeness_by_axis.index(better)

    # Failing that, BOLD is far smoother from volume to volume than from parcel to parcel.
    roughness_by_axis = [_roughness(series) for series in series_by_axis]
    if min(roughness_by_axis) < _MOST_ROUGHNESS_RATIO * max(roughness_by_axis):
        return int(np.argmin(roughness_by_axis))
    return None


def _standardised(series: np.ndarray) -> np.ndarray:
    """Centre the columns and the rows, and give each column unit length."""
    series = series - series.mean(0)
    series -= series.mean(1, keepdims=True)
    return series / np.maximum(np.linalg.norm(series, axis=0), _TINY)


def _roughness(people: Sequence[np.ndarray]) -> float:
    """Return how much the columns change from row to row, in the median person."""
    each = [np.square(np.diff(_standardised(series), axis=0)).sum(0).mean() for series in people]
    return float(np.median(each))


def _likeness(people: Sequence[np.ndarray]) -> _Likeness:
    i, j = np.triu_indices(people[0].shape[1], 1)
    lags = j - i - 1
    patterns = np.empty((len(people), len(lags)))
    for pattern, series in zip(patterns, people, strict=True):
        standard = _standardised(series)
        r = (standard.T @ standard)[i, j]
        mean_r_by_lag = np.bincount(lags, r) / np.bincount(lags)
        pattern[:] = r - mean_r_by_lag[lags]
        pattern /= np.maximum(np.linalg.norm(pattern), _TINY)
    of_pairs = (patterns @ patterns.T)[np.triu_indices(len(people), 1)]
    if not len(of_pairs):
        return _Likeness(0.0, 0.0)
    standard_error = max(of_pairs.std(), len(lags) ** -0.5) / np.sqrt(len(of_pairs))
    return _Likeness(float(of_pairs.mean()), float(of_pairs.mean() / standard_error))
