"""Where an atlas's parcels lie on the cortical surface and in slices of the brain.

The surface is fsaverage5 and the slices are of the MNI152 template. Both come with nilearn, so
nothing is downloaded.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn import datasets
from PIL import Image, ImageDraw

from neurotrait.fmri.atlas.voxels import values_at

NO_PARCEL = -1
_NO_FACE = -1

_X_SIGNS = {"left": -1, "right": 1}
# Where to look for a vertex's parcel, in turn; 0 is the white surface and 1 the pial one. These go
# from the middle of the cortex outwards, as atlases and surfaces differ by millimetres.
_DEPTHS = (0.5, 0.0, 1.0, -0.7, 1.5, -1.5)
_LEAST_MM_FROM_MIDLINE = 2.1
"""Keeps a vertex from taking a parcel of the other hemisphere."""
_SLICE_HEIGHTS_MM = (-30, -18, -6, 8, 18)
_PIXELS_PER_MM = 3
_MISSES_THE_BRAIN = 2000
"""An atlas that colours no more pixels than this, in all panels together, is not drawn."""


class Hemisphere(NamedTuple):
    """An inflated hemisphere, with a parcel at each vertex."""

    points: np.ndarray
    """(vertices, 3), in millimetres from the hemisphere's centre."""
    faces: np.ndarray
    """(faces, 3): the vertices of each triangle."""
    rows: np.ndarray
    """(vertices,): each vertex's row in the table of parcels, or NO_PARCEL."""


class Panel(NamedTuple):
    """A view of a hemisphere, or a slice, before it is coloured."""

    title: str
    rows: np.ndarray
    """(height, width): each pixel's row in the table of parcels, or NO_PARCEL."""
    light: np.ndarray
    """(height, width): brightness from 0 to 1, and NaN outside the brain."""


class Brain(NamedTuple):
    """All that the figure and the viewer need to know of an atlas."""

    hemispheres: list[Hemisphere]
    views: list[Panel]
    slices: list[Panel]


class _Surface(NamedTuple):
    """One hemisphere of fsaverage5. Its three shapes, each (vertices, 3), share their faces."""

    white: np.ndarray
    pial: np.ndarray
    inflated: np.ndarray
    faces: np.ndarray


class _Volume(NamedTuple):
    """An image that can be read at points in millimetres."""

    values: np.ndarray
    affine: np.ndarray

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the values (...) at points (..., 3)."""
        return values_at(self.values, self.affine, points)


def place_parcels(atlas_path: Path, labels: pd.Series) -> Brain | None:
    """Find the parcels with these labels. Return None if the atlas misses the brain."""
    atlas = _read_volume(atlas_path)
    parcels = pd.Index(labels)

    hemispheres = []
    views = []
    for side, surface in _fsaverage5().items():
        sign = _X_SIGNS[side]
        rows = parcels.get_indexer(_labels_of_vertices(atlas, surface, sign))
        centre = (surface.inflated.min(axis=0) + surface.inflated.max(axis=0)) / 2
        hemisphere = Hemisphere(surface.inflated - centre, surface.faces, rows)
        hemispheres.append(hemisphere)
        views.append(_view(hemisphere, sign, f"{side} lateral"))
        views.append(_view(hemisphere, -sign, f"{side} medial"))
    slices = _axial_slices(atlas, parcels)

    n_pixels = sum((panel.rows != NO_PARCEL).sum() for panel in views + slices)
    if n_pixels <= _MISSES_THE_BRAIN:
        return None
    return Brain(hemispheres, views, slices)


def _read_volume(path: Path) -> _Volume:
    image: Any = nib.load(path)
    return _Volume(np.asarray(image.dataobj), image.affine)


@cache
def _fsaverage5() -> dict[str, _Surface]:
    """Load the left and the right hemisphere."""
    meshes = datasets.load_fsaverage("fsaverage5")
    return {
        side: _Surface(
            white=meshes["white_matter"].parts[side].coordinates,
            pial=meshes["pial"].parts[side].coordinates,
            inflated=meshes["inflated"].parts[side].coordinates,
            faces=meshes["inflated"].parts[side].faces,
        )
        for side in _X_SIGNS
    }


def _labels_of_vertices(atlas: _Volume, surface: _Surface, sign: int) -> np.ndarray:
    """Return each vertex's label in the atlas, or 0. `sign` is that of x in this hemisphere."""
    labels = np.zeros(len(surface.white), int)
    for depth in _DEPTHS:
        points = surface.white + depth * (surface.pial - surface.white)
        points[:, 0] = sign * np.maximum(sign * points[:, 0], _LEAST_MM_FROM_MIDLINE)
        labels = np.where(labels > 0, labels, atlas.at(points))
    return labels


def _axial_slices(atlas: _Volume, parcels: pd.Index) -> list[Panel]:
    """Cut through the atlas and the template, with the front on top and left on the left."""
    # `load_mni152_template` would keep a copy in floating point, four times as large, for good.
    template = _read_volume(datasets.MNI152_FILE_PATH)
    brightest = template.values.max()
    y, x = np.meshgrid(np.arange(76, -110, -0.5), np.arange(-76, 76, 0.5), indexing="ij")
    slices = []
    for z in _SLICE_HEIGHTS_MM:
        points = np.stack([x, y, np.full(x.shape, z)], axis=-1)
        rows = parcels.get_indexer(atlas.at(points).ravel()).reshape(x.shape)
        light = template.at(points) / brightest
        in_brain = (light > 0) | (rows != NO_PARCEL)
        slices.append(Panel(f"z = {z}", rows, np.where(in_brain, light, np.nan)))
    return slices


def _view(hemisphere: Hemisphere, sign: int, title: str) -> Panel:
    """Look at a hemisphere along the x axis: from the left if `sign` is -1, or the right if 1."""
    points, faces, rows = hemisphere
    on_screen = np.column_stack([sign * points[:, 1], -points[:, 2]]) * _PIXELS_PER_MM
    on_screen -= on_screen.min(axis=0) - 2  # a margin of two pixels

    corners = points[faces]  # (faces, corners, 3)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = sign * normals[:, 0] / np.linalg.norm(normals, axis=1)  # 1: straight at the viewer
    far_to_near = np.argsort(sign * corners[:, :, 0].mean(axis=1))
    face_at_pixel = _paint_faces(on_screen, faces, order=far_to_near[facing[far_to_near] > 0])

    is_background = face_at_pixel == _NO_FACE
    vertex_at_pixel = _nearest_corners(on_screen, faces, face_at_pixel)
    return Panel(
        title,
        rows=np.where(is_background, NO_PARCEL, rows[vertex_at_pixel]),
        light=np.where(is_background, np.nan, 0.7 + 0.3 * facing[face_at_pixel]),
    )


def _paint_faces(on_screen: np.ndarray, faces: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Paint faces over each other in `order`. Return the face on top at each pixel, or _NO_FACE.

    `on_screen` (vertices, 2) has each vertex's x and y in pixels.
    """
    width, height = on_screen.max(axis=0).astype(int) + 3
    canvas = Image.new("I", (width, height), _NO_FACE)
    pen = ImageDraw.Draw(canvas)
    outlines = on_screen[faces[order]].reshape(-1, 6)  # x and y of three corners
    for face, outline in zip(order.tolist(), outlines.tolist(), strict=True):
        pen.polygon(outline, fill=face)
    return np.asarray(canvas)


def _nearest_corners(
    on_screen: np.ndarray, faces: np.ndarray, face_at_pixel: np.ndarray
) -> np.ndarray:
    """Return, for each pixel (height, width), the nearest of its face's three vertices."""
    y, x = np.indices(face_at_pixel.shape)
    pixels = np.stack([x, y], axis=-1)[:, :, None]  # (height, width, 1, 2)
    corners = on_screen[faces[face_at_pixel]]  # (height, width, corners, 2)
    nearest = np.square(corners - pixels).sum(axis=-1).argmin(axis=-1)
    return faces[face_at_pixel, nearest]
