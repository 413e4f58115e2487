"""The fMRI side of a study: its parcels, its models, and its further work."""

from functools import cached_property

import numpy as np
import pandas as pd

from neurotrait.cohorts.overlap import Subset
from neurotrait.errors import InputError, counted, listing
from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.features.parcels import (
    MAX_DEAD_SHARE,
    UsableParcels,
    dead_parcels,
    parcel_table,
    too_many_dead,
)
from neurotrait.fmri.interpreting import reliability, stability
from neurotrait.fmri.interpreting.maps import copy_atlas
from neurotrait.fmri.interpreting.networks import networks_of
from neurotrait.fmri.models import MODELS
from neurotrait.fmri.models.fitting import FmriJob, FmriSettings
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.fmri.options import FmriStudyOptions, parse_grid
from neurotrait.fmri.results import write_parcel_results
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest
from neurotrait.storage.folders import Study
from neurotrait.study.analysis import Analysis, Findings, Judge, SavedModels
from neurotrait.study.checks.comparison import ModelResult
from neurotrait.study.checks.suite import Checks
from neurotrait.study.design.permutations import fixed_labellings
from neurotrait.study.design.records import Scheme
from neurotrait.study.models import load_models
from neurotrait.study.people.arms import Arm, Arms, Role
from neurotrait.tables.ids import ID
from neurotrait.tables.ranges import within

_USUAL_REFERENCE = "whole_brain"


class FmriAnalysis(Analysis[Connections, FmriSettings]):
    """A map of the parcels that predict the trait, tested by refitting to permuted labels."""

    main_model = PARCELS
    progress_title = "Fitting the models"

    def __init__(self, arms: Arms, options: FmriStudyOptions, notes: Notes) -> None:
        self._arms = arms
        self._options = options
        self._notes = notes
        self._usable = UsableParcels.of(arms.training.subset)
        self._parcels = _study_parcels(arms.training.subset, options, notes)
        self._test_data = {
            arm.name: self._usable.in_cohort(arm.subset, notes) for arm in arms.tests
        }
        self.settings = self._settings()
        for name, connections in self._test_data.items():
            if self.settings.parcels.keys().isdisjoint(connections.present):
                raise InputError(
                    f"{name} lacks every parcel of --parcels {options.parcels}, or they are dead "
                    "in it. Choose others."
                )
        self.other_models = load_models(MODELS, options.models)
        self.reference = _USUAL_REFERENCE if _USUAL_REFERENCE in options.models else PARCELS.name
        self.scheme = Scheme(
            n_folds=options.folds,
            seed=options.seed,
            n_permutations=options.permutations,
            tuned=self.settings.is_tuned,
            nested=any(model.needs_nested_scores for model in self.other_models),
        )
        self.shortcuts = _shortcuts(options, self.scheme)
        has_table = options.networks is not None
        self.recorded_options = {
            "permutations": options.permutations,
            "C": self.settings.Cs,
            "gamma": self.settings.gammas,
            "parcels": options.parcels,
            "models": list(options.models),
            "networks": digest(list(self._parcels["network"])) if has_table else False,
            "reliability": options.reliability,
        }
        self._halvings: list[reliability.Halving] = []

    def data(self, arm: Arm) -> Connections:
        if arm.role == Role.TRAINING:
            return self._usable.connections
        return self._test_data[arm.name]

    def further_tasks(self, job: FmriJob) -> list[Task]:
        sample = self._arms.training.sample
        self._halvings = reliability.plan_halvings(
            job, sample, self.scheme, self._options.reliability
        )
        tasks = [
            task for halving in self._halvings for half in halving for task in PARCELS.tasks(half)
        ]
        for name, labellings in self._test_labellings.items():
            tasks.append(stability.difference_task(job, name, labellings))
        return tasks

    def write_results(
        self, draft: Draft, job: FmriJob, main: ModelResult, checks: Checks, judge: Judge
    ) -> Findings:
        copy_atlas(self._arms.training.cohort, draft)
        draft.table("models/parcels", self._usable.table)
        if self._halvings:
            draft.table("reliability", reliability.reliability_table(self._halvings))
        return write_parcel_results(
            draft, job, main, self._parcels, self._arms, self._test_labellings, judge
        )

    @cached_property
    def _test_labellings(self) -> dict[str, np.ndarray]:
        """No model sees a test cohort's labels, so permuting them needs no refit."""
        n_permutations, seed = self._options.permutations, self._options.seed
        return {
            arm.name: fixed_labellings(arm.sample, n_permutations, seed, self._notes)
            for arm in self._arms.tests
        }

    def _settings(self) -> FmriSettings:
        options, parcels = self._options, self._parcels
        labels = parcels["parcel"][parcels["chosen"] & parcels["usable"]]
        if options.reliability and len(labels) < 3:
            raise InputError("--reliability compares maps, so it needs 3 or more --parcels.")
        n_features = len(self._usable.table) - 1
        return FmriSettings(
            Cs=parse_grid("--C", options.C, scale=None),
            gammas=parse_grid("--gamma", options.gamma, scale=1 / n_features),
            parcels=dict(zip(self._usable.rows_of(labels).tolist(), labels, strict=True)),
        )


def restore(study: Study, new: Arm, notes: Notes) -> SavedModels[Connections]:
    """Return a finished study's models, its connections, and those of the new people."""
    usable = UsableParcels.of(Subset(study, study.people))
    # Another installation may have had models that this one lacks.
    names = [name for name in MODELS if name in study.manifest["options"]["models"]]
    others = load_models(MODELS, names)
    return SavedModels(PARCELS, others, usable.connections, usable.in_cohort(new.subset, notes))


def _study_parcels(people: Subset, options: FmriStudyOptions, notes: Notes) -> pd.DataFrame:
    """Return the cohort's parcels, with the columns `usable`, `chosen` and `network`."""
    table = parcel_table(people)
    table["chosen"] = _chosen(table["parcel"], options.parcels)
    if not (table["usable"] & table["chosen"]).any():
        raise too_many_dead(people)
    table["network"] = networks_of(table, options.networks)

    if not table["usable"].all():
        notes.add(
            f"Parcels that are dead (have no usable signal) in over {MAX_DEAD_SHARE:.0%} of the "
            "people were left out of every model: parcel "
            f"{listing(table['parcel'][~table['usable']], 20)}."
        )
    dead = dead_parcels(people)
    imputed = dead[dead["parcel"].isin(table["parcel"][table["usable"]])]
    if len(imputed):
        notes.add(
            f"The connections of {counted(imputed['parcel'].nunique(), 'dead parcel')} (with no "
            f"usable signal) were imputed for {counted(imputed[ID].nunique(), 'person')}. The "
            "values were drawn at random from the training set, without using the labels.",
            about=imputed[ID].unique(),
        )
    return table


def _chosen(labels: pd.Series, typed: str | None) -> np.ndarray:
    """Mark the labels that `--parcels` names."""
    if typed is None:
        return np.ones(len(labels), bool)
    chosen = within(labels.to_numpy(), typed)
    if chosen is None:
        raise InputError(
            f"--parcels {typed}: give labels or ranges such as 1-20,35. This cohort's labels run "
            f"from {labels.min()} to {labels.max()}."
        )
    return chosen


def _shortcuts(options: FmriStudyOptions, scheme: Scheme) -> list[str]:
    shortcuts = []
    if scheme.tuned:
        shortcuts.append("--C 1 --gamma scale (20 times faster)")
    if options.permutations > 1500:
        shortcuts.append("--permutations 999")
    if not options.parcels:
        shortcuts.append("--parcels, to try a few first")
    elif options.models:
        shortcuts.append("--models none")
    return [*shortcuts, "--device cuda"]
