"""Blocks of people whose confounds predict about the same label.

Labels that move only within such blocks keep their link to the confounds. So a permutation test
stays valid when regression has left some of a confound in the features.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from neurotrait.stats.linear import curves
from neurotrait.stats.permutations import unit_shapes

Propensity = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (people, features) and labels to what the features predict for each, between 0 and 1."""

_ALIKE = 0.05
"""A block whose propensities differ by less is not cut further."""


def crossed(columns: list[np.ndarray], n_people: int) -> np.ndarray:
    """Return a code for each person's combination of the columns' codes."""
    table = np.column_stack([np.zeros(n_people, int), *columns])
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def linked(n_people: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a code for each person, which all share whom a chain of the given pairs joins."""
    pairs = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(n_people, n_people))
    return csgraph.connected_components(pairs, directed=False)[1]


def refine_blocks(
    labels: np.ndarray,
    units: np.ndarray,
    blocks: np.ndarray,
    confounds: np.ndarray,
    propensity: Propensity,
    rng: np.random.Generator,
) -> np.ndarray:
    """Cut `blocks` into smaller ones of similar propensity. `confounds` is (people, numbers)."""
    features = [curves(column, column) for column in confounds.T]
    features.append(blocks[:, None] == np.unique(blocks))
    propensities = propensity(np.hstack(features), labels)
    # Ties must be broken by chance: a table is often sorted by class.
    propensities += 1e-9 * rng.random(len(labels))

    shapes = unit_shapes(units, blocks)
    set_of_units = np.zeros(len(labels), int)
    place_in_unit = np.zeros(len(labels), int)
    order = np.lexsort((propensities, blocks, units))
    for shape in np.unique(shapes):
        people = order[shapes[order] == shape]
        members = people.reshape(len(np.unique(units[people])), -1)  # a row for each unit
        # Small blocks leave permuted labels like the true ones, which costs power.
        fewest = max(3, round(0.6 * np.sqrt(len(members))))
        for index, rows in enumerate(_cut(members, propensities, fewest)):
            set_of_units[rows] = index
            # Relatives swap labels with each other only if their own confounds are alike.
            is_step = np.diff(propensities[rows], prepend=0).mean(0) > _ALIKE
            place_in_unit[rows] = np.cumsum(is_step) - is_step[0]
    return crossed([shapes, set_of_units, place_in_unit, blocks], len(labels))


def _cut(members: np.ndarray, propensities: np.ndarray, fewest: int) -> list[np.ndarray]:
    """Halve a set of units, (units, members), where it is widest, until it is small or alike."""
    widths = np.ptp(propensities[members], axis=0)
    if len(members) < 2 * fewest or widths.max() < _ALIKE:
        return [members]
    ordered = members[np.argsort(propensities[members[:, widths.argmax()]])]
    lower, upper = np.array_split(ordered, 2)
    return _cut(lower, propensities, fewest) + _cut(upper, propensities, fewest)
