"""From a study's finished tasks to the tables and the summary that every study has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.disclosure import summary_to_pass_on
from neurotrait.notes import Notes
from neurotrait.stats.confounding import SIGNIFICANT
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import write_json
from neurotrait.study.analysis import Analysis, Findings
from neurotrait.study.checks.comparison import Claim, ModelResult, compare_models
from neurotrait.study.checks.suite import Assessment, Checks
from neurotrait.study.design.records import Design
from neurotrait.study.folder import origin_of_study
from neurotrait.study.models import Job, Model, Scores
from neurotrait.study.people.arms import Arm, Arms
from neurotrait.study.summary import Evaluation, merged
from neurotrait.tables.ids import ID

_MODEL_PREDICTION_COLUMNS = [ID, "cohort", "fold", "truth", "predicted", "score", "model"]
_ALL_FOLDS = 0
"""The fold of a score that spans the seeds, each of which has folds of its own."""


def write_results(
    draft: Draft,
    analysis: Analysis[Any, Any],
    others: Sequence[Model[Any, Any]],
    arms: Arms,
    job: Job[Any, Any],
    smaller_jobs: Sequence[Job[Any, Any]],
    checks: Checks,
    test_checks: Mapping[str, Checks],
    notes: Notes,
) -> None:
    """Score the main model and the `others`, compare and check them, and write the summary."""
    design = job.design
    scored = _scored_cases(arms, design)
    models = [analysis.main_model, *others]
    for model in models:
        model.save(job, draft)

    main, predictions = _collect(analysis.main_model, job, scored, name_column={})
    draft.table("predictions", pd.concat(predictions))
    compared, predictions = [], []
    for model in others:
        result, tables = _collect(model, job, scored, name_column={"model": model.name})
        compared.append(result)
        predictions += tables
    checked = [main, *compared]
    baseline = checks.baseline(design.people, design.folds)
    if baseline and baseline.training.scores is not None:
        compared.append(baseline)
        scores = job.by_seed(baseline.training.scores)
        predictions.append(_held_out_table(scored.training, design, scores, model=baseline.name))
    compared.append(main)
    draft.table("model_predictions", _joined(predictions))
    draft.table("models", compare_models(compared, analysis.reference, scored.training.sample))
    record_settings(draft, compared)
    if smaller_jobs:
        draft.table("sample_sizes", _learning_curve(models, [job, *smaller_jobs], checks))

    def judge(arm: Arm, claim: Claim) -> Assessment:
        if arm is arms.training:
            held_out = {result.name: result.training for result in checked}
            return checks.assess(held_out, claim, design.scored)
        held_out = {result.name: result.tests[arm.name] for result in checked}
        everyone = np.ones(len(held_out[main.name].people.truth), bool)
        return test_checks[arm.name].assess(held_out, claim, everyone)

    findings = analysis.write_results(draft, job, main, checks, judge)
    write_confounds(draft, findings.assessments[arms.training])
    if arms.tests:
        _write_test_confounds(draft, {arm.name: findings.assessments[arm] for arm in arms.tests})
    titles = {result.name: result.title for result in compared}
    evaluation = Evaluation(
        cross_validated=design.cross_validated,
        model_titles=titles | {SIGNIFICANT: "Significant parcels"},
        checks=checks.write(draft, main, design.scored, by_seed=design.by_seed),
    )
    _write_summary(draft, arms, findings, evaluation, design, notes)


def record_settings(draft: Draft, results: Sequence[ModelResult]) -> None:
    """Put each model's settings in the manifest, with the values that it came to use."""
    draft.manifest["models"] = {}
    for result in results:
        used = {f"{name}_used": value for name, value in result.hyperparameters.items()}
        known = {name: float(value) for name, value in used.items() if pd.notna(value)}
        draft.manifest["models"][result.name] = {**result.settings, **known}


def write_confounds(draft: Draft, assessment: Assessment) -> None:
    """Write the tables of confounds in the people whom a study or an audit is about."""
    draft.table("confounds", assessment.confounds)
    draft.table("confound_means", assessment.confound_means)


def _write_test_confounds(draft: Draft, assessments: Mapping[str, Assessment]) -> None:
    """Write the same tables for the test cohorts, which are given by name."""
    for name in ("confounds", "confound_means"):
        tables = {cohort: getattr(assessments[cohort], name) for cohort in assessments}
        draft.table(f"test_{name}", pd.concat(tables, names=["cohort"]).reset_index(level="cohort"))


def prediction_table(
    arm: Arm, scores: Scores, folds: np.ndarray | float = np.nan, **columns: str
) -> pd.DataFrame:
    """Lay out scores with a row for each run and case. `arm` has a row for each case.

    `folds` count from 1, and a test cohort has none. `columns` have one value for all rows.
    """
    table, target = arm.sample.table, arm.sample.target
    n_runs, n_cases = scores.values.shape
    truth = table.get(target.column, pd.Series([None] * n_cases))
    values = scores.values.ravel()
    laid_out = {
        ID: np.tile(table[ID], n_runs),
        "cohort": arm.name,
        "fold": np.broadcast_to(folds, scores.values.shape).ravel(),
        "truth": np.tile(truth, n_runs),
        "predicted": target.values(target.predict(values)),
        "score": values,
        **columns,
    }
    for name, value_of_run in scores.runs.items():
        laid_out[name] = np.broadcast_to(value_of_run, n_runs).repeat(n_cases)
    return pd.DataFrame(laid_out)


def _scored_cases(arms: Arms, design: Design) -> Arms:
    """Narrow each arm to a row for each case that was scored."""
    training = replace(arms.training, sample=arms.training.sample.cases().take(design.scored))
    return Arms(training, tuple(replace(arm, sample=arm.sample.cases()) for arm in arms.tests))


def _collect(
    model: Model[Any, Any], job: Job[Any, Any], scored: Arms, name_column: dict[str, str]
) -> tuple[ModelResult, list[pd.DataFrame]]:
    """Return a model's result in every arm, and its table of predictions for each."""
    design = job.design
    scores = model.held_out_scores(job)
    training = design.target.held_out(design.people, scores.values)
    tables = [_held_out_table(scored.training, design, scores, **name_column)]
    tests = {}
    for arm in scored.tests:
        scores = model.test_scores(job, arm.name)
        people = arm.sample.as_scored(cross_validated=False)
        tests[arm.name] = design.target.held_out(people, scores.values)
        tables.append(prediction_table(arm, scores, np.nan, **name_column))
    tuned, settings = model.hyperparameters(job), model.recorded_settings(job)
    return ModelResult(model.name, model.title, training, tests, tuned, settings), tables


def _held_out_table(arm: Arm, design: Design, scores: Scores, **columns: str) -> pd.DataFrame:
    spans_seeds = len(design.seeds) > 1 and "seed" not in scores.runs
    folds = _ALL_FOLDS if spans_seeds else design.folds[:, design.scored] + 1
    return prediction_table(arm, scores, folds, **columns)


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables) if tables else pd.DataFrame(columns=_MODEL_PREDICTION_COLUMNS)


def _learning_curve(
    models: Sequence[Model[Any, Any]], jobs: Sequence[Job[Any, Any]], checks: Checks
) -> pd.DataFrame:
    """Return a row for each size of training set and each model that was trained on it."""
    ids = checks.cases.table[ID]
    rows = []
    for job in jobs:
        design, target = job.design, job.design.target
        n_training = round(np.mean([ids[fit.split.train > 0].nunique() for fit in design.fits]))
        for model in models:
            if model.in_learning_curve:
                held_out = target.held_out(design.people, model.held_out_scores(job).values)
                estimate = target.estimate(held_out).as_columns(target.measure)
                rows.append({"model": model.name, "n_training": n_training, **estimate})
    return pd.DataFrame(rows)


def _write_summary(
    draft: Draft,
    arms: Arms,
    findings: Findings,
    evaluation: Evaluation,
    design: Design,
    notes: Notes,
) -> None:
    """Write the fields of `StudySummary`, and those that the kind of data adds."""
    training = arms.training
    tests = []
    for arm in arms.tests:
        is_another_cohort = arm.name != training.name
        tests.append(
            {
                "name": arm.name,
                **merged(findings.assessments[arm].conclusion, arm.sample.describe()),
                **merged(findings.tests[arm.name]),
                "cohort_summary": summary_to_pass_on(arm.cohort) if is_another_cohort else None,
            }
        )
    summary = {
        **merged(findings.assessments[training].conclusion),
        **merged(training.sample.describe(), findings.training, findings.study),
        "n_folds": design.n_folds,
        **merged(evaluation, origin_of_study(training.cohort, draft.path)),
        "tests": tests,
        "notes": list(notes),
    }
    write_json(summary, draft.file("summary.json"))
