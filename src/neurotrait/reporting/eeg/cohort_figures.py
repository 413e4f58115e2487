"""The figures of an EEG cohort's quality."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurotrait.reporting.drawing import BLUE, ORANGE, legend_above, percent_axis, whole_number_axis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HIGHEST_STORED_HZ = 50
_MOST_UNUSUAL_SPECTRA = 30


def draw_amounts(figure: Figure, recordings: pd.DataFrame) -> None:
    """Draw histograms of the recordings' lengths and, if ASR ran, of how much it changed."""
    seconds = recordings["seconds"]
    repaired = recordings["repaired"].dropna()
    if len(repaired):
        lengths, repairs = figure.subplots(1, 2)
        repairs.hist(repaired, bins=25, range=(0, max(0.1, repaired.max())), color=BLUE)
        percent_axis(repairs.xaxis, "Share of samples that ASR changed")
    else:
        lengths = figure.subplots()
    lengths.hist(seconds, bins=25, range=(0, 1.02 * seconds.max()), color=BLUE)
    lengths.set_xlabel("Seconds kept")
    for axes in figure.axes:
        whole_number_axis(axes.yaxis, "Recordings")


def draw_spectra(
    figure: Figure, log_spectra: np.ndarray, recordings: pd.DataFrame, band: list[float] | None
) -> None:
    """Draw the median and spread of the spectra (recordings, frequencies), and unusual ones.

    `band` is what the cohort was filtered to, in hertz. Nothing outside it is drawn.
    """
    lowest, highest = band if band else (0, _HIGHEST_STORED_HZ)
    stored_hertz = np.linspace(0, _HIGHEST_STORED_HZ, log_spectra.shape[1])
    in_band = (stored_hertz > 0) & (stored_hertz >= lowest) & (stored_hertz <= highest)
    hertz = stored_hertz[in_band]
    decibels = 10 * log_spectra[:, in_band]

    axes = figure.subplots()
    low, median, high = np.percentile(decibels, [5, 50, 95], axis=0)
    axes.fill_between(
        hertz, low, high, color=BLUE, alpha=0.2, linewidth=0, label="90% of recordings"
    )
    axes.plot(hertz, median, color=BLUE, linewidth=2, label="median")
    is_unusual = recordings["outlier"].str.contains("spectrum|white noise", na=False)
    unusual = decibels[is_unusual][:_MOST_UNUSUAL_SPECTRA]
    lines = axes.plot(hertz, unusual.T, color=ORANGE, linewidth=0.7)
    if lines:
        lines[0].set_label("flagged")  # one entry in the legend stands for them all
    axes.set(xlabel="Frequency (Hz)", ylabel="Power after z-scoring (dB)", xlim=(0, highest))
    legend_above(figure, columns=3)
