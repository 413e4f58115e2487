"""From `--atlas` and `--atlas-names` to one table of parcels, and atlases on disk."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing
from neurotrait.fmri import images
from neurotrait.fmri.atlas.catalogue import ATLASES, FSL, GRAYORDINATES
from neurotrait.fmri.atlas.names import read_names, split_column
from neurotrait.fmri.atlas.parcellation import Layer, Parcellation
from neurotrait.notes import Notes
from neurotrait.storage.download import fetch
from neurotrait.tables.ranges import RANGES, within

MAX_PARCELS = 5_000
Names = dict[int, str]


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

    With `partial_names`, a name table may list only some labels, and so chooses the parcels.
    """
    parsed = [re.fullmatch(rf"(.+?)(?::({RANGES}))?", spec, re.DOTALL) for spec in specs]
    sources = [(found[1], found[2]) if found else ("", None) for found in parsed]
    files = [i for i, (source, _) in enumerate(sources) if source.casefold() not in ATLASES]
    if len(name_tables) not in (0, len(files)):
        raise InputError(
            f"Give one --atlas-names for each --atlas that is a file ({len(files)}), in their "
            "order. Write none for an atlas that has no table."
        )
    tables_of = dict(zip(files, name_tables, strict=False))
    tables: list[pd.DataFrame] = []
    layers, credits = [], []
    for index, (source, ranges) in enumerate(sources):
        if index in files:
            table = tables_of.get(index, "none")
            layer, names = _from_file(Path(source), table, ranges, partial_names)
        else:
            layer, names = _from_name(source.casefold(), space, notes)
            credits.append(ATLASES[source.casefold()].credit)
        labels = np.array(list(names))
        chosen = labels if ranges is None else _in_ranges(source, labels, ranges)
        taken = np.concatenate([[0], *(table["parcel"] for table in tables)]).astype(int)
        # Labels stay as they are, unless an earlier atlas uses them.
        clash = np.isin(chosen, taken).any()
        tables.append(
            pd.DataFrame(
                {
                    "parcel": taken.max() + 1 + np.arange(len(chosen)) if clash else chosen,
                    "name": [names[label] for label in chosen],
                    "atlas": Path(source).name.partition(".")[0],
                    "atlas_label": chosen,
                }
            )
        )
        layers.append(layer.relabel({label: row for row, label in enumerate(chosen, len(taken))}))
    table = pd.concat(tables, ignore_index=True)
    if not 2 <= len(table) <= MAX_PARCELS:
        raise InputError(f"The atlas has {len(table):,} parcels, but needs 2 to {MAX_PARCELS:,}.")
    return Parcellation(_with_unique_names(table), layers, overlap, credits)


def read_layer(path: Path) -> tuple[Layer, Names]:
    """Read a labelled NIfTI, a dlabel, or the parcels that a ptseries or pconn is made of."""
    if not path.is_file():
        raise InputError(f"--atlas {path} is neither a file nor one of {listing(ATLASES, 9)}.")
    if not images.is_cifti(path):
        volume, affine = images.read_volume(path)
        return Layer(_whole(path, volume), affine), {}
    values, rows, axis = images.open_cifti(path)
    layer = Layer(surfaces={name: np.zeros(n, np.int32) for name, n in axis.nvertices.items()})
    if axis.affine is not None:
        layer.volume, layer.affine = np.zeros(axis.volume_shape, np.int32), axis.affine
    if isinstance(axis, nib.cifti2.ParcelsAxis):
        for label, (voxels, vertices) in enumerate(zip(axis.voxels, axis.vertices, strict=True), 1):
            _paint(layer, voxels, label, {name: (own, label) for name, own in vertices.items()})
        return layer, dict(enumerate(map(str, axis.name), 1))
    if not isinstance(rows, nib.cifti2.LabelAxis) or len(rows) != 1:
        raise InputError(f"{path} must hold one map of labels, but has {len(rows)} maps of data.")
    labels, in_volume = _whole(path, values[0]), axis.vertex < 0
    surfaces = {name: axis.name == name for name in axis.nvertices}
    on_surfaces = {name: (axis.vertex[own], labels[own]) for name, own in surfaces.items()}
    _paint(layer, axis.voxel[in_volume], labels[in_volume], on_surfaces)
    return layer, {int(label): name for label, (name, _) in rows.label[0].items()}


def write_layer(layer: Layer, names: Names, folder: Path) -> None:
    """Write `atlas.nii.gz`, or `atlas.dlabel.nii` if there are surfaces."""
    if not layer.surfaces:
        nib.Nifti1Image(layer.volume, layer.affine).to_filename(folder / "atlas.nii.gz")
        return
    axis, labels = brain_models(layer)
    colours = np.random.default_rng(0).random((len(names), 3))
    table = {k: (name, (*rgb, 1.0)) for (k, name), rgb in zip(names.items(), colours, strict=True)}
    rows = nib.cifti2.LabelAxis(["parcels"], {0: ("???", (0.0, 0.0, 0.0, 0.0)), **table})
    image = nib.Cifti2Image(labels[None].astype(np.float32), (rows, axis))
    image.nifti_header.set_intent("ConnDenseLabel")
    image.to_filename(folder / "atlas.dlabel.nii")


def brain_models(layer: Layer) -> tuple[Any, np.ndarray]:
    """Return a CIFTI axis over a layer's labelled places, and their labels."""
    make = nib.cifti2.BrainModelAxis.from_mask
    axes = [make(labels > 0, name) for name, labels in layer.surfaces.items()]
    if layer.volume is not None:
        axes.append(make(layer.volume > 0, "other", layer.affine))
    return sum(axes[1:], axes[0]), np.concatenate([array[array > 0] for array in layer.arrays])


def _paint(layer: Layer, voxels: np.ndarray, labels: Any, surfaces: dict[str, Any]) -> None:
    if layer.volume is not None:
        layer.volume[tuple(voxels.T)] = labels
    for name, (vertices, own) in surfaces.items():
        layer.surfaces[name][vertices] = own


def _whole(path: Path, values: np.ndarray) -> np.ndarray:
    labels = np.rint(values, dtype=float)
    bad = (np.abs(values - labels) > 1e-2) | (labels < 0) | ~(labels < 2**31)
    if bad.any() or not labels.any():
        found = f"holds {values[bad][0]:g}" if bad.any() else "is empty"
        raise InputError(
            f"{path} is not an atlas: labels are whole numbers above 0, but it {found}."
        )
    return labels.astype(np.int32)


def _from_name(name: str, space: str, notes: Notes) -> tuple[Layer, Names]:
    atlas = ATLASES[name]
    if space not in atlas.images:
        if space == GRAYORDINATES:
            raise InputError(f"--atlas {name} exists only as a volume. Give a dlabel file.")
        notes.add(f"The atlas {name} is drawn in {FSL}, which differs slightly from {space}.")
    remote, offset = atlas.images.get(space, atlas.images[FSL])
    layer, _ = read_layer(fetch(remote))
    names = read_names(fetch(atlas.names), layer.labels()[: 32 if name == "tian" else None])
    return layer.relabel({label + offset: label for label in names}), names


def _from_file(path: Path, table: str, ranges: str | None, partial: bool) -> tuple[Layer, Names]:
    layer, own = read_layer(path)
    labels = layer.labels()
    if table.casefold() == "none":
        return layer, {label: own.get(label, str(label)) for label in labels}
    table_path, label_column = split_column(table)
    names = read_names(table_path, labels, label_column)
    needed = labels if ranges is None else list(_in_ranges(str(path), np.array(labels), ranges))
    unnamed, absent = sorted(set(needed) - set(names)), sorted(set(names) - set(labels))
    networks = {n for name in (path.name, table_path.name) for n in re.findall(r"(\d+)Net", name)}
    if len(networks) > 1:
        fault = "their file names give different numbers of networks"
    elif unnamed and not partial:
        fault = f"it has no name for label {listing(unnamed)}"
    elif ranges is None and len(absent) > max(1, len(names) // 10):
        fault = f"the atlas has no label {listing(absent)}"
    else:
        # Only a table that chooses among the labels says in which order they come.
        return layer, names if unnamed else dict(sorted(names.items()))
    raise InputError(f"{table} does not fit {path}: {fault}. Give this atlas's own table.")


def _in_ranges(source: str, labels: np.ndarray, ranges: str) -> np.ndarray:
    chosen = within(labels, ranges)
    if chosen is None:
        raise InputError(
            f"--atlas {source}:{ranges}: its labels run from {labels.min()} to {labels.max()}."
        )
    return labels[chosen]


def _with_unique_names(table: pd.DataFrame) -> pd.DataFrame:
    shared = table.groupby("name")["atlas"].transform("nunique") > 1
    names = table["name"].mask(shared, table["atlas"] + ":" + table["name"])
    return table.assign(
        name=names.mask(names.duplicated(keep=False), names + "_" + table["parcel"].astype(str))
    )
