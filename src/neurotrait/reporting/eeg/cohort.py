"""The words and figures of an EEG cohort's quality page."""

from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting.drawing import BLUE, ORANGE, percent_axis, picture, whole_numbers
from neurotrait.storage.folders import Cohort

TEMPLATE = "eeg_cohort.html"
_FAULTS = {"marked_channels": "marked bad", "flat_channels": "flat", "noisy_channels": "noisy"}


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
    band = cohort.summary.get("band")
    outliers = recordings.dropna(subset="outlier")
    return {
        "recordings": recordings,
        "outliers": outliers.assign(
            channels=[_bad_channels(row) for _, row in outliers.iterrows()]
        ),
        "channel_counts": _channel_counts(recordings, cohort.summary["channels"]),
        "disagreements": cohort.table("disagreements"),
        "counts": counts,
        "amounts": picture(_amounts, recordings, size=(9, 3)),
        "spectra": picture(_spectra, cohort.array("log_spectra"), recordings, band, size=(9, 3.4)),
    }


def _bad_channels(recording: pd.Series) -> str:
    found = {name: recording.get(column) for column, name in _FAULTS.items()}
    return "; ".join(f"{name}: {names}" for name, names in found.items() if pd.notna(names))


def _channel_counts(recordings: pd.DataFrame, channels: list[str]) -> pd.DataFrame:
    """Count, for each electrode that has any, the recordings with each finding."""
    findings = _FAULTS | {"stored_reference": "the reference"}
    counts = pd.DataFrame(0, index=channels, columns=list(findings.values()))
    for column, name in findings.items():
        if column in recordings:  # older cohorts have only flat channels
            for electrode in " ".join(recordings[column].dropna()).split():
                counts.loc[electrode, name] += 1
    return counts[counts.any(axis=1)]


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


def _spectra(
    figure: Any, spectra: np.ndarray, recordings: pd.DataFrame, band: list[float] | None
) -> None:
    axes, hertz = figure.subplots(), np.linspace(0, 50, spectra.shape[1])
    lowest, highest = band or (0, 50)
    shown = (hertz > 0) & (hertz >= lowest) & (hertz <= highest)
    hertz, decibels = hertz[shown], 10 * spectra[:, shown]
    low, median, high = np.percentile(decibels, [5, 50, 95], axis=0)
    axes.fill_between(
        hertz, low, high, color=BLUE, alpha=0.2, linewidth=0, label="90% of recordings"
    )
    axes.plot(hertz, median, color=BLUE, linewidth=2, label="median")
    odd = decibels[recordings["outlier"].str.contains("spectrum", na=False)][:30]
    for line in axes.plot(hertz, odd.T, color=ORANGE, linewidth=0.7)[:1]:
        line.set_label("unusual")
    axes.set(xlabel="Frequency (Hz)", ylabel="Power after z-scoring (dB)", xlim=(0, highest))
    figure.legend(loc="outside upper center", ncols=3)
