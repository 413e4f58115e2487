"""An audit's tables and summary."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.auditing.options import AuditOptions
from neurotrait.auditing.predictions import Audited, read_table
from neurotrait.auditing.study import read_study, with_checks_of
from neurotrait.auditing.summary import AuditFacts
from neurotrait.cohorts.selection import UNMET
from neurotrait.notes import Notes
from neurotrait.stats import streams
from neurotrait.stats.splits import draw_folds
from neurotrait.storage.draft import Draft, ReportWriter, write_folder
from neurotrait.storage.files import digest, write_json
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.storage.manifest import MANIFEST
from neurotrait.study.checks.comparison import ModelResult, against_chance, compare_models
from neurotrait.study.checks.suite import Checks
from neurotrait.study.design.permutations import check_movable
from neurotrait.study.folder import controls_of, describe_strata, used_columns
from neurotrait.study.people.arms import Role
from neurotrait.study.people.flow import flow_of_sample
from neurotrait.study.people.sample import Sample
from neurotrait.study.results import record_settings, write_confounds
from neurotrait.study.summary import Evaluation, merged
from neurotrait.tables.ids import ID

_MOST_BASELINE_FOLDS = 10


def run_audit(options: AuditOptions, add_report: ReportWriter) -> Study:
    """Check a table of predictions, or a study's, and write the audit's folder."""
    notes = Notes()
    source = options.predictions
    if isinstance(source, pd.DataFrame) or not (Path(source) / MANIFEST).exists():
        audited = read_table(options, notes)
    else:
        study = Study.open(source)
        options = with_checks_of(study, options)
        audited = read_study(study, options, notes)
    sample, held_out = audited.sample, audited.held_out
    checks = Checks.of(sample, options, notes)
    check_movable(checks.cases, checks.cases.block_codes)

    recorded = _recorded_options(options, sample, checks)
    people = used_columns(sample, checks.named_columns)
    fingerprint = digest(
        people.to_csv(), held_out.predicted, held_out.mean_score, recorded, checks.fingerprint
    )
    with write_folder(
        options.out, Kind.AUDIT, recorded, fingerprint=fingerprint, overwrite=options.overwrite
    ) as draft:
        draft.table("participants", people)
        draft.table("samples", pd.DataFrame(describe_strata(audited.name, sample, Role.TRAINING)))
        excluded = _exclusions(sample)
        draft.table("excluded", excluded.assign(stage="study", cohort=audited.name))
        draft.table("flow", flow_of_sample(audited.name, sample, excluded))
        # Predictions do not say where their model was trained.
        held_out_at = list(sample.count_by_site())
        draft.manifest["sites"] = {"trained_on": None, "held_out": held_out_at, "tested_on": {}}
        draft.manifest["controls"] = controls_of(sample) | {"tests": {}}
        _write_results(draft, audited, checks, notes)
        add_report(draft)
        draft.publish()
    return Study.open(options.out)


def _recorded_options(options: AuditOptions, sample: Sample, checks: Checks) -> dict[str, Any]:
    """Return the options as the manifest keeps them."""
    return {
        **checks.recorded_options,
        "truth": options.truth,
        "predicted": options.predicted,
        "score": options.score,
        "threshold": options.threshold,
        "score_for": options.score_for,
        "repeats": list(options.repeats) or None,
        "independent": options.independent,
        "leave_out": options.leave_out,
        "positive": sample.describe().positive,
        "groups": sample.groups,
        "blocks": sample.blocks,
        "where": list(sample.conditions),
    }


def _exclusions(sample: Sample) -> pd.DataFrame:
    """List who was left out. A condition that only chose among a person's rows left nobody out."""
    excluded = sample.exclusions().astype("str")
    has_other_rows = excluded[ID].isin(sample.table[ID])
    return excluded[~(has_other_rows & excluded["reason"].str.startswith(UNMET))]


def _write_results(draft: Draft, audited: Audited, checks: Checks, notes: Notes) -> None:
    cases, held_out = checks.cases, audited.held_out
    result = ModelResult("audited", "These predictions", held_out)
    results = [result]
    # The tool's own folds are unknown, so the model of the confounds gets new ones.
    n_folds = min(_MOST_BASELINE_FOLDS, len(set(cases.units)))
    rng = streams.AUDIT_FOLDS.generator(checks.seed)
    folds = draw_folds(cases.strata, cases.units, n_folds, rng)
    baseline = checks.baseline(held_out.people._replace(cross_validated=True), folds[None])
    if baseline:
        results.append(baseline)
    draft.table("models", compare_models(results, result.name, cases))
    record_settings(draft, results)

    tested, claim = against_chance(held_out, cases, checks.seed, notes)
    everyone = np.ones(len(folds), bool)
    assessment = checks.assess({result.name: held_out}, claim, everyone)
    write_confounds(draft, assessment)
    evaluation = Evaluation(
        cross_validated=held_out.people.cross_validated,
        model_titles={model.name: model.title for model in results},
        checks=checks.write(draft, result, everyone, by_seed=False),
    )
    estimates = cases.target.estimate_all(held_out)
    del estimates[cases.target.measure]
    others = {name: estimate.value for name, estimate in estimates.items()}
    facts = AuditFacts(cohort=audited.name, notes=list(notes), **others)
    summary = merged(assessment.conclusion, audited.sample.describe(), tested, facts, evaluation)
    if facts.auc is None:
        del summary["auc"]
    write_json(summary | {"tests": []}, draft.file("summary.json"))
