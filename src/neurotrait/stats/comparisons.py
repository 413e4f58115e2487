"""Classical comparisons: t-tests, rank correlations, the false discovery rate and overlap.

`scipy.stats` is slow to import, so only the functions that use it import it.
"""

import warnings

import numpy as np
from scipy import special


def welch(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return t, its degrees of freedom and the two-sided p, along the first axis, skipping NaN.

    All three are NaN if a sample has fewer than two values. If neither sample varies, p is NaN.
    """
    from scipy import stats

    # `ttest_ind` would skip NaN one column at a time, in Python.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean1, sd1, n1 = _mean_sd_and_size(first)
        mean2, sd2, n2 = _mean_sd_and_size(second)
        t, p = stats.ttest_ind_from_stats(mean1, sd1, n1, mean2, sd2, n2, equal_var=False)
        # SciPy does not return the degrees of freedom, and takes 1 where they are undefined.
        v1 = sd1**2 / n1
        v2 = sd2**2 / n2
        freedom = (v1 + v2) ** 2 / (v1**2 / (n1 - 1) + v2**2 / (n2 - 1))
    # The index makes a number of an array without axes.
    return t, freedom, np.where(np.isnan(freedom), np.nan, p)[()]


def _mean_sd_and_size(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean = np.nanmean(values, axis=0)
    sd = np.nanstd(values, axis=0, ddof=1)
    return mean, sd, np.isfinite(values).sum(0)


def ranks(values: np.ndarray) -> np.ndarray:
    """Rank along the first axis, from 1. Ties share their mean rank, and NaN stays NaN."""
    from scipy import stats

    return stats.rankdata(values, axis=0, nan_policy="omit").astype(float, copy=False)


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Adjust a vector of p-values by Benjamini and Hochberg's method, skipping NaN."""
    from scipy import stats

    known = np.isfinite(p)
    adjusted = np.full(len(p), np.nan)
    adjusted[known] = stats.false_discovery_control(p[known])
    return adjusted


def correlation(vector: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Correlate a vector with another, or with each column of a matrix. A constant gives NaN."""
    vector = vector - vector.mean()
    others = others - others.mean(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        r = vector @ others / np.linalg.norm(vector) / np.linalg.norm(others, axis=0)
    return np.clip(r, -1, 1)


def rank_correlations(fixed: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Rank-correlate a map with each column of `maps`. Fewer than three values give NaN."""
    if len(fixed) < 3:
        return np.full(maps.shape[1:], np.nan)
    return correlation(ranks(fixed), ranks(maps))


def densities(
    first: np.ndarray, second: np.ndarray, points: int = 200
) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid (points,), and both samples' Gaussian kernel densities on it (2, points).

    Unlike `scipy.stats.gaussian_kde`, this accepts a sample of equal values, and keeps a density
    that is narrower than the grid's step from falling between its points.
    """
    first_width = _scotts_bandwidth(first)
    second_width = _scotts_bandwidth(second)
    margin = 4 * max(first_width, second_width)
    both = np.concatenate([first, second], dtype=float)
    grid = np.linspace(both.min() - margin, both.max() + margin, points)
    curves = [_density(first, first_width, grid), _density(second, second_width, grid)]
    return grid, np.array(curves)


def _scotts_bandwidth(values: np.ndarray) -> float:
    sd = max(float(np.std(values, ddof=1)), 1e-9)
    return sd * len(values) ** -0.2


def _density(values: np.ndarray, bandwidth: float, grid: np.ndarray) -> np.ndarray:
    """Sum a Gaussian around each value, and scale the sum to an area of 1 on the grid."""
    step = grid[1] - grid[0]
    width = max(bandwidth, step / 2)
    curve = np.exp(-0.5 * ((grid[:, None] - values) / width) ** 2).sum(1)
    return curve / curve.sum() / step


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Return the area that two samples' densities share: 1 if equal, 0 if apart."""
    if min(len(first), len(second)) < 2:
        return np.nan
    grid, curves = densities(first, second)
    step = grid[1] - grid[0]
    return float(curves.min(0).sum() * step)


def below_the_rest(value: float, others: np.ndarray) -> float:
    """Return the one-sided p that one more draw like `others` would be as low as `value`."""
    n = len(others)
    sd = max(float(np.std(others, ddof=1)), 1e-12)
    t = (value - np.mean(others)) / (sd * np.sqrt(1 + 1 / n))
    return float(special.stdtr(n - 1, t))
