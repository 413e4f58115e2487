"""Which pipeline wrote a folder. Many write the same names, so a name alone is no evidence."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from neurotrait.cohorts import bids
from neurotrait.errors import shorten

_SPELLINGS = {"fmriprep": "fMRIPrep", "xcpd": "XCP-D", "halfpipe": "HALFpipe"}
_ONLY_XCPD = ("_desc-linc_qc.tsv", "_stat-pearsoncorrelation_relmat.tsv", "_outliers.tsv")


def pipelines_of(
    root: Path, files: Iterable[str], folders: Mapping[PurePosixPath, Sequence[str]]
) -> set[str | None]:
    """Return the pipelines that wrote `files`, with None among them if some cannot be told.

    The nearest dataset description decides. `folders` holds the names in each folder.
    """

    @cache
    def described(folder: PurePosixPath) -> str | None:
        if name := _generated_by(root / folder):
            return name
        return None if folder == folder.parent else described(folder.parent)

    def pipeline(folder: PurePosixPath) -> str | None:
        if name := described(folder):
            return name
        return "XCP-D" if any(name.endswith(_ONLY_XCPD) for name in folders[folder]) else None

    return set(map(pipeline, {PurePosixPath(name).parent for name in files}))


def _generated_by(folder: Path) -> str | None:
    facts = bids.description(folder)
    try:
        # BIDS lists a dataset's own pipeline first. Before version 1.4 it named only that one.
        entry = facts["GeneratedBy"][0] if "GeneratedBy" in facts else facts["PipelineDescription"]
        name = entry["Name"].strip()
    except (LookupError, TypeError, AttributeError):
        return None
    return _SPELLINGS.get(re.sub(r"[\W_]", "", name.casefold()), shorten(name, 40))
