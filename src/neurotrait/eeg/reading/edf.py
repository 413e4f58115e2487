"""Reading EDF and BDF files, a channel at a time.

edfio maps a whole EDF file and loads a whole BDF file, which takes gigabytes for a dense cap. So
it is given excerpts: valid files that hold only the channel and the records that are wanted.

A file is a header and then records of equal length. Each record holds a piece of every channel.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import edfio
import numpy as np

from neurotrait.eeg.reading.recording import Annotation, Recording, Signal, Stretch, between_breaks
from neurotrait.errors import InputError

# The layout of a header, from https://www.edfplus.info/specs/edf.html. It has one block for the
# file, and as many bytes again for each channel. Those hold a field of all channels, then the next.
_BLOCK_BYTES = 256
_HEADER_BYTES_FIELD = slice(184, 192)
_N_RECORDS_FIELD = slice(236, 244)
_N_CHANNELS_FIELD = slice(252, 256)
_CHANNEL_FIELD_WIDTHS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
_END_OF_ONSET = b"\x14"

_SHORTEST_GAP_SECONDS = 0.002
_MOST_MAPPED_BYTES = 2**26


def open_edf(path: Path) -> Recording:
    """Open an EDF or BDF file, and refuse it if it is damaged. The samples stay on disk."""
    try:
        file = _File(path)
    except InputError:
        raise
    except (ValueError, ArithmeticError, IndexError, UnboundLocalError):
        # edfio's message quotes the header, and in a damaged one that could be a name.
        raise InputError(f"damaged, or not an {path.suffix[1:].upper()} file") from None
    return Recording(file.signals, file.stretches(), file.read)


class _File:
    """An EDF or BDF file whose header has been read. A channel's `place` is its number in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.is_bdf = path.suffix.lower() == ".bdf"
        self.header = _read_header(path)
        parsed = self._parse(self.header)
        self.data_start = parsed.bytes_in_header_record
        self.record_seconds = parsed.data_record_duration
        self.may_have_gaps = parsed.reserved[3:5] == "+D"  # as in EDF+D and BDF+D

        # edfio's public list leaves out the annotation channels, which take room in each record.
        self.channels = parsed._signals
        self.signals = []
        self.annotation_places = []
        for place, channel in enumerate(self.channels):
            if channel._is_annotation_signal:
                self.annotation_places.append(place)
            else:
                rate = channel.sampling_frequency
                self.signals.append(Signal(channel.label, rate, channel.physical_dimension, place))
        if self.signals and not 0 < self.record_seconds < np.inf:
            raise ValueError("the records have no length")

        sample_bytes = 3 if self.is_bdf else 2
        self.widths = [sample_bytes * channel.samples_per_data_record for channel in self.channels]
        """The bytes that each channel takes in a record."""
        self.n_records = self._count_records()

    def _count_records(self) -> int:
        """Count the records by the file's size, which must agree with the header."""
        data_bytes = self.size - self.data_start
        if min(self.widths) < 0 or self.data_start < 0 or data_bytes < 0:
            raise ValueError("a size is negative")
        n_records = data_bytes // sum(self.widths)
        promised = int(self.header[_N_RECORDS_FIELD])
        # A recorder that is still running writes -1, which the format allows.
        if promised >= 0 and promised != n_records:
            raise InputError(
                f"damaged: its header promises {promised} records, but it holds {n_records}"
            )
        return n_records

    def read(self, signals: Sequence[Signal], first: float, last: float) -> Iterator[np.ndarray]:
        """Yield each signal's samples from the second `first` to the second `last`."""
        for signal in signals:
            channel = self.channels[signal.place]
            _check_calibration(channel)
            per_record = channel.samples_per_data_record
            start = round(first * signal.rate)
            stop = round(last * signal.rate)
            records = range(start // per_record, min(math.ceil(stop / per_record), self.n_records))
            n_skipped = records.start * per_record
            excerpt = self._excerpt([signal.place], records)
            yield excerpt.signals[0].data[start - n_skipped : stop - n_skipped]

    def stretches(self) -> list[Stretch]:
        """Split the recording at its gaps if the format has those, and otherwise at its breaks."""
        if self.may_have_gaps and self.n_records:
            return self._between_gaps()
        return between_breaks(self._annotations(), self.n_records * self.record_seconds)

    def _annotations(self) -> list[Annotation]:
        if not self.annotation_places or not self.signals:
            return []
        try:
            entries = self._excerpt(self.annotation_places, range(self.n_records)).annotations
        except ValueError:  # malformed annotations are common, and spoil no signal
            return []
        return [Annotation(entry.onset, entry.duration or 0, entry.text) for entry in entries]

    def _between_gaps(self) -> list[Stretch]:
        """Split the recording wherever a record does not begin when the one before it ends."""
        onsets = self._record_onsets()
        is_gap = np.abs(np.diff(onsets) - self.record_seconds) > _SHORTEST_GAP_SECONDS
        records_after_gaps = np.flatnonzero(is_gap) + 1
        return [
            Stretch(
                onset=onsets[start] - onsets[0],
                start=start * self.record_seconds,
                stop=stop * self.record_seconds,
            )
            for start, stop in pairwise([0, *records_after_gaps, self.n_records])
        ]

    def _record_onsets(self) -> np.ndarray:
        """Return each record's time, which is its first annotation. edfio has no public way to."""
        try:
            rows = self._bytes_of(self.annotation_places[0], range(self.n_records))
            return np.array([float(row.tobytes().split(_END_OF_ONSET)[0]) for row in rows])
        except (IndexError, ValueError):
            raise InputError(
                "damaged: it may have gaps (EDF+D), but its records give no time"
            ) from None

    def _parse(self, content: bytes) -> Any:
        """Return edfio's `Edf` or `Bdf` for the content of a file."""
        read: Any = edfio.read_bdf if self.is_bdf else edfio.read_edf
        with warnings.catch_warnings(action="ignore"):  # that the header counts other records
            return read(content, header_encoding="latin-1")

    def _excerpt(self, places: Sequence[int], records: range) -> Any:
        """Parse a file that holds only the given channels and records of this one."""
        header = bytearray(self.header[:_BLOCK_BYTES])
        header[_HEADER_BYTES_FIELD] = b"%-8d" % (_BLOCK_BYTES * (len(places) + 1))
        header[_N_CHANNELS_FIELD] = b"%-4d" % len(places)
        field_start = _BLOCK_BYTES
        for width in _CHANNEL_FIELD_WIDTHS:
            for place in places:
                start = field_start + place * width
                header += self.header[start : start + width]
            field_start += width * len(self.channels)
        data = np.hstack([self._bytes_of(place, records) for place in places])
        return self._parse(bytes(header) + data.tobytes())

    def _bytes_of(self, place: int, records: range) -> np.ndarray:
        """Return one channel's bytes, with a row for each record."""
        width = self.widths[place]
        rows = np.empty((len(records), width), np.uint8)
        if not rows.size:
            return rows
        record_bytes = sum(self.widths)
        offset = self.data_start + records.start * record_bytes + sum(self.widths[:place])
        batch_size = max(1, _MOST_MAPPED_BYTES // record_bytes)
        for first_row in range(0, len(rows), batch_size):
            batch = rows[first_row : first_row + batch_size]
            length = (len(batch) - 1) * record_bytes + width
            mapped = self._mapped(offset + first_row * record_bytes, length)
            # The strides step over the other channels' bytes.
            batch[:] = np.ndarray(batch.shape, np.uint8, mapped, strides=(record_bytes, 1))
        return rows

    def _mapped(self, offset: int, length: int) -> np.ndarray:
        """Map some of the file's bytes. A small file is mapped once, and a large one in parts."""
        if self.size > _MOST_MAPPED_BYTES:
            return np.memmap(self.path, np.uint8, "r", offset, (length,))
        return self._whole_file[offset : offset + length]

    @cached_property
    def _whole_file(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, np.uint8, "r"))


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        first_block = file.read(_BLOCK_BYTES)
        n_channels = max(0, int(first_block[_N_CHANNELS_FIELD]))
        return first_block + file.read(_BLOCK_BYTES * n_channels)


def _check_calibration(channel: Any) -> None:
    """Refuse a channel whose counts cannot be scaled. edfio would return them as they are."""
    try:
        physical_range = channel.physical_max - channel.physical_min
        digital_range = channel.digital_max - channel.digital_min
        is_calibrated = 0 < abs(physical_range * digital_range) < np.inf
    except ValueError:
        is_calibrated = False
    if not is_calibrated:
        raise InputError(f"damaged: the header gives {channel.label} no range of values")
