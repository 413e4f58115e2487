"""A study repeated on fewer people: its learning curve, and its map's split-half reliability."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import InputError
from neurotrait.fmri.design import make_design
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.models.jobs import PARCEL_MEAN, Job, Model, Reader
from neurotrait.notes import Notes
from neurotrait.stats.comparisons import rank_correlations
from neurotrait.stats.intervals import People
from neurotrait.stats.splits import hold_out, smaller_samples
from neurotrait.study.held_out import HeldOut, described
from neurotrait.study.sample import Sample


def on_rows(
    name: Any,
    reader: Reader,
    parcels: Sequence[Model],
    connections: Connections,
    sample: Sample,
    rows: np.ndarray,
    options: dict[str, Any],
) -> Job:
    """Cross-validate the parcels among some of the people, in folds of their own."""
    own = replace(sample, table=sample.table.iloc[rows], notes=Notes())
    design = make_design(own, options | {"permutations": 0, "models": []})
    return Job(name, reader, parcels, connections.subset(rows), design)


def halves(job: Job, sample: Sample, options: dict[str, Any]) -> list[Job]:
    """Return the jobs of each halving's two halves."""
    jobs = []
    for index in range(options["reliability"]):
        rng = np.random.default_rng([options["seed"], 4, index])
        first = hold_out(sample.labels, sample.units, 0.5, rng)
        for side in (True, False):
            rows, own = np.flatnonzero(first == side), options | {"seed": int(rng.integers(2**32))}
            try:
                jobs.append(
                    on_rows(
                        ("half", index, side),
                        job.reader,
                        job.parcels,
                        job.connections,
                        sample,
                        rows,
                        own,
                    )
                )
            except InputError as error:
                raise InputError(f"--reliability, in half of the people: {error}") from None
    return jobs


def reliability(jobs: list[Job]) -> pd.DataFrame:
    maps, rows = [job.gather("scores")[:, 0] for job in jobs], []
    for index, (a, b) in enumerate(zip(maps[::2], maps[1::2], strict=True), 1):
        r = float(rank_correlations(a, b))
        rows.append(
            {
                "halving": index,
                "r": r,
                "r_whole_sample": 2 * r / (1 + abs(r)),  # Spearman and Brown's formula
                "best_in_own_half": (a.max() + b.max()) / 2,
                "best_in_other_half": (b[a.argmax()] + a[b.argmax()]) / 2,
            }
        )
    return pd.DataFrame(rows)


def smaller(job: Job, sample: Sample, options: dict[str, Any]) -> list[Job]:
    """Return jobs that score the same people in the same folds, but train on fewer."""
    if not options["learning_curve"]:
        return []
    design, rng = job.design, np.random.default_rng([options["seed"], 5])
    plain = replace(design, labellings=design.labellings[:1], nested=False)
    trains = [design.folds != fold for fold in np.unique(design.folds)]
    trains += [split.train for split in design.inner]
    return [
        replace(job, name=("size", index), design=replace(plain, learners=chosen), tests=())
        for index, chosen in enumerate(smaller_samples(sample.labels, sample.units, trains, rng))
    ]


def learning_curve(jobs: list[Job], people: People) -> pd.DataFrame:
    rows = []
    for job in jobs:
        design = job.design
        count = len(design.folds) if design.learners is None else design.learners.sum()
        models = {PARCEL_MEAN: None} | {own: [own] for own in job.models if isinstance(own, str)}
        for name, chosen in models.items():
            held = HeldOut.of(people, job.gather("decisions", chosen))
            rows.append(
                {"model": name, "n_training": round(count * (1 - 1 / (design.folds.max() + 1)))}
                | described(held.balanced_accuracy, "balanced_accuracy")
            )
    return pd.DataFrame(rows)
