"""The options of `eeg prepare`. `--help` imports this module, so it stays light."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neurotrait.cohorts.options import PrepareOptions
from neurotrait.errors import InputError, check_range
from neurotrait.options import Recordings

DEFAULT_CROP = (60.0, 1200.0)
DEFAULT_WINDOW = 60.0

_LATEST_SECOND = 1_000_000
_LOWEST_EDGE_HZ = 0.1
# The roll-off then ends at 49 Hz, clear of mains that runs a little slow.
_HIGHEST_EDGE_HZ = 47
_NARROWEST_BAND_HZ = 4


@dataclass(frozen=True, kw_only=True)
class EegPrepareOptions(PrepareOptions):
    """The arguments of `neurotrait.eeg.prepare`, which describes each of them.

    `crop`, `window`, `channels`, `band` and `asr_cutoff` are None where the user left them open.
    They then come from the folder `like`, or else from the defaults and the recordings.
    """

    input: Recordings
    like: Path | None
    crop: tuple[float, float] | None
    window: float | None
    channels: Literal[19, 21] | None
    band: tuple[float, float] | None
    asr_cutoff: float | None
    no_asr: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.asr_cutoff is not None and not self.no_asr:
            check_asr_cutoff(self.asr_cutoff)
        if self.window is not None:
            check_window(self.window)
        if self.like is None:  # otherwise the crop or the window may come from that folder
            check_crop(self.crop or DEFAULT_CROP, self.window or DEFAULT_WINDOW)
        if self.band is not None:
            check_band(self.band)

    @property
    def may_narrow_band(self) -> bool:
        """Whether the band may end lower, if no recording is sampled fast enough to fill it."""
        return self.band is None and self.like is None


def check_asr_cutoff(cutoff: float) -> None:
    """Refuse a cutoff, in standard deviations, that is out of range."""
    check_range("--asr-cutoff", cutoff, 1, 1000)


def check_window(seconds: float) -> None:
    """Refuse a length of window that is out of range."""
    check_range("--window", seconds, 6, 1200)


def check_crop(crop: tuple[float, float], window: float) -> None:
    """Refuse a crop that is out of range, or that has no room for one window."""
    first, last = crop
    if not (0 <= first <= last - window and last <= _LATEST_SECOND):
        raise InputError(
            f"--crop {first:g} {last:g}: give a first and a last second, from 0 to "
            f"{_LATEST_SECOND:,} and at least one window ({window:g} s) apart."
        )


def check_band(band: tuple[float, float]) -> None:
    """Refuse a band that is out of range, or too narrow."""
    low, high = band
    if not (_LOWEST_EDGE_HZ <= low <= high - _NARROWEST_BAND_HZ and high <= _HIGHEST_EDGE_HZ):
        raise InputError(
            f"--band {low:g} {high:g}: give a lower and an upper edge, from {_LOWEST_EDGE_HZ} to "
            f"{_HIGHEST_EDGE_HZ} Hz and at least {_NARROWEST_BAND_HZ} Hz apart."
        )
