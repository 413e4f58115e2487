"""The words and figures of an EEG cohort's quality page."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.core.errors import counted
from neurotrait.core.stored import Cohort
from neurotrait.reporting.drawing import BLUE, ORANGE, percent_axis, picture, whole_numbers

TEMPLATE = "eeg_cohort.html"


def answer(cohort: Cohort) -> tuple[str, str]:
    summary, flagged = cohort.summary, int(cohort.table("recordings")["outlier"].count())
    return (
        f"EEG from {len(summary['channels'])} electrodes is ready for "
        f"{counted(summary['n_participants'], 'person')}.",
        f"Kept: {counted(summary['n_recordings'], 'recording')}, {flagged:,} of them worth a look. "
        f"Left out: {summary['n_excluded']:,} (people or files).",
    )


def content(cohort: Cohort) -> dict[str, Any]:
    recordings, people = cohort.table("recordings"), cohort.participants
    columns = [
        name for name in people if name.casefold() in ("split", "pathology", "sex", "gender")
    ]
    counts = people[columns].fillna("n/a").value_counts().sort_index() if columns else None
    return {
        "recordings": recordings,
        "outliers": recordings.dropna(subset="outlier"),
        "disagreements": cohort.table("disagreements"),
        "counts": counts,
        "amounts": picture(_amounts, recordings, size=(9, 3)),
        "spectra": picture(_spectra, cohort.array("log_spectra"), recordings, size=(9, 3.4)),
    }


def _amounts(figure: Any, recordings: pd.DataFrame) -> None:
    repaired = recordings["repaired"].dropna()
    panels = figure.subplots(1, 2 if len(repaired) else 1, squeeze=False)[0]
    panels[0].hist(
        recordings["seconds"], 25, range=(0, 1.02 * recordings["seconds"].max()), color=BLUE
    )
    panels[0].set_xlabel("Seconds kept")
    if len(repaired):
        panels[1].hist(repaired, 25, range=(0, max(0.1, repaired.max())), color=BLUE)
        percent_axis(panels[1].xaxis, "Share of samples that ASR changed")
    for axes in panels:
        whole_numbers(axes.yaxis, "Recordings")


def _spectra(figure: Any, spectra: np.ndarray, recordings: pd.DataFrame) -> None:
    axes, hertz = figure.subplots(), np.linspace(0, 50, spectra.shape[1])[1:]
    decibels = 10 * spectra[:, 1:]
    low, median, high = np.percentile(decibels, [5, 50, 95], axis=0)
    axes.fill_between(
        hertz, low, high, color=BLUE, alpha=0.2, linewidth=0, label="90% of recordings"
    )
    axes.plot(hertz, median, color=BLUE, linewidth=2, label="median")
    odd = decibels[recordings["outlier"].str.contains("spectrum", na=False)][:30]
    for line in axes.plot(hertz, odd.T, color=ORANGE, linewidth=0.7)[:1]:
        line.set_label("unusual")
    axes.set(xlabel="Frequency (Hz)", ylabel="Power after z-scoring (dB)", xlim=(0, 50))
    figure.legend(loc="outside upper center", ncols=3)
