"""Parcels in space: which parcel each voxel or vertex of a scan belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from neurotrait.errors import InputError


@dataclass
class Layer:
    """One atlas's labels, 0 where there is none: in a volume, on surfaces, or both."""

    volume: np.ndarray | None = None
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    surfaces: dict[str, np.ndarray] = field(default_factory=dict)
    """For each of CIFTI's structures, such as the left cortex, every vertex's label."""

    @property
    def arrays(self) -> list[np.ndarray]:
        """The labels of each surface, then those of the volume."""
        arrays = list(self.surfaces.values())
        if self.volume is not None:
            arrays.append(self.volume)
        return arrays

    def labels(self) -> list[int]:
        """Return the labels that occur, in rising order and without 0."""
        labels_by_array = [pd.unique(array.ravel("K")) for array in self.arrays]
        return [int(label) for label in np.unique(np.concatenate(labels_by_array)) if label != 0]

    def relabel(self, mapping: dict[int, int]) -> "Layer":
        """Return the layer with new labels. Those that `mapping` lacks become 0.

        A volume or a surface that is left without any label is dropped.
        """
        old_labels = pd.Index(list(mapping))
        # pandas gives an unknown label the position -1, which is this last 0.
        new_labels = np.array([*mapping.values(), 0], np.int32)

        def convert(array: np.ndarray) -> np.ndarray:
            return new_labels[old_labels.get_indexer(array.ravel())].reshape(array.shape)

        layer = Layer(affine=self.affine)
        if self.volume is not None:
            volume = convert(self.volume)
            if volume.any():
                layer.volume = volume
        for structure, labels in self.surfaces.items():
            surface = convert(labels)
            if surface.any():
                layer.surfaces[structure] = surface
        return layer


class Placement(NamedTuple):
    """Where the parcels lie in one scan."""

    numbers: np.ndarray
    """(voxels or vertices,) the number of the parcel that each is in, or 0."""
    share_each: np.ndarray
    """(parcels,) the share of each parcel that one of its voxels or vertices covers."""


@dataclass
class Parcellation:
    """One or more atlases, taken together as one table of parcels.

    The layers hold the parcels' *numbers*: the table's first row is 1, its second 2, and so on.
    A parcel's *label*, which users see, is in the table's column `parcel`.
    """

    table: pd.DataFrame
    layers: list[Layer]
    overlap: str = "first"
    """Which atlas gets a place that several label: `first`, `last`, or `drop` for none."""
    credits: list[str] = field(default_factory=list)

    def on_grid(self, shape: Sequence[int], affine: np.ndarray) -> Placement:
        """Place the parcels on a scan's voxels, flattened in Fortran order."""
        if any(layer.surfaces for layer in self.layers):
            raise InputError("is a volume, but the atlas is on the surface. Use a NIfTI atlas")
        numbers = self._merged_volume(shape, affine).ravel("F")
        sizes_in_view = sum(self._sizes(_in_view(layer, shape, affine)) for layer in self.layers)
        whole_sizes = sum(self._sizes(array) for layer in self.layers for array in layer.arrays)
        share_in_view = sizes_in_view / np.maximum(whole_sizes, 1)
        return Placement(numbers, share_in_view / np.maximum(self._sizes(numbers), 1))

    def on_brain(self, axis: Any) -> Placement:
        """Place the parcels on a CIFTI file's columns, by structure and vertex or by position."""
        numbers = np.zeros(len(axis), np.int32)
        sizes = np.zeros(len(self.table))
        for structure, surface in self._merged_surfaces().items():
            n_vertices = axis.nvertices.get(structure, len(surface))
            if n_vertices != len(surface):
                raise InputError(
                    f"is not in the atlas's space: its surface has {n_vertices:,} "
                    f"vertices, and the atlas's {len(surface):,}"
                )
            on_surface = axis.name == structure
            numbers[on_surface] = surface[axis.vertex[on_surface]]
            sizes += self._sizes(surface)
        if axis.affine is not None:
            volume = self._merged_volume(axis.volume_shape, axis.affine)
            in_volume = axis.vertex < 0
            numbers[in_volume] = volume[tuple(axis.voxel[in_volume].T)]
            sizes += self._sizes(volume)
        return Placement(numbers, 1 / np.maximum(sizes, 1))

    def merged(self) -> Layer:
        """Return all parcels by their labels, on the grid of the first atlas that has one."""
        merged = Layer(surfaces=self._merged_surfaces())
        for layer in self.layers:
            if layer.volume is not None:
                merged.volume = self._merged_volume(layer.volume.shape, layer.affine)
                merged.affine = layer.affine
                break
        return merged.relabel(dict(enumerate(self.table["parcel"], start=1)))

    def _sizes(self, numbers: np.ndarray) -> np.ndarray:
        """Count each parcel's voxels or vertices in an array of parcels' numbers."""
        return np.bincount(numbers.ravel("K"), minlength=len(self.table) + 1)[1:]

    def _merged_surfaces(self) -> dict[str, np.ndarray]:
        by_structure: dict[str, list[np.ndarray]] = {}
        for layer in self.layers:
            for structure, surface in layer.surfaces.items():
                by_structure.setdefault(structure, []).append(surface)
        return {structure: self._merge(surfaces) for structure, surfaces in by_structure.items()}

    def _merged_volume(self, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
        volumes = [
            resample(layer.volume, layer.affine, shape, affine)
            for layer in self.layers
            if layer.volume is not None
        ]
        return self._merge(volumes) if volumes else np.zeros(shape, np.int32)

    def _merge(self, arrays: list[np.ndarray]) -> np.ndarray:
        """Paint the atlases' arrays over one another, so that the one that wins comes last."""
        if len({array.shape for array in arrays}) > 1:
            raise InputError("The surface atlases have different numbers of vertices.")
        painting_order = arrays if self.overlap == "last" else reversed(arrays)
        merged = np.zeros_like(arrays[0])
        for array in painting_order:
            merged = np.where(array > 0, array, merged)
        if self.overlap == "drop":
            merged[np.count_nonzero(arrays, axis=0) > 1] = 0
        return merged


def resample(
    volume: np.ndarray, affine: np.ndarray, shape: Sequence[int], target: np.ndarray
) -> np.ndarray:
    """Give each voxel of another grid its nearest value in `volume`, or 0 outside it.

    That grid has the given `shape`, and the affine `target`.
    """
    if volume.shape == tuple(shape) and np.allclose(affine, target, atol=1e-4):
        return volume
    return ndimage.affine_transform(
        volume, np.linalg.inv(affine) @ target, output_shape=shape, order=0, mode="grid-constant"
    )


def _in_view(layer: Layer, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
    """Return the layer's volume, with 0 outside the field of view of a scan's grid."""
    assert layer.volume is not None
    seen = resample(np.ones(shape, np.uint8), affine, layer.volume.shape, layer.affine)
    return np.where(seen, layer.volume, 0)
