"""Connectomes from series or matrices, as Fisher z, and the sketches that identify them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from neurotrait.errors import InputError

MIN_VOLUMES = 20
_LARGEST_R = 1 - 1e-7
LARGEST_Z = float(np.arctanh(_LARGEST_R))

_ROUNDING = 1e-3
# Only a parcel with itself has a larger z. A stored one, even of r = 1, stays below the second.
_Z_OF_SELF = 7
_LARGEST_STORED_Z = 20
# Centring a constant parcel leaves only rounding: less than this share of its size.
_LEAST_VARIATION = 1e-12
_SKETCH_LENGTH = 4096


def fisher_z(r: np.ndarray) -> np.ndarray:
    """Transform correlations, keeping the z of two identical parcels finite."""
    return np.arctanh(np.clip(r, -_LARGEST_R, _LARGEST_R, dtype=float))


def from_timeseries(series: np.ndarray) -> np.ndarray:
    """Return the Fisher-z connectome of (volumes, parcels), NaN for dead parcels.

    A volume with no value at all counts as censored. A parcel is dead if it is constant or lacks
    a value in any other volume.
    """
    series = series[np.isfinite(series).any(1)]
    if len(series) < MIN_VOLUMES:
        raise InputError(f"has {len(series)} volumes, but a connectome needs {MIN_VOLUMES}")
    # The selection is a copy, so from here on a long series is changed in place.
    series = series.astype(np.result_type(series, 0.0), copy=False)
    series[:, ~np.isfinite(series).all(0)] = 0
    raw_norms = _column_norms(series)
    series -= series.mean(0)
    norms = _column_norms(series)
    series /= np.where(norms > _LEAST_VARIATION * raw_norms, norms, np.nan)
    z = fisher_z(series.T @ series)
    np.fill_diagonal(z, np.nan)
    return z


def _column_norms(series: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", series, series))  # makes no copy of the series


def matrix_values(matrix: np.ndarray) -> str | None:
    """Return `r` or `z` if the matrix shows which it holds, else None."""
    diagonal = np.diagonal(matrix)
    diagonal = diagonal[~np.isnan(diagonal) & (diagonal != 0)]
    off_diagonal = np.abs(matrix[~np.eye(len(matrix), dtype=bool)])
    beyond_one = (off_diagonal > 1 + _ROUNDING).any()
    if not len(diagonal):
        return "z" if beyond_one else None
    if np.allclose(diagonal, 1, atol=_ROUNDING):
        return None if beyond_one else "r"
    # The z of r = 1 is infinite, or as large as rounding leaves it; variances are neither.
    only_diagonal_is_huge = (diagonal > _Z_OF_SELF).all() and (off_diagonal < _Z_OF_SELF).all()
    if only_diagonal_is_huge and (np.isinf(diagonal).any() or np.ptp(diagonal) < _ROUNDING):
        return "z"
    diagonal_is_constant = (diagonal == diagonal[0]).all()
    return "z" if beyond_one and diagonal_is_constant else None


def from_matrix(matrix: np.ndarray, values: str) -> np.ndarray:
    """Return the Fisher-z connectome of a symmetric matrix, NaN for dead (all-zero) parcels.

    `values` says whether the matrix holds `r` or `z`.
    """
    matrix = np.array(matrix, float)
    np.fill_diagonal(matrix, np.nan)
    largest = np.abs(matrix).max(initial=0, where=np.isfinite(matrix))
    if values == "r" and largest > 1 + _ROUNDING:
        raise InputError(f"holds the value {largest:.4g}, which cannot be a correlation")
    if values == "z" and largest > _LARGEST_STORED_Z:
        raise InputError(f"holds the value {largest:.4g}, which cannot be a Fisher z")
    dead = ((matrix == 0) | np.isnan(matrix)).all(0)
    matrix[dead] = matrix[:, dead] = np.nan
    matrix = fisher_z(matrix) if values == "r" else np.clip(matrix, -LARGEST_Z, LARGEST_Z)
    return (matrix + matrix.T) / 2


def mean_of_runs(connectomes: Sequence[np.ndarray]) -> np.ndarray:
    """Average each connection over the runs that have it."""
    if len(connectomes) == 1:
        return connectomes[0]
    with np.errstate(invalid="ignore"):
        return np.nansum(connectomes, axis=0) / np.isfinite(connectomes).sum(0)


def sketch(connectome: np.ndarray) -> np.ndarray:
    """Return evenly spaced connections: enough to recognise a connectome."""
    return np.nan_to_num(connectome[_sketched_connections(len(connectome))])


@lru_cache(maxsize=4)
def _sketched_connections(n_parcels: int) -> tuple[np.ndarray, np.ndarray]:
    i, j = np.triu_indices(n_parcels, 1)
    chosen = np.linspace(0, len(i) - 1, min(_SKETCH_LENGTH, len(i))).astype(int)
    return i[chosen], j[chosen]
