"""From a sample and a study's options to its folds, permutations and grid."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurotrait.errors import InputError, counted
from neurotrait.fmri.models.classifier import Design
from neurotrait.fmri.models.jobs import STACK
from neurotrait.stats.permutations import ALPHA, permute_labels
from neurotrait.stats.scaling import FEWEST_IN_BATCH, Nuisance
from neurotrait.stats.splits import check_folds, draw_folds, inner_splits
from neurotrait.study.permutations import (
    block_columns,
    check_movable,
    exact_blocks,
    fine_blocks,
    leave_out_folds,
)
from neurotrait.study.sample import Sample


def parse_grid(option: str, given: Sequence[float | str], scale: float | None) -> list[float]:
    values = set()
    for item in ",".join(map(str, given)).lower().split(","):
        relative = re.fullmatch(r"\s*scale\s*(?:([*/])(.+))?", item)
        try:
            value = float((relative[2] or 1) if relative and scale else item)
            if relative and scale:
                value = scale / value if relative[1] == "/" else scale * value
        except (ValueError, ZeroDivisionError):
            value = np.nan
        if not 1e-9 <= value <= 1e6:
            other = ", or scale, scale/4 or scale*2" if scale else ""
            raise InputError(f"{option} {item}: give a number between 1e-9 and 1e6{other}.")
        values.add(value)
    return sorted(values)


def nuisance_of(sample: Sample, like: Sample | None = None) -> Nuisance:
    """Return what to remove from a training sample, or from a test sample `like` it."""
    column = sample.within.get("harmonise")
    if not column:
        return Nuisance(sample.covariates(like))
    batches = sample.codes(column)
    if (sizes := np.bincount(batches)).min() < FEWEST_IN_BATCH:
        name = sample.table[column][batches == sizes.argmin()].iloc[0]
        raise InputError(
            f"--harmonise {column}: {name} has {counted(sizes.min(), 'person')}, but needs "
            f"{FEWEST_IN_BATCH} to be standardised by itself. Leave it out."
        )
    if like:
        batches = -1 - batches  # codes that no training batch has
        sample.notes.add(
            f"With --harmonise {column}, test people were standardised among themselves. Their "
            "score holds for groups with that mix of the classes, not for people who come singly."
        )
    return Nuisance(sample.covariates(like), batches)


def make_design(sample: Sample, options: dict[str, Any]) -> Design:
    labels, units = sample.labels, sample.units
    outer_rng, inner_rng, permutation_rng = np.random.default_rng(options["seed"]).spawn(3)
    # Folds stay the same for every permutation. So either they are stratified by class and labels
    # move within them, or they are drawn blind to the labels, which then move within blocks.
    blind = bool(block_columns(sample) or sample.adjust)
    if "leave_out" in sample.within:
        folds = leave_out_folds(sample)
    else:
        check_folds(sample.names(labels), units, options["folds"], grouped=bool(sample.groups))
        strata = exact_blocks(sample) if blind else labels
        folds = draw_folds(strata, units, options["folds"], outer_rng)
    labellings = labels[None]
    if count := options["permutations"]:
        blocks = fine_blocks(sample, outer_rng) if blind else folds
        check_movable(sample, blocks)
        labellings = permute_labels(labels, units, blocks, count, permutation_rng)
    nested = STACK in options["models"]
    tuned = len(options["C"]) * len(options["gamma"]) > 1
    inner = inner_splits(folds, units, inner_rng) if tuned or nested else []
    if any(split.train.sum() < 2 for split in inner):
        raise InputError("Too few people for inner folds. Use --C 1 --gamma scale, and no stack.")

    if options["permutations"] and 1 / len(labellings) > ALPHA:
        sample.notes.add(
            f"With {counted(options['permutations'], 'permutation')} no p-value can reach {ALPHA}."
        )
    frozen = int((labellings == labels).all(0).sum())
    if frozen and options["permutations"] >= 100:
        sample.notes.add(
            f"The labels of {counted(frozen, 'person')} never moved in a permutation, as nobody of "
            "the other class could swap with them. The test stays valid but loses power."
        )
    return Design(
        labellings, nuisance_of(sample), folds, inner, options["C"], options["gamma"], nested=nested
    )
