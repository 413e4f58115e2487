"""Permutations that respect the design, and p-values from them."""

import numpy as np

from neurotrait.core.errors import InputError

ALPHA = 0.05


def permute_labels(
    labels: np.ndarray, units: np.ndarray, blocks: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `1 + count` labellings, the observed one first.

    A label never leaves its block. Units (families) with the same number of rows in each block
    swap labels whole, and labels are also shuffled inside a unit.
    """
    units = np.unique(units, return_inverse=True)[1]
    members: list[list[int]] = [[] for _ in range(units.max() + 1)]
    for unit, block in zip(units, blocks, strict=True):
        members[unit].append(block)
    shapes: dict[tuple[int, ...], int] = {}
    shape = np.array([shapes.setdefault(tuple(sorted(m)), len(shapes)) for m in members])[units]

    cells = np.stack([shape, blocks, labels], axis=1)
    if count and len(np.unique(cells, axis=0)) == len(np.unique(cells[:, :2], axis=0)):
        raise InputError(
            "No label can move in a permutation: people or groups that may swap labels all have "
            "the same class. Drop --blocks or --groups, or choose a column that mixes the classes."
        )
    slots = np.lexsort((blocks, units, shape))
    labellings = np.tile(labels, (1 + count, 1))
    for labelling in labellings[1:]:
        unit_order = rng.permutation(len(members))[units]
        donors = np.lexsort((rng.permutation(len(labels)), blocks, unit_order, shape))
        labelling[slots] = labels[donors]
    return labellings


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return (1 + k) / (1 + n), where k of the n `null` values reach the observed one."""
    below = np.searchsorted(np.sort(null), observed, side="left")
    return (1 + len(null) - below) / (1 + len(null))


def threshold(null: np.ndarray, alpha: float) -> float | None:
    """Return the score above which p <= alpha, or None if there are too few permutations."""
    allowed = int(alpha * (1 + len(null)) + 1e-9)
    return float(np.sort(null)[-allowed]) if allowed else None
