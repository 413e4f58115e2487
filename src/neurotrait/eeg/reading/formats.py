"""Opening EEG files: EDF and BDF through edfio, the other formats through MNE."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neurotrait.cohorts.in_memory import InMemory, Source, name_each
from neurotrait.eeg.reading.channels import electrode
from neurotrait.eeg.reading.edf import open_edf
from neurotrait.eeg.reading.recording import Annotation, Recording, Signal, between_breaks
from neurotrait.errors import InputError, raise_if_passing, shorten
from neurotrait.storage.files import digest
from neurotrait.tables.archives import check_matlab

SUFFIXES = (".edf", ".bdf", ".vhdr", ".set", ".fif")
MAX_CHANNELS = 10_000
_EDF_SUFFIXES = (".edf", ".bdf")
_COMPANION_SUFFIXES = {".vhdr": (".eeg", ".dat", ".vmrk"), ".set": (".fdt",)}

_PATIENT_FIELD = slice(8, 88)
_SEXES = {"F": "female", "M": "male"}
_IMPOSSIBLE_AGE = 150
"""Temple hides some ages as 999."""

_SAMPLE_BYTES = 8
_MOST_KEPT = 55_000_000
"""How many samples are kept from one pass over a file."""
_MOST_DECODED = 2**23
"""How many samples, of all a file's channels, MNE may decode in one call."""


class Patient(NamedTuple):
    """What a header says about its person. Names and birth dates are never kept."""

    sex: str | None
    age: str | None


def open_recording(source: Source) -> Recording:
    """Read the header; where the format allows, samples stay on disk."""
    if isinstance(source, InMemory):
        return _from_raw(source.value)
    if source.suffix.lower() in _EDF_SUFFIXES:
        return open_edf(source)
    return _from_raw(_open_with_mne(source))


def hold_recordings(people: Mapping[Any, Any]) -> dict[str, InMemory]:
    """Name each recording in a mapping from id to an MNE Raw, or to a list of them."""
    import mne

    return name_each(people, (mne.io.BaseRaw,), "an MNE Raw", _raw_state)


def files_of(source: Source) -> list[Source]:
    """Return every file that a recording may be read from, starting with `source` itself."""
    if isinstance(source, InMemory):
        return [source]
    suffixes = _COMPANION_SUFFIXES.get(source.suffix.lower(), ())
    companions = [source.with_suffix(suffix) for suffix in suffixes]
    existing = [file for file in companions if file.exists()]
    return [source, *existing, *_named_as_later_parts(source)]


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
    """Return the files beside a FIF file that are named as if they continued it.

    A FIF file holds 2 GB. MNE names the next ones `x-1.fif`, or `x_split-02_eeg.fif` in BIDS.
    """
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


def patient(path: Path) -> Patient:
    """Return the sex and age in an EDF or BDF header. Other formats give neither."""
    field = _patient_field(path)
    sex = re.match(r"\S+ ([FM]) ", field)
    age = re.search(r"Age:(\d+(?:\.\d+)?)", field)
    return Patient(
        sex=_SEXES[sex[1]] if sex else None,
        age=age[1] if age and float(age[1]) < _IMPOSSIBLE_AGE else None,
    )


def _patient_field(path: Path) -> str:
    if path.suffix.lower() not in _EDF_SUFFIXES:
        return ""
    try:
        with path.open("rb") as file:
            return file.read(_PATIENT_FIELD.stop)[_PATIENT_FIELD].decode("latin-1")
    except PermissionError:
        return ""  # its signals cannot be read either, which is reported then
    except OSError as error:
        raise_if_passing(error)
        return ""


def _open_with_mne(path: Path) -> Any:
    """Return a file as an MNE Raw, or refuse it."""
    import mne

    with _failure_means_damage():
        n_channels = _claimed_channels(path)
        if n_channels > MAX_CHANNELS:
            raise InputError(f"claims {n_channels:,.0f} channels; the limit is {MAX_CHANNELS:,}")
        return mne.io.read_raw(path, verbose="error")


def _claimed_channels(path: Path) -> float:
    """Return the number of channels in a BrainVision or EEGLAB header, and otherwise 0.

    MNE makes a name for each channel that such a header claims, before it looks for their data.
    """
    if path.suffix.lower() == ".vhdr":
        claimed = re.search(rb"(?i)NumberOfChannels\s*=\s*(\d+)", path.read_bytes())
        return float(claimed[1]) if claimed else 0
    if path.suffix.lower() == ".set":
        from scipy.io import loadmat

        check_matlab(path)
        try:
            variables = loadmat(path, variable_names=["EEG", "nbchan"], simplify_cells=True)
        except NotImplementedError:  # saved with -v7.3, which MNE has its own reader for
            return 0
        # EEGLAB saves its fields either in one structure or as variables of their own.
        fields = variables.get("EEG", variables)
        return float(fields.get("nbchan", 0))
    return 0


@contextmanager
def _failure_means_damage() -> Iterator[None]:
    """Refuse the file if reading it fails, unless the machine is to blame."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # MNE's readers raise many kinds, by format and by fault
        raise_if_passing(error)
        raise InputError(f"damaged, or not such a file ({shorten(str(error))})") from None


def _raw_state(in_memory: InMemory) -> tuple[int, str]:
    """Return the size and the fingerprint of all that preparing could use of a Raw.

    The Raw may not be loaded yet, so it is read in blocks.
    """
    raw = in_memory.value
    recording = _from_raw(raw)
    places = [signal.place for signal in recording.signals if electrode(signal.label)]
    block_digests = []
    if places:
        block_digests = [digest(block) for block in _blocks(raw, places, 0, raw.n_times)]
    n_bytes = _SAMPLE_BYTES * len(places) * int(raw.n_times)
    marked_bad = sorted(recording.marked_bad)
    return n_bytes, digest(block_digests, recording.signals, recording.stretches, marked_bad)


def _from_raw(raw: Any) -> Recording:
    rate = raw.info["sfreq"]
    signals = [Signal(label, rate, "V", place) for place, label in enumerate(raw.ch_names)]
    entries = raw.annotations
    onsets = entries.onset - raw.first_time
    annotations = map(Annotation, onsets, entries.duration, entries.description)
    stretches = between_breaks(annotations, raw.n_times / rate)
    return Recording(signals, stretches, _RawReader(raw).read, list(raw.info["bads"]))


class _RawReader:
    """Reads the channels of an MNE Raw, and keeps the last ones in case they are wanted again.

    These formats interleave channels, so each pass over the file serves as many as fit in memory.
    """

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.last_request: tuple[list[int], int, int] | None = None
        self.rows: list[np.ndarray] = []

    def read(self, signals: Sequence[Signal], first: float, last: float) -> Iterator[np.ndarray]:
        """Yield each signal's samples from the second `first` to the second `last`."""
        rate = self.raw.info["sfreq"]
        start = round(first * rate)
        stop = min(round(last * rate), self.raw.n_times)
        signals_per_pass = max(1, _MOST_KEPT // max(1, stop - start))
        for index in range(0, len(signals), signals_per_pass):
            places = [signal.place for signal in signals[index : index + signals_per_pass]]
            if self.last_request != (places, start, stop):
                self._load(places, start, stop)
            yield from self.rows

    def _load(self, places: list[int], start: int, stop: int) -> None:
        self.last_request = None
        self.rows.clear()  # to free their memory before more is taken
        # Separate arrays, so that a caller who holds one does not keep the others in memory.
        self.rows = [np.empty(stop - start) for _ in places]
        n_filled = 0
        for block in _blocks(self.raw, places, start, stop):
            for row, samples in zip(self.rows, block, strict=True):
                row[n_filled : n_filled + len(samples)] = samples
            n_filled += block.shape[1]
        self.last_request = (places, start, stop)


def _blocks(raw: Any, places: list[int], start: int, stop: int) -> Iterator[np.ndarray]:
    """Yield the samples from `start` to `stop` in consecutive blocks of (channels, samples)."""
    step = max(1, _MOST_DECODED // len(raw.ch_names))
    for first in range(start, stop, step):
        yield _read_block(raw, places, first, min(first + step, stop))


def _read_block(raw: Any, places: list[int], start: int, stop: int) -> np.ndarray:
    with _failure_means_damage():
        return raw.get_data(places, start, stop, verbose="error")
