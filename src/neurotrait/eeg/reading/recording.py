"""An opened recording, whatever its format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

_BREAK = re.compile(r"(bad |edge )?boundary|new segment.*|bad_acq_skip", re.IGNORECASE)


class Signal(NamedTuple):
    label: str
    rate: float
    unit: str
    place: int
    """Its position among the file's channels."""


class Stretch(NamedTuple):
    """Data without a gap: its onset in the recording, and its start and stop in the stored data."""

    onset: float
    start: float
    stop: float


class Recording(NamedTuple):
    signals: list[Signal]
    stretches: list[Stretch]
    read: Callable[[Sequence[Signal], float, float], Iterator[np.ndarray]]
    """Yield each signal's samples between two times in the stored data.

    They come one at a time, because all of them together may not fit in memory.
    """
    marked_bad: Sequence[str] = ()
    """The labels that the file itself marks as bad."""


def between_breaks(notes: Iterable[tuple[float, float, str]], end: float) -> list[Stretch]:
    """Split a recording at those annotations (onset, duration, text) that mark a break."""
    stretches, start = [], 0.0
    for onset, duration, text in notes:
        if _BREAK.fullmatch(text.strip()) and onset < end:
            stretches.append(Stretch(start, start, onset))
            # A skip is stored as zeros. EEGLAB's duration is that of data already cut out.
            start = max(start, onset + duration * ("skip" in text.lower()))
    return [*stretches, Stretch(start, start, end)]
