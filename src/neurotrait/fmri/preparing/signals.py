"""Numerics of extraction, on arrays of volumes by voxels: denoising and the first eigenvariate."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

DRIFT_SECONDS = 128


def cosines(n_volumes: int, tr: float, low: float, high: float) -> np.ndarray:
    """Return the discrete cosines whose frequency lies outside `low` to `high` Hz."""
    orders = np.arange(1, n_volumes)
    hertz = orders / (2 * n_volumes * tr)
    outside = orders[(hertz < low) | (hertz > high)]
    return np.cos(np.pi * np.outer(np.arange(n_volumes) + 0.5, outside) / n_volumes)


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """Return Power's displacement, from three shifts in mm and three rotations in radians."""
    return np.concatenate([[np.nan], np.abs(np.diff(motion, axis=0)) @ [1, 1, 1, 50, 50, 50]])


class Denoiser:
    """Removes an intercept and regressors. A filter is more regressors, so it treats the confounds
    as it treats the signal, and censored volumes need no interpolation."""

    def __init__(self, regressors: np.ndarray) -> None:
        regressors = regressors[:, np.ptp(regressors, axis=0) > 0]
        centred = regressors - regressors.mean(0)
        design = np.column_stack([np.ones(len(centred)), centred])
        design /= np.linalg.norm(design, axis=0)
        wide = design.shape[1] > len(design) / 2
        vectors, sizes, _ = linalg.svd(design, full_matrices=wide, lapack_driver="gesvd")
        rank = int((sizes > 1e-7).sum())
        self.freedom = len(design) - rank
        # After a narrow band-pass, what remains takes fewer coordinates than what goes.
        self._remaining = vectors[:, rank:] if wide else None
        self._removed = vectors[:, :rank]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return values - self._removed @ (self._removed.T @ values)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the voxels' denoised mean, at its original level."""
        mean = values.mean(1, dtype=float)
        return self.residuals(mean) + mean.mean()

    def eigenvariate(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(float)
        if self._remaining is None:
            return eigenvariate(self.residuals(values))
        return self._remaining @ eigenvariate(self._remaining.T @ values)


def eigenvariate(values: np.ndarray) -> np.ndarray:
    """Return sign(sum(v)) u s / sqrt(voxels) for the first singular triplet, as SPM does."""
    n_volumes, n_voxels = values.shape
    if n_voxels <= n_volumes:
        v = _top_eigenvector(values.T @ values)
    else:
        v = values.T @ _top_eigenvector(values @ values.T)
        v /= np.linalg.norm(v) or 1
    return values @ v * (-1 if v.sum() < 0 else 1) / np.sqrt(n_voxels)


def _top_eigenvector(gram: np.ndarray) -> np.ndarray:
    size = len(gram)
    if size < 100 or not gram.any():
        return linalg.eigh(gram, subset_by_index=[size - 1, size - 1], check_finite=False)[1][:, 0]
    start = np.random.default_rng(0).random(size)
    return eigsh(gram, 1, which="LA", v0=start, ncv=12, tol=1e-10)[1][:, 0]
