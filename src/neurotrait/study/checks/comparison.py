"""Comparing models with each other and with chance, from their held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from neurotrait.notes import Notes
from neurotrait.stats.confounding import PERMUTATIONS
from neurotrait.stats.permutations import fixed_p
from neurotrait.study.design.permutations import block_columns, column_blocks, fixed_labellings
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import AgainstChance
from neurotrait.study.targets import HeldOut, Target
from neurotrait.tables.ids import ID


@dataclass(frozen=True)
class ModelResult:
    """One model's predictions for the people whom it was not trained on."""

    name: str
    title: str
    training: HeldOut
    """In the training cohort."""
    tests: Mapping[str, HeldOut] = field(default_factory=dict)
    """In each test cohort that it was applied to, by name."""
    hyperparameters: Mapping[str, float] = field(default_factory=dict)
    chosen_with_labels: bool = False
    """Whether the held-out labels chose its runs, as they do the significant parcels."""


def against_chance(held_out: HeldOut, cases: Sample, seed: int, notes: Notes) -> AgainstChance:
    """Return the main measure in a sample's cases, with its interval and its one-sided p."""
    target = cases.target
    labellings = fixed_labellings(cases, PERMUTATIONS, seed, notes)
    measures = target.evaluate(labellings, held_out.predicted.mean(0, keepdims=True))[0]
    return AgainstChance(
        **target.estimate(held_out).as_columns(target.measure),
        p=fixed_p(measures, cross_validated=held_out.people.cross_validated),
        permuted_mean=measures[1:].mean(),
        n_tested=cases.table[ID].nunique(),
    )


def compare_models(results: Sequence[ModelResult], reference: str, cases: Sample) -> pd.DataFrame:
    """Return `models.tsv`. `cases` are those that were scored in the training cohort."""
    target = cases.target
    standard = next(result for result in results if result.name == reference)
    rows = []
    for result in results:
        is_reference = result is standard
        row: dict[str, Any] = {"model": result.name}
        row |= _columns(target, result.training, None if is_reference else standard.training)
        for cohort, held_out in result.tests.items():
            columns = _columns(target, held_out, None if is_reference else standard.tests[cohort])
            row |= {f"{name}_{cohort}": value for name, value in columns.items()}
        if block_columns(cases):
            row["within_blocks"] = target.evaluate_within(result.training, column_blocks(cases))
        row["compared_with"] = None if is_reference else reference
        rows.append(row)
    hyperparameters = pd.DataFrame([dict(result.hyperparameters) for result in results])
    return pd.DataFrame(rows).join(hyperparameters)


def _columns(target: Target, held_out: HeldOut, reference: HeldOut | None) -> dict[str, float]:
    """Describe a model in one cohort, and its difference from the reference model."""
    columns = target.estimate(held_out).as_columns(target.measure)
    columns["overlap"] = target.overlap(held_out.people.truth, held_out.mean_score)
    if reference is not None:
        columns |= target.advantage(held_out, reference).as_columns("difference", "difference_")
    return columns
