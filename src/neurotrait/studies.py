"""What every study does: identify its inputs, and write the files that all studies share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.core.errors import check_range
from neurotrait.core.folder import Draft, write_folder
from neurotrait.core.participants import ID
from neurotrait.core.sample import Sample, age_of, motion_of
from neurotrait.core.stored import Cohort
from neurotrait.core.tasks import digest, write_json
from neurotrait.core.transfer import Part, source_of
from neurotrait.stats.comparisons import welch

_DESIGN = ("target", "positive", "adjust", "groups", "blocks")


@contextmanager
def write_study(
    out: Path, kind: str, parts: Sequence[Part], options: dict[str, Any], overwrite: bool
) -> Iterator[Draft]:
    """`parts` is the training cohort, then each test cohort."""
    check_range("--seed", options["seed"], 0, 2**32 - 1)
    design = parts[0].sample.describe()
    options = {name: design[name] for name in _DESIGN} | options
    options["test"] = [part.name for part in parts[1:]]
    inputs = [(part.cohort.manifest["fingerprint"], part.sample.table.to_csv()) for part in parts]
    fingerprint = digest(inputs, options)
    with write_folder(out, kind, options, fingerprint=fingerprint, overwrite=overwrite) as draft:
        yield draft


def write_shared(
    draft: Draft,
    parts: Sequence[Part],
    results: dict[str, Any],
    test_results: Sequence[dict[str, Any]],
) -> None:
    """Write `summary.json`, the people analysed, their description, and everyone left out."""
    (cohort, sample), tests = parts[0], parts[1:]
    excluded = [cohort.excluded.assign(stage="prepare", cohort=cohort.name)]
    for index, part in enumerate(parts):
        left_out = pd.DataFrame(part.sample.excluded, columns=[ID, "reason"]).drop_duplicates()
        excluded.append(left_out.assign(stage="test" if index else "study", cohort=part.name))
    draft.table("excluded", pd.concat(excluded))
    draft.table("participants", sample.table)
    roles = ["training", *["test"] * len(tests)]
    draft.table(
        "samples",
        pd.DataFrame([row for pair in zip(parts, roles, strict=True) for row in _classes(*pair)]),
    )
    summary = {
        **sample.describe(),
        **results,
        "cohort": cohort.name,
        "source": source_of(cohort),
        "cohort_summary": cohort.summary,
        "tests": [
            {"name": test.name, **test.sample.describe(), **own}
            for test, own in zip(tests, test_results, strict=True)
        ],
        "notes": [note for part in parts for note in part.sample.notes],
    }
    write_json(summary, draft.file("summary.json"))


def predictions(
    cohort: Cohort, sample: Sample, rows: pd.DataFrame, folds: Any, scores: Any
) -> pd.DataFrame:
    """Lay out scores for `rows`. Above zero means the positive class; test sets have no folds."""
    return pd.DataFrame(
        {
            ID: rows[ID].to_numpy(),
            "cohort": cohort.name,
            "fold": np.nan if folds is None else folds + 1,
            "truth": rows[sample.target].to_numpy() if sample.target in rows else None,
            "predicted": sample.names(scores > 0),
            "score": scores,
        }
    )


def _classes(part: Part, role: str) -> list[dict[str, Any]]:
    """Describe each class's age and motion. Both rows carry the test between the classes."""
    sample = part.sample
    people = sample.table.drop_duplicates([ID, sample.target])
    sides = {
        name: people[people[sample.target] == name] for name in (sample.positive, sample.negative)
    }
    rows = [
        {"cohort": part.name, "role": role, "class": name, "n": len(own)}
        for name, own in sides.items()
    ]
    for label, measure in (("age", age_of), ("mean_fd", motion_of)):
        values = [measure(own) for own in sides.values()]
        t, _, p = welch(*(own.to_numpy() for own in values))
        for row, own in zip(rows, values, strict=True):
            facts = {"": own.mean(), "_sd": own.std(), "_min": own.min(), "_max": own.max()}
            row |= {label + end: value for end, value in (facts | {"_t": t, "_p": p}).items()}
    return rows
