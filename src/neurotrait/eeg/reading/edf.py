"""Reading EDF and BDF files, a channel at a time.

edfio maps a whole EDF file and loads a whole BDF file, which takes gigabytes for a dense cap. So
it is given excerpts: valid files that hold only the channel and the records that are wanted.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import edfio
import numpy as np

from neurotrait.eeg.reading.recording import Recording, Signal, Stretch, between_breaks
from neurotrait.errors import InputError

# The layout of a header, from https://www.edfplus.info/specs/edf.html.
_BLOCK = 256
_HEADER_BYTES, _RECORDS, _SIGNALS = slice(184, 192), slice(236, 244), slice(252, 256)
_SIGNAL_FIELD_WIDTHS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
_MOST_MAPPED_BYTES = 2**26


def open_edf(path: Path) -> Recording:
    try:
        file = _File(path)
    except InputError:
        raise
    except (ValueError, ArithmeticError, IndexError, UnboundLocalError):
        # edfio's message quotes the header, and in a damaged one that could be a name.
        raise InputError(f"damaged, or not an {path.suffix[1:].upper()} file") from None
    return Recording(file.signals, file.stretches(), file.read)


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size
        self.is_bdf = path.suffix.lower() == ".bdf"
        with path.open("rb") as file:
            first_block = file.read(_BLOCK)
            self.header = first_block + file.read(_BLOCK * max(0, int(first_block[_SIGNALS])))
        parsed = self._parse(self.header)
        self.data_start = parsed.bytes_in_header_record
        self.record_seconds = parsed.data_record_duration
        self.may_have_gaps = parsed.reserved[3:5] == "+D"
        # edfio's public list leaves out the annotation channels, which take room in each record.
        self.channels = parsed._signals
        self.signals, self.annotation_places = [], []
        for place, channel in enumerate(self.channels):
            if channel._is_annotation_signal:
                self.annotation_places.append(place)
            else:
                rate, unit = channel.sampling_frequency, channel.physical_dimension
                self.signals.append(Signal(channel.label, rate, unit, place))
        if self.signals and not 0 < self.record_seconds < np.inf:
            raise ValueError

        sample_bytes = 3 if self.is_bdf else 2
        self.widths = [sample_bytes * channel.samples_per_data_record for channel in self.channels]
        data_bytes = self.size - self.data_start
        if min(self.widths) < 0 or self.data_start < 0 or data_bytes < 0:
            raise ValueError
        self.n_records = data_bytes // sum(self.widths)
        promised = int(self.header[_RECORDS])
        # A recorder that is still running writes -1, which the format allows.
        if promised >= 0 and promised != self.n_records:
            raise InputError(
                f"damaged: its header promises {promised} records, but it holds {self.n_records}"
            )

    def read(self, signals: Sequence[Signal], first: float, last: float) -> Iterator[np.ndarray]:
        for signal in signals:
            channel = self.channels[signal.place]
            _check_calibration(channel)
            per_record = channel.samples_per_data_record
            start, stop = round(first * signal.rate), round(last * signal.rate)
            records = range(start // per_record, min(-(-stop // per_record), self.n_records))
            skipped = records.start * per_record
            excerpt = self._excerpt([signal.place], records)
            yield excerpt.signals[0].data[start - skipped : stop - skipped]

    def stretches(self) -> list[Stretch]:
        every_record = range(self.n_records)
        if not self.may_have_gaps or not self.n_records:
            notes = []
            if self.annotation_places and self.signals:
                with suppress(ValueError):  # malformed annotations are common, and spoil no signal
                    notes = self._excerpt(self.annotation_places, every_record).annotations
            marks = ((note.onset, note.duration or 0, note.text) for note in notes)
            return between_breaks(marks, self.n_records * self.record_seconds)
        try:
            # Each record's first annotation is its time. edfio has no public way to give those.
            stamps = self._bytes_of(self.annotation_places[0], every_record)
            onsets = np.array([float(stamp.tobytes().split(b"\x14")[0]) for stamp in stamps])
        except (IndexError, ValueError):
            raise InputError(
                "damaged: it may have gaps (EDF+D), but its records give no time"
            ) from None
        seconds = self.record_seconds
        gaps = np.flatnonzero(np.abs(np.diff(onsets) - seconds) > 0.002) + 1
        return [
            Stretch(onsets[first] - onsets[0], first * seconds, last * seconds)
            for first, last in zip([0, *gaps], [*gaps, self.n_records], strict=True)
        ]

    def _parse(self, content: bytes) -> Any:
        read: Any = edfio.read_bdf if self.is_bdf else edfio.read_edf
        with warnings.catch_warnings(action="ignore"):  # that the header counts other records
            return read(content, header_encoding="latin-1")

    def _excerpt(self, places: Sequence[int], records: range) -> Any:
        header = bytearray(self.header[:_BLOCK])
        header[_HEADER_BYTES] = b"%-8d" % (_BLOCK * (len(places) + 1))
        header[_SIGNALS] = b"%-4d" % len(places)
        field_start = _BLOCK
        for width in _SIGNAL_FIELD_WIDTHS:
            for place in places:
                start = field_start + place * width
                header += self.header[start : start + width]
            field_start += width * len(self.channels)
        data = np.hstack([self._bytes_of(place, records) for place in places])
        return self._parse(bytes(header) + data.tobytes())

    def _bytes_of(self, place: int, records: range) -> np.ndarray:
        """Return one channel's bytes, with a row for each record."""
        width, record_bytes = self.widths[place], sum(self.widths)
        rows = np.empty((len(records), width), np.uint8)
        if not rows.size:
            return rows
        offset = self.data_start + records.start * record_bytes + sum(self.widths[:place])
        step = max(1, _MOST_MAPPED_BYTES // record_bytes)
        for row in range(0, len(rows), step):
            batch = rows[row : row + step]
            span = (len(batch) - 1) * record_bytes + width
            mapped = self._mapped(offset + row * record_bytes, span)
            batch[:] = np.ndarray(batch.shape, np.uint8, mapped, strides=(record_bytes, 1))
        return rows

    def _mapped(self, offset: int, length: int) -> np.ndarray:
        if self.size > _MOST_MAPPED_BYTES:
            return np.memmap(self.path, np.uint8, "r", offset, (length,))
        return self._whole_file[offset : offset + length]

    @cached_property
    def _whole_file(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, np.uint8, "r"))


def _check_calibration(channel: Any) -> None:
    try:
        physical = channel.physical_max - channel.physical_min
        span = physical * (channel.digital_max - channel.digital_min)
    except ValueError:
        span = 0
    if not 0 < abs(span) < np.inf:  # edfio would return raw counts
        raise InputError(f"damaged: the header gives {channel.label} no range of values")
