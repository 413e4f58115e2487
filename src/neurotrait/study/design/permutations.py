"""Who may swap labels with whom when a sample's labels are permuted."""

import numpy as np

from neurotrait.errors import InputError, listing
from neurotrait.notes import Notes
from neurotrait.stats import streams
from neurotrait.stats.permutations import can_move, permute_labels
from neurotrait.stats.strata import refine_blocks
from neurotrait.study.people.sample import Covariate, Sample
from neurotrait.tables.numbers import numbers


def refined_blocks(sample: Sample, blocks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cut blocks further, so that each holds people who are alike in the adjusted numbers."""
    columns = [numbers(sample.table, name) for name in sample.adjusted(Covariate.NUMBER)]
    if not columns:
        return blocks
    confounds = np.column_stack(columns)
    propensity = sample.target.propensity
    return refine_blocks(sample.labels, sample.units, blocks, confounds, propensity, rng)


def fixed_labellings(sample: Sample, n_permutations: int, seed: int, notes: Notes) -> np.ndarray:
    """Permute the labels of people whose predictions stay as they are.

    Returns (1 + permutations, people), with the observed labels first.
    """
    rng = streams.FIXED_PERMUTATIONS.generator(seed)
    blocks = refined_blocks(sample, sample.block_codes, rng)
    if n_permutations and not can_move(sample.labels, sample.units, blocks):
        notes.add(
            f"In one cohort, {_inseparable(sample)}. Its labels cannot be permuted, so its "
            "p-values are 1."
        )
    return permute_labels(sample.labels, sample.units, blocks, n_permutations, rng)


def check_movable(sample: Sample, blocks: np.ndarray) -> None:
    """Refuse a sample in which every permutation would give the observed labels again."""
    if not can_move(sample.labels, sample.units, blocks):
        raise InputError(
            f"The labels cannot be permuted, because {_inseparable(sample)}. Choose other people "
            "or other columns, so that the people who share a value include both classes."
        )


def _inseparable(sample: Sample) -> str:
    names = dict.fromkeys([sample.groups, *sample.block_columns, *sample.adjust])
    columns = listing(name for name in names if name)
    return f"{sample.target.column} is completely confounded with {columns}"
