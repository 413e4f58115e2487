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

    @property
    def arrays(self) -> list[np.ndarray]:
        return [*self.surfaces.values(), *([] if self.volume is None else [self.volume])]

    def labels(self) -> list[int]:
        found = np.unique(np.concatenate([pd.unique(a.ravel("K")) for a in self.arrays]))
        return [int(label) for label in found if label]

    def relabel(self, mapping: dict[int, int]) -> "Layer":
        """Labels that `mapping` lacks become 0."""
        old, new = pd.Index(list(mapping)), np.array([*mapping.values(), 0], np.int32)

        def convert(array: np.ndarray) -> np.ndarray:
            return new[old.get_indexer(array.ravel())].reshape(array.shape)

        volume = None if self.volume is None else convert(self.volume)
        surfaces = {name: convert(labels) for name, labels in self.surfaces.items()}
        return Layer(
            volume if volume is not None and volume.any() else None,
            self.affine,
            {name: labels for name, labels in surfaces.items() if labels.any()},
        )


class Placement(NamedTuple):
    rows: np.ndarray
    """For each voxel or vertex of the scan, its parcel's row in the table plus one, or 0."""
    share_each: np.ndarray
    """For each parcel, the share of it that one such voxel or vertex covers."""


@dataclass
class Parcellation:
    """Merged atlases. The layers hold rows of `table` plus one."""

    table: pd.DataFrame
    layers: list[Layer]
    overlap: str = "first"
    credits: list[str] = field(default_factory=list)

    def on_grid(self, shape: Sequence[int], affine: np.ndarray) -> Placement:
        """Place the parcels on a scan's voxels, flattened in Fortran order."""
        if any(layer.surfaces for layer in self.layers):
            raise InputError("is a volume, but the atlas is on the surface. Use a NIfTI atlas")
        rows = self._volume(shape, affine).ravel("F")
        inside = sum(self._count(_inside(layer, shape, affine)) for layer in self.layers)
        whole = sum(self._count(array) for layer in self.layers for array in layer.arrays)
        return Placement(rows, inside / np.maximum(whole, 1) / np.maximum(self._count(rows), 1))

    def on_brain(self, axis: Any) -> Placement:
        """Place the parcels on a CIFTI file's columns, by structure and vertex or by position."""
        rows, sizes = np.zeros(len(axis), np.int32), np.zeros(len(self.table))
        for name, labels in self.merged_surfaces().items():
            if axis.nvertices.get(name, len(labels)) != len(labels):
                raise InputError(
                    f"is not in the atlas's space: its surface has {axis.nvertices[name]:,} "
                    f"vertices, and the atlas's {len(labels):,}"
                )
            own = axis.name == name
            rows[own] = labels[axis.vertex[own]]
            sizes += self._count(labels)
        if axis.affine is not None:
            volume, own = self._volume(axis.volume_shape, axis.affine), axis.vertex < 0
            rows[own] = volume[tuple(axis.voxel[own].T)]
            sizes += self._count(volume)
        return Placement(rows, 1 / np.maximum(sizes, 1))

    def merged_surfaces(self) -> dict[str, np.ndarray]:
        names = dict.fromkeys(name for layer in self.layers for name in layer.surfaces)
        return {
            name: self._merge([one.surfaces[name] for one in self.layers if name in one.surfaces])
            for name in names
        }

    def merged(self) -> Layer:
        """Return all parcels by their labels, on the grid of the first atlas that has one."""
        layer = Layer(surfaces=self.merged_surfaces())
        for one in reversed(self.layers):
            if one.volume is not None:
                layer.volume, layer.affine = one.volume, one.affine
        if layer.volume is not None:
            layer.volume = self._volume(layer.volume.shape, layer.affine)
        return layer.relabel(dict(enumerate(self.table["parcel"], 1)))

    def _count(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows.ravel("K"), minlength=len(self.table) + 1)[1:]

    def _volume(self, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
        volumes = [
            resample(layer.volume, layer.affine, shape, affine)
            for layer in self.layers
            if layer.volume is not None
        ]
        return self._merge(volumes) if volumes else np.zeros(shape, np.int32)

    def _merge(self, arrays: list[np.ndarray]) -> np.ndarray:
        if len({array.shape for array in arrays}) > 1:
            raise InputError("The surface atlases have different numbers of vertices.")
        merged = np.zeros_like(arrays[0])
        for array in arrays if self.overlap == "last" else reversed(arrays):
            merged = np.where(array > 0, array, merged)
        return (
            merged * (np.count_nonzero(arrays, axis=0) == 1) if self.overlap == "drop" else merged
        )


def resample(
    volume: np.ndarray, affine: np.ndarray, shape: Sequence[int], target: np.ndarray
) -> np.ndarray:
    """Give each voxel of the target grid its nearest value in `volume`, or 0 outside it."""
    if volume.shape == tuple(shape) and np.allclose(affine, target, atol=1e-4):
        return volume
    return ndimage.affine_transform(
        volume, np.linalg.inv(affine) @ target, output_shape=shape, order=0, mode="grid-constant"
    )


def _inside(layer: Layer, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
    """Return the layer's labels that lie in a scan's field of view."""
    assert layer.volume is not None
    return layer.volume * resample(
        np.ones(shape, np.uint8), affine, layer.volume.shape, layer.affine
    )
