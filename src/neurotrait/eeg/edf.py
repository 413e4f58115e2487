"""Reading chosen electrodes from EDF and EDF+ files, each at its own rate."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import edfio
import numpy as np

from neurotrait.core.errors import InputError, listing, shorten
from neurotrait.eeg.channels import electrode

SUFFIXES = (".edf",)
_MICROVOLTS = {"nv": 1e-3, "uv": 1.0, "mv": 1e3, "v": 1e6}
# Micro as Latin-1, UTF-8 (the sign and the Greek letter) or Shift JIS bytes, or as a word.
_MICRO = re.compile("^(?:\xb5|\xc2\xb5|\xce\xbc|\x83\xca|(?i:micro))")


class Channel(NamedTuple):
    samples: np.ndarray
    rate: float


def open_edf(path: Path) -> edfio.Edf:
    """Read the header; samples stay on disk."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            edf = edfio.read_edf(path, header_encoding="latin-1")
            if edf.version != 0 or (edf.signals and not edf.data_record_duration > 0):
                raise ValueError("bad version or record duration")
        except (ValueError, ArithmeticError, IndexError, UnboundLocalError) as error:
            raise InputError(f"damaged, or not an EDF file ({shorten(str(error))})") from None
    for warning in caught:
        # A recorder that is still running writes -1, which the format allows.
        if counts := re.search(
            r"indicates (\d+) data records.*contains (\d+)", str(warning.message)
        ):
            raise InputError(
                f"damaged: its header promises {counts[1]} records, but it holds {counts[2]}"
            )
    return edf


def electrodes(edf: edfio.Edf) -> set[str]:
    return {name for signal in edf.signals if (name := electrode(signal.label))}


def read_stretches(
    edf: edfio.Edf, names: Sequence[str], crop: tuple[float, float]
) -> list[list[Channel]]:
    """Return the electrodes in `names` for each stretch without a gap inside `crop` (seconds)."""
    signals = _pick(edf, names)
    scales = _scales(signals)
    stretches = []
    for onset, start, stop in _continuous(edf):
        first, last = max(start, start + crop[0] - onset), min(stop, start + crop[1] - onset)
        if last > first:
            stretches.append(
                [
                    Channel(signal.get_data_slice(first, last) * scale, signal.sampling_frequency)
                    for signal, scale in zip(signals, scales, strict=True)
                ]
            )
    return stretches


def _pick(edf: edfio.Edf, names: Sequence[str]) -> list[edfio.EdfSignal]:
    found = {name: [s for s in edf.signals if electrode(s.label) == name] for name in names}
    if absent := [name for name, signals in found.items() if not signals]:
        has = listing((signal.label for signal in edf.signals), 4) or "no signal"
        raise InputError(f"lacks the electrodes {listing(absent)} (it has {has})")
    for name, (signal, *others) in found.items():
        if others:
            raise InputError(f"has two channels for {name}: {signal.label}, {others[0].label}")
        try:
            span = (signal.physical_max - signal.physical_min) * (
                signal.digital_max - signal.digital_min
            )
        except ValueError:
            span = 0
        if not 0 < abs(span) < np.inf:
            raise InputError(f"damaged: the header gives {signal.label} no range of values")
    return [signals[0] for signals in found.values()]


def _scales(signals: Sequence[edfio.EdfSignal]) -> list[float]:
    """Return factors to a common unit. One unit, known or not, needs none: z-scoring removes it."""
    units = [_MICRO.sub("u", signal.physical_dimension.strip()).lower() for signal in signals]
    units = [re.sub(r"volts?$", "v", unit) for unit in units]
    if len(set(units)) == 1:
        return [1.0] * len(units)
    if unknown := set(units).difference(_MICROVOLTS):
        raise InputError(f"has channels in different units, and '{min(unknown)}' is not known")
    return [_MICROVOLTS[unit] for unit in units]


def _continuous(edf: edfio.Edf) -> list[tuple[float, float, float]]:
    """Return each stretch's onset in the recording, and its start and stop in the stored data."""
    duration, count = edf.data_record_duration, edf.num_data_records
    if not edf.reserved.startswith("EDF+D") or not count:
        return [(0.0, 0.0, count * duration)]
    try:
        # edfio tells whether there are gaps, but has no public way to say where.
        records = edf._timekeeping_signal.digital.reshape(count, -1)
        onsets = np.array([float(record.tobytes().split(b"\x14")[0]) for record in records])
    except (StopIteration, ValueError):
        raise InputError(
            "damaged: it may have gaps (EDF+D), but its records give no time"
        ) from None
    gaps = np.flatnonzero(np.abs(np.diff(onsets) - duration) > 0.002) + 1
    return [
        (onsets[first] - onsets[0], first * duration, last * duration)
        for first, last in zip([0, *gaps], [*gaps, count], strict=True)
    ]
