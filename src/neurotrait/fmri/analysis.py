"""The fMRI study: settle the parcels and cohorts, then run one task for each model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.overlap import refuse_shared, shared_people
from neurotrait.errors import InputError, counted, listing
from neurotrait.execution.workers import Workers
from neurotrait.fmri.design import make_design, nuisance_of, parse_grid
from neurotrait.fmri.features.alignment import check_alignment
from neurotrait.fmri.features.connections import (
    MAX_DEAD_SHARE,
    align,
    parcel_table,
    same_data,
    usable_parcels,
)
from neurotrait.fmri.interpreting import resampling
from neurotrait.fmri.interpreting.maps import copy_atlas
from neurotrait.fmri.interpreting.networks import networks_of
from neurotrait.fmri.interpreting.stability import difference_task
from neurotrait.fmri.models.jobs import STACK, TANGENT, WHOLE_BRAIN, Group, Job, Reader, run_jobs
from neurotrait.fmri.results import write_results
from neurotrait.options import Table
from neurotrait.reporting import add_report
from neurotrait.stats.intervals import People
from neurotrait.storage.files import digest
from neurotrait.storage.folders import Study
from neurotrait.study.arms import Part
from neurotrait.study.checks.suite import Checks
from neurotrait.study.permutations import labellings_of
from neurotrait.study.tables import write_study
from neurotrait.tables.ids import ID
from neurotrait.tables.ranges import within

KIND = "fMRI study"
_UNRECORDED = {"models": [WHOLE_BRAIN, TANGENT], "reliability": 0, "networks": False, "by": []}


def run_study(
    training: Part,
    tests: Sequence[Part],
    out: Path,
    options: dict[str, Any],
    networks: Table | None,
    workers: Workers,
    overwrite: bool,
) -> Study:
    (cohort, sample), checks = training, Checks.of(training.sample, options)
    table = _parcels(training, options["parcels"])
    usable, connections = usable_parcels(training, table)
    groups = []
    for test in tests:
        theirs = align(usable, len(table), test)
        check_alignment(connections, theirs, test.name)
        copies = same_data(connections, sample.table, theirs, test.sample.table)
        shared = shared_people(sample, sources_of(cohort), test, copies)
        refuse_shared(test, shared, "Keep them apart with --where and --test-where.")
        groups.append(Group(theirs, nuisance_of(test.sample, like=sample)))
    table["network"] = networks_of(table, networks)
    options = options | {
        "C": parse_grid("--C", options["C"], None),
        "gamma": parse_grid("--gamma", options["gamma"], 1 / (len(usable) - 1)),
        "networks": networks is not None and digest(list(table["network"])),
    }
    if options["reliability"] and usable["chosen"].sum() < 3:
        raise InputError("--reliability compares maps, so it needs 3 or more --parcels.")
    recorded = options | checks.options
    with write_study(
        out, KIND, [training, *tests], recorded, _UNRECORDED, overwrite, checks
    ) as draft:
        if overwrite or not draft.finished:
            models = [own for own in options["models"] if own != STACK]
            models += usable.index[usable["chosen"]].tolist()
            design, reader = make_design(sample, options), Reader(draft.parts, draft.key())
            job = Job("main", reader, models, connections, design, groups)
            halves = resampling.halves(job, sample, options)
            smaller = resampling.smaller(job, sample, options)
            # No model sees a test cohort's labels, so permuting them needs no refit.
            permuted = [
                labellings_of(own.sample, options["permutations"], options["seed"]) for own in tests
            ]
            differences = [
                difference_task(
                    draft.key("differences", test.name),
                    connections,
                    sample.labels,
                    group.connections,
                    own,
                )
                for test, group, own in zip(tests, groups, permuted, strict=True)
            ]
            run_jobs([job, *halves, *smaller], workers, "Models", _shortcuts(options), differences)

            copy_atlas(cohort, draft)
            connections.pack(draft.file("models/connections.npy"))
            if halves:
                draft.table("reliability", resampling.reliability(halves))
            if smaller:
                people = People(sample.labels, sample.units, cross_validated=True)
                draft.table("sample_sizes", resampling.learning_curve([job, *smaller], people))
            write_results(
                draft, job, [training, *tests], permuted, table, options["models"], checks
            )
            add_report(draft)
            draft.publish(device=workers.device)
    return Study.open(out)


def _shortcuts(options: dict[str, Any]) -> list[str]:
    offers = {
        "--C 1 --gamma scale (20 times faster)": len(options["C"]) * len(options["gamma"]) > 1,
        "--permutations 999": options["permutations"] > 1500,
        "--parcels, to try a few first": not options["parcels"],
        "--models none": options["parcels"] and options["models"],
        "--device cuda": True,
    }
    return [text for text, helps in offers.items() if helps]


def _parcels(training: Part, parcels: str | None) -> pd.DataFrame:
    """Return the cohort's parcels, marking those `chosen` and those `usable` in this sample."""
    (cohort, sample), table = training, parcel_table(training)
    table["chosen"] = True if parcels is None else _choose(table["parcel"], parcels)
    if table["usable"].sum() < 2 or not (table["usable"] & table["chosen"]).any():
        raise InputError(
            f"No parcel can be analysed: they are dead in over {MAX_DEAD_SHARE:.0%} of the sample. "
            f"See {cohort.path / 'dead_parcels.tsv'}."
        )
    if not table["usable"].all():
        sample.notes.add(
            f"Left out of every model, as dead in over {MAX_DEAD_SHARE:.0%} of the sample: "
            f"parcel {listing(table['parcel'][~table['usable']], 20)}."
        )
    dead = cohort.table("dead_parcels")
    imputed = dead[
        dead[ID].isin(sample.table[ID]) & dead["parcel"].isin(table["parcel"][table["usable"]])
    ]
    if len(imputed):
        note = (
            f"Connections of {counted(imputed['parcel'].nunique(), 'dead parcel')} were imputed "
            f"from training people for {counted(imputed[ID].nunique(), 'person')}."
        )
        sample.notes.add(note, about=imputed[ID].unique())
    return table


def _choose(labels: pd.Series, parcels: str) -> np.ndarray:
    chosen = within(labels.to_numpy(), str(parcels))
    if chosen is None:
        raise InputError(
            f"--parcels {parcels}: give labels or ranges such as 1-20,35. "
            f"This cohort's run from {labels.min()} to {labels.max()}."
        )
    return chosen
