"""The parcels' map made again in some of the people, and its split-half reliability."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.models.fitting import FmriJob, FmriSettings
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.notes import Notes
from neurotrait.stats import streams
from neurotrait.stats.comparisons import rank_correlations
from neurotrait.stats.splits import hold_out
from neurotrait.study.design.planner import plan_design
from neurotrait.study.design.records import Scheme
from neurotrait.study.models import Inputs, Job, Store
from neurotrait.study.people.nuisance import nuisance_in_training
from neurotrait.study.people.sample import Sample


class Halving(NamedTuple):
    """The jobs of two halves that share nobody."""

    first: FmriJob
    second: FmriJob


class Resampler(NamedTuple):
    """Makes jobs that cross-validate the parcels among some of a sample, in folds of their own."""

    sample: Sample
    connections: Connections
    scheme: Scheme
    settings: FmriSettings
    store: Store
    device: str

    def job(self, name: str, rows: np.ndarray, rng: np.random.Generator) -> FmriJob:
        """Return the job of the people in `rows`. `rng` gives its folds a seed."""
        people = self.sample.take(rows)
        seed = int(rng.integers(2**32))
        scheme = replace(self.scheme, seed=seed, n_permutations=0, nested=False)
        return Job(
            name=name,
            design=plan_design(people, scheme, Notes()),
            settings=self.settings,
            training=Inputs(self.connections.subset(rows), nuisance_in_training(people)),
            store=self.store,
            device=self.device,
        )


def plan_halvings(job: FmriJob, sample: Sample, scheme: Scheme, count: int) -> list[Halving]:
    """Split the people in half, `count` times."""
    resampler = Resampler(sample, job.training.data, scheme, job.settings, job.store, job.device)
    halvings = []
    for number in range(count):
        rng = streams.HALVES.generator(scheme.seed, number)
        in_first = hold_out(sample.strata, sample.units, 0.5, rng)
        try:
            first = resampler.job(f"first half {number}", np.flatnonzero(in_first), rng)
            second = resampler.job(f"second half {number}", np.flatnonzero(~in_first), rng)
        except InputError as error:
            raise InputError(f"--reliability, in half of the people: {error}") from None
        halvings.append(Halving(first, second))
    return halvings


def reliability_table(halvings: Sequence[Halving]) -> pd.DataFrame:
    """Compare the maps of each halving's two halves, and how their best parcels hold up."""
    rows = []
    for number, halving in enumerate(halvings, 1):
        first, second = (PARCELS.accuracies(half)[:, 0] for half in halving)
        r = float(rank_correlations(first, second))
        rows.append(
            {
                "halving": number,
                "r": r,
                "r_whole_sample": 2 * r / (1 + abs(r)),  # Spearman and Brown's formula
                "best_in_own_half": (first.max() + second.max()) / 2,
                "best_in_other_half": (second[first.argmax()] + first[second.argmax()]) / 2,
            }
        )
    return pd.DataFrame(rows)
