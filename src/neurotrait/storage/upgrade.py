"""Bringing folders of earlier formats up to date as they are opened. No other code knows of them.

Nothing on disk changes. Format 1 is that of version 0.1, and format 2 that of version 0.2. A fact
that a format never held becomes None in a summary, and an empty column in a table.

`--help` imports this module, so whatever loads NumPy is imported only where it is used.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from neurotrait.notes import withheld
from neurotrait.storage.kinds import COHORTS, STUDIES, Kind

if TYPE_CHECKING:
    import pandas as pd

# A reader of format 2 would ignore an EEG cohort's band, and mix it with unfiltered ones.
FORMAT_VERSION = 3


def upgraded(manifest: dict[str, Any], name: str, content: Any) -> Any:
    """Return the content of a folder's file, given by its `name`, as today's format has it."""
    if not _is_old(manifest):
        return content
    if name == "summary.json":
        return _summary(content, manifest)
    upgrade_table = _TABLE_UPGRADES.get((manifest["kind"], name))
    return upgrade_table(content) if upgrade_table else content


def _is_old(manifest: dict[str, Any]) -> bool:
    return manifest["format_version"] < FORMAT_VERSION


# Manifests

# A manifest left these options out if they had these values, or did not yet exist.
_OF_EVERY_STUDY = {
    "within": {},
    "confound": [],
    "margin": 0.1,
    "learning_curve": False,
    "ignore": [],
}
_OMITTED_OPTIONS: dict[str, dict[str, Any]] = {
    Kind.FMRI_STUDY: {
        **_OF_EVERY_STUDY,
        "models": ["whole_brain", "tangent"],
        "reliability": 0,
        "networks": False,
        "by": [],
    },
    Kind.EEG_STUDY: {**_OF_EVERY_STUDY, "precision": "float32", "control": []},
    Kind.EEG_SEARCH: {"within": {}},
    Kind.AUDIT: {"score_for": None, "repeats": None, "ignore": []},
}
# These were never recorded. The people whom they chose were.
_SELECTION = ("where", "test_where")
# EEG had a 1 Hz high-pass alone, and no channel was interpolated.
_EEG_RECIPE = {"band": None, "interpolate": False}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a manifest with every option that its command records today."""
    kind, options = manifest["kind"], manifest["options"]
    if not _is_old(manifest) or options is None:  # a command that was refused left no options
        return manifest
    omitted = dict(_OMITTED_OPTIONS.get(kind, {}))
    if kind in STUDIES:
        omitted |= dict.fromkeys(_SELECTION[:1] if kind == Kind.AUDIT else _SELECTION)
    was_prepared = kind in COHORTS and "input" in options  # a pool has no input
    if was_prepared:
        omitted["codes"] = None
    if was_prepared and kind == Kind.EEG_COHORT:
        omitted |= _EEG_RECIPE
    if kind == Kind.FMRI_STUDY and manifest["format_version"] == 1:
        omitted["models"] = ["whole_brain"]  # the only one that there was
    return manifest | {"options": omitted | options}


def is_same_study(
    manifest: dict[str, Any], inputs: Sequence[tuple[str, pd.DataFrame]], options: dict[str, Any]
) -> bool:
    """Whether a manifest is that of this very study, finished, in an earlier format.

    Those formats' fingerprints were made otherwise, so today's would never match. `inputs` are
    each arm's cohort fingerprint and table, of which every column then counted.
    """
    from neurotrait.storage.files import digest

    if not (_is_old(manifest) and manifest["complete"]):
        return False
    omitted = _OMITTED_OPTIONS.get(manifest["kind"], {})
    recorded = {name: value for name, value in options.items() if name not in _SELECTION}
    for name, value in omitted.items():
        if name in recorded and recorded[name] == value:
            del recorded[name]
    tables = [(cohort_fingerprint, table.to_csv()) for cohort_fingerprint, table in inputs]
    return manifest["fingerprint"] == digest(tables, recorded)


# Summaries

_MODEL_TITLES = {
    "parcel_mean": "Parcels, on average",
    "significant_parcels": "Significant parcels",
    "whole_brain": "Whole brain",
    "tangent": "Whole brain, matrix logarithm",
    "stack": "Stack of the parcels",
    "network": "Network",
    "ensemble": "Ensemble of the seeds",
    "band_power": "Band power",
    "covariance": "Matrix logarithm of the covariance",
    "shuffled_time": "Network, time shuffled",
    "no_delta": "Network, no delta band",
    "no_theta": "Network, no theta band",
    "no_alpha": "Network, no alpha band",
    "no_beta": "Network, no beta band",
    "no_gamma": "Network, no gamma band",
    "confounds_only": "Nuisance variables alone",
    "audited": "These predictions",
}
_NOT_A_PATH = re.compile(r"Temple, \w+|NMT|[0-9a-f]{24}")
"""A source of ids is a family of corpora, a digest, or else the path of a cohort's input."""


def _summary(summary: Any, manifest: dict[str, Any]) -> dict[str, Any]:
    kind = manifest["kind"]
    try:
        if kind in COHORTS:
            return _cohort_summary(summary, kind)
        if "model_titles" in summary:  # `fmri interpret` has saved it since, upgraded
            return summary
        return _study_summary(summary, manifest)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError("The summary lacks a field, or holds one of the wrong type.") from error


def _cohort_summary(summary: dict[str, Any], holder: str) -> dict[str, Any]:
    """Upgrade a cohort's summary, or the copy of it in a folder of the kind `holder`."""
    summary = summary | {"notes": _withheld_notes(summary["notes"], holder)}
    if "channels" in summary:
        summary = _EEG_RECIPE | summary
    if "members" not in summary:
        return {"data_credit": None} | summary
    members = {name: _cohort_summary(member, holder) for name, member in summary["members"].items()}
    return summary | {"members": members} | _sources_and_codings(summary["sources"])


def _study_summary(summary: dict[str, Any], manifest: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the summary of a study, a search or an audit."""
    kind = manifest["kind"]
    summary = _arm_summary(summary, kind)
    summary["tests"] = [_arm_summary(test, kind) for test in summary["tests"]]
    summary["notes"] = _withheld_notes(summary["notes"], kind)
    if "interpretation" in summary:
        summary["interpretation"] = _interpretation(summary["interpretation"])
    if kind != Kind.AUDIT:
        summary |= _origin(summary)
        del summary["source"]  # it could be a whole path
    if kind == Kind.EEG_SEARCH:
        return summary

    if kind == Kind.EEG_STUDY:
        summary |= {"training_score": None, "has_learned": None}
    summary["model_titles"] = dict(_MODEL_TITLES)
    summary.setdefault("cross_validated", True)  # fMRI studies knew no `split` column
    if manifest["format_version"] == 1:
        summary["checks"] = None
        summary["caveats"] = [_warning_of_no_checks(is_adjusted=bool(summary["adjust"]))]
        summary["n_folds"] = manifest["options"]["folds"] if summary["cross_validated"] else 1
    return summary


def _arm_summary(summary: dict[str, Any], kind: str) -> dict[str, Any]:
    """Upgrade what is recorded of a training or a test cohort."""
    unrecorded: dict[str, Any] = {"within": {}, "permuted_mean": None, "cohort_summary": None}
    unrecorded |= {
        "where": None,
        "n_compared": None,
        "n_near_copies": 0,
        "sites": {},
        "sites_set_aside": {},
    }
    for name in ("by_default", "scored_within", "standardised_within", "measured"):
        unrecorded[name] = []
    if kind == Kind.EEG_STUDY:
        unrecorded["p"] = None
    if kind == Kind.FMRI_STUDY:
        unrecorded |= dict.fromkeys(["ci_low", "ci_high", "n_to_hold", "n_held"])
        unrecorded["n_confounded"] = 0
    summary = unrecorded | summary
    if kind != Kind.EEG_SEARCH:
        summary = _conclusion(summary, kind) | summary
    if summary["cohort_summary"] is not None:
        summary["cohort_summary"] = _cohort_summary(summary["cohort_summary"], kind)
    return summary


def _conclusion(summary: dict[str, Any], kind: str) -> dict[str, Any]:
    """Give a verdict. Nothing that beat chance was checked as `detected` now requires."""
    obstacle = None
    if kind == Kind.FMRI_STUDY and summary["n_significant"] is None:
        obstacle = "too_few_permutations"
    elif kind == Kind.FMRI_STUDY:
        beats_null = summary["n_significant"] > 0
    else:
        beats_null = summary["ci_low"] > 0.5 and (summary["p"] or 0) <= 0.05
        worse, better = sorted([summary["sensitivity"], summary["specificity"]])
        if worse < 0.1 and better > 0.9:
            obstacle = "one_class"
    if obstacle is None and beats_null:
        obstacle = "not_checked"
    return {
        "verdict": "inconclusive" if obstacle else "not_detected",
        "inconclusive_because": obstacle,
        "only_together": False,
        "nuisance": {},
        **{name: [] for name in ("confounded_by", "to_review", "inseparable", "ignored")},
    }


def _interpretation(added: dict[str, Any]) -> dict[str, Any]:
    """Upgrade what `fmri interpret` added."""
    added = added | {"notes": _withheld_notes(added["notes"], Kind.FMRI_STUDY)}
    if "volumes" in added:
        added["volumes"] = {"n_permutations": None} | added["volumes"]
    return added


def _origin(summary: dict[str, Any]) -> dict[str, Any]:
    """Say where a study's ids come from. The way to its cohort was not recorded."""
    cohort_summary = summary["cohort_summary"]
    is_of_pool = "members" in cohort_summary
    sources = cohort_summary["sources"] if is_of_pool else {"": summary["source"]}
    return _sources_and_codings(sources) | {"cohort_folder": None, "cohort_fingerprint": None}


def _sources_and_codings(sources: dict[str, str]) -> dict[str, Any]:
    """Hide the paths among the sources. Nothing was recorded of the codes but their source."""
    from neurotrait.storage.files import digest

    hidden, codings = {}, {}
    for member, source in sources.items():
        hidden[member] = source if _NOT_A_PATH.fullmatch(source) else digest(source)
        codings[member] = {"origins": [hidden[member]], "stated": []}
    return {"sources": hidden, "codings": codings}


def _warning_of_no_checks(is_adjusted: bool) -> str:
    """Version 0.1 also permuted labels without regard to the adjusted columns."""
    risk = " and its p-values may be too small" if is_adjusted else ""
    return (
        f"Version 0.1 wrote this study: it has no checks of confounds{risk}. To correct that, run "
        "its command again with --overwrite."
    )


def _withheld_notes(notes: list[str], holder: str) -> list[str]:
    """Keep notes off the pages: they did not yet set the people whom they name apart."""
    instead = (
        "An earlier version wrote notes that may name people. They are in summary.json of the "
        f"{holder}."
    )
    return [withheld(note, instead) for note in notes]


# Tables

_UNMET_CONDITION = re.compile(r"does not meet (?P<condition>(?P<column>[^!=]*)[!=].*)", re.DOTALL)


def _excluded(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each `--where` condition off the pages, as it may list ids."""

    def without_condition(reason: str) -> str:
        unmet = _UNMET_CONDITION.fullmatch(reason)
        if not unmet:
            return reason
        return withheld(unmet["condition"], f"does not meet a condition on {unmet['column']}")

    return table.assign(reason=table["reason"].map(without_condition).astype("str"))


def _samples(table: pd.DataFrame) -> pd.DataFrame:
    """Take a class's age and motion to be known for all of its people, who were not counted."""
    return table.assign(age_n=table["n"], mean_fd_n=table["n"])


def _parcels(table: pd.DataFrame) -> pd.DataFrame:
    """Add the interval of each arm's score, whose columns end with the test cohort's name."""
    for column in table.filter(regex="^balanced_accuracy"):
        suffix = column.removeprefix("balanced_accuracy")
        table = _with_columns(table, [f"ci_low{suffix}", f"ci_high{suffix}"], "float")
        table = _with_columns(table, [f"confounded_by{suffix}"], "str")
    return table


def _models(table: pd.DataFrame) -> pd.DataFrame:
    """Add each arm's further measures. Nothing looked for a model that gave one class."""
    for column in table.filter(regex="^balanced_accuracy"):
        suffix = column.removeprefix("balanced_accuracy")
        measures = [f"{name}{suffix}" for name in ("sensitivity", "specificity", "auc")]
        table = _with_columns(table, measures, "float").assign(**{f"one_class{suffix}": False})
    return table


def _confounds(table: pd.DataFrame) -> pd.DataFrame:
    """Add what the verdict rests on, none of which was tested."""
    table = _with_columns(table, ["r2_partial", "p_partial_fwe", "p_target", "share"], "float")
    return table.assign(inseparable=False, explains_all=False)


def _subgroups(table: pd.DataFrame) -> pd.DataFrame:
    """Add the measures beside balanced accuracy."""
    for name in ("sensitivity", "specificity", "auc"):
        table = _with_columns(table, [name, f"{name}_ci_low", f"{name}_ci_high"], "float")
    return table


def _subgroup_gaps(table: pd.DataFrame) -> pd.DataFrame:
    return _with_columns(table, ["verdict"], "str")


def _recordings(table: pd.DataFrame) -> pd.DataFrame:
    """Add what is measured of the source. Of bad channels, only flat ones were looked for."""
    table = _with_columns(table, ["marked_channels", "noisy_channels", "stored_reference"], "str")
    table = _with_columns(table, ["source_rate", "mains_power", "amplitude"], "float")
    return table.assign(n_interpolated=0)


def _with_columns(table: pd.DataFrame, names: Sequence[str], dtype: str) -> pd.DataFrame:
    """Add an empty column for each of these names that the table lacks."""
    absent = [name for name in names if name not in table]
    return table.reindex(columns=[*table, *absent]).astype(dict.fromkeys(absent, dtype))


_TABLE_UPGRADES: dict[tuple[str, str], Callable[[pd.DataFrame], pd.DataFrame]] = {
    **{(kind, "excluded.tsv"): _excluded for kind in STUDIES},
    **{(kind, "samples.tsv"): _samples for kind in STUDIES},
    **{(kind, "models.tsv"): _models for kind in STUDIES if kind != Kind.EEG_SEARCH},
    **{(kind, "confounds.tsv"): _confounds for kind in STUDIES},
    (Kind.FMRI_STUDY, "parcels.tsv"): _parcels,
    (Kind.EEG_STUDY, "subgroups.tsv"): _subgroups,
    (Kind.EEG_STUDY, "subgroup_gaps.tsv"): _subgroup_gaps,
    (Kind.EEG_COHORT, "recordings.tsv"): _recordings,
}
