"""Parcel series and matrices under BIDS names, as from XCP-D, HALFpipe and giga_connectome."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from posixpath import dirname
from typing import NamedTuple

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities

# In the order of preference. Old releases of XCP-D say conmat for relmat.
_FORMS = ("_timeseries.tsv", ".ptseries.nii", "_relmat.tsv", "_conmat.tsv", ".pconn.nii")
# XCP-D's words for the forms of one result. Its matrices are the correlations of its series.
_XCPD_FORM_ENTITIES = {
    ("stat", "mean"),
    ("stat", "pearsoncorrelation"),
    ("measure", "pearsoncorrelation"),
    ("den", "91k"),
}
# giga_connectome's matrices come from its series too, but need not equal their plain correlations.
# So a run is read in one form only, but the key stays, lest people's forms differ unasked.
_GIGA_MATRIX_ENTITY = ("meas", "PearsonCorrelation")
# XCP-D's further matrices, from a set number of a run's volumes.
_SUBSAMPLE = re.compile(r"\d+volumes")


class _RunIdentity(NamedTuple):
    """What all the forms of one run have in common."""

    folder: str
    entities: frozenset[tuple[str, str]]


def is_parcel_file(path: PurePosixPath) -> bool:
    """Whether a file is named as one person's series or matrix for some atlas."""
    return path.name.endswith(_FORMS) and {"sub", "atlas"} <= set(bids.entities(path))


def one_file_per_run(files: Mapping[str, Entities], wanted: Entities) -> dict[str, Entities]:
    """Keep the best form of each run, and drop the files in which a task's runs are joined.

    Files that differ in more than their form all stay, for `bids.check_repeats` to ask about.
    """
    files = {name: _without_xcpd_form(entities) for name, entities in files.items()}
    if "desc" not in wanted:
        files = _without_subsamples(files)

    best_ranks: dict[_RunIdentity, int] = {}
    for name, entities in files.items():
        run = _identity(name, entities)
        rank = _rank_of_form(name)
        best_ranks[run] = min(rank, best_ranks.get(run, rank))

    joined_runs = _identities_if_joined(files)
    kept = {}
    for name, entities in files.items():
        run = _identity(name, entities)
        if _rank_of_form(name) == best_ranks[run] and run not in joined_runs:
            kept[name] = entities
    return kept


def _without_xcpd_form(entities: Entities) -> Entities:
    return {
        key: value for key, value in entities.items() if (key, value) not in _XCPD_FORM_ENTITIES
    }


def _without_subsamples(files: Mapping[str, Entities]) -> Mapping[str, Entities]:
    """Drop the matrices that come from part of a run, unless there is nothing else."""
    whole_runs = {
        name: entities
        for name, entities in files.items()
        if not _SUBSAMPLE.fullmatch(entities.get("desc", ""))
    }
    return whole_runs or files


def _rank_of_form(name: str) -> int:
    return next(rank for rank, form in enumerate(_FORMS) if name.endswith(form))


def _identity(name: str, entities: Entities, ignoring: Sequence[str] = ()) -> _RunIdentity:
    pairs = frozenset((key, value) for key, value in entities.items() if key not in ignoring)
    return _RunIdentity(dirname(name), pairs - {_GIGA_MATRIX_ENTITY})


def _identities_if_joined(files: Mapping[str, Entities]) -> set[_RunIdentity]:
    """Return the identities of the files that would join these runs: they lack `run` or `dir`."""
    identities = set()
    for name, entities in files.items():
        if "run" in entities:
            identities.add(_identity(name, entities, ignoring=["run"]))
        if "dir" in entities:
            identities.add(_identity(name, entities, ignoring=["run", "dir"]))
    return identities
