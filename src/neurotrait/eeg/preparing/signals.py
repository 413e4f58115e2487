"""A recording's raw signals: which to use, in what unit, and when the amplifier was on."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neurotrait.eeg.reading.channels import electrode
from neurotrait.eeg.reading.recording import Recording, Signal
from neurotrait.errors import InputError, listing

_MICROVOLTS_PER_UNIT = {"nv": 1e-3, "uv": 1.0, "mv": 1e3, "v": 1e6}
# Micro as Latin-1, UTF-8 (the sign and the Greek letter) or Shift JIS bytes, or as a word.
_MICRO = re.compile("^(?:\xb5|\xc2\xb5|\xce\xbc|\x83\xca|(?i:micro))")
_OFF_SECONDS = 5
"""If every channel is flat for this long, the amplifier is taken to be off."""


class Span(NamedTuple):
    """A period of time, in seconds."""

    start: float
    stop: float

    @property
    def seconds(self) -> float:
        """The period's length."""
        return self.stop - self.start


def pick_signals(signals: Sequence[Signal], electrodes: Sequence[str]) -> list[Signal]:
    """Return the one signal of each electrode. Refuse a recording that has none, or two."""
    candidates: dict[str, list[Signal]] = {name: [] for name in electrodes}
    for signal in signals:
        name = electrode(signal.label)
        if name in candidates:
            candidates[name].append(signal)

    if absent := [name for name in electrodes if not candidates[name]]:
        labels = listing((signal.label for signal in signals), 4) or "no signal"
        raise InputError(f"lacks the electrodes {listing(absent)} (it has {labels})")
    for name, matches in candidates.items():
        if len(matches) > 1:
            raise InputError(f"has two channels for {name}: {matches[0].label}, {matches[1].label}")
    return [candidates[name][0] for name in electrodes]


def unit_scales(signals: Sequence[Signal]) -> list[float]:
    """Return the factors that bring the signals to one unit.

    Signals that share a unit need none, even if it is unknown: z-scoring removes it.
    """
    units = [_short_unit(signal.unit) for signal in signals]
    if len(set(units)) == 1:
        return [1.0] * len(units)
    if unknown := set(units).difference(_MICROVOLTS_PER_UNIT):
        raise InputError(f"has channels in different units, and '{min(unknown)}' is not known")
    return [_MICROVOLTS_PER_UNIT[unit] for unit in units]


def microvolts_per_unit(signals: Sequence[Signal]) -> float:
    """Return the size of the one unit that `unit_scales` gives. An unknown one counts as uV."""
    units = {_short_unit(signal.unit) for signal in signals}
    if len(units) > 1:
        return 1.0
    return _MICROVOLTS_PER_UNIT.get(units.pop(), 1.0)


def _short_unit(unit: str) -> str:
    """Spell a unit one way: `uV`, `Microvolts` and the like all become `uv`."""
    return re.sub(r"volts?$", "v", _MICRO.sub("u", unit.strip()).lower())


def read_finite(
    recording: Recording, signals: Sequence[Signal], span: Span
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each signal's samples within `span`, and its rate. Refuse NaN and infinity."""
    channels = recording.read(signals, span.start, span.stop)
    for signal, samples in zip(signals, channels, strict=True):
        if not np.isfinite(samples).all():
            raise InputError(f"has samples that are not numbers in {signal.label}")
        yield samples, signal.rate


def spans_switched_on(recording: Recording, signals: Sequence[Signal], span: Span) -> list[Span]:
    """Return what is left of `span` between the periods in which the amplifier was off.

    The times count from the start of `span`.
    """
    is_flat = _flat_seconds(recording, signals, span)
    changes = np.flatnonzero(np.diff(is_flat, prepend=False, append=False))
    spans = []
    on_since = 0.0
    for flat_start, flat_stop in changes.reshape(-1, 2).astype(float):
        if flat_stop == len(is_flat):  # the last fraction of a second goes with it
            flat_stop = span.seconds
        if flat_stop - flat_start >= _OFF_SECONDS:
            spans.append(Span(on_since, flat_start))
            on_since = flat_stop
    spans.append(Span(on_since, span.seconds))
    return spans


def _flat_seconds(recording: Recording, signals: Sequence[Signal], span: Span) -> np.ndarray:
    """Return, for each whole second of `span`, whether every signal is constant in it."""
    is_flat = np.ones(int(span.seconds), bool)
    for samples, rate in read_finite(recording, signals, span):
        starts = np.round(np.arange(len(is_flat)) * rate).astype(int)
        is_flat &= np.maximum.reduceat(samples, starts) == np.minimum.reduceat(samples, starts)
        if not is_flat.any():  # so the other channels need not be read
            break
    return is_flat
