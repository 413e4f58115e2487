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
    def described_pipeline(folder: PurePosixPath) -> str | None:
        if pipeline := _generated_by(root / folder):
            return pipeline
        is_root = folder == folder.parent
        return None if is_root else described_pipeline(folder.parent)

    def pipeline_of(folder: PurePosixPath) -> str | None:
        if pipeline := described_pipeline(folder):
            return pipeline
        return "XCP-D" if any(name.endswith(_ONLY_XCPD) for name in folders[folder]) else None

    folders_of_files = {PurePosixPath(name).parent for name in files}
    return {pipeline_of(folder) for folder in folders_of_files}


def _generated_by(folder: Path) -> str | None:
    """Return the pipeline that a folder's dataset description names, if it has one."""
    description = bids.description(folder)
    try:
        # BIDS lists a dataset's own pipeline first. Before version 1.4 it named only that one.
        if "GeneratedBy" in description:
            entry = description["GeneratedBy"][0]
        else:
            entry = description["PipelineDescription"]
        name = entry["Name"].strip()
    except (LookupError, TypeError, AttributeError):
        return None
    bare_name = re.sub(r"[\W_]", "", name.casefold())
    return _SPELLINGS.get(bare_name, shorten(name, 40))
