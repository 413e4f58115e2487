"""An opened recording, whatever its format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

_BREAK = re.compile(r"(bad |edge )?boundary|new segment.*|bad_acq_skip", re.IGNORECASE)


class Signal(NamedTuple):
    """What a file's header says of one channel."""

    label: str
    rate: float
    unit: str
    place: int
    """Its position among the file's channels."""


class Stretch(NamedTuple):
    """Data without a gap. The times are in seconds."""

    onset: float
    """When it begins in the recording, whose clock runs on through gaps."""
    start: float
    """When it begins in the stored data, which may leave the gaps out."""
    stop: float
    """When it ends in the stored data."""


class Annotation(NamedTuple):
    """A remark on a period of a recording, which is given in seconds."""

    onset: float
    duration: float
    text: str


class Recording(NamedTuple):
    """A recording's header, and the means to read its samples."""

    signals: list[Signal]
    stretches: list[Stretch]
    read: Callable[[Sequence[Signal], float, float], Iterator[np.ndarray]]
    """Yield each signal's samples between two times in the stored data.

    They come one at a time, because all of them together may not fit in memory.
    """
    marked_bad: Sequence[str] = ()
    """The labels that the file itself marks as bad."""

    @property
    def seconds(self) -> float:
        """The length of the stored data."""
        return self.stretches[-1].stop


def between_breaks(annotations: Iterable[Annotation], end: float) -> list[Stretch]:
    """Split a recording of `end` seconds at those annotations that mark a break."""
    stretches = []
    start = 0.0
    for onset, duration, text in annotations:
        if _BREAK.fullmatch(text.strip()) and onset < end:
            stretches.append(Stretch(onset=start, start=start, stop=onset))
            # A skip is stored as zeros. EEGLAB's duration is that of data already cut out.
            resumes = onset + duration if "skip" in text.lower() else onset
            start = max(start, resumes)
    stretches.append(Stretch(onset=start, start=start, stop=end))
    return stretches
