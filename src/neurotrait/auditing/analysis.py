"""An audit's tables and report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.auditing.predictions import of_table
from neurotrait.auditing.study import of_study
from neurotrait.options import Table
from neurotrait.reporting import add_report
from neurotrait.stats.splits import draw_folds
from neurotrait.stats.subgroups import measure
from neurotrait.storage.draft import write_folder
from neurotrait.storage.files import digest, write_json
from neurotrait.storage.folders import MANIFEST, Study
from neurotrait.study.checks.suite import Checks
from neurotrait.study.held_out import against_chance, compare_models
from neurotrait.study.permutations import check_movable, exact_blocks
from neurotrait.study.selection import UNMET
from neurotrait.study.tables import describe_classes, used_columns
from neurotrait.tables.ids import ID, stem_of

KIND = "audit study"
AUDITED = "audited"


def run_audit(
    source: Table,
    out: Path,
    choices: dict[str, Any],
    options: dict[str, Any],
    id_column: str | None,
    overwrite: bool,
) -> Study:
    """`choices` go to `select_sample`."""
    if not isinstance(source, pd.DataFrame) and (Path(source) / MANIFEST).exists():
        study = Study.open(source)
        name, sample, held = of_study(study, choices, options)
        study.check_unchanged()
    else:
        name, sample, held = of_table(source, id_column, choices, options)
        name = stem_of(name)  # the page names no file
    checks = Checks.of(sample, options)
    cases, people = checks.cases, held.people
    check_movable(cases, exact_blocks(cases))
    recorded = (
        options | checks.options | {k: getattr(sample, k) for k in ("positive", "groups", "blocks")}
    )
    table = used_columns(sample, recorded)
    fingerprint = digest(table.to_csv(), held.called, held.score, recorded)
    with write_folder(out, KIND, recorded, fingerprint=fingerprint, overwrite=overwrite) as draft:
        rng = np.random.default_rng(options["seed"])
        folds = draw_folds(cases.labels, cases.units, min(10, len(set(cases.units))), rng)
        models = {AUDITED: [held]} | checks.baseline(
            people._replace(cross_validated=True), folds[None]
        )
        draft.table("models", compare_models(models, AUDITED, cases, []))
        draft.table("participants", table)
        draft.table("samples", pd.DataFrame(describe_classes(name, sample, "training")))
        excluded = pd.DataFrame(
            sample.excluded, columns=[ID, "reason"], dtype="str"
        ).drop_duplicates()
        # Someone whose other rows are in the audit was not left out by a choice among rows.
        chosen = excluded[ID].isin(sample.table[ID]) & excluded["reason"].str.startswith(UNMET)
        excluded = excluded[~chosen]
        draft.table("excluded", excluded.assign(stage="study", cohort=name))
        overall = measure(people, held.correct.mean(0), held.scores)
        summary = {
            **sample.describe(),
            **against_chance(held, cases, options["seed"]),
            **{name: own.value for name, own in overall.items() if not np.isnan(own.value)},
            "cohort": name,
            "cross_validated": people.cross_validated,
            "tests": [],
            "checks": checks.write(draft, {AUDITED: held}, np.ones(len(folds), bool), seeded=False),
            "notes": list(sample.notes),
        }
        write_json(summary, draft.file("summary.json"))
        add_report(draft)
        draft.publish()
    return Study.open(out)
