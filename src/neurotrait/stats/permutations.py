"""Permutations that respect the design, and p-values from them."""

import numpy as np

from neurotrait.stats.intervals import CROSS_VALIDATION_INFLATION

ALPHA = 0.05
# A statistic that no permutation can change still varies by up to this much in single precision.
_ROUNDING = 1e-5


def permute_labels(
    labels: np.ndarray, units: np.ndarray, blocks: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `1 + count` labellings, the observed one first.

    A label never leaves its block. Units (families) with the same number of rows in each block
    swap labels whole, and labels are also shuffled inside a unit. Labels may be any values.
    """
    units = np.unique(units, return_inverse=True)[1]
    shape = unit_shapes(units, blocks)
    # Sorted like this, any two orders of the units put people who may swap in the same slots.
    slots = np.lexsort((blocks, units, shape))
    labellings = np.tile(labels, (1 + count, 1))
    n_units = units.max() + 1
    for labelling in labellings[1:]:
        unit_order = rng.permutation(n_units)[units]
        order_in_unit = rng.permutation(len(labels))
        if n_units == len(labels):  # the same order, found several times faster
            donors = np.argsort(shape * n_units + unit_order)
        else:
            donors = np.lexsort((order_in_unit, blocks, unit_order, shape))
        labelling[slots] = labels[donors]
    return labellings


def unit_shapes(units: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Return a code per row, equal where their units have as many rows in each block."""
    members: dict[int, list[int]] = {}
    for unit, block in sorted(zip(units.tolist(), blocks.tolist(), strict=True)):
        members.setdefault(unit, []).append(block)
    codes: dict[tuple[int, ...], int] = {}
    shapes = {}
    for unit, its_blocks in members.items():
        shapes[unit] = codes.setdefault(tuple(its_blocks), len(codes))
    return np.array([shapes[unit] for unit in units.tolist()])


def can_move(labels: np.ndarray, units: np.ndarray, blocks: np.ndarray) -> bool:
    """Whether any people who may swap labels have different ones."""
    places = np.column_stack([unit_shapes(units, blocks), blocks])
    places_and_labels = np.column_stack([places, labels])
    return len(np.unique(places_and_labels, axis=0)) > len(np.unique(places, axis=0))


def fixed_p(statistics: np.ndarray, *, cross_validated: bool) -> float:
    """Test predictions that were not refitted. `statistics` has the observed labelling's first.

    That is exact on a separate test set. Cross-validated predictions vary more than their
    permutations do, so the observed excess is scaled down.
    """
    observed, null = statistics[0], statistics[1:]
    if cross_validated and observed > null.mean():
        observed = null.mean() + (observed - null.mean()) / np.sqrt(CROSS_VALIDATION_INFLATION)
    return float(p_values(observed - 1e-9, null))


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return (1 + k) / (1 + n), where k of the n `null` values reach the observed one."""
    below = np.searchsorted(np.sort(null), observed, side="left")
    return (1 + len(null) - below) / (1 + len(null))


def threshold(null: np.ndarray, alpha: float) -> float | None:
    """Return the score above which p <= alpha, or None if there are too few permutations."""
    n_allowed = int(alpha * (1 + len(null)) + 1e-9)
    if n_allowed == 0:
        return None
    return float(np.sort(null)[-n_allowed])


def corrected_p(statistics: np.ndarray, *, cross_validated: bool = False) -> np.ndarray:
    """Correct over the rows of (tests, labellings) by the maximum of standardised statistics.

    `cross_validated` is for predictions that were not refitted, as in `fixed_p`.
    """
    spread = statistics.std(1, keepdims=True)
    z = (statistics - statistics.mean(1, keepdims=True)) / np.where(
        spread > _ROUNDING, spread, np.inf
    )
    observed = z[:, 0] / np.sqrt(CROSS_VALIDATION_INFLATION) if cross_validated else z[:, 0]
    return p_values(observed - 1e-9, z[:, 1:].max(0))
