"""The one study driver: choose the people, plan the folds, run the models, write the results."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from neurotrait.execution.tasks import Task, distinct
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft, ReportWriter
from neurotrait.storage.folders import Study
from neurotrait.study.analysis import Analysis, Modality
from neurotrait.study.checks.suite import Checks
from neurotrait.study.design.permutations import check_movable
from neurotrait.study.design.planner import plan_design, smaller_designs
from neurotrait.study.folder import write_study
from neurotrait.study.models import MAIN_JOB, Inputs, Job, Model, Store
from neurotrait.study.options import StudyOptions
from neurotrait.study.people.arms import Arms, choose_arms
from neurotrait.study.people.nuisance import (
    note_sites_without_training,
    nuisance_in_test_cohort,
    nuisance_in_training,
)
from neurotrait.study.results import write_results


def run_study(modality: Modality, options: StudyOptions, add_report: ReportWriter) -> Study:
    """Run a study of either kind of data, or finish one that was stopped."""
    notes = Notes()
    arms = choose_arms(modality, options, options.checked_columns, notes)
    checks = Checks.of(arms.training.sample, options, notes)
    test_checks = {
        arm.name: Checks.of_test_cohort(arm.sample, options, notes) for arm in arms.tests
    }

    # Importing torch takes seconds, for which a mistyped column need not wait.
    from neurotrait.execution.device import choose_workers

    workers = choose_workers(options.jobs, options.cluster, options.device)
    analysis = modality.analyse(arms, options, notes)
    advice = analysis.advice(workers)
    if advice:
        print(advice, file=sys.stderr)
    if analysis.scheme.n_permutations is None:  # it will be tested without refitting
        check_movable(checks.cases, checks.cases.block_codes)

    def work(draft: Draft) -> None:
        job = _main_job(analysis, arms, Store(draft.parts, draft.key()), workers.device, notes)
        smaller_jobs = _smaller_jobs(job) if options.learning_curve else []
        others = [model for model in analysis.other_models if model.applies_to(job.design)]
        _run_models(analysis, [analysis.main_model, *others], job, smaller_jobs, workers)
        write_results(draft, analysis, others, arms, job, smaller_jobs, checks, test_checks, notes)

    recorded = {"folds": options.folds, "learning_curve": options.learning_curve}
    return write_study(
        options.out,
        modality.study_kind,
        arms,
        recorded | checks.recorded_options | analysis.recorded_options,
        work,
        add_report,
        device=workers.device,
        overwrite=options.overwrite,
        checks=[checks, *test_checks.values()],
    )


def _main_job(
    analysis: Analysis[Any, Any], arms: Arms, store: Store, device: str, notes: Notes
) -> Job[Any, Any]:
    cases = arms.training.sample.cases()
    design = plan_design(cases, analysis.scheme, notes)
    training = Inputs(analysis.data(arms.training), nuisance_in_training(cases))
    note_sites_without_training(cases, notes)
    tests = {}
    for arm in arms.tests:
        nuisance = nuisance_in_test_cohort(arm, arms.training, notes)
        tests[arm.name] = Inputs(analysis.data(arm), nuisance)
    return Job(
        name=MAIN_JOB,
        design=design,
        settings=analysis.settings,
        training=training,
        tests=tests,
        store=store,
        device=device,
    )


def _smaller_jobs(job: Job[Any, Any]) -> list[Job[Any, Any]]:
    """Return the jobs of the learning curve."""
    return [
        replace(job, name=f"halving {number}", design=design, tests={})
        for number, design in enumerate(smaller_designs(job.design), 1)
    ]


def _run_models(
    analysis: Analysis[Any, Any],
    models: Sequence[Model[Any, Any]],
    job: Job[Any, Any],
    smaller_jobs: Sequence[Job[Any, Any]],
    workers: Workers,
) -> None:
    """Run every model's preparation, and then all the other tasks."""
    preparation: list[Task] = []
    tasks = analysis.further_tasks(job)
    for model in models:
        for cohorts in job.cohorts_read_together:
            preparation += model.preparation(cohorts, job.store)
        tasks += model.tasks(job)
        if model.in_learning_curve:
            for smaller_job in smaller_jobs:
                tasks += model.tasks(smaller_job)
    workers.run(
        [distinct(preparation), tasks],
        job.store.parts,
        title=analysis.progress_title,
        shorter=analysis.shortcuts,
    )
