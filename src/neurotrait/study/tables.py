"""What every study does: identify its inputs, and write the files that all studies share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.disclosure import excluded_to_pass_on, summary_to_pass_on
from neurotrait.cohorts.origins import codings_of, sources_of
from neurotrait.options import MARGIN
from neurotrait.reporting import add_report
from neurotrait.stats.comparisons import welch
from neurotrait.storage.draft import Draft, write_folder
from neurotrait.storage.files import digest, write_json
from neurotrait.storage.folders import MANIFEST, Cohort, Study, read_manifest
from neurotrait.study.arms import Part
from neurotrait.study.checks.columns import usual_confounds
from neurotrait.study.checks.suite import Checks
from neurotrait.study.held_out import HeldOut
from neurotrait.study.sample import Sample, age_of, motion_of
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import column_of

_DESIGN = ("target", "positive", "adjust", "groups", "blocks", "within")
_UNRECORDED = {"within": {}, "confound": [], "margin": MARGIN, "learning_curve": False}


@contextmanager
def write_study(
    out: Path,
    kind: str,
    parts: Sequence[Part],
    options: dict[str, Any],
    unrecorded: dict[str, Any],
    overwrite: bool,
    checks: Checks | None = None,
) -> Iterator[Draft]:
    """`parts` is the training cohort, then each test cohort.

    An option with its `unrecorded` value stays out of the manifest. So a study that was stored
    before the option existed is still the same command's.
    """
    design, defaults = parts[0].sample.describe(), _UNRECORDED | unrecorded
    options = {name: design[name] for name in _DESIGN} | options
    options = {k: v for k, v in options.items() if k not in defaults or v != defaults[k]}
    options["test"] = [part.name for part in parts[1:]]
    # Tasks are named by the fingerprint, so only what the models depend on may be in it.
    fingerprint = _fingerprint(parts, [part.sample.design_columns for part in parts], options)
    if not overwrite and (out / MANIFEST).is_file():
        # Formats 1 and 2 took every column in. Their finished studies are still this command's.
        of_all_columns = _fingerprint(parts, [list(part.sample.table) for part in parts], options)
        stored = read_manifest(out)
        if stored["complete"] and stored["fingerprint"] == of_all_columns:
            fingerprint = of_all_columns
    described = [part.sample.table[usual_confounds(part.sample)].to_csv() for part in parts]
    with write_folder(
        out,
        kind,
        options,
        fingerprint=fingerprint,
        overwrite=overwrite,
        checked=digest(described, checks and checks.fingerprint),
        reads=[part.cohort for part in parts],
    ) as draft:
        if checks and draft.finished and not overwrite and "checked" in draft.before:
            _update_associations(draft, checks)
        yield draft


def _fingerprint(parts: Sequence[Part], columns: list[list[str]], options: dict[str, Any]) -> str:
    inputs = [
        (part.cohort.manifest["fingerprint"], part.sample.table[names].to_csv())
        for part, names in zip(parts, columns, strict=True)
    ]
    return digest(inputs, options)


def _update_associations(draft: Draft, checks: Checks) -> None:
    """Bring a finished study up to date with columns that it screened, but made no use of."""
    study, name = Study.open(draft.path), "associations.tsv"
    draft.table("associations", checks.associations)
    if draft.file(name).read_bytes() == study.file(name).read_bytes():
        return
    draft.manifest = study.manifest | {"complete": False}
    add_report(draft, beside=study)
    draft.publish(keep_files=study.manifest["files"])


def used_columns(sample: Sample, options: Mapping[str, Any]) -> pd.DataFrame:
    """Return the part of a sample's table that a study or an audit keeps.

    Names, dates and record numbers stay in the cohort. Age, sex, motion and site are always used.
    """
    named = map(column_of, [*options.get("by", ()), *options.get("confound", ())])
    used = {*sample.design_columns, *usual_confounds(sample), *named}
    return sample.table[[name for name in sample.table if name in used]]


def _way_to(cohort: Cohort, study: Path) -> str | None:
    """Return the relative path at which `audit` may find the cohort, unless it is a whole path."""
    start, end = study.resolve(), cohort.path.resolve()
    if start.parts[:2] != end.parts[:2]:
        return None
    return Path(os.path.relpath(end, start)).as_posix()


def write_shared(
    draft: Draft,
    parts: Sequence[Part],
    results: dict[str, Any],
    test_results: Sequence[dict[str, Any]],
) -> None:
    """Write `summary.json`, the people analysed, their description, and everyone left out."""
    (cohort, sample), tests = parts[0], parts[1:]
    excluded = [excluded_to_pass_on(cohort).assign(stage="prepare", cohort=cohort.name)]
    for index, part in enumerate(parts):
        left_out = pd.DataFrame(part.sample.excluded, columns=[ID, "reason"]).drop_duplicates()
        excluded.append(left_out.assign(stage="test" if index else "study", cohort=part.name))
    draft.table("excluded", pd.concat(excluded))
    draft.table("participants", used_columns(sample, draft.manifest["options"]))
    roles = ["training", *["test"] * len(tests)]
    draft.table(
        "samples",
        pd.DataFrame(
            [
                row
                for part, role in zip(parts, roles, strict=True)
                for row in describe_classes(part.name, part.sample, role)
            ]
        ),
    )
    summary = {
        **sample.describe(),
        **results,
        "cohort": cohort.name,
        "source": sources_of(cohort).get(""),
        "codings": codings_of(cohort),
        "cohort_folder": _way_to(cohort, draft.path),
        "cohort_fingerprint": cohort.manifest["fingerprint"],
        "cohort_summary": summary_to_pass_on(cohort),
        "tests": [
            {"name": test.name, **test.sample.describe(), **own}
            | (
                {}
                if test.name == cohort.name
                else {"cohort_summary": summary_to_pass_on(test.cohort)}
            )
            for test, own in zip(tests, test_results, strict=True)
        ],
        "notes": list(dict.fromkeys(note for part in parts for note in part.sample.notes)),
    }
    write_json(summary, draft.file("summary.json"))


def predictions(
    part: Part, folds: np.ndarray | None, scores: np.ndarray, **runs: Any
) -> pd.DataFrame:
    """Lay out (runs, cases) scores, of which those above zero mean the positive class.

    Test cohorts have no `folds`. `runs` adds columns with one value, or one for each run.
    """
    sample, (count, size) = part.sample, scores.shape
    truth = sample.table.get(sample.target, pd.Series([None] * size))
    return pd.DataFrame(
        {
            ID: np.tile(sample.table[ID], count),
            "cohort": part.name,
            "fold": np.nan if folds is None else np.broadcast_to(folds + 1, scores.shape).ravel(),
            "truth": np.tile(truth, count),
            "predicted": sample.names(scores.ravel() > 0),
            "score": scores.ravel(),
            **{name: np.broadcast_to(own, count).repeat(size) for name, own in runs.items()},
        }
    )


def write_models(
    draft: Draft,
    parts: Sequence[Part],
    folds: np.ndarray,
    models: Mapping[str, Sequence[HeldOut]],
    **runs: Any,
) -> None:
    """Write the predictions of the models beside the main one. `folds` is runs by scored cases."""
    tables = []
    for name, arms in models.items():
        for index, (part, held) in enumerate(zip(parts, arms, strict=False)):
            assert held.scores is not None
            # An ensemble's one score spans the seeds, and their folds.
            each = len(held.scores) == len(folds)
            own = None if index else folds if each else np.full(folds.shape[1], -1)
            tables.append(predictions(part, own, held.scores, model=name, **(runs if each else {})))
    columns = [ID, "cohort", "fold", "truth", "predicted", "score", "model"]
    draft.table("model_predictions", pd.concat(tables) if tables else pd.DataFrame(columns=columns))


def describe_classes(cohort: str, sample: Sample, role: str) -> list[dict[str, Any]]:
    """Describe each class's age and motion. Both rows carry the test between the classes."""
    people = sample.table.drop_duplicates([ID, sample.target])
    sides = {
        name: people[people[sample.target] == name] for name in (sample.positive, sample.negative)
    }
    rows = [
        {"cohort": cohort, "role": role, "class": name, "n": len(own)}
        for name, own in sides.items()
    ]
    for label, measure in (("age", age_of), ("mean_fd", motion_of)):
        values = [measure(own) for own in sides.values()]
        t, _, p = welch(*(own.to_numpy() for own in values))
        for row, own in zip(rows, values, strict=True):
            facts = {"": own.mean(), "_sd": own.std(), "_min": own.min(), "_max": own.max()}
            facts["_n"] = own.count()
            row |= {label + end: value for end, value in (facts | {"_t": t, "_p": p}).items()}
    return rows
