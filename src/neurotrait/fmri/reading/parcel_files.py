"""Parcel series and matrices under BIDS names, as from XCP-D, HALFpipe and giga_connectome."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from posixpath import dirname

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities

# In the order of preference. Old releases of XCP-D say conmat for relmat.
_FORMS = ("_timeseries.tsv", ".ptseries.nii", "_relmat.tsv", "_conmat.tsv", ".pconn.nii")
# XCP-D's words for the forms of one result. Its matrices are the correlations of its series.
_XCPD_FORM = {
    ("stat", "mean"),
    ("stat", "pearsoncorrelation"),
    ("measure", "pearsoncorrelation"),
    ("den", "91k"),
}
# giga_connectome's matrices come from its series too, but need not equal their plain correlations.
# So a run is read in one form only, but the key stays, lest people's forms differ unasked.
_OTHER_FORM = ("meas", "PearsonCorrelation")
# XCP-D's further matrices, from a set number of a run's volumes.
_SUBSAMPLE = re.compile(r"\d+volumes")

_Identity = tuple[str, frozenset[tuple[str, str]]]
"""A file's folder and entities."""


def is_parcel_file(path: PurePosixPath) -> bool:
    return path.name.endswith(_FORMS) and {"sub", "atlas"} <= set(bids.entities(path))


def one_file_per_run(files: Mapping[str, Entities], wanted: Entities) -> dict[str, Entities]:
    """Keep the best form of each run, and drop the files in which a task's runs are joined.

    Files that differ in more than their form all stay, for `bids.check_repeats` to ask about.
    """
    kept = {
        name: {key: value for key, value in found.items() if (key, value) not in _XCPD_FORM}
        for name, found in files.items()
    }
    whole = {
        name: found
        for name, found in kept.items()
        if not _SUBSAMPLE.fullmatch(found.get("desc", ""))
    }
    if whole and "desc" not in wanted:
        kept = whole

    def identity(name: str, *without: str) -> _Identity:
        pairs = (pair for pair in kept[name].items() if pair[0] not in without)
        return dirname(name), frozenset(pairs) - {_OTHER_FORM}

    joined = {identity(name, "run") for name in kept if "run" in kept[name]}
    joined |= {identity(name, "run", "dir") for name in kept if "dir" in kept[name]}
    ranks = {name: [name.endswith(form) for form in _FORMS].index(True) for name in kept}
    best: dict[_Identity, int] = {}
    for name, rank in ranks.items():
        best[identity(name)] = min(rank, best.get(identity(name), rank))
    return {
        name: found
        for name, found in kept.items()
        if ranks[name] == best[identity(name)] and identity(name) not in joined
    }
