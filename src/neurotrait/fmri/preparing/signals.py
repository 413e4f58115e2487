"""Numerics of extraction, on arrays of volumes by voxels: denoising and the first eigenvariate."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

DRIFT_SECONDS = 128

_HEAD_RADIUS_MM = 50
_SMALLEST_SINGULAR_VALUE = 1e-7
# From this size on, iterating towards one eigenvector is quicker than a direct solver.
_ITERATE_FROM = 100
_START_VECTOR_SEED = 0


def cosines(n_volumes: int, tr: float, low: float, high: float) -> np.ndarray:
    """Return (volumes, cosines): the discrete cosines whose frequency is not `low` to `high` Hz."""
    orders = np.arange(1, n_volumes)
    hertz = orders / (2 * n_volumes * tr)
    outside = orders[(hertz < low) | (hertz > high)]
    return np.cos(np.pi * np.outer(np.arange(n_volumes) + 0.5, outside) / n_volumes)


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """Return Power's displacement for each volume, which is NaN for the first.

    `motion` is (volumes, 6): three shifts in mm, then three rotations in radians.
    """
    mm_per_unit = [1, 1, 1, _HEAD_RADIUS_MM, _HEAD_RADIUS_MM, _HEAD_RADIUS_MM]
    steps = np.abs(np.diff(motion, axis=0)) @ mm_per_unit
    return np.concatenate([[np.nan], steps])


class Denoiser:
    """Removes an intercept and `regressors` (volumes, regressors) from signals.

    A filter is more regressors. So it treats the confounds as it treats the signal, and censored
    volumes need no interpolation. `freedom` is the degrees of freedom that a signal keeps.
    """

    def __init__(self, regressors: np.ndarray) -> None:
        regressors = regressors[:, np.ptp(regressors, axis=0) > 0]
        centred = regressors - regressors.mean(0)
        design = np.column_stack([np.ones(len(centred)), centred])
        design /= np.linalg.norm(design, axis=0)
        # After a narrow band-pass, what remains takes fewer coordinates than what goes.
        removes_most = design.shape[1] > len(design) / 2
        basis, singular_values, _ = linalg.svd(
            design, full_matrices=removes_most, lapack_driver="gesvd"
        )
        rank = int((singular_values > _SMALLEST_SINGULAR_VALUE).sum())
        self.freedom = len(design) - rank
        self._removed_basis = basis[:, :rank]
        self._remaining_basis = basis[:, rank:] if removes_most else None

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what the regressors leave of (volumes,) or (volumes, signals)."""
        return values - self._removed_basis @ (self._removed_basis.T @ values)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the denoised mean of (volumes, voxels), at its original level."""
        mean = values.mean(1, dtype=float)
        return self.residuals(mean) + mean.mean()

    def eigenvariate(self, values: np.ndarray) -> np.ndarray:
        """Return the first eigenvariate of (volumes, voxels), after denoising each voxel."""
        values = values.astype(float)
        if self._remaining_basis is None:
            return eigenvariate(self.residuals(values))
        return self._remaining_basis @ eigenvariate(self._remaining_basis.T @ values)


def eigenvariate(values: np.ndarray) -> np.ndarray:
    """Return sign(sum(v)) u s / sqrt(voxels) for the first singular triplet, as SPM does.

    `values` is (volumes, voxels).
    """
    n_volumes, n_voxels = values.shape
    if n_voxels <= n_volumes:
        v = _top_eigenvector(values.T @ values)
    else:
        v = values.T @ _top_eigenvector(values @ values.T)
        length = np.linalg.norm(v)
        if length > 0:
            v /= length
    sign = -1 if v.sum() < 0 else 1
    return values @ v * sign / np.sqrt(n_voxels)


def _top_eigenvector(gram: np.ndarray) -> np.ndarray:
    size = len(gram)
    if size < _ITERATE_FROM or not gram.any():
        _, vectors = linalg.eigh(gram, subset_by_index=[size - 1, size - 1], check_finite=False)
    else:
        start = np.random.default_rng(_START_VECTOR_SEED).random(size)
        _, vectors = eigsh(gram, 1, which="LA", v0=start, ncv=12, tol=1e-10)
    return vectors[:, 0]
