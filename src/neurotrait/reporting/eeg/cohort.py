"""The page that shows an EEG cohort's quality."""

from typing import Any

import pandas as pd

from neurotrait.errors import counted
from neurotrait.reporting import cohort_tables
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.eeg import cohort_figures as figures
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Folder

# The columns of recordings.tsv that list channels, and what the page calls those channels.
_FAULTS = {"marked_channels": "marked bad", "flat_channels": "flat", "noisy_channels": "noisy"}
_FINDINGS = _FAULTS | {"stored_reference": "the reference"}
_COLUMNS_TO_COUNT_BY = ("split", "pathology", "sex", "gender")
_MEASURES_BY_SITE = ["source_rate", "seconds", "amplitude", "mains_power", "repaired"]


def answer(cohort: Folder) -> Answer:
    """Say how many people and recordings are ready, flagged, and left out."""
    summary = cohort.summary
    flags = cohort.table("recordings")["outlier"]
    return Answer(
        f"EEG from {len(summary['channels'])} electrodes is ready for "
        f"{counted(summary['n_participants'], 'person')}.",
        f"The cohort holds {counted(summary['n_recordings'], 'recording')}. "
        + cohort_tables.losses_and_flags(cohort, flags, "recording"),
    )


def content(cohort: Folder) -> dict[str, Any]:
    """Return the variables of eeg/cohort.html."""
    recordings = cohort.table("recordings")
    outliers = recordings.dropna(subset="outlier")
    bad_channels = [_describe_bad_channels(recording) for _, recording in outliers.iterrows()]
    log_spectra = cohort.array("log_spectra")
    band = cohort.summary["band"]
    return {
        "recordings": recordings,
        "outliers": outliers.assign(bad_channels=bad_channels),
        "channel_counts": _count_findings(recordings, cohort.summary["channels"]),
        "sites": _by_site(cohort.people, recordings),
        **cohort_tables.exclusions(cohort),
        "disagreements": cohort.table("disagreements"),
        "recording_counts": _count_recordings(cohort.participants),
        "amounts_figure": picture(figures.draw_amounts, recordings, size=(9, 3)),
        "spectra_figure": picture(
            figures.draw_spectra, log_spectra, recordings, band, size=(9, 3.4)
        ),
    }


def _by_site(people: pd.DataFrame, recordings: pd.DataFrame) -> pd.DataFrame | None:
    return cohort_tables.by_site(
        people,
        recordings.reindex(columns=["outlier", *_MEASURES_BY_SITE]),
        n=("outlier", "size"),
        n_flagged=("outlier", "count"),
        **{name: (name, "median") for name in _MEASURES_BY_SITE},
    )


def _describe_bad_channels(recording: pd.Series) -> str:
    """List a recording's bad channels by fault, as in 'flat: Cz; noisy: T7 T8'."""
    phrases = []
    for column, fault in _FAULTS.items():
        channels = recording[column]
        if pd.notna(channels):
            phrases.append(f"{fault}: {channels}")
    return "; ".join(phrases)


def _count_findings(recordings: pd.DataFrame, channels: list[str]) -> pd.DataFrame:
    """Count, for each electrode that has any, the recordings with each finding."""
    counts = pd.DataFrame(0, index=channels, columns=list(_FINDINGS.values()))
    for column, finding in _FINDINGS.items():
        for electrode in " ".join(recordings[column].dropna()).split():
            counts.loc[electrode, finding] += 1
    return counts[counts.any(axis=1)]


def _count_recordings(participants: pd.DataFrame) -> pd.Series | None:
    """Count the recordings by split, pathology and sex. Return None if the table has none."""
    columns = [name for name in participants if name.casefold() in _COLUMNS_TO_COUNT_BY]
    if not columns:
        return None
    return participants[columns].fillna("n/a").value_counts().sort_index()
