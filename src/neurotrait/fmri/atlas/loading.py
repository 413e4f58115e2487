"""From `--atlas` and `--atlas-names` to one table of parcels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing
from neurotrait.fmri.atlas.catalogue import ATLASES, FSL, GRAYORDINATES
from neurotrait.fmri.atlas.files import Names, read_layer
from neurotrait.fmri.atlas.names import read_names, split_column
from neurotrait.fmri.atlas.parcellation import Layer, Parcellation
from neurotrait.notes import Notes
from neurotrait.storage.download import fetch
from neurotrait.tables.ranges import RANGES, within

MAX_PARCELS = 5_000
_NO_TABLE = "none"


class _Request(NamedTuple):
    """One `--atlas`."""

    source: str
    """A name in the catalogue, or a file."""
    ranges: str | None
    """The labels to take, such as `211-246`. None takes all."""

    @property
    def is_file(self) -> bool:
        return self.source.casefold() not in ATLASES


def load_atlases(
    specs: Sequence[str],
    name_tables: Sequence[str],
    *,
    space: str,
    overlap: str,
    notes: Notes,
    partial_names: bool = False,
) -> Parcellation:
    """Merge atlases, each a name or a file with an optional `:RANGES`.

    `name_tables` is empty, or has a table for each file. With `partial_names`, a table may list
    only some labels, and so chooses the parcels.
    """
    requests = [_parse(spec) for spec in specs]
    n_files = sum(request.is_file for request in requests)
    if name_tables and len(name_tables) != n_files:
        raise InputError(
            f"Give one --atlas-names for each --atlas that is a file ({n_files}), in their "
            "order. Write none for an atlas that has no table."
        )
    unused_name_tables = iter(name_tables)
    tables = []
    layers = []
    credits = []
    labels_so_far: list[int] = []
    for request in requests:
        if request.is_file:
            name_table = next(unused_name_tables, _NO_TABLE)
            layer, names = _from_file(request, name_table, partial_names)
        else:
            atlas_name = request.source.casefold()
            layer, names = _from_catalogue(atlas_name, space, notes)
            credits.append(ATLASES[atlas_name].credit)
        table = _parcel_table(request, names, labels_so_far)
        numbered = enumerate(table["atlas_label"], start=len(labels_so_far) + 1)
        layers.append(layer.relabel({label: number for number, label in numbered}))
        tables.append(table)
        labels_so_far.extend(table["parcel"])

    parcels = pd.concat(tables, ignore_index=True)
    if not 2 <= len(parcels) <= MAX_PARCELS:
        raise InputError(f"The atlas has {len(parcels):,} parcels, but needs 2 to {MAX_PARCELS:,}.")
    return Parcellation(_with_unique_names(parcels), layers, overlap, credits)


def _parse(spec: str) -> _Request:
    match = re.fullmatch(rf"(.+?)(?::({RANGES}))?", spec, re.DOTALL)
    if match is None:  # only empty text fails to match
        return _Request("", None)
    return _Request(source=match[1], ranges=match[2])


def _from_catalogue(name: str, space: str, notes: Notes) -> tuple[Layer, Names]:
    """Fetch a named atlas: in `space` if it is drawn there, and else in FSL's template."""
    atlas = ATLASES[name]
    if space not in atlas.images:
        if space == GRAYORDINATES:
            raise InputError(f"--atlas {name} exists only as a volume. Give a dlabel file.")
        notes.add(f"The atlas {name} is drawn in {FSL}, which differs slightly from {space}.")
    image = atlas.images.get(space, atlas.images[FSL])
    layer, _ = read_layer(fetch(image.remote))
    labels = layer.labels()
    if atlas.first_labels_only is not None:
        labels = labels[: atlas.first_labels_only]
    names = read_names(fetch(atlas.names), labels)
    return layer.relabel({label + image.label_offset: label for label in names}), names


def _from_file(request: _Request, name_table: str, partial_names: bool) -> tuple[Layer, Names]:
    """Read an atlas, and name its labels from its table, or else from the file itself."""
    path = Path(request.source)
    layer, names_in_file = read_layer(path)
    labels = layer.labels()
    if name_table.casefold() == _NO_TABLE:
        return layer, {label: names_in_file.get(label, str(label)) for label in labels}

    table_path, label_column = split_column(name_table)
    names = read_names(table_path, labels, label_column)
    unnamed = sorted(set(_chosen_labels(request, labels)) - set(names))
    absent = sorted(set(names) - set(labels))
    most_absent = max(1, len(names) // 10)
    if len(_network_counts(path) | _network_counts(table_path)) > 1:
        fault = "their file names give different numbers of networks"
    elif unnamed and not partial_names:
        fault = f"it has no name for label {listing(unnamed)}"
    elif request.ranges is None and len(absent) > most_absent:
        fault = f"the atlas has no label {listing(absent)}"
    else:
        fault = None
    if fault:
        raise InputError(f"{name_table} does not fit {path}: {fault}. Give this atlas's own table.")

    # Only a table that chooses among the labels says in which order they come.
    if not unnamed:
        names = dict(sorted(names.items()))
    return layer, names


def _network_counts(path: Path) -> set[str]:
    """Return the numbers of networks in a file's name, such as the 7 of `7Networks`."""
    return set(re.findall(r"(\d+)Net", path.name))


def _chosen_labels(request: _Request, labels: list[int]) -> np.ndarray:
    """Return the labels that lie in the request's ranges."""
    all_labels = np.array(labels)
    if request.ranges is None:
        return all_labels
    chosen = within(all_labels, request.ranges)
    if chosen is None:
        raise InputError(
            f"--atlas {request.source}:{request.ranges}: its labels run from {min(labels)} to "
            f"{max(labels)}."
        )
    return all_labels[chosen]


def _parcel_table(request: _Request, names: Names, taken_labels: list[int]) -> pd.DataFrame:
    """List one atlas's chosen parcels. They keep their labels, unless an earlier atlas has one."""
    atlas_labels = _chosen_labels(request, list(names))
    labels = atlas_labels
    if np.isin(atlas_labels, taken_labels).any():
        labels = max(taken_labels) + 1 + np.arange(len(atlas_labels))
    return pd.DataFrame(
        {
            "parcel": labels,
            "name": [names[label] for label in atlas_labels],
            "atlas": Path(request.source).name.partition(".")[0],
            "atlas_label": atlas_labels,
        }
    )


def _with_unique_names(parcels: pd.DataFrame) -> pd.DataFrame:
    """Tell equal names apart: by their atlas, and within one atlas by their label."""
    in_several_atlases = parcels.groupby("name")["atlas"].transform("nunique") > 1
    names = parcels["name"].mask(in_several_atlases, parcels["atlas"] + ":" + parcels["name"])
    names = names.mask(names.duplicated(keep=False), names + "_" + parcels["parcel"].astype(str))
    return parcels.assign(name=names)
