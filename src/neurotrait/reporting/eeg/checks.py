"""Figures that look behind an EEG study's score: head maps and subgroups."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import shorten
from neurotrait.reporting.drawing import BLUE, ORANGE, percent_axis, whole_numbers

# The 10-20 system seen from above: degrees from the nose, and distance from the vertex (ears: 1).
_RIGHT = {"Fp": (18, 0.8), "F8": (54, 0.8), "T8": (90, 0.8), "P8": (126, 0.8), "O": (162, 0.8)}
_RIGHT |= {"F4": (39, 0.51), "C4": (90, 0.4), "P4": (141, 0.51), "A": (90, 0.99)}
_MIDLINE = {"Fz": (0, 0.4), "Cz": (0, 0), "Pz": (180, 0.4)}


def _position(name: str) -> tuple[float, float]:
    if name in _MIDLINE:
        side, (angle, radius) = 1, _MIDLINE[name]
    else:
        number = int(name[-1])
        side = -1 if number % 2 else 1
        angle, radius = _RIGHT[name[:-1] + ("" if number <= 2 else str(number + number % 2))]
    return side * radius * np.sin(np.radians(angle)), radius * np.cos(np.radians(angle))


def head_maps(figure: Any, gradients: pd.DataFrame, summary: dict[str, Any]) -> None:
    from mne.viz import plot_topomap

    bands = summary["bands"]
    groups = gradients.groupby(["by", "level"], sort=False)
    grid = figure.subplots(len(groups), len(bands), squeeze=False)
    limit = max(gradients["gradient"].abs().max(), 1e-12)
    for row, ((_, level), table) in zip(grid, groups, strict=True):
        row[0].set_ylabel(shorten(level, 26).replace(" minus ", " minus\n"))
        for axes, band in zip(row, bands, strict=True):
            own = table[table["band"] == band]
            places = np.array([_position(name) for name in own["channel"]]) / 10
            image, _ = plot_topomap(
                own["gradient"].to_numpy(),
                places,
                axes=axes,
                sphere=0.1,
                vlim=(-limit, limit),
                cmap="RdBu_r",
                contours=0,
                res=48,
                show=False,
            )
    for axes, (band, (low, high)) in zip(grid[0], bands.items(), strict=True):
        axes.set_title(f"{band}, {low:g}-{high:g} Hz", fontsize=10)
    towards = [shorten(summary[side], 20) for side in ("negative", "positive")]
    label = f"← {towards[0]}      log-odds per unit of amplitude      {towards[1]} →"
    figure.colorbar(image, ax=grid, location="bottom", shrink=0.6, aspect=40, label=label)


def subgroups(figure: Any, cells: pd.DataFrame, summary: dict[str, Any]) -> None:
    sizes, scores = figure.subplots(1, 2)
    names = (cells["by"] + ":\n" + cells["level"]).map(lambda text: shorten(text, 24))
    places, labels = pd.factorize(names)
    for shift, side, colour, hatch in (
        (-0.2, "positive", BLUE, ""),
        (0.2, "negative", ORANGE, "//"),
    ):
        own = (cells["class"] == summary[side]).to_numpy()
        look = {"width": 0.38, "color": colour, "hatch": hatch, "edgecolor": "white"}
        sizes.bar(
            places[own] + shift, cells["n_in_sample"][own], label=shorten(summary[side], 30), **look
        )
        errors = cells["standard_error"][own].fillna(0)
        scores.bar(places[own] + shift, cells["accuracy"][own], yerr=errors, capsize=3, **look)
    for axes in (sizes, scores):
        axes.set_xticks(range(len(labels)), labels)
    whole_numbers(sizes.yaxis, "People in the sample")
    percent_axis(scores.yaxis, "InMemory-out people classified rightly")
    figure.legend(loc="outside upper center", ncols=2)
