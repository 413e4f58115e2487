"""Connectomes from arrays: Pearson and Fisher z, which way time runs, and sketches."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from neurotrait.errors import InputError

MIN_VOLUMES = 20
_LARGEST_R = 1 - 1e-7
LARGEST_Z = float(np.arctanh(_LARGEST_R))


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
    sizes = np.sqrt(np.einsum("ij,ij->j", series, series))
    series -= series.mean(0)
    norms = np.sqrt(np.einsum("ij,ij->j", series, series))
    series /= np.where(norms > 1e-12 * sizes, norms, np.nan)
    z = fisher_z(series.T @ series)
    np.fill_diagonal(z, np.nan)
    return z


def matrix_values(matrix: np.ndarray) -> str | None:
    """Return `r` or `z` if the matrix shows which it holds, else None."""
    diagonal = np.diagonal(matrix)
    diagonal = diagonal[~np.isnan(diagonal) & (diagonal != 0)]
    between = np.abs(matrix[~np.eye(len(matrix), dtype=bool)])
    beyond_one = (between > 1 + 1e-3).any()
    if len(diagonal) and np.allclose(diagonal, 1, atol=1e-3):
        return None if beyond_one else "r"
    # The z of r = 1 is infinite, or as large as rounding leaves it; variances are neither.
    huge = (diagonal > 7).all() and (between < 7).all()
    if len(diagonal) and huge and (np.isinf(diagonal).any() or np.ptp(diagonal) < 1e-3):
        return "z"
    constant = not len(diagonal) or (diagonal == diagonal[0]).all()
    return "z" if beyond_one and constant else None


def from_matrix(matrix: np.ndarray, values: str) -> np.ndarray:
    """Return the Fisher-z connectome of a symmetric matrix, NaN for dead (all-zero) parcels."""
    z = np.array(matrix, float)
    np.fill_diagonal(z, np.nan)
    largest = np.abs(z).max(initial=0, where=np.isfinite(z))
    if largest > (1 + 1e-3 if values == "r" else 20):
        kind = "a correlation" if values == "r" else "a Fisher z"
        raise InputError(f"holds the value {largest:.4g}, which cannot be {kind}")
    dead = ((z == 0) | np.isnan(z)).all(0)
    z[dead] = z[:, dead] = np.nan
    z = fisher_z(z) if values == "r" else np.clip(z, -LARGEST_Z, LARGEST_Z)
    return (z + z.T) / 2


def mean_of_runs(connectomes: Sequence[np.ndarray]) -> np.ndarray:
    """Average each connection over the runs that have it."""
    if len(connectomes) == 1:
        return connectomes[0]
    with np.errstate(invalid="ignore"):
        return np.nansum(connectomes, axis=0) / np.isfinite(connectomes).sum(0)


def time_axis(arrays: Iterable[np.ndarray]) -> int | None:
    """Tell along which axis time runs in arrays of one shape, or None if they do not show it.

    People share the pattern of correlations between parcels. Between volumes at rest they share
    only the dependence on the lag, so that is removed before patterns are compared.
    """
    cleaned = [np.nan_to_num(array[:600, :600], posinf=0, neginf=0) for array in arrays]
    shared = [_shared_pattern([a.T if axis else a for a in cleaned]) for axis in (0, 1)]
    (low, _), (high, certainty) = sorted(shared)
    if certainty > 5 and high > 3 * low:
        return int(shared[1] > shared[0])
    # Failing that, BOLD is far smoother from volume to volume than from parcel to parcel.
    rough = [np.median([_roughness(a.T if axis else a) for a in cleaned]) for axis in (0, 1)]
    return int(np.argmin(rough)) if min(rough) < 0.7 * max(rough) else None


def _standard(series: np.ndarray) -> np.ndarray:
    series = series - series.mean(0)
    series -= series.mean(1, keepdims=True)
    return series / np.maximum(np.linalg.norm(series, axis=0), 1e-30)


def _roughness(series: np.ndarray) -> float:
    return float(np.square(np.diff(_standard(series), axis=0)).sum(0).mean())


def _shared_pattern(arrays: Sequence[np.ndarray]) -> tuple[float, float]:
    """Return how alike people's column correlations are, and that figure in standard errors."""
    i, j = np.triu_indices(arrays[0].shape[1], 1)
    patterns = np.empty((len(arrays), len(i)))
    for pattern, array in zip(patterns, arrays, strict=True):
        standard = _standard(array)
        r = (standard.T @ standard)[i, j]
        pattern[:] = r - (np.bincount(j - i - 1, r) / np.bincount(j - i - 1))[j - i - 1]
        pattern /= np.maximum(np.linalg.norm(pattern), 1e-30)
    alike = (patterns @ patterns.T)[np.triu_indices(len(arrays), 1)]
    if not len(alike):
        return 0.0, 0.0
    error = max(alike.std(), len(i) ** -0.5) / np.sqrt(len(alike))
    return float(alike.mean()), float(alike.mean() / error)


def sketch(connectome: np.ndarray, most: int = 4096) -> np.ndarray:
    """Return evenly spaced connections: enough to recognise a connectome."""
    return np.nan_to_num(connectome[_evenly_spaced(len(connectome), most)])


@lru_cache(maxsize=4)
def _evenly_spaced(n_parcels: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    i, j = np.triu_indices(n_parcels, 1)
    chosen = np.linspace(0, len(i) - 1, min(most, len(i))).astype(int)
    return i[chosen], j[chosen]
