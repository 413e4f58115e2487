"""Comparing models with each other and with chance, from their held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.notes import Notes
from neurotrait.stats.confounding import PERMUTATIONS
from neurotrait.stats.intervals import People
from neurotrait.stats.permutations import ALPHA, fixed_p
from neurotrait.study.design.permutations import fixed_labellings
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import AgainstChance, Obstacle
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
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What was fixed before it was trained."""


class Claim(NamedTuple):
    """What the main model's own test says in one cohort, before confounds are considered."""

    beats_null: bool
    obstacle: Obstacle | None = None
    """Anything that keeps the run from telling."""
    significant_runs: np.ndarray | None = None
    """A mask, if each run (a parcel) was tested by itself."""


def against_chance(
    held_out: HeldOut, cases: Sample, seed: int, notes: Notes
) -> tuple[AgainstChance, Claim]:
    """Return the main measure in a sample's cases, with its interval and its one-sided p.

    It beats its null if both the interval and the p say so.
    """
    target, people = cases.target, held_out.people
    labellings = fixed_labellings(cases, PERMUTATIONS, seed, notes)

    measures = target.evaluate(
        labellings, held_out.predicted.mean(0, keepdims=True), people.blocks
    )[0]
    p = fixed_p(measures, cross_validated=people.cross_validated)
    beats_null = p <= ALPHA and is_above_chance(target, held_out)

    if_perfect = target.evaluate(labellings, people.truth[None], people.blocks)[0]
    p_if_perfect = fixed_p(if_perfect, cross_validated=people.cross_validated)
    obstacle = None
    if p_if_perfect > ALPHA or has_too_few_people(target, people):
        obstacle = Obstacle.TOO_FEW_PEOPLE
    elif gives_one_class(target, held_out):
        obstacle = Obstacle.ONE_CLASS
    result = AgainstChance(
        **target.estimate(held_out).as_columns(target.measure),
        p=p,
        permuted_mean=measures[1:].mean(),
        n_tested=cases.table[ID].nunique(),
    )
    return result, Claim(beats_null, obstacle)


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
        if result.training.people.blocks is not None:
            row["within_blocks"] = row[target.measure]
        row["compared_with"] = None if is_reference else reference
        rows.append(row)
    hyperparameters = pd.DataFrame([dict(result.hyperparameters) for result in results])
    return pd.DataFrame(rows).join(hyperparameters)


def is_above_chance(target: Target, held_out: HeldOut) -> bool:
    """Whether the main measure's whole 95% interval lies above chance."""
    lowest, _ = target.estimate(held_out).interval()
    return lowest > target.chance


def has_too_few_people(target: Target, people: People) -> bool:
    """Whether so few people can be compared that even perfect predictions could be luck."""
    return not is_above_chance(target, HeldOut(people, None, people.truth[None].astype(float)))


def gives_one_class(target: Target, held_out: HeldOut) -> bool:
    """Whether most of a model's runs give nearly everyone the same prediction."""
    return bool(target.is_degenerate(held_out).mean() > 0.5)


def _columns(target: Target, held_out: HeldOut, reference: HeldOut | None) -> dict[str, Any]:
    """Describe a model in one cohort, and its difference from the reference model."""
    estimates = target.estimate_all(held_out)
    columns: dict[str, Any] = estimates.pop(target.measure).as_columns(target.measure)
    columns["overlap"] = target.overlap(held_out.people.truth, held_out.mean_score)
    if reference is not None:
        columns |= target.advantage(held_out, reference).as_columns("difference", "difference_")
    columns |= {name: estimate.value for name, estimate in estimates.items()}
    columns["one_class"] = gives_one_class(target, held_out)
    if held_out.people.blocks is not None:
        columns["pooled"] = target.estimate(held_out.pooled()).value
    return columns
