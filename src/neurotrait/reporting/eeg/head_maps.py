"""The section of an EEG study's page on what the network relies on."""

from typing import Any, NamedTuple

import pandas as pd

from neurotrait.eeg.summary import EegSummary
from neurotrait.reporting.checks.subgroups import table_to_show
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.eeg.gradient_figures import draw_frequencies, draw_head_maps
from neurotrait.storage.folders import Study
from neurotrait.study.summary import Verdict

_MOST_ROWS_OF_MAPS = 25
_MOST_ELECTRODES = 5
_STRONG_SHARE = 0.6
"""An electrode counts among the strongest if its gradient is this share of the largest."""
_MAINS_HZ = 50


class NeededBand(NamedTuple):
    """A band that the page may name, and where in it the gradient is largest."""

    name: str
    low_hz: float
    high_hz: float
    loss: float
    peak_hz: int
    electrodes: list[str]
    """The strongest at that frequency, or none if too many are strong to single any out."""
    favours: str
    """The class that more amplitude at those electrodes speaks for."""

    @property
    def peaks_at_mains(self) -> bool:
        """Whether the network may be reading mains hum."""
        return self.peak_hz == _MAINS_HZ


def was_detected(summary: EegSummary) -> bool:
    """Whether the study found the trait, without which its maps mean nothing."""
    return summary.verdict == Verdict.DETECTED


def content(study: Study, summary: EegSummary) -> dict[str, Any]:
    """Return the variables of eeg/head_maps.html."""
    needed = needed_bands(study, summary)
    gradients = table_to_show(study, "gradients")
    row_of_maps = gradients.groupby(["by", "level"], sort=False).ngroup()
    n_rows = min(row_of_maps.nunique(), _MOST_ROWS_OF_MAPS)
    variables = {
        "maps_are_of_a_finding": was_detected(summary),
        "needed_bands": needed,
        "n_maps_left_out": row_of_maps.nunique() - n_rows,
        "head_maps_figure": picture(
            draw_head_maps,
            gradients[row_of_maps < n_rows],
            [band.name for band in needed],
            summary,
            size=(9, 1.2 + 1.45 * n_rows),
        ),
    }
    if study.has("band_removal.tsv"):
        variables["band_removal"] = study.table("band_removal")
        variables["gradients_by_frequency_figure"] = picture(
            draw_frequencies, study.table("gradients_by_frequency"), summary, size=(9, 4.4)
        )
    return variables


def needed_bands(study: Study, summary: EegSummary) -> list[NeededBand]:
    """Describe the bands whose removal costs accuracy, the costliest first, given a detection."""
    if not (was_detected(summary) and study.has("band_removal.tsv")):
        return []
    removal = study.table("band_removal").sort_values("loss", ascending=False)
    table = study.table("gradients_by_frequency")
    by_frequency = table.pivot(index="frequency", columns="channel", values="gradient")
    bands = []
    for row in removal[removal["is_needed"]].itertuples():
        in_band = by_frequency.loc[round(row.low_hz) : round(row.high_hz)]
        peak_hz = int((in_band**2).sum(axis=1).idxmax())
        gradients = in_band.loc[peak_hz]
        largest = gradients[gradients.abs().idxmax()]
        bands.append(
            NeededBand(
                name=row.band,
                low_hz=row.low_hz,
                high_hz=row.high_hz,
                loss=row.loss,
                peak_hz=peak_hz,
                electrodes=_strongest_electrodes(gradients / largest),
                favours=summary.positive if largest > 0 else summary.negative,
            )
        )
    return bands


def _strongest_electrodes(shares_of_largest: pd.Series) -> list[str]:
    strong = shares_of_largest[shares_of_largest >= _STRONG_SHARE].sort_values(ascending=False)
    return list(strong.index) if len(strong) <= _MOST_ELECTRODES else []
