"""The figure of what an EEG network responds to: its gradients, as maps of the head."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.eeg.summary import EegSummary
from neurotrait.errors import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage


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


def draw_head_maps(figure: Figure, gradients: pd.DataFrame, summary: EegSummary) -> None:
    """Draw a row of heads for each subgroup, with a column for each band, on one colour scale."""
    bands = summary.bands
    subgroups = gradients.groupby(["by", "level"], sort=False)
    grid = figure.subplots(len(subgroups), len(bands), squeeze=False)
    limit = max(gradients["gradient"].abs().max(), 1e-12)
    for panels, ((_, level), rows) in zip(grid, subgroups, strict=True):
        panels[0].set_ylabel(shorten(level, 26).replace(" minus ", " minus\n"))
        for axes, band in zip(panels, bands, strict=True):
            image = _draw_head(axes, rows[rows["band"] == band], limit)
    for axes, (band, (low, high)) in zip(grid[0], bands.items(), strict=True):
        axes.set_title(f"{band}, {low:g}-{high:g} Hz", fontsize=10)
    negative = shorten(summary.negative, 20)
    positive = shorten(summary.positive, 20)
    label = f"← {negative}      log-odds per unit of amplitude      {positive} →"
    figure.colorbar(image, ax=grid, location="bottom", shrink=0.6, aspect=40, label=label)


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
        cmap="RdBu_r",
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
