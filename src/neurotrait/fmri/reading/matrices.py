"""Telling connectivity matrices from time series, whatever their shape.

A matrix that passed for a series would give a connectome of correlations between correlations.
"""

from collections.abc import Iterable

import numpy as np

from neurotrait.errors import InputError

_FIX = "Save one whole matrix, with nothing added"
_ROUNDING = 2e-3
# Symmetry over this many parcels is no accident, and looking no further keeps the search quick.
_CORNER = 30


def as_matrix(values: np.ndarray) -> np.ndarray | None:
    """Return the symmetric matrix that a table holds, or None for time series.

    Connectivity values in any other arrangement are refused.
    """
    if np.isnan(values).all():
        raise InputError("holds only missing values")
    size = f"{len(values)} by {values.shape[1]}"
    if len(values) == values.shape[1] and (matrix := _completed(values)) is not None:
        return matrix
    wide = values if len(values) <= values.shape[1] else values.T
    leading, trailing = wide[:, : len(wide)], wide[:, -len(wide) :]
    starts = _symmetric_blocks(wide)
    if len(starts) > 1:
        raise InputError(
            f"holds {len(starts)} connectivity matrices, one after another (it is {size}). "
            "Save each run's matrix in a file of its own"
        )
    # CONN's Z is sources by targets. The sources are the first targets, and NaN with themselves.
    if _has_missing_diagonal(leading) and _is_symmetric(leading):
        if _has_missing_diagonal(wide[:, len(wide) : 2 * len(wide)]):
            raise InputError(f"holds more than one connectivity matrix (it is {size}). {_FIX}")
        return leading
    if any(map(_has_diagonal, (leading, trailing))):
        raise InputError(
            f"has the diagonal of a connectivity matrix, but is not symmetric (it is {size}). "
            f"{_FIX}"
        )
    if starts or _has_scattered_block(wide):
        raise InputError(f"holds a connectivity matrix among other values (it is {size}). {_FIX}")
    if _lists_pairs(values):
        raise InputError(f"is a list of pairs of parcels, and no time series. {_FIX}")
    return None


def look_like_connectivity(tables: Iterable[np.ndarray]) -> bool:
    """Whether several people's tables of one shape are correlations, as of seeds with targets.

    Such tables have no diagonal to go by. But they are much alike from person to person, cell by
    cell, whereas one person's signal at a moment of rest says nothing about another's.
    """
    patterns = []
    for table in tables:
        corner = np.nan_to_num(table[:300, :300], posinf=0, neginf=0)
        if np.mean(np.abs(corner) > 1.5) > 0.02:
            return False
        corner = corner - corner.mean(0)
        corner -= corner.mean(1, keepdims=True)
        patterns.append(corner.ravel() / max(np.linalg.norm(corner), 1e-30))
    alike = (np.array(patterns) @ np.transpose(patterns))[np.triu_indices(len(patterns), 1)]
    alike = alike[alike < 0.999]  # copies of a file are dealt with elsewhere
    return len(alike) >= 3 and np.median(alike) > max(0.25, 5 / np.sqrt(len(patterns[0])))


def _completed(square: np.ndarray) -> np.ndarray | None:
    """Return the full matrix if `square` is symmetric, or is one triangle of a matrix."""
    if _is_symmetric(square):
        return square
    upper = np.triu(np.ones(square.shape, bool), 1)
    filled = (square != 0) & ~np.isnan(square)
    for blank in (upper, upper.T):
        if not filled[blank].any():
            return np.where(blank, square.T, square)
    return None


def _tolerance(values: np.ndarray) -> float:
    """Return how far rounding can part two cells. Series in small units lie closer than that."""
    finite = np.isfinite(values)
    spread = values.max(initial=-np.inf, where=finite) - values.min(initial=np.inf, where=finite)
    return min(_ROUNDING, max(spread, 0) / 20)


def _is_symmetric(square: np.ndarray) -> bool:
    tolerance = _tolerance(square)
    return all(
        np.allclose(square[rows], square.T[rows], atol=tolerance, equal_nan=True)
        for rows in (slice(start, start + 500) for start in range(0, len(square), 500))
    )


def _is_matrix(square: np.ndarray) -> bool:
    """Whether a part of a table is symmetric in a way that neither chance nor dead parcels are."""
    above = square[np.triu_indices(len(square), 1)]
    below = square.T[np.triu_indices(len(square), 1)]
    known = np.isfinite(above) & np.isfinite(below)
    above, below = above[known], below[known]
    if len(np.unique(above)) < 6:
        return False
    return np.abs(above - below).max() < min(_ROUNDING, above.std() / 50)


def _symmetric_blocks(wide: np.ndarray) -> list[int]:
    """Return the columns at which a symmetric square, as tall as the table, starts."""
    starts = np.arange(wide.shape[1] - len(wide) + 1)
    side = min(len(wide), _CORNER)
    tolerance = _tolerance(wide[:side])
    # A few cells rule out nearly every start at once.
    varies = np.zeros(len(starts), bool)
    for row in range(1, side):
        above, below = wide[row - 1, starts + row], wide[row, starts + row - 1]
        with np.errstate(invalid="ignore"):
            possible = ~(np.abs(above - below) > tolerance)
        varies = (varies | (np.isfinite(above) & (above != 0)))[possible]
        starts = starts[possible]
        if not len(starts):
            return []
    return [s for s in starts[varies].tolist() if _is_matrix(wide[:side, s : s + side])]


def _has_scattered_block(wide: np.ndarray) -> bool:
    """Whether the rows are seeds that stand anywhere among the columns, each likest itself."""
    rows = wide[:_CORNER]
    likeness = np.where(np.isnan(rows), np.inf, rows)
    likeness[:, np.isnan(rows).all(0)] = -np.inf
    selves = likeness.argmax(1)
    return len(set(selves)) == len(selves) and _is_matrix(rows[:, selves])


def _has_missing_diagonal(block: np.ndarray) -> bool:
    """Whether NaN runs down the diagonal, and not just along dead parcels or censored volumes."""
    side = min(block.shape)
    missing = np.isnan(block[:side, :side])
    alone = ~missing.all(0) & ~missing.all(1)
    return bool(side > 1 and np.diagonal(missing).all() and alone.sum() > side / 2)


def _has_diagonal(square: np.ndarray) -> bool:
    """Whether a square is a spoilt or directed matrix."""
    if _has_missing_diagonal(square):
        return True
    diagonal = np.diagonal(square)
    known = diagonal[~np.isnan(diagonal)]
    if len(known) <= max(2, len(diagonal) / 2) or not np.allclose(known, known[0], atol=1e-12):
        return False
    # Constant parcels give time series a constant diagonal too, but constant rows or columns.
    block = np.nan_to_num(square, posinf=9, neginf=-9)
    return all(np.ptp(block, axis=axis).any() for axis in (0, 1))


def _lists_pairs(values: np.ndarray) -> bool:
    """Whether the first two columns run through all the pairs of some parcels' labels."""
    pairs = values[:, :2]
    if not np.isfinite(pairs).all() or (pairs % 1).any():
        return False
    n = len(np.unique(pairs))
    lengths = (n * (n - 1) // 2, n * (n + 1) // 2, n * (n - 1), n * n)
    return len(pairs) in lengths and len(np.unique(pairs, axis=0)) == len(pairs)
