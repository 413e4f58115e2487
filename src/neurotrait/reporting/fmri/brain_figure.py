"""The figure of the parcels' scores on the cortical surface and in slices."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure

from neurotrait.errors import counted
from neurotrait.reporting.drawing import percent_axis
from neurotrait.reporting.fmri.brain import NO_PARCEL, Brain, Panel
from neurotrait.reporting.words import measure_title
from neurotrait.study.targets import Target

COLOURS = "viridis"
_UNSCORED_GREY = (0.82, 0.82, 0.82)
_NARROWEST_SCALE = 0.05
_BLACK = 0
_WHITE = 1
_DARK = 0.4
"""A colour with less green than this is too dark for a black outline alone."""


class ScoreMap(NamedTuple):
    """The result of one analysis, with a value for each row of the table of parcels."""

    title: str
    scores: pd.Series
    significant: pd.Series
    """Marks the parcels to outline."""
    confounded: pd.Series
    """Marks those that a nuisance variable could account for. They get no colour."""

    @property
    def scores_to_colour(self) -> pd.Series:
        """The scores, with NaN for the confounded parcels."""
        return self.scores.mask(self.confounded)


class Limits(NamedTuple):
    """The scores at the two ends of the colour scale."""

    lowest: float
    highest: float


def shared_limits(maps: list[ScoreMap], chance: float) -> Limits:
    """Choose one scale for all maps. It spans at least from chance to a little above it."""
    scores = pd.concat([score_map.scores_to_colour for score_map in maps])
    lowest = min(chance, float(scores.min()))
    highest = max(chance + _NARROWEST_SCALE, float(scores.max()))
    return Limits(lowest, highest)


def draw_map(
    figure: Figure, brain: Brain, score_map: ScoreMap, limits: Limits, target: Target
) -> None:
    """Draw a row of views of the surface, a row of slices, and the colour scale."""
    scale = ScalarMappable(Normalize(limits.lowest, limits.highest), COLOURS)
    body, foot = figure.subfigures(2, height_ratios=[6, 1], squeeze=False).ravel()
    title = score_map.title
    if score_map.confounded.any():
        title += f" ({counted(score_map.confounded.sum(), 'confounded parcel')} in grey)"
    body.suptitle(title, x=0.01, ha="left", fontweight="bold")
    upper, lower = body.subfigures(2, height_ratios=[5, 6])
    _draw_panels(upper, brain.views, score_map, scale, is_surface=True)
    _draw_panels(lower, brain.slices, score_map, scale, is_surface=False)
    _draw_scale(foot, scale, measure_title(target))


def outline_parcels(pixels: np.ndarray, rows: np.ndarray) -> None:
    """Edge each parcel in black, and line dark ones with white. No hue would suit every reader.

    This changes `pixels` (height, width, 3). `rows` (height, width) has each pixel's parcel.
    """

    def near_edge(reach: int) -> np.ndarray:
        """Mark the pixels that have another parcel `reach` pixels above, below or beside them."""
        marked = np.zeros(rows.shape, bool)
        for axis in (0, 1):
            marked |= np.roll(rows, reach, axis) != rows
            marked |= np.roll(rows, -reach, axis) != rows
        return marked

    inside = rows != NO_PARCEL
    is_dark = pixels[..., 1] < _DARK
    pixels[near_edge(3) & inside & is_dark] = _WHITE
    pixels[near_edge(1) | (near_edge(2) & ~inside)] = _BLACK


def _draw_panels(
    row: SubFigure,
    panels: list[Panel],
    score_map: ScoreMap,
    scale: ScalarMappable,
    *,
    is_surface: bool,
) -> None:
    for axes, panel in zip(row.subplots(1, len(panels)), panels, strict=True):
        pixels = _coloured(panel, score_map, scale, is_surface=is_surface)
        axes.imshow((255 * pixels.clip(0, 1)).astype(np.uint8), interpolation="antialiased")
        axes.set_title(panel.title, fontsize=8, pad=1)
        axes.set_axis_off()


def _coloured(
    panel: Panel, score_map: ScoreMap, scale: ScalarMappable, *, is_surface: bool
) -> np.ndarray:
    """Return a panel's pixels (height, width, 3), as red, green and blue from 0 to 1."""
    in_parcel = panel.rows != NO_PARCEL
    is_scored = in_parcel & score_map.scores_to_colour.notna().to_numpy()[panel.rows]
    is_significant = in_parcel & score_map.significant.to_numpy()[panel.rows]

    parcel_colours = scale.to_rgba(score_map.scores.to_numpy())[:, :3]
    scored = parcel_colours[panel.rows]
    light = panel.light[..., None]
    if is_surface:  # shading shows its shape
        pixels = np.where(is_scored[..., None], scored * light, light * _UNSCORED_GREY)
    else:  # the anatomy shows where there is no score
        pixels = np.where(is_scored[..., None], scored, light)
    pixels[np.isnan(panel.light)] = _WHITE
    outline_parcels(pixels, np.where(is_significant, panel.rows, NO_PARCEL))
    return pixels


def _draw_scale(foot: SubFigure, scale: ScalarMappable, label: str) -> None:
    left_margin, middle, right_margin = foot.subplots(1, 3, width_ratios=[1, 2, 1])
    foot.colorbar(scale, cax=middle, orientation="horizontal")
    left_margin.set_axis_off()
    right_margin.set_axis_off()
    percent_axis(middle.xaxis, label)
