"""One recording, from its file to the cleaned array that a cohort stores."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import signal

from neurotrait.cohorts.in_memory import Source
from neurotrait.eeg.preparing import artifacts, bad_channels, band, clean
from neurotrait.eeg.reading import marks
from neurotrait.eeg.reading.channels import electrode
from neurotrait.eeg.reading.formats import open_recording
from neurotrait.eeg.reading.recording import Recording, Signal
from neurotrait.errors import InputError, listing
from neurotrait.storage.files import digest
from neurotrait.storage.parts import Result

_MICROVOLTS = {"nv": 1e-3, "uv": 1.0, "mv": 1e3, "v": 1e6}
# Micro as Latin-1, UTF-8 (the sign and the Greek letter) or Shift JIS bytes, or as a word.
_MICRO = re.compile("^(?:\xb5|\xc2\xb5|\xce\xbc|\x83\xca|(?i:micro))")
_OFF_SECONDS = 5
# For the recipe of versions 0.1 and 0.2, which has no band and interpolates nothing.
_BAND_OF_NONE = (1.0, clean.RATE / 2)
_MOST_FLAT = 2


@dataclass(frozen=True)
class Recipe:
    """How recordings are prepared. A cohort's summary holds these fields."""

    channels: Sequence[str] = ()
    """If empty, `build_cohort` leaves the choice to the files."""
    crop: tuple[float, float] = (60.0, 1200.0)
    window: float = 60.0
    asr_cutoff: float | None = 20.0
    band: tuple[float, float] | None = (1.0, 45.0)
    """None stands for a 1 Hz high-pass alone."""
    interpolate: bool = True
    """Whether bad channels are found and interpolated."""

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        """Read a cohort's summary. One of format 1 or 2 has neither of the last two fields."""
        cutoff, edges = summary["asr_cutoff"], summary.get("band")
        return cls(
            channels=tuple(summary["channels"]),
            crop=(float(summary["crop"][0]), float(summary["crop"][1])),
            window=float(summary["window"]),
            asr_cutoff=None if cutoff is None else float(cutoff),
            band=None if edges is None else (float(edges[0]), float(edges[1])),
            interpolate=bool(summary.get("interpolate")),
        )

    @property
    def passed(self) -> tuple[float, float]:
        """The lowest and the highest frequency that the filters leave."""
        return self.band or _BAND_OF_NONE

    def clash_with(self, other: "Recipe") -> tuple[str, str] | None:
        """Describe both recipes by whatever keeps one model from serving them, if anything does."""
        fields = ("window", "asr_cutoff", "band", "interpolate")
        differing = [name for name in fields if getattr(self, name) != getattr(other, name)]
        if not differing:
            return None
        ours, theirs = (" and ".join(map(recipe._describe, differing)) for recipe in (self, other))
        return ours, theirs

    def _describe(self, field: str) -> str:
        if field == "window":
            return f"windows of {self.window:g} s"
        if field == "asr_cutoff":
            return "no ASR" if self.asr_cutoff is None else f"asr-cutoff {self.asr_cutoff:g}"
        if field == "interpolate":
            return "bad channels interpolated" if self.interpolate else "bad channels left in"
        if self.band is None:
            return "only a 1 Hz high-pass"
        return f"the band {self.band[0]:g} to {self.band[1]:g} Hz"


class _Filtered(NamedTuple):
    stretches: list[np.ndarray]
    """Each is channels by samples at 100 Hz, and holds a window or more."""
    constant: list[str]
    """The electrodes whose samples never changed."""
    source_rate: float


def prepare_recording(
    source: Source, recipe: Recipe, channel_tables: Sequence[Path] = ()
) -> Result:
    recording, marked = open_recording(source), set()
    if recipe.interpolate:
        labels = [*recording.marked_bad, *marks.marked_bad(channel_tables, recipe.channels)]
        marked = set(recipe.channels) & set(map(electrode, labels))
    filtered = _read(recording, recipe, marked)
    stretches, channel_facts = filtered.stretches, _treat_channels(filtered, recipe, marked)
    repaired = {}
    if recipe.asr_cutoff is not None:
        stretches, share, rank, seconds = artifacts.repair(stretches, clean.RATE, recipe.asr_cutoff)
        repaired = {"repaired": share, "rank": rank, "clean_seconds": seconds}
    data, covariance = clean.normalise(stretches)
    lengths = [stretch.shape[1] for stretch in stretches]
    record = {
        "seconds": data.shape[1] / clean.RATE,
        "source_rate": filtered.source_rate,
        "starts": clean.window_starts(lengths, round(recipe.window * clean.RATE)),
        "origin": _origin(recording, data),
        **channel_facts,
        **repaired,
    }
    spectrum = signal.welch(data, clean.RATE, nperseg=2 * clean.RATE, noverlap=0, detrend=False)[
        1
    ].mean(0)
    return Result(record, {"signal": data, "covariance": covariance, "spectrum": spectrum})


def _treat_channels(filtered: _Filtered, recipe: Recipe, marked: set[str]) -> dict[str, Any]:
    """Interpolate bad channels in place, and return the columns that record them."""
    stretches, constant = filtered.stretches, filtered.constant
    if not recipe.interpolate:
        if len(constant) > _MOST_FLAT:
            raise InputError(f"has {len(constant)} flat channels: {listing(constant)}")
        return {"flat_channels": " ".join(constant) or None}
    found = bad_channels.find_bad(stretches, recipe.channels, recipe.passed, marked, constant)
    bad_channels.check_enough_good(found, len(recipe.channels))
    bad_channels.interpolate(stretches, recipe.channels, found.bad)
    return {
        "n_interpolated": len(found.bad),
        "marked_channels": " ".join(found.marked) or None,
        "flat_channels": " ".join(found.flat) or None,
        "noisy_channels": " ".join(found.noisy) or None,
        "stored_reference": " ".join(found.reference) or None,
    }


def _read(recording: Recording, recipe: Recipe, marked: set[str]) -> _Filtered:
    """Crop, resample and filter. Marked channels may hold anything, so they are left at zero."""
    picked = _pick(recording.signals, recipe.channels)
    rows = [row for row, name in enumerate(recipe.channels) if name not in marked]
    if not rows:
        raise InputError("has every channel marked bad")
    signals = [picked[row] for row in rows]
    scales, (begin, end) = _scales(signals), recipe.crop
    stretches, varies, longest = [], np.zeros(len(picked), bool), 0.0
    for onset, start, stop in recording.stretches:
        first, last = max(start, start + begin - onset), min(stop, start + end - onset)
        if last - first < recipe.window - 1e-6:
            longest = max(longest, last - first)
            continue
        for channel in signals:  # before reading: a header may claim any rate
            clean.check_rate(channel.rate)
            if recipe.band:
                band.check_fills_band(channel.rate, recipe.band)
        spans = _switched_on(_checked(recording, signals, first, last), last - first)
        longest = max(longest, *(b - a for a, b in spans))
        spans = [(a, b) for a, b in spans if b - a >= recipe.window - 1e-6]
        if not spans:
            continue
        resampled = [np.zeros((len(picked), round((b - a) * clean.RATE))) for a, b in spans]
        channels = _checked(recording, signals, first, last)
        for row, scale, (samples, rate) in zip(rows, scales, channels, strict=True):
            for (a, b), data in zip(spans, resampled, strict=True):
                piece = samples[round(a * rate) : round(b * rate)]
                varies[row] |= np.ptp(piece) > 0
                scaled = piece if scale == 1 else piece * scale
                data[row] = _resample(scaled, rate, recipe, data.shape[1])
        stretches += [clean.high_pass(data, recipe.passed[0]) for data in resampled]
    if not stretches:
        raise InputError(
            f"too short: it lasts {recording.stretches[-1].stop:g} s, and --crop {begin:g} {end:g} "
            f"leaves {longest:g} s of unbroken signal, under one window of {recipe.window:g} s"
        )
    constant = [recipe.channels[row] for row in rows if not varies[row]]
    return _Filtered(stretches, constant, min(channel.rate for channel in signals))


def _checked(
    recording: Recording, signals: Sequence[Signal], first: float, last: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each signal's samples and rate."""
    for channel, samples in zip(signals, recording.read(signals, first, last), strict=True):
        if not np.isfinite(samples).all():
            raise InputError(f"has samples that are not numbers in {channel.label}")
        yield samples, channel.rate


def _resample(samples: np.ndarray, rate: float, recipe: Recipe, length: int) -> np.ndarray:
    if recipe.band:
        row = band.resample_below(samples, rate, recipe.band[1])
    else:
        row = clean.resample(samples, rate)
    # Rounding to a channel's own samples can cost the last one or two.
    return np.pad(row[:length], (0, max(0, length - len(row))), "edge")


def _switched_on(
    channels: Iterable[tuple[np.ndarray, float]], seconds: float
) -> list[tuple[float, float]]:
    """Return the spans between the runs of seconds in which every channel is flat."""
    flat = np.ones(int(seconds), bool)
    for samples, rate in channels:
        edges = np.round(np.arange(len(flat)) * rate).astype(int)
        flat &= np.maximum.reduceat(samples, edges) == np.minimum.reduceat(samples, edges)
        if not flat.any():  # so the other channels need not be read
            break
    runs = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2).astype(float)
    runs[runs == len(flat)] = seconds
    ends = [0.0, *runs[np.diff(runs)[:, 0] >= _OFF_SECONDS].ravel(), seconds]
    return list(zip(ends[::2], ends[1::2], strict=True))


def _origin(recording: Recording, processed: np.ndarray) -> str:
    """Fingerprint a little raw signal, so that a copy is known under another crop or montage."""
    middle = recording.stretches[-1].stop // 2
    (samples,) = recording.read(_pick(recording.signals, ["O1"]), middle - 2, middle + 2)
    return digest(samples if len(np.unique(samples)) > 20 else processed)


def _pick(signals: Sequence[Signal], names: Sequence[str]) -> list[Signal]:
    found = {name: [own for own in signals if electrode(own.label) == name] for name in names}
    if absent := [name for name, own in found.items() if not own]:
        has = listing((own.label for own in signals), 4) or "no signal"
        raise InputError(f"lacks the electrodes {listing(absent)} (it has {has})")
    for name, (first, *others) in found.items():
        if others:
            raise InputError(f"has two channels for {name}: {first.label}, {others[0].label}")
    return [own[0] for own in found.values()]


def _scales(signals: Sequence[Signal]) -> list[float]:
    """Return factors to a common unit. One unit, known or not, needs none: z-scoring removes it."""
    units = [_MICRO.sub("u", own.unit.strip()).lower() for own in signals]
    units = [re.sub(r"volts?$", "v", unit) for unit in units]
    if len(set(units)) == 1:
        return [1.0] * len(units)
    if unknown := set(units).difference(_MICROVOLTS):
        raise InputError(f"has channels in different units, and '{min(unknown)}' is not known")
    return [_MICROVOLTS[unit] for unit in units]
