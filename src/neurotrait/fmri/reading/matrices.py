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
_FEWEST_DISTINCT_VALUES = 6
_ROWS_AT_ONCE = 500

# For comparing people's tables, cell by cell.
_COMPARED_SIDE = 300
_LARGEST_USUAL_Z = 1.5
_MOST_SHARE_BEYOND = 0.02
_LIKENESS_OF_COPIES = 0.999
_LEAST_LIKENESS = 0.25
_LEAST_STANDARD_ERRORS = 5
_FEWEST_PAIRS = 3


def as_matrix(values: np.ndarray) -> np.ndarray | None:
    """Return the symmetric matrix that a table holds, or None for time series.

    Connectivity values in any other arrangement are refused.
    """
    if np.isnan(values).all():
        raise InputError("holds only missing values")
    n_rows, n_columns = values.shape
    size = f"{n_rows} by {n_columns}"
    if n_rows == n_columns:
        matrix = _completed(values)
        if matrix is not None:
            return matrix

    wide = values if n_rows <= n_columns else values.T
    side = len(wide)
    first_square = wide[:, :side]
    last_square = wide[:, -side:]
    starts = _starts_of_symmetric_squares(wide)
    if len(starts) > 1:
        raise InputError(
            f"holds {len(starts)} connectivity matrices, one after another (it is {size}). "
            "Save each run's matrix in a file of its own"
        )
    # CONN's Z is sources by targets. The sources are the first targets, and NaN with themselves.
    if _has_missing_diagonal(first_square) and _is_symmetric(first_square):
        if _has_missing_diagonal(wide[:, side : 2 * side]):
            raise InputError(f"holds more than one connectivity matrix (it is {size}). {_FIX}")
        return first_square
    if _has_diagonal(first_square) or _has_diagonal(last_square):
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
        corner = np.nan_to_num(table[:_COMPARED_SIDE, :_COMPARED_SIDE], posinf=0, neginf=0)
        if np.mean(np.abs(corner) > _LARGEST_USUAL_Z) > _MOST_SHARE_BEYOND:
            return False
        corner = corner - corner.mean(0)
        corner -= corner.mean(1, keepdims=True)
        patterns.append(corner.ravel() / max(np.linalg.norm(corner), 1e-30))
    likeness = np.array(patterns) @ np.transpose(patterns)
    of_pairs = likeness[np.triu_indices(len(patterns), 1)]
    of_pairs = of_pairs[of_pairs < _LIKENESS_OF_COPIES]  # copies of a file are dealt with elsewhere
    if len(of_pairs) < _FEWEST_PAIRS:
        return False
    beyond_chance = _LEAST_STANDARD_ERRORS / np.sqrt(len(patterns[0]))
    return np.median(of_pairs) > max(_LEAST_LIKENESS, beyond_chance)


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
    for start in range(0, len(square), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        if not np.allclose(square[rows], square.T[rows], atol=tolerance, equal_nan=True):
            return False
    return True


def _is_matrix(square: np.ndarray) -> bool:
    """Whether a part of a table is symmetric in a way that neither chance nor dead parcels are."""
    above = square[np.triu_indices(len(square), 1)]
    below = square.T[np.triu_indices(len(square), 1)]
    known = np.isfinite(above) & np.isfinite(below)
    above, below = above[known], below[known]
    if len(np.unique(above)) < _FEWEST_DISTINCT_VALUES:
        return False
    return np.abs(above - below).max() < min(_ROUNDING, above.std() / 50)


def _starts_of_symmetric_squares(wide: np.ndarray) -> list[int]:
    """Return the columns at which a symmetric square, as tall as the table, starts."""
    starts = np.arange(wide.shape[1] - len(wide) + 1)
    side = min(len(wide), _CORNER)
    tolerance = _tolerance(wide[:side])
    # The cells next to the diagonal rule out nearly every start at once.
    has_values = np.zeros(len(starts), bool)
    for row in range(1, side):
        above = wide[row - 1, starts + row]
        below = wide[row, starts + row - 1]
        with np.errstate(invalid="ignore"):
            possible = ~(np.abs(above - below) > tolerance)
        has_values |= np.isfinite(above) & (above != 0)
        starts, has_values = starts[possible], has_values[possible]
        if not len(starts):
            return []
    candidates = starts[has_values].tolist()
    return [start for start in candidates if _is_matrix(wide[:side, start : start + side])]


def _has_scattered_block(wide: np.ndarray) -> bool:
    """Whether the rows are seeds that stand anywhere among the columns, each likest itself."""
    rows = wide[:_CORNER]
    likeness = np.where(np.isnan(rows), np.inf, rows)
    likeness[:, np.isnan(rows).all(0)] = -np.inf
    seed_columns = likeness.argmax(1)
    return len(set(seed_columns)) == len(seed_columns) and _is_matrix(rows[:, seed_columns])


def _has_missing_diagonal(block: np.ndarray) -> bool:
    """Whether NaN runs down the diagonal, and not just along dead parcels or censored volumes."""
    side = min(block.shape)
    missing = np.isnan(block[:side, :side])
    has_values = ~missing.all(0) & ~missing.all(1)
    return bool(side > 1 and np.diagonal(missing).all() and has_values.sum() > side / 2)


def _has_diagonal(square: np.ndarray) -> bool:
    """Whether a square is a spoilt or directed matrix."""
    if _has_missing_diagonal(square):
        return True
    diagonal = np.diagonal(square)
    known = diagonal[~np.isnan(diagonal)]
    if len(known) <= max(2, len(diagonal) / 2) or not np.allclose(known, known[0], atol=1e-12):
        return False
    # Constant parcels give time series a constant diagonal too, but constant rows or columns.
    finite = np.nan_to_num(square, posinf=9, neginf=-9)  # any finite stand-in will do
    return all(np.ptp(finite, axis=axis).any() for axis in (0, 1))


def _lists_pairs(values: np.ndarray) -> bool:
    """Whether the first two columns run through all the pairs of some parcels' labels."""
    pairs = values[:, :2]
    if not np.isfinite(pairs).all() or (pairs % 1).any():
        return False
    n = len(np.unique(pairs))
    # One triangle or both, each without or with the diagonal.
    lengths = (n * (n - 1) // 2, n * (n + 1) // 2, n * (n - 1), n * n)
    return len(pairs) in lengths and len(np.unique(pairs, axis=0)) == len(pairs)
