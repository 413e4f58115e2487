"""Opening EEG files: EDF and BDF through edfio, the other formats through MNE."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from neurotrait.cohorts.in_memory import InMemory, Source, hold
from neurotrait.eeg.reading.channels import electrode
from neurotrait.eeg.reading.edf import open_edf
from neurotrait.eeg.reading.recording import Recording, Signal, between_breaks
from neurotrait.errors import InputError, raise_if_passing, shorten
from neurotrait.storage.files import digest
from neurotrait.tables.archives import check_matlab

SUFFIXES = (".edf", ".bdf", ".vhdr", ".set", ".fif")
MAX_CHANNELS = 10_000
_BESIDE = {".vhdr": (".eeg", ".dat", ".vmrk"), ".set": (".fdt",)}
# In samples of eight bytes: how many are kept from one pass over a file, and how many of all its
# channels MNE may decode in one call.
_MOST_KEPT = 55_000_000
_MOST_DECODED = 2**23


def open_recording(path: Source) -> Recording:
    """Read the header; where the format allows, samples stay on disk."""
    if isinstance(path, InMemory):
        return _from_raw(path.value)
    if path.suffix.lower() in (".edf", ".bdf"):
        return open_edf(path)
    return _from_raw(_open_with_mne(path))


def hold_recordings(people: Mapping[Any, Any]) -> dict[str, InMemory]:
    import mne

    return hold(people, (mne.io.BaseRaw,), "an MNE Raw", _raw_state)


def files_of(path: Source) -> list[Source]:
    if isinstance(path, InMemory):
        return [path]
    others = (path.with_suffix(suffix) for suffix in _BESIDE.get(path.suffix.lower(), ()))
    return [path, *filter(Path.exists, others), *_named_as_later_parts(path)]


def later_parts(path: Path) -> list[Path]:
    """Return the files in which a FIF recording goes on. MNE reads them with the first."""
    candidates = _named_as_later_parts(path)
    if not candidates:
        return []
    try:
        linked = {Path(name).resolve() for name in _open_with_mne(path).filenames}
    except InputError:  # reading it later names the fault
        return []
    return [file for file in candidates if file.resolve() in linked]


def _named_as_later_parts(path: Path) -> list[Path]:
    """A FIF file holds 2 GB. MNE names the next ones `x-1.fif`, or `x_split-02_eeg.fif` in BIDS."""
    if path.suffix.lower() != ".fif":
        return []
    parts = []
    for number in count(1):
        if "_split-01_" in path.name:
            part = path.with_name(path.name.replace("_split-01_", f"_split-{number + 1:02}_"))
        else:
            part = path.with_stem(f"{path.stem}-{number}")
        if not part.exists():
            break
        parts.append(part)
    return parts


def patient(path: Path) -> dict[str, str | None]:
    """Return the sex and age in an EDF or BDF header. Names and birth dates are never kept."""
    field = ""
    if path.suffix.lower() in (".edf", ".bdf"):
        try:
            with path.open("rb") as file:
                field = file.read(88)[8:].decode("latin-1")
        except PermissionError:
            pass  # its signals cannot be read either, which is reported then
        except OSError as error:
            raise_if_passing(error)
    sex, age = re.match(r"\S+ ([FM]) ", field), re.search(r"Age:(\d+(?:\.\d+)?)", field)
    return {
        "sex": {"F": "female", "M": "male"}[sex[1]] if sex else None,
        "age": age[1] if age and float(age[1]) < 150 else None,  # Temple hides some ages as 999
    }


def _open_with_mne(path: Path) -> Any:
    import mne

    if (claimed := _guarded(_claimed_channels, path)) > MAX_CHANNELS:
        raise InputError(f"claims {claimed:,.0f} channels; the limit is {MAX_CHANNELS:,}")
    return _guarded(mne.io.read_raw, path, verbose="error")


def _claimed_channels(path: Path) -> float:
    """MNE makes a name for each channel that a header claims, before it looks for their data."""
    if path.suffix.lower() == ".vhdr":
        claimed = re.search(rb"(?i)NumberOfChannels\s*=\s*(\d+)", path.read_bytes())
        return float(claimed[1]) if claimed else 0
    if path.suffix.lower() == ".set":
        from scipy.io import loadmat

        check_matlab(path)
        with suppress(NotImplementedError):  # saved with -v7.3, which MNE has its own reader for
            fields = loadmat(path, variable_names=["EEG", "nbchan"], simplify_cells=True)
            return float(fields.get("EEG", fields).get("nbchan", 0))
    return 0


def _guarded(action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return action(*arguments, **options)
    except InputError:
        raise
    except Exception as error:  # MNE's readers raise many kinds, by format and by fault
        raise_if_passing(error)
        raise InputError(f"damaged, or not such a file ({shorten(str(error))})") from None


def _raw_state(held: InMemory) -> tuple[int, str]:
    """Fingerprint all that preparing could use of a Raw, which may not be loaded yet."""
    raw, recording = held.value, _from_raw(held.value)
    places = [signal.place for signal in recording.signals if electrode(signal.label)]
    blocks = [digest(block) for block in _blocks(raw, places, 0, raw.n_times)] if places else []
    described = (recording.signals, recording.stretches, sorted(recording.marked_bad))
    return 8 * len(places) * int(raw.n_times), digest(blocks, *described)


def _from_raw(raw: Any) -> Recording:
    rate, notes = raw.info["sfreq"], raw.annotations
    signals = [Signal(label, rate, "V", place) for place, label in enumerate(raw.ch_names)]
    marks = zip(notes.onset - raw.first_time, notes.duration, notes.description, strict=True)
    stretches = between_breaks(marks, raw.n_times / rate)
    return Recording(signals, stretches, _RawReader(raw), list(raw.info["bads"]))


class _RawReader:
    """These formats interleave channels, so each pass over the file serves as many as fit."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.last_request: tuple[list[int], int, int] | None = None
        self.rows: list[np.ndarray] = []

    def __call__(
        self, signals: Sequence[Signal], first: float, last: float
    ) -> Iterator[np.ndarray]:
        rate = self.raw.info["sfreq"]
        start, stop = round(first * rate), min(round(last * rate), self.raw.n_times)
        at_once = max(1, _MOST_KEPT // max(1, stop - start))
        for index in range(0, len(signals), at_once):
            places = [signal.place for signal in signals[index : index + at_once]]
            if self.last_request != (places, start, stop):
                self._load(places, start, stop)
            yield from self.rows

    def _load(self, places: list[int], start: int, stop: int) -> None:
        self.last_request = None
        self.rows.clear()
        # Separate arrays, so that a caller who holds one does not keep the others in memory.
        self.rows = [np.empty(stop - start) for _ in places]
        filled = 0
        for block in _blocks(self.raw, places, start, stop):
            for row, samples in zip(self.rows, block, strict=True):
                row[filled : filled + len(samples)] = samples
            filled += block.shape[1]
        self.last_request = (places, start, stop)


def _blocks(raw: Any, places: list[int], start: int, stop: int) -> Iterator[np.ndarray]:
    step = max(1, _MOST_DECODED // len(raw.ch_names))
    for first in range(start, stop, step):
        yield _guarded(raw.get_data, places, first, min(first + step, stop), verbose="error")
