"""Who may swap labels with whom, and folds that leave one site out."""

import numpy as np

from neurotrait.errors import InputError, listing
from neurotrait.stats.permutations import can_move, permute_labels
from neurotrait.stats.strata import crossed, refine_blocks
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import numbers


def block_columns(sample: Sample) -> list[str]:
    """Name the columns whose values a label never leaves."""
    adjusted = [name for name, kind in sample.adjust.items() if kind == "category"]
    return list(dict.fromkeys(filter(None, [sample.blocks, *sample.within.values(), *adjusted])))


def exact_blocks(sample: Sample) -> np.ndarray:
    """Return blocks that owe nothing to the labels."""
    return crossed(list(map(sample.codes, block_columns(sample))), len(sample.table))


def fine_blocks(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Also keep labels among people who are alike in the adjusted numbers."""
    columns = [
        numbers(sample.table, name) for name, kind in sample.adjust.items() if kind == "number"
    ]
    values = np.column_stack([np.empty((len(sample.table), 0)), *columns])
    return refine_blocks(sample.labels, sample.units, exact_blocks(sample), values, rng)


def labellings_of(sample: Sample, count: int, seed: int) -> np.ndarray:
    """Permute the labels of people whose predictions are not refitted."""
    rng = np.random.default_rng([seed, 1])
    blocks = fine_blocks(sample, rng)
    if count and not can_move(sample.labels, sample.units, blocks):
        sample.notes.add(
            f"In one cohort, {_inseparable(sample)}. No label can move, so its p-values are 1."
        )
    return permute_labels(sample.labels, sample.units, blocks, count, rng)


def check_movable(sample: Sample, blocks: np.ndarray) -> None:
    if not can_move(sample.labels, sample.units, blocks):
        raise InputError(
            f"No label can move in a permutation: {_inseparable(sample)}. Choose people, or "
            "columns, that mix the classes."
        )


def _inseparable(sample: Sample) -> str:
    columns = filter(None, [sample.groups, *block_columns(sample), *sample.adjust])
    return f"{sample.target} cannot be told from {listing(dict.fromkeys(columns))}"


def leave_out_folds(sample: Sample) -> np.ndarray:
    """Make a fold of each value of the `--leave-out` column."""
    name = sample.within["leave_out"]
    folds, table = sample.codes(name), sample.table
    if not 2 <= folds.max() + 1 <= 200:
        raise InputError(
            f"--leave-out {name} needs 2 to 200 values among those with a {sample.target}, "
            f"but has {listing(table[name].unique())}."
        )
    spanning = table[ID].groupby(sample.units).first()[_kinds(folds, sample.units) > 1]
    if len(spanning):
        raise InputError(
            f"--leave-out {name}: {listing(spanning)} or their group appear under several of its "
            "values, and would be on both sides. Keep each under one."
        )
    for fold in range(folds.max() + 1):
        if len(set(sample.labels[folds != fold])) < 2:
            raise InputError(
                f"--leave-out {name}: without {table[name][folds == fold].iloc[0]} only one class "
                f"of {sample.target} is left to train on."
            )
    return folds


def _kinds(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(np.stack([units, values]), axis=1)[0])
