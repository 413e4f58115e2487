"""What is measured of each recording, and the table `recordings.tsv` that shows it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.eeg.preparing.band import ROLL_OFF_HZ
from neurotrait.eeg.preparing.clean import RATE
from neurotrait.stats.outliers import FAR, flags, robust_z

_COMPARED_HZ = (1, 45)
"""Spectra are compared within these frequencies at most."""
_FEWEST_COMPARED = 10
"""Among fewer recordings, no spectrum is called unusual."""
_WHITE_NOISE_DB = 0.15
"""A spectrum's mean over its geometric mean. White noise gives 0.05 or less, and EEG that is full
of muscle activity still 0.4."""
_WIDE_BAND_HZ = (4, 25)
"""Within a band that does not span this much, real EEG can be flat too."""
_WILD_AMPLITUDE = 5
"""As a multiple of the median channel's. Clean clinical recordings reach 3.6."""


@dataclass(frozen=True)
class Interpolation:
    """A recording's bad channels. Each text names electrodes with spaces between, or is None."""

    n_interpolated: int
    marked_channels: str | None
    flat_channels: str | None
    noisy_channels: str | None
    stored_reference: str | None
    """Flat because the others were measured against it, and so not interpolated."""


@dataclass(frozen=True)
class NoInterpolation:
    """The flat channels that a recipe without interpolation left in."""

    flat_channels: str | None


@dataclass(frozen=True)
class AsrMeasures:
    """What artifact subspace reconstruction found and did."""

    repaired: float
    """The share of samples that it changed."""
    rank: int
    """The number of dimensions that the channels span."""
    clean_seconds: float
    """How much signal it was calibrated on."""


@dataclass(frozen=True)
class Measures:
    """What preparing one recording tells about it."""

    seconds: float
    """The length of the stored signal."""
    source_rate: float
    """The slowest channel's sampling rate in the file, in Hz."""
    mains_power: float | None
    """The peak at 50 or 60 Hz before filtering, in dB. None if the rate is too low to hold it."""
    amplitude: float
    """The median scalp channel's standard deviation in its median second, in microvolts."""
    starts: list[int]
    """The first sample of each window in the stored signal."""
    origin: str
    """A fingerprint by which a copy of the recording is known in another cohort."""
    channels: Interpolation | NoInterpolation
    asr: AsrMeasures | None

    def as_record(self) -> dict[str, Any]:
        """Return the flat record that is stored. A step that was skipped adds no keys."""
        record = asdict(self)
        channels = record.pop("channels")
        asr = record.pop("asr") or {}
        return record | channels | asr


def measures_table(records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return a row for each stored record of `Measures`. Skipped steps leave empty columns."""
    columns = [
        "seconds",
        "source_rate",
        "mains_power",
        "amplitude",
        *(field.name for field in fields(Interpolation)),
        *(field.name for field in fields(AsrMeasures)),
        "origin",
    ]
    table = pd.DataFrame(records).reindex(columns=columns)
    table["windows"] = [len(record["starts"]) for record in records]
    return table


def spectrum_distances(log_spectra: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    """Return the RMS distance of each spectrum from the median spectrum, within `band`.

    `log_spectra` is (recordings, frequencies), from 0 Hz to half of `RATE`.
    """
    in_band = _between(log_spectra, max(band[0], _COMPARED_HZ[0]), min(band[1], _COMPARED_HZ[1]))
    return np.sqrt(np.square(in_band - np.median(in_band, axis=0)).mean(axis=1))


def is_white_noise(log_spectra: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    """Mark the spectra that are flat over the part of `band` that the filters leave untouched."""
    low, high = band
    if low > _WIDE_BAND_HZ[0] or high < _WIDE_BAND_HZ[1]:
        return np.zeros(len(log_spectra), bool)
    untouched = _between(log_spectra, 2 * max(low, 1), min(high, _COMPARED_HZ[1]) - ROLL_OFF_HZ)
    decibels = 10 * (np.log10((10**untouched).mean(axis=1)) - untouched.mean(axis=1))
    return decibels < _WHITE_NOISE_DB


def _between(log_spectra: np.ndarray, low: float, high: float) -> np.ndarray:
    hertz = np.linspace(0, RATE / 2, log_spectra.shape[1])
    return log_spectra[:, (hertz >= low) & (hertz < high)]


def is_wild(variances: pd.DataFrame) -> pd.DataFrame:
    """Mark the channels that dwarf the others, in (recordings, electrodes) before z-scoring."""
    return variances.gt(_WILD_AMPLITUDE**2 * variances.median(axis=1), axis=0)


def outlier_reasons(
    recordings: pd.DataFrame, white_noise: np.ndarray, wild: pd.DataFrame, *, interpolated: bool
) -> pd.Series:
    """Return, for each row of the table of recordings, any reasons to look at it.

    `white_noise` and `wild` are what `is_white_noise` and `is_wild` found.
    """
    is_distant = robust_z(np.log(recordings["spectrum_distance"] + 1e-3)) > FAR
    reasons = {
        "white noise": pd.Series(white_noise, recordings.index),
        **{f"wild electrode ({name})": wild[name] for name in wild},
        "unusual spectrum": is_distant & (len(recordings) >= _FEWEST_COMPARED),
        "over half repaired": recordings["repaired"] > 0.5,
    }
    if interpolated:
        reasons["interpolated channel"] = recordings["n_interpolated"] > 0
    else:
        reasons["flat channel"] = recordings["flat_channels"].notna()
    return flags(reasons)
