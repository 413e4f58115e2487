"""What every `study` does: identify its inputs, and write the files that all studies share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from neurotrait.core.errors import check_range
from neurotrait.core.folder import Draft, write_folder
from neurotrait.core.participants import ID
from neurotrait.core.sample import Sample
from neurotrait.core.stored import Cohort
from neurotrait.core.tasks import digest, write_json


@contextmanager
def write_study(
    out: Path, kind: str, cohort: Cohort, sample: Sample, options: dict[str, Any], overwrite: bool
) -> Iterator[Draft]:
    check_range("--seed", options["seed"], 0, 2**32 - 1)
    design = sample.describe()
    options = {
        name: design[name] for name in ("target", "positive", "adjust", "groups", "blocks")
    } | options
    fingerprint = digest(cohort.manifest["fingerprint"], sample.table.to_csv(), options)
    with write_folder(out, kind, options, fingerprint=fingerprint, overwrite=overwrite) as draft:
        yield draft


def write_shared(draft: Draft, cohort: Cohort, sample: Sample, results: dict[str, Any]) -> None:
    """Write `summary.json`, the people analysed, and everyone left out at either stage."""
    left_out = pd.DataFrame(sample.excluded, columns=[ID, "reason"]).drop_duplicates()
    stages = [cohort.excluded.assign(stage="prepare"), left_out.assign(stage="study")]
    draft.table("excluded", pd.concat(stages))
    draft.table("participants", sample.table)
    summary = {
        **sample.describe(),
        **results,
        "cohort": cohort.name,
        "cohort_summary": cohort.summary,
        "notes": sample.notes,
    }
    write_json(summary, draft.file("summary.json"))


def predictions(
    cohort: Cohort, sample: Sample, rows: pd.DataFrame, folds: Any, scores: Any
) -> pd.DataFrame:
    """Lay out held-out scores for `rows` of the sample. Above zero means the positive class."""
    return pd.DataFrame(
        {
            ID: rows[ID].to_numpy(),
            "cohort": cohort.name,
            "fold": folds + 1,
            "truth": rows[sample.target].to_numpy(),
            "predicted": sample.names(scores > 0),
            "score": scores,
        }
    )
