"""The figures of an EEG network's gradients: by frequency, and by band as maps of the head."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.eeg.summary import EegSummary
from neurotrait.reporting.drawing import GREY
from neurotrait.reporting.labels import short_labels, subgroup_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

_COLOURS = "RdBu_r"
_PALE = 0.3
_WIDEST_ROW_LABEL = 26


class _Place(NamedTuple):
    """Where an electrode lies on the head, seen from above."""

    angle: float
    """Degrees clockwise from the nose."""
    radius: float
    """Distance from the vertex, where that of the ears is 1."""


# The 10-20 system.
_PLACES = {
    "Fp1": _Place(-18, 0.8),
    "Fp2": _Place(18, 0.8),
    "F7": _Place(-54, 0.8),
    "F3": _Place(-39, 0.51),
    "Fz": _Place(0, 0.4),
    "F4": _Place(39, 0.51),
    "F8": _Place(54, 0.8),
    "A1": _Place(-90, 0.99),
    "T7": _Place(-90, 0.8),
    "C3": _Place(-90, 0.4),
    "Cz": _Place(0, 0),
    "C4": _Place(90, 0.4),
    "T8": _Place(90, 0.8),
    "A2": _Place(90, 0.99),
    "P7": _Place(-126, 0.8),
    "P3": _Place(-141, 0.51),
    "Pz": _Place(180, 0.4),
    "P4": _Place(141, 0.51),
    "P8": _Place(126, 0.8),
    "O1": _Place(-162, 0.8),
    "O2": _Place(162, 0.8),
}


def draw_head_maps(
    figure: Figure, gradients: pd.DataFrame, needed: Collection[str], summary: EegSummary
) -> None:
    """Draw a row of heads for each subgroup, with a column for each band.

    Each band has its own colour scale, as one scale would favour the narrow bands and those with
    most power. Only the `needed` bands are drawn in full colour.
    """
    subgroups = gradients.groupby(["by", "level"], sort=False)
    grid = figure.subplots(len(subgroups), len(summary.bands), squeeze=False)
    for panels, (band, (low, high)) in zip(grid.T, summary.bands.items(), strict=True):
        limit = _colour_limit(gradients[gradients["band"] == band])
        for axes, (_, rows) in zip(panels, subgroups, strict=True):
            image = _draw_head(axes, rows[rows["band"] == band], limit)
            image.set_alpha(1 if band in needed else _PALE)
        weight = "bold" if band in needed else "normal"
        panels[0].set_title(f"{band}, {low:g}-{high:g} Hz", fontsize=10, fontweight=weight)
        scale = panels[-1].inset_axes((0.18, -0.08, 0.64, 0.05))
        figure.colorbar(image, cax=scale, orientation="horizontal")
        scale.set_xticks([-limit, limit], [f"{-limit:.2g}", f"{limit:+.2g}"], fontsize=8)
    if len(subgroups) > 1:
        for axes, label in zip(grid[:, 0], _row_labels(gradients), strict=True):
            axes.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=9)
    figure.supxlabel(_scale_label(summary), fontsize=10)


def draw_frequencies(figure: Figure, gradients: pd.DataFrame, summary: EegSummary) -> None:
    """Draw the gradient in a row for each electrode and a column for each frequency."""
    table = gradients.pivot(index="channel", columns="frequency", values="gradient")
    table = table.loc[[channel for channel in _PLACES if channel in table.index]]
    limit = _colour_limit(gradients)
    axes = figure.subplots()
    rows = range(len(table))
    image = axes.pcolormesh(
        table.columns, rows, table, cmap=_COLOURS, vmin=-limit, vmax=limit, rasterized=True
    )
    axes.set_yticks(rows, table.index, fontsize=8)
    axes.invert_yaxis()
    axes.set_xlabel("Frequency (Hz)")
    for edge in np.unique(list(summary.bands.values())):
        axes.axvline(edge, color=GREY, linewidth=0.6)
    middles = [np.mean(edges) for edges in summary.bands.values()]
    band_names = axes.secondary_xaxis("top")
    band_names.set_xticks(middles, list(summary.bands))
    band_names.tick_params(length=0)
    figure.colorbar(image, location="bottom", shrink=0.6, aspect=40, label=_scale_label(summary))


def _colour_limit(gradients: pd.DataFrame) -> float:
    return max(gradients["gradient"].abs().max(), 1e-12)


def _scale_label(summary: EegSummary) -> str:
    negative, positive = short_labels([summary.negative, summary.positive], 24)
    return f"← {negative}      log-odds per unit of amplitude      {positive} →"


def _row_labels(gradients: pd.DataFrame) -> list[str]:
    """Name each row of maps. That of a difference names the two rows above it."""
    rows = gradients.drop_duplicates(["by", "level"])
    labels = subgroup_labels(rows, _WIDEST_ROW_LABEL)
    levels = list(rows["level"])
    for row in range(2, len(rows)):
        if levels[row] == f"{levels[row - 2]} minus {levels[row - 1]}":
            first, second = short_labels(levels[row - 2 : row], _WIDEST_ROW_LABEL)
            labels[row] = f"{first}\nminus\n{second}"
    return ["everyone", *labels[1:]]


def _draw_head(axes: Axes, gradients: pd.DataFrame, limit: float) -> AxesImage:
    """Draw one gradient for each channel, on a scale from `-limit` to `limit`."""
    from mne.viz import plot_topomap

    positions = np.array([_position(channel) for channel in gradients["channel"]])
    image, _ = plot_topomap(
        gradients["gradient"].to_numpy(),
        positions / 10,  # MNE takes metres, and this head has a radius of 0.1
        axes=axes,
        sphere=0.1,
        vlim=(-limit, limit),
        cmap=_COLOURS,
        contours=0,
        res=48,
        show=False,
    )
    return image


def _position(channel: str) -> tuple[float, float]:
    """Return how far an electrode lies to the right of the vertex, and in front of it."""
    place = _PLACES[channel]
    angle = np.radians(place.angle)
    return place.radius * np.sin(angle), place.radius * np.cos(angle)
