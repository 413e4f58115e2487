"""Reading and writing an atlas as a NIfTI or CIFTI file."""

import operator
from functools import reduce
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from neurotrait.errors import InputError, listing
from neurotrait.fmri import images
from neurotrait.fmri.atlas.catalogue import ATLASES
from neurotrait.fmri.atlas.parcellation import Layer

Names = dict[int, str]
"""Each label's name."""

_LABEL_ROUNDING = 1e-2
_COLOURS_SEED = 0
_UNLABELLED = ("???", (0.0, 0.0, 0.0, 0.0))  # Workbench's name and colour for label 0


def read_layer(path: Path) -> tuple[Layer, Names]:
    """Read a labelled NIfTI, a dlabel, or the parcels that a ptseries or pconn is made of.

    Only CIFTI files hold names.
    """
    if not path.is_file():
        raise InputError(f"--atlas {path} is neither a file nor one of {listing(ATLASES, 9)}.")
    if not images.is_cifti(path):
        volume, affine = images.read_volume(path)
        return Layer(_as_labels(path, volume), affine), {}
    cifti = images.open_cifti(path)
    if isinstance(cifti.columns, nib.cifti2.ParcelsAxis):
        return _from_parcels_axis(cifti.columns)
    return _from_dlabel(path, cifti)


def _from_parcels_axis(axis: Any) -> tuple[Layer, Names]:
    """Label the parcels of a ptseries or pconn 1, 2, 3 and so on."""
    layer = _blank_layer(axis)
    parcels = zip(axis.voxels, axis.vertices, strict=True)
    for label, (voxels, vertices_by_structure) in enumerate(parcels, start=1):
        if layer.volume is not None:
            layer.volume[tuple(voxels.T)] = label
        for structure, vertices in vertices_by_structure.items():
            layer.surfaces[structure][vertices] = label
    return layer, {label: str(name) for label, name in enumerate(axis.name, start=1)}


def _from_dlabel(path: Path, cifti: images.Cifti) -> tuple[Layer, Names]:
    maps, axis = cifti.rows, cifti.columns
    if not isinstance(maps, nib.cifti2.LabelAxis) or len(maps) != 1:
        raise InputError(f"{path} must hold one map of labels, but has {len(maps)} maps of data.")
    labels = _as_labels(path, cifti.values[0])
    layer = _blank_layer(axis)
    if layer.volume is not None:
        in_volume = axis.vertex < 0
        layer.volume[tuple(axis.voxel[in_volume].T)] = labels[in_volume]
    for structure, surface in layer.surfaces.items():
        on_surface = axis.name == structure
        surface[axis.vertex[on_surface]] = labels[on_surface]
    return layer, {int(label): name for label, (name, _colour) in maps.label[0].items()}


def _blank_layer(axis: Any) -> Layer:
    """Return a layer without labels, over the surfaces and the volume of a CIFTI axis."""
    surfaces = {
        structure: np.zeros(n_vertices, np.int32)
        for structure, n_vertices in axis.nvertices.items()
    }
    if axis.affine is None:
        return Layer(surfaces=surfaces)
    return Layer(np.zeros(axis.volume_shape, np.int32), axis.affine, surfaces)


def _as_labels(path: Path, values: np.ndarray) -> np.ndarray:
    """Return an image's values as whole numbers, or refuse it as an atlas."""
    labels = np.rint(values, dtype=float)
    in_range = (labels >= 0) & (labels < 2**31)
    bad = (np.abs(values - labels) > _LABEL_ROUNDING) | ~in_range
    if bad.any() or not labels.any():
        fault = f"holds {values[bad][0]:g}" if bad.any() else "is empty"
        raise InputError(
            f"{path} is not an atlas: labels are whole numbers above 0, but it {fault}."
        )
    return labels.astype(np.int32)


def write_layer(layer: Layer, names: Names, folder: Path) -> None:
    """Write `atlas.nii.gz`, or `atlas.dlabel.nii` if there are surfaces."""
    if not layer.surfaces:
        nib.Nifti1Image(layer.volume, layer.affine).to_filename(folder / "atlas.nii.gz")
        return
    colours = np.random.default_rng(_COLOURS_SEED).random((len(names), 3))
    label_table = {0: _UNLABELLED}
    for (label, name), (red, green, blue) in zip(names.items(), colours, strict=True):
        label_table[label] = (name, (red, green, blue, 1.0))
    maps = nib.cifti2.LabelAxis(["parcels"], label_table)
    axis, labels = brain_models(layer)
    image = nib.Cifti2Image(labels[np.newaxis].astype(np.float32), (maps, axis))
    image.nifti_header.set_intent("ConnDenseLabel")
    image.to_filename(folder / "atlas.dlabel.nii")


def brain_models(layer: Layer) -> tuple[Any, np.ndarray]:
    """Return a CIFTI axis over a layer's labelled places, and their labels."""
    from_mask = nib.cifti2.BrainModelAxis.from_mask
    axes = [from_mask(surface > 0, structure) for structure, surface in layer.surfaces.items()]
    if layer.volume is not None:
        axes.append(from_mask(layer.volume > 0, "other", layer.affine))
    labels = np.concatenate([array[array > 0] for array in layer.arrays])
    return reduce(operator.add, axes), labels
