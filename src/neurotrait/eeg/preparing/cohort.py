"""Building an EEG cohort: one cleaned, memory-mapped array per recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts import bids
from neurotrait.cohorts.in_memory import Source, recorded_input
from neurotrait.cohorts.intake import Intake, Reading
from neurotrait.eeg.preparing import clean
from neurotrait.eeg.preparing.band import highest_edge
from neurotrait.eeg.preparing.recipe import Recipe, prepare_recording
from neurotrait.eeg.reading import formats
from neurotrait.eeg.reading.channels import EARS, SCALP, electrode
from neurotrait.eeg.reading.corpora import Corpus, describe, find_corpus
from neurotrait.eeg.reading.marks import ChannelTables
from neurotrait.errors import counted
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.options import Recordings, Table
from neurotrait.reporting import add_report
from neurotrait.stats.outliers import FAR, flags, robust_z
from neurotrait.storage.draft import Draft, write_folder
from neurotrait.storage.files import write_array
from neurotrait.storage.folders import Cohort
from neurotrait.storage.parts import Result
from neurotrait.tables.codes import Meanings
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import recorded_tables

KIND = "EEG cohort"
_FACTS = [
    *("seconds", "source_rate", "n_interpolated", "marked_channels", "flat_channels"),
    *("noisy_channels", "stored_reference", "repaired", "rank", "clean_seconds"),
]


def build_cohort(
    source: Recordings,
    tables: Sequence[Table],
    out: Path,
    *,
    id_column: str | None,
    codes: dict[str, Meanings],
    select: bids.Entities,
    recipe: Recipe,
    may_narrow_band: bool,
    cite: str | None,
    workers: Workers,
    overwrite: bool,
) -> Cohort:
    """An empty `recipe.channels` leaves the choice to the files.

    With `may_narrow_band`, the band ends lower if no recording is sampled fast enough to fill it.
    """
    corpus = find_corpus(source, tables, id_column, select, codes)
    intake = corpus.intake
    intake.credit = cite or (None if intake.held else bids.credit(intake.root))
    options: dict[str, Any] = {
        "input": recorded_input(source, out),
        "participants": recorded_tables(tables),
    }
    options |= {"id_column": id_column, "select": select, **asdict(recipe)}
    # None is also how a manifest without these options reads.
    options |= {"codes": codes or None, "interpolate": recipe.interpolate or None}
    with write_folder(out, KIND, options, fingerprint=None, overwrite=overwrite) as draft:
        recipe = _fit_to_files(recipe, may_narrow_band, intake, draft, workers)
        reading = partial(_reading, intake, recipe, ChannelTables(intake.root.absolute()))
        intake.read(reading, draft, settings=asdict(recipe), bytes_per_second=2e7, workers=workers)
        same = defaultdict(list)
        for name in intake.files:
            same[intake.records[name]["digest"]].append(name)
        intake.exclude_copies([files for files in same.values() if len(files) > 1])
        intake.note_repeats("a person's score is the mean over their recordings")
        _store(corpus, recipe, draft)
    return Cohort.open(out)


def _reading(intake: Intake, recipe: Recipe, tables: ChannelTables, name: str) -> Reading:
    source = intake.source(name)
    marks = tables.of(source) if recipe.interpolate and isinstance(source, Path) else []
    work = partial(prepare_recording, source, recipe, marks)
    return Reading(work, [*formats.files_of(source), *marks])


def _header_reading(intake: Intake, name: str) -> Reading:
    source = intake.source(name)
    return Reading(partial(_header_facts, source), formats.files_of(source))


def _header_facts(source: Source) -> Result:
    rates = {electrode(s.label): s.rate for s in formats.open_recording(source).signals}
    if not set(SCALP) <= set(rates):
        return Result({"scalp": False})
    slowest = min(rates[name] for name in SCALP)
    clean.check_rate(slowest)
    return Result({"scalp": True, "ears": set(EARS) <= set(rates), "rate": slowest})


def _fit_to_files(
    recipe: Recipe, may_narrow_band: bool, intake: Intake, draft: Draft, workers: Workers
) -> Recipe:
    """Settle what the user left open."""
    if recipe.channels and not may_narrow_band:
        return recipe
    found = intake.survey(partial(_header_reading, intake), draft, workers)
    # Reading a damaged file will fail again, and list it with its reason.
    headers = {name: facts for name, facts in found.items() if facts.get("scalp")}
    if not recipe.channels:
        has_ears = {name: facts["ears"] for name, facts in headers.items()}
        recipe = replace(recipe, channels=_common_channels(has_ears, intake.notes))
    edges = [highest_edge(facts["rate"]) for facts in headers.values() if "rate" in facts]
    low, high = recipe.passed
    if may_narrow_band and edges and max(edges) < high:
        recipe = replace(recipe, band=(low, float(min(edges))))
        intake.notes.add(
            f"No recording is sampled fast enough for a band up to {high:g} Hz, so the band of all "
            f"ends at {min(edges)} Hz."
        )
    return recipe


def _common_channels(has_ears: dict[str, bool], notes: Notes) -> tuple[str, ...]:
    """Include the ears if every recording that has the scalp electrodes has both."""
    without = [name for name, has in has_ears.items() if not has]
    if 0 < len(without) < len(has_ears):
        note = (
            f"A1 or A2 is absent from {counted(len(without), 'recording')}, so all use the 19 "
            "scalp electrodes. --channels 21 excludes those recordings instead."
        )
        notes.add(note, about=without)
    return SCALP + EARS if has_ears and not without else SCALP


def _store(corpus: Corpus, recipe: Recipe, draft: Draft) -> None:
    intake = corpus.intake
    files = [name for own in intake.by_person().values() for name in own]
    records, keys = [intake.records[name] for name in files], [intake.keys[name] for name in files]
    rows, disagreements = describe(corpus, files)
    spectra = np.log10(
        1e-12 + np.array([np.array(draft.parts.array(key, "spectrum")) for key in keys])
    )
    hertz = np.linspace(0, clean.RATE / 2, spectra.shape[1])
    low, high = recipe.passed
    passed = spectra[:, (hertz >= max(low, 1)) & (hertz < min(high, 45))]
    oddness = pd.Series(np.sqrt(np.square(passed - np.median(passed, 0)).mean(1)))
    recordings = pd.DataFrame({ID: rows[ID], "file": files, "part": keys})
    recordings = recordings.join(pd.DataFrame(records).reindex(columns=[*_FACTS, "origin"])).assign(
        windows=[len(record["starts"]) for record in records], spectrum_distance=oddness
    )
    marks = {
        "unusual spectrum": (robust_z(np.log(oddness + 1e-3)) > FAR) & (len(files) >= 10),
        "over half repaired": recordings["repaired"] > 0.5,
    }
    if recipe.interpolate:
        marks["interpolated channel"] = recordings["n_interpolated"] > 0
    else:
        marks["flat channel"] = recordings["flat_channels"].notna()
    draft.table("recordings", recordings.assign(outlier=flags(marks)))
    draft.table("disagreements", disagreements)
    write_array(draft.file("log_spectra.npy"), spectra.astype(np.float32))
    summary = {"n_recordings": len(files), "corpus": corpus.name, "namespace": corpus.namespace}
    intake.publish(draft, rows, {**summary, "rate": clean.RATE, **asdict(recipe)}, add_report)
