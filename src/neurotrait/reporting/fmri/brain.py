"""Parcels on the cortical surface and in slices: geometry, and the figure."""

import base64
import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from neurotrait.fmri.atlas.voxels import values_at
from neurotrait.reporting.drawing import percent_axis

COLOURS = "viridis"
_LEVELS = (-30, -18, -6, 8, 18)
_PIXELS_PER_MM = 3
_BLANK = (0.82, 0.82, 0.82)


class Hemisphere(NamedTuple):
    points: np.ndarray
    faces: np.ndarray
    rows: np.ndarray
    """Each vertex's row in the table of parcels, or -1."""


class Panel(NamedTuple):
    title: str
    rows: np.ndarray
    light: np.ndarray
    """Brightness, NaN outside the brain."""


class Brain(NamedTuple):
    hemispheres: list[Hemisphere]
    views: list[Panel]
    slices: list[Panel]


def place(atlas: Path, labels: pd.Series) -> Brain | None:
    """Find the parcels on fsaverage5 and in axial slices; None if the atlas misses the brain."""
    image: Any = nib.load(atlas)
    volume, every = np.asarray(image.dataobj), pd.Index(labels)

    def at(points: np.ndarray) -> np.ndarray:
        return values_at(volume, image.affine, points)

    hemispheres, views = [], []
    for side, sign in (("left", -1), ("right", 1)):
        white, pial = (_mesh(f"{name}_{side}")[0] for name in ("white", "pial"))
        # From the middle of the cortex outwards, as atlases and surfaces differ by millimetres.
        found = np.zeros(len(white), int)
        for depth in (0.5, 0.0, 1.0, -0.7, 1.5, -1.5):
            points = white + depth * (pial - white)
            points[:, 0] = sign * np.maximum(sign * points[:, 0], 2.1)
            found = np.where(found > 0, found, at(points))
        points, faces = _mesh(f"infl_{side}")
        hemisphere = Hemisphere(
            points - (points.min(0) + points.max(0)) / 2, faces, every.get_indexer(found)
        )
        hemispheres.append(hemisphere)
        views += [
            _view(hemisphere, sign, f"{side} lateral"),
            _view(hemisphere, -sign, f"{side} medial"),
        ]

    template: Any = nib.load(_nilearn_data() / "mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz")
    t1, slices = np.asarray(template.dataobj), []
    y, x = np.mgrid[76:-110:-0.5, -76:76:0.5]
    for level in _LEVELS:
        points = np.stack([x, y, np.full(x.shape, level)], axis=-1)
        light = values_at(t1, template.affine, points) / t1.max()
        rows = every.get_indexer(at(points).ravel()).reshape(x.shape)
        slices.append(
            Panel(f"z = {level}", rows, np.where((light > 0) | (rows >= 0), light, np.nan))
        )
    shown = sum((panel.rows >= 0).sum() for panel in views + slices)
    return Brain(hemispheres, views, slices) if shown > 2000 else None


def draw(
    figure: Any, brain: Brain, maps: dict[str, pd.DataFrame], limits: tuple[float, float]
) -> None:
    """Draw two rows for each map (`score`, `significant`), on one colour scale."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    scale = ScalarMappable(Normalize(*limits), COLOURS)
    *blocks, foot = figure.subfigures(len(maps) + 1, height_ratios=[*[6] * len(maps), 1])
    for block, (title, table) in zip(blocks, maps.items(), strict=True):
        block.suptitle(title, x=0.01, ha="left", fontweight="bold")
        colours = np.vstack([scale.to_rgba(table["score"].to_numpy())[:, :3], _BLANK])
        known = np.append(table["score"].notna(), False)
        marked = np.append(table["significant"], False)
        for row, panels in zip(
            block.subfigures(2, height_ratios=[5, 6]), (brain.views, brain.slices), strict=True
        ):
            for axes, panel in zip(row.subplots(1, len(panels)), panels, strict=True):
                light = panel.light[..., None]
                coloured = colours[panel.rows] * (light if panels is brain.views else 1)
                blank = light * (_BLANK if panels is brain.views else np.ones(3))
                pixels = np.where(known[panel.rows][..., None], coloured, blank)
                pixels[np.isnan(panel.light)] = 1
                _outline(pixels, np.where(marked[panel.rows], panel.rows, -1))
                axes.imshow((255 * pixels.clip(0, 1)).astype(np.uint8), interpolation="antialiased")
                axes.set_title(panel.title, fontsize=8, pad=1)
                axes.set_axis_off()
    bar = foot.colorbar(
        scale, cax=foot.subplots(1, 3, width_ratios=[1, 2, 1])[1], orientation="horizontal"
    )
    for axes in foot.axes[::2]:
        axes.set_axis_off()
    percent_axis(bar.ax.xaxis, "Balanced accuracy")


def for_viewer(
    brain: Brain, parcels: pd.DataFrame, maps: dict[str, pd.DataFrame], limits: tuple[float, float]
) -> dict[str, Any]:
    """Return what the page's script needs; arrays are little-endian 16-bit integers in base64."""
    from matplotlib import colormaps

    def packed(array: np.ndarray) -> str:
        return base64.b64encode(np.rint(array).astype("<i2").tobytes()).decode()

    return {
        "hemispheres": [
            {
                "points": packed(100 * own.points),
                "faces": packed(own.faces),
                "rows": packed(own.rows),
            }
            for own in brain.hemispheres
        ],
        "parcels": parcels[["parcel", "name"]].to_numpy().tolist(),
        "maps": [
            {
                "scores": own["score"].fillna(-1).round(4).tolist(),
                # JavaScript rounds halves otherwise, and would disagree with the tables.
                "texts": ["not scored" if pd.isna(x) else f"{x:.1%}" for x in own["score"]],
                "significant": own["significant"].tolist(),
            }
            for own in maps.values()
        ],
        "limits": limits,
        "colours": colormaps[COLOURS](np.linspace(0, 1, 64), bytes=True)[:, :3].tolist(),
    }


def _nilearn_data() -> Path:
    """Locate nilearn's files without importing it, which takes seconds."""
    spec = find_spec("nilearn")
    assert spec and spec.origin
    return Path(spec.origin).parent / "datasets" / "data"


@cache
def _mesh(name: str) -> tuple[np.ndarray, np.ndarray]:
    content = gzip.decompress((_nilearn_data() / "fsaverage5" / f"{name}.gii.gz").read_bytes())
    return nib.GiftiImage.from_bytes(content).agg_data()


def _view(hemisphere: Hemisphere, sign: int, title: str) -> Panel:
    """Look along the x axis from the side `sign`: paint faces far to near, each in its number."""
    points, faces, rows = hemisphere
    flat = np.column_stack([sign * points[:, 1], -points[:, 2]]) * _PIXELS_PER_MM
    flat -= flat.min(0) - 2
    corners = points[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = sign * normals[:, 0] / np.linalg.norm(normals, axis=1)
    canvas = Image.new("I", tuple(flat.max(0).astype(int) + 3), -1)
    pen = ImageDraw.Draw(canvas)
    order = np.argsort(sign * corners[:, :, 0].mean(1))
    order = order[facing[order] > 0]
    for face, outline in zip(
        order.tolist(), flat[faces[order]].reshape(-1, 6).tolist(), strict=True
    ):
        pen.polygon(outline, fill=face)
    drawn = np.asarray(canvas)
    pixel = np.moveaxis(np.indices(drawn.shape)[::-1], 0, -1)[:, :, None]
    nearest = np.square(flat[faces[drawn]] - pixel).sum(-1).argmin(-1)
    seen = np.where(drawn < 0, -1, rows[faces[drawn, nearest]])
    return Panel(title, seen, np.where(drawn < 0, np.nan, 0.7 + 0.3 * facing[drawn]))


def _outline(pixels: np.ndarray, rows: np.ndarray) -> None:
    """Edge each parcel in black, and line dark ones with white. No hue would suit every reader."""

    def near_edge(reach: int) -> np.ndarray:
        shifts = [np.roll(rows, step, axis) for step in (reach, -reach) for axis in (0, 1)]
        return (np.array(shifts) != rows).any(0)

    inside, dark = rows >= 0, pixels[..., 1] < 0.4
    pixels[near_edge(3) & inside & dark] = 1
    pixels[near_edge(1) | near_edge(2) & ~inside] = 0
