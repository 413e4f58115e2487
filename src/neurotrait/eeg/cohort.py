"""Building an EEG cohort: one cleaned, memory-mapped array per recording."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from neurotrait.core.errors import InputError, counted, listing
from neurotrait.core.folder import write_folder
from neurotrait.core.intake import Intake, Reading, find_files
from neurotrait.core.participants import ID
from neurotrait.core.stored import Cohort
from neurotrait.core.tasks import Result, count_jobs
from neurotrait.eeg import clean, edf
from neurotrait.eeg.channels import EARS, SCALP

KIND = "EEG cohort"
# The reference electrode is stored flat in some files, and the average reference restores it.
_MOST_FLAT = 2


def build_cohort(
    source: Path,
    participants: Path,
    out: Path,
    *,
    id_column: str | None,
    crop: tuple[float, float],
    window: float,
    channels: int | None,
    jobs: int | None,
    overwrite: bool,
) -> Cohort:
    intake = Intake.from_tables(
        source,
        [p.as_posix() for p in find_files(source, edf.SUFFIXES)],
        [participants],
        id_column,
        [],
    )
    recipe = {"crop": [float(second) for second in crop], "window": float(window), "asr": False}
    options = {
        "input": source.resolve(),
        "participants": participants.resolve(),
        "id_column": id_column,
        "channels": channels,
        **recipe,
    }
    with write_folder(out, KIND, options, fingerprint=None, overwrite=overwrite) as draft:
        with_ears = channels == len(SCALP + EARS) if channels else _all_have_ears(intake)
        names = SCALP + EARS if with_ears else SCALP
        reader = partial(_prepare, names=names, crop=crop, window=round(window * clean.RATE))
        intake.read(
            lambda name: Reading(
                partial(reader, source.absolute() / name), [source.absolute() / name]
            ),
            draft,
            settings=(names, recipe),
            bytes_per_second=3e7,
            jobs=count_jobs(jobs),
        )
        same = defaultdict(list)
        for name in intake.files:
            same[intake.records[name]["digest"]].append(name)
        intake.exclude_copies([files for files in same.values() if len(files) > 1])
        intake.note_repeats("a person's score is the mean over their recordings")

        files = [name for own in intake.by_person().values() for name in own]
        records = [intake.records[name] for name in files]
        recordings = pd.DataFrame(
            {
                ID: [intake.files[name] for name in files],
                "file": files,
                "part": [intake.keys[name] for name in files],
                "seconds": [record["seconds"] for record in records],
                "windows": [len(record["starts"]) for record in records],
                "flat_channels": [" ".join(record["flat"]) or None for record in records],
            }
        )
        if len(flat := recordings["file"][recordings["flat_channels"].notna()]):
            intake.notes.append(
                f"A channel is flat in {counted(len(flat), 'recording')}: {listing(flat)}. "
                "recordings.tsv names the channels."
            )
        draft.table("recordings", recordings)
        summary = {"n_recordings": len(files), "channels": names, "rate": clean.RATE, **recipe}
        intake.publish(
            draft, intake.rows(list(recordings[ID]), pd.DataFrame()), summary, lambda draft: None
        )
    return Cohort.open(out)


def _all_have_ears(intake: Intake) -> bool:
    """Whether every recording that has the scalp electrodes also has both ear electrodes."""
    has_ears = {}
    for name in intake.files:
        try:
            present = edf.electrodes(edf.open_edf(intake.root / name))
        except (InputError, OSError):
            continue  # reading it will fail again, and list it with its reason
        if present.issuperset(SCALP):
            has_ears[name] = present.issuperset(EARS)
    without = [name for name, has in has_ears.items() if not has]
    if 0 < len(without) < len(has_ears):
        intake.notes.append(
            f"A1 or A2 is absent from {counted(len(without), 'recording')} ({listing(without, 3)}),"
            " so all use the 19 scalp electrodes. --channels 21 excludes those recordings instead."
        )
    return bool(has_ears) and not without


def _prepare(path: Path, names: Sequence[str], crop: tuple[float, float], window: int) -> Result:
    recording = edf.open_edf(path)
    stretches, varies, longest = [], np.zeros(len(names), bool), 0
    for channels in edf.read_stretches(recording, names, crop):
        if min(len(channel.samples) for channel in channels) < 2:
            continue
        resampled = [clean.resample(*channel) for channel in channels]
        length = min(map(len, resampled))
        longest = max(longest, length)
        if length >= window:
            varies |= [np.ptp(channel.samples) > 0 for channel in channels]
            stretches.append(clean.high_pass(np.array([row[:length] for row in resampled])))
    if not stretches:
        raise InputError(
            f"too short: it lasts {recording.duration:g} s, and --crop {crop[0]:g} {crop[1]:g} "
            f"leaves {longest / clean.RATE:g} s without a gap, under one window of "
            f"{window / clean.RATE:g} s"
        )
    flat = [name for name, live in zip(names, varies, strict=True) if not live]
    if len(flat) > _MOST_FLAT:
        raise InputError(f"has {len(flat)} flat channels: {listing(flat)}")
    signal = clean.normalise(stretches)
    record = {
        "seconds": signal.shape[1] / clean.RATE,
        "starts": clean.window_starts([stretch.shape[1] for stretch in stretches], window),
        "flat": flat,
    }
    return Result(record, {"signal": signal})
