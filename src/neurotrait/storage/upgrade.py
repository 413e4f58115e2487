"""Bringing folders of earlier formats up to date as they are opened. No other code knows of them.

Nothing on disk changes. Format 1 is that of version 0.1, and format 2 that of version 0.2.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurotrait.notes import withheld
from neurotrait.storage.kinds import COHORTS, Kind

if TYPE_CHECKING:
    import pandas as pd

# A reader of version 2 would ignore an EEG cohort's band, and mix it with unfiltered ones.
FORMAT_VERSION = 3

# A study's manifest left these options out if they had these values, or did not yet exist.
_OF_EVERY_STUDY = {"within": {}, "confound": [], "margin": 0.1, "learning_curve": False}
_OMITTED_OPTIONS: dict[str, dict[str, Any]] = {
    Kind.FMRI_STUDY: _OF_EVERY_STUDY
    | {"models": ["whole_brain", "tangent"], "reliability": 0, "networks": False, "by": []},
    Kind.EEG_STUDY: _OF_EVERY_STUDY | {"precision": "float32", "control": []},
    Kind.EEG_SEARCH: {"within": {}},
    Kind.AUDIT: {"score_for": None, "repeats": None},
}
# EEG had a 1 Hz high-pass alone, and no channel was interpolated.
_EEG_RECIPE = {"band": None, "interpolate": False}
_MODEL_TITLES = {
    "parcel_mean": "Parcels, on average",
    "significant_parcels": "Significant parcels",
    "whole_brain": "Whole brain",
    "tangent": "Whole brain, tangent space",
    "stack": "Stack of the parcels",
    "network": "Network",
    "ensemble": "Ensemble of the seeds",
    "band_power": "Band power",
    "covariance": "Covariance, tangent space",
    "shuffled_time": "Network, time shuffled",
    "confounds_only": "Confounds alone",
    "audited": "These predictions",
    **{
        f"no_{band}": f"Network, no {band} band"
        for band in ("delta", "theta", "alpha", "beta", "gamma")
    },
}
_NOT_A_PATH = re.compile(r"Temple, \w+|NMT|[0-9a-f]{24}")
_CONDITION = re.compile(r"does not meet (?P<condition>(?P<column>[^!=]*)[!=].*)", re.DOTALL)


def upgraded(manifest: dict[str, Any], name: str, content: Any) -> Any:
    """Return the content of a folder's file as today's format has it.

    `name` is the file's name. Upgrading twice gives the same as upgrading once.
    """
    if manifest["format_version"] >= FORMAT_VERSION:
        return content
    is_cohort = manifest["kind"] in COHORTS
    if name == "neurotrait.json":
        return _manifest(content)
    if name == "summary.json":
        return (
            _cohort_summary(content, manifest["kind"]) if is_cohort else _summary(content, manifest)
        )
    if name == "excluded.tsv" and not is_cohort:
        return content.assign(reason=content["reason"].map(_reason))
    if name == "samples.tsv":
        return content.assign(age_n=content["n"], mean_fd_n=content["n"])
    return content


def holds_study(
    path: Path, kind: Kind, inputs: Sequence[tuple[str, pd.DataFrame]], options: dict[str, Any]
) -> bool:
    """Whether a folder holds this very study, finished, in a format with another fingerprint.

    `inputs` are each arm's cohort fingerprint and table, of which every column then counted.
    """
    from neurotrait.storage.files import digest

    try:
        manifest = json.loads((path / "neurotrait.json").read_bytes())
        if manifest["format_version"] >= FORMAT_VERSION or not manifest["complete"]:
            return False
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False  # writing the folder will say what is wrong with it
    omitted = _OMITTED_OPTIONS[kind]
    recorded = {
        name: value
        for name, value in options.items()
        if name not in omitted or value != omitted[name]
    }
    fingerprint = digest([(cohort, table.to_csv()) for cohort, table in inputs], recorded)
    is_whole = all((path / name).exists() for name in manifest["files"])
    return is_whole and manifest["fingerprint"] == fingerprint


def _manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    kind, options = manifest["kind"], manifest["options"]
    if options is None:  # its command was refused
        return manifest
    omitted = _OMITTED_OPTIONS.get(kind, {})
    if kind in COHORTS and "input" in options:  # and so not a pool
        omitted = {"codes": None}
        if kind == Kind.EEG_COHORT:
            omitted |= _EEG_RECIPE
    return manifest | {"options": omitted | options}


def _cohort_summary(summary: dict[str, Any], holder: str) -> dict[str, Any]:
    """Upgrade a cohort's summary, or the copy of it in a folder of the kind `holder`."""
    summary = summary | {"notes": _notes(summary["notes"], holder)}
    if "channels" in summary:
        summary = _EEG_RECIPE | summary
    if "members" not in summary:
        return {"data_credit": None} | summary
    members = {name: _cohort_summary(member, holder) for name, member in summary["members"].items()}
    return summary | {"members": members} | _origins(summary["sources"])


def _summary(summary: dict[str, Any], manifest: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the summary of a study, a search or an audit."""
    kind = manifest["kind"]
    summary = _arm_summary(summary, kind) | {"notes": _notes(summary["notes"], kind)}
    summary["tests"] = [_arm_summary(test, kind) for test in summary["tests"]]
    if "interpretation" in summary:
        added = summary["interpretation"]
        summary["interpretation"] = added | {"notes": _notes(added["notes"], kind)}
    if kind != Kind.AUDIT and "sources" not in summary:
        sources = summary["cohort_summary"].get("sources") or {"": summary["source"]}
        summary |= _origins(sources) | {"cohort_folder": None, "cohort_fingerprint": None}
    if kind == Kind.EEG_SEARCH:
        return summary

    summary = {"cross_validated": True, "model_titles": _MODEL_TITLES} | summary
    if "checks" not in summary:
        risk = " and its p-values may be too small" if summary["adjust"] else ""
        summary["checks"] = None
        summary["caveats"] = [
            f"Version 0.1 wrote this study: it has no checks of confounds{risk}. Its command with "
            "--overwrite mends that."
        ]
        summary["n_folds"] = manifest["options"]["folds"] if summary["cross_validated"] else 1
    return summary


def _arm_summary(summary: dict[str, Any], kind: str) -> dict[str, Any]:
    """Upgrade what is recorded of a training or a test cohort."""
    defaults: dict[str, Any] = {"within": {}, "permuted_mean": None, "cohort_summary": None}
    if kind == Kind.EEG_STUDY:
        defaults["p"] = None
    summary = defaults | summary
    if summary["cohort_summary"] is not None:
        summary["cohort_summary"] = _cohort_summary(summary["cohort_summary"], kind)
    return summary


def _origins(sources: dict[str, str]) -> dict[str, Any]:
    """Hide the paths among the sources. Nothing was recorded of the codes but their source."""
    from neurotrait.storage.files import digest

    sources = {
        member: source if _NOT_A_PATH.fullmatch(source) else digest(source)
        for member, source in sources.items()
    }
    codings = {member: {"origins": [source], "stated": []} for member, source in sources.items()}
    return {"sources": sources, "codings": codings}


def _notes(notes: list[str], holder: str) -> list[str]:
    """Keep notes off the pages: they did not yet set the people whom they name apart."""
    instead = (
        "An earlier version wrote notes that may name people. They are in summary.json of the "
        f"{holder}."
    )
    return [note if note.startswith(instead) else withheld(note, instead) for note in notes]


def _reason(reason: str) -> str:
    """Keep a `--where` condition off the pages, as it may list ids."""
    unmet = _CONDITION.fullmatch(reason)
    if not unmet:
        return reason
    return withheld(unmet["condition"], f"does not meet a condition on {unmet['column']}")
