"""The recipe, and how one recording gets by it from its file to the array that a cohort stores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.signal import welch

from neurotrait.cohorts.in_memory import Source
from neurotrait.eeg.preparing import artifacts, bad_channels, band, clean
from neurotrait.eeg.preparing.mains import MainsMeter
from neurotrait.eeg.preparing.measures import AsrMeasures, Interpolation, Measures, NoInterpolation
from neurotrait.eeg.preparing.options import DEFAULT_CROP, DEFAULT_WINDOW
from neurotrait.eeg.preparing.signals import (
    Span,
    microvolts_per_unit,
    pick_signals,
    read_finite,
    spans_switched_on,
    unit_scales,
)
from neurotrait.eeg.reading import marks
from neurotrait.eeg.reading.channels import SCALP, electrode
from neurotrait.eeg.reading.formats import open_recording
from neurotrait.eeg.reading.recording import Recording, Signal, Stretch
from neurotrait.errors import InputError, listing
from neurotrait.storage.files import digest
from neurotrait.storage.parts import Result

_ROUNDING_SECONDS = 1e-6
_FEWEST_ORIGIN_VALUES = 21
"""Raw signal with fewer distinct values, such as a flat one, could be any recording's."""
# For the recipe of versions 0.1 and 0.2, which has no band and interpolates nothing.
_HIGH_PASS_ONLY = (1.0, clean.RATE / 2)
_MOST_FLAT = 2


@dataclass(frozen=True)
class Recipe:
    """How recordings are prepared. A cohort's summary holds these fields."""

    channels: Sequence[str] = ()
    """The electrodes, in the stored order. If empty, `build_cohort` chooses from the headers."""
    crop: tuple[float, float] = DEFAULT_CROP
    """The first and the last second to keep."""
    window: float = DEFAULT_WINDOW
    """The length of a window, in seconds."""
    asr_cutoff: float | None = 20.0
    """In standard deviations. None stands for no ASR."""
    band: tuple[float, float] | None = (1.0, 45.0)
    """In Hz. None stands for a 1 Hz high-pass alone."""
    interpolate: bool = True
    """Whether bad channels are found and interpolated."""

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        """Read a cohort's summary."""
        cutoff = summary["asr_cutoff"]
        edges = summary["band"]
        return cls(
            channels=tuple(summary["channels"]),
            crop=(float(summary["crop"][0]), float(summary["crop"][1])),
            window=float(summary["window"]),
            asr_cutoff=None if cutoff is None else float(cutoff),
            band=None if edges is None else (float(edges[0]), float(edges[1])),
            interpolate=bool(summary["interpolate"]),
        )

    @property
    def passed(self) -> tuple[float, float]:
        """The lowest and the highest frequency that the filters leave."""
        return self.band or _HIGH_PASS_ONLY

    def clash_with(self, other: "Recipe") -> tuple[str, str] | None:
        """Return None if one model can serve both recipes, whose crop and channels may differ.

        Otherwise describe this recipe and then `other`, by what they differ in.
        """
        fields = ("window", "asr_cutoff", "band", "interpolate")
        differing = [field for field in fields if getattr(self, field) != getattr(other, field)]
        if not differing:
            return None
        return self._in_words(differing), other._in_words(differing)

    def _in_words(self, fields: Sequence[str]) -> str:
        return " and ".join(self._field_in_words(field) for field in fields)

    def _field_in_words(self, field: str) -> str:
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
    """A recording that has been cropped, resampled and filtered."""

    stretches: list[np.ndarray]
    """Each is (channels, samples) at 100 Hz, and holds a window or more."""
    constant: list[str]
    """The electrodes whose samples never changed."""
    source_rate: float
    mains_power: float | None
    microvolts_per_unit: float


def prepare_recording(
    source: Source, recipe: Recipe, channel_tables: Sequence[Path] = ()
) -> Result:
    """Prepare one recording, or raise an `InputError` that says why it cannot be used.

    The result's record holds its `Measures`. Its arrays are `signal` (channels, samples), that
    signal's `covariance` before z-scoring (channels, channels), and its mean power `spectrum`.
    """
    recording = open_recording(source)
    marked = _marked_bad(recording, recipe, channel_tables)
    filtered = _read_and_filter(recording, recipe, marked)

    channel_measures: Interpolation | NoInterpolation
    if recipe.interpolate:
        channel_measures = _interpolate_bad_channels(filtered, recipe, marked)
    else:
        channel_measures = _tolerate_flat_channels(filtered.constant)

    stretches = filtered.stretches
    on_scalp = [row for row, name in enumerate(recipe.channels) if name in SCALP]
    amplitude = bad_channels.typical_amplitude(stretches, on_scalp) * filtered.microvolts_per_unit
    asr_measures = None
    if recipe.asr_cutoff is not None:
        repair = artifacts.repair(stretches, clean.RATE, recipe.asr_cutoff)
        stretches = repair.stretches
        asr_measures = AsrMeasures(repair.share, repair.rank, repair.clean_seconds)

    data, covariance = clean.normalise(stretches)
    lengths = [stretch.shape[1] for stretch in stretches]
    measures = Measures(
        seconds=data.shape[1] / clean.RATE,
        source_rate=filtered.source_rate,
        mains_power=filtered.mains_power,
        amplitude=amplitude,
        starts=clean.window_starts(lengths, round(recipe.window * clean.RATE)),
        origin=_origin(recording, data),
        channels=channel_measures,
        asr=asr_measures,
    )
    arrays = {"signal": data, "covariance": covariance, "spectrum": _mean_spectrum(data)}
    return Result(measures.as_record(), arrays)


def _marked_bad(recording: Recording, recipe: Recipe, channel_tables: Sequence[Path]) -> set[str]:
    """Return the recipe's electrodes that the file or its table of channels marks as bad."""
    if not recipe.interpolate:
        return set()
    labels = [*recording.marked_bad, *marks.marked_bad(channel_tables, recipe.channels)]
    electrodes = {electrode(label) for label in labels}
    return {name for name in recipe.channels if name in electrodes}


def _read_and_filter(recording: Recording, recipe: Recipe, marked: set[str]) -> _Filtered:
    """Crop, resample and filter. Marked channels may hold anything, so they are left at zero."""
    picked = pick_signals(recording.signals, recipe.channels)
    rows = [row for row, name in enumerate(recipe.channels) if name not in marked]
    if not rows:
        raise InputError("has every channel marked bad")
    signals = [picked[row] for row in rows]
    scales = unit_scales(signals)

    stretches = []
    varies = np.zeros(len(picked), bool)
    mains = MainsMeter()
    for cropped, spans in _usable_spans(recording, signals, recipe):
        resampled = [np.zeros((len(picked), round(span.seconds * clean.RATE))) for span in spans]
        channels = read_finite(recording, signals, cropped)
        for row, scale, (samples, rate) in zip(rows, scales, channels, strict=True):
            for span, data in zip(spans, resampled, strict=True):
                piece = samples[round(span.start * rate) : round(span.stop * rate)]
                if np.ptp(piece) > 0:
                    varies[row] = True
                    mains.add(piece, rate)
                scaled = piece if scale == 1 else piece * scale
                data[row] = _resample(scaled, rate, recipe, length=data.shape[1])
        stretches += [clean.high_pass(data, recipe.passed[0]) for data in resampled]

    return _Filtered(
        stretches,
        constant=[recipe.channels[row] for row in rows if not varies[row]],
        source_rate=min(signal.rate for signal in signals),
        mains_power=mains.decibels(),
        microvolts_per_unit=microvolts_per_unit(signals),
    )


def _usable_spans(
    recording: Recording, signals: Sequence[Signal], recipe: Recipe
) -> Iterator[tuple[Span, list[Span]]]:
    """Yield each cropped stretch, with its spans that hold a window of unbroken signal.

    A recording without any is refused. Stretches come one at a time, so that a reader which keeps
    its last samples need not read them twice.
    """
    shortest_allowed = recipe.window - _ROUNDING_SECONDS
    longest = 0.0
    for stretch in recording.stretches:
        cropped = _crop(stretch, recipe.crop)
        if cropped.seconds < shortest_allowed:
            longest = max(longest, cropped.seconds)
            continue
        _check_rates(signals, recipe)  # before reading: a header may claim any rate
        spans = spans_switched_on(recording, signals, cropped)
        longest = max(longest, max(span.seconds for span in spans))
        if long_enough := [span for span in spans if span.seconds >= shortest_allowed]:
            yield cropped, long_enough

    if longest < shortest_allowed:
        first, last = recipe.crop
        raise InputError(
            f"too short: it lasts {recording.seconds:g} s, and --crop {first:g} {last:g} "
            f"leaves {longest:g} s of unbroken signal, under one window of {recipe.window:g} s"
        )


def _crop(stretch: Stretch, crop: tuple[float, float]) -> Span:
    """Return the part of a stretch that lies within `crop`, as times in the stored data.

    If no part does, the span's length is zero or less.
    """
    first, last = crop
    return Span(
        start=max(stretch.start, stretch.start + first - stretch.onset),
        stop=min(stretch.stop, stretch.start + last - stretch.onset),
    )


def _check_rates(signals: Sequence[Signal], recipe: Recipe) -> None:
    for signal in signals:
        clean.check_rate(signal.rate)
        if recipe.band:
            band.check_fills_band(signal.rate, recipe.band)


def _resample(samples: np.ndarray, rate: float, recipe: Recipe, length: int) -> np.ndarray:
    """Return exactly `length` samples of one channel at 100 Hz."""
    if recipe.band:
        resampled = band.resample_below(samples, rate, recipe.band[1])
    else:
        resampled = clean.resample(samples, rate)
    # Rounding to a channel's own samples can cost the last one or two.
    n_missing = max(0, length - len(resampled))
    return np.pad(resampled[:length], (0, n_missing), "edge")


def _interpolate_bad_channels(
    filtered: _Filtered, recipe: Recipe, marked: set[str]
) -> Interpolation:
    """Find the bad channels, and replace them in place. Refuse a recording with too many."""
    findings = bad_channels.find_bad(
        filtered.stretches, recipe.channels, recipe.passed, marked, filtered.constant
    )
    bad_channels.check_enough_good(findings, len(recipe.channels))
    bad_channels.interpolate(filtered.stretches, recipe.channels, findings.bad)
    return Interpolation(
        n_interpolated=len(findings.bad),
        marked_channels=_as_cell(findings.marked),
        flat_channels=_as_cell(findings.flat),
        noisy_channels=_as_cell(findings.noisy),
        stored_reference=_as_cell(findings.reference),
    )


def _tolerate_flat_channels(flat: Sequence[str]) -> NoInterpolation:
    """Leave a few flat channels in. Refuse a recording with more."""
    if len(flat) > _MOST_FLAT:
        raise InputError(f"has {len(flat)} flat channels: {listing(flat)}")
    return NoInterpolation(flat_channels=_as_cell(flat))


def _as_cell(electrodes: Sequence[str]) -> str | None:
    return " ".join(electrodes) if electrodes else None


def _origin(recording: Recording, prepared: np.ndarray) -> str:
    """Fingerprint a little raw signal, so that a copy is known under another crop or montage."""
    middle = recording.seconds // 2
    (samples,) = recording.read(pick_signals(recording.signals, ["O1"]), middle - 2, middle + 2)
    if len(np.unique(samples)) < _FEWEST_ORIGIN_VALUES:
        return digest(prepared)
    return digest(samples)


def _mean_spectrum(data: np.ndarray) -> np.ndarray:
    """Return the channels' mean power at every half hertz from 0 to 50."""
    _, power = welch(data, clean.RATE, nperseg=2 * clean.RATE, noverlap=0, detrend=False)
    return power.mean(axis=0)
