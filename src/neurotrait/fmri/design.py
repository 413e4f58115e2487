"""From a sample and a study's options to its folds, permutations and grid."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurotrait.core.errors import InputError, counted
from neurotrait.core.sample import Sample
from neurotrait.fmri.classifier import Design
from neurotrait.stats.permutations import ALPHA, permute_labels
from neurotrait.stats.splits import check_folds, draw_folds, inner_splits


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


def make_design(sample: Sample, options: dict[str, Any]) -> Design:
    labels, units = sample.labels, sample.units
    check_folds(sample.names(labels), units, options["folds"], grouped=bool(sample.groups))
    outer_rng, inner_rng, permutation_rng = np.random.default_rng(options["seed"]).spawn(3)
    # Folds stay the same for every permutation. So either they are stratified by class and labels
    # move within them, or they are drawn blind to the labels, which then move within blocks.
    strata = sample.codes(sample.blocks) if sample.blocks else labels
    folds = draw_folds(strata, units, options["folds"], outer_rng)
    blocks = strata if sample.blocks else folds
    labellings = permute_labels(labels, units, blocks, options["permutations"], permutation_rng)
    tuned = len(options["C"]) * len(options["gamma"]) > 1
    inner = inner_splits(folds, units, inner_rng) if tuned else []
    if any(split.train.sum() < 2 for split in inner):
        raise InputError("Too few people to tune C and gamma. Fix them: --C 1 --gamma scale.")

    if options["permutations"] and 1 / len(labellings) > ALPHA:
        sample.notes.append(
            f"With {counted(options['permutations'], 'permutation')} no p-value can reach {ALPHA}."
        )
    frozen = int((labellings == labels).all(0).sum())
    if frozen and options["permutations"] >= 100:
        sample.notes.append(
            f"The labels of {counted(frozen, 'person')} never moved in a permutation, as nobody of "
            "the other class could swap with them. The test stays valid but loses power."
        )
    return Design(labellings, sample.covariates(), folds, inner, options["C"], options["gamma"])


def labellings_of_test(sample: Sample, options: dict[str, Any]) -> np.ndarray:
    """Permute a test cohort's labels. No model saw them, so nothing needs refitting."""
    blocks = sample.codes(sample.blocks) if sample.blocks else np.zeros(len(sample.table), int)
    rng = np.random.default_rng([options["seed"], 1])
    return permute_labels(sample.labels, sample.units, blocks, options["permutations"], rng)
