"""Building an EEG cohort: one cleaned, memory-mapped array per recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts import bids
from neurotrait.cohorts.in_memory import recorded_input
from neurotrait.cohorts.intake import Intake, Reading
from neurotrait.eeg.preparing.choices import choose_recipe
from neurotrait.eeg.preparing.clean import RATE
from neurotrait.eeg.preparing.headers import fit_to_headers
from neurotrait.eeg.preparing.measures import (
    Measures,
    is_white_noise,
    is_wild,
    measures_table,
    outlier_reasons,
    spectrum_distances,
)
from neurotrait.eeg.preparing.options import EegPrepareOptions
from neurotrait.eeg.preparing.recipe import Recipe, prepare_recording
from neurotrait.eeg.reading import formats
from neurotrait.eeg.reading.corpora import Corpus, describe, find_corpus
from neurotrait.eeg.reading.marks import ChannelTables
from neurotrait.errors import counted
from neurotrait.execution.workers import Workers
from neurotrait.storage.draft import Draft, ReportWriter, write_folder
from neurotrait.storage.files import write_array
from neurotrait.storage.folders import Cohort
from neurotrait.storage.kinds import Kind
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import recorded_tables

_BYTES_PER_SECOND = 2e7
"""About how fast one worker prepares files, from which the time left is estimated."""
_LEAST_POWER = 1e-12
"""Keeps the logarithm finite at frequencies that the filters emptied."""


@dataclass(frozen=True)
class EegFacts:
    """What an EEG cohort's summary.json holds, beside what every cohort's does."""

    n_recordings: int
    corpus: str
    """See `Corpus.name`."""
    namespace: str | None
    """See `Corpus.namespace`."""
    rate: int
    """The stored signals' sampling rate, in Hz."""
    recipe: Recipe

    def as_summary(self) -> dict[str, Any]:
        """Return the facts as they are stored, with the recipe's fields beside the others."""
        summary = asdict(self)
        recipe = summary.pop("recipe")
        return summary | recipe


def build_cohort(options: EegPrepareOptions, add_report: ReportWriter) -> Cohort:
    """Find the recordings, prepare each that is new or has changed, and write the cohort."""
    recipe = choose_recipe(options)
    workers = Workers.of(options.jobs, options.cluster)
    corpus = find_corpus(
        options.input,
        options.participants,
        options.id_column,
        options.wanted_entities(),
        options.code_meanings(),
    )
    intake = corpus.intake
    if options.cite:
        intake.credit = options.cite
    elif not intake.in_memory:
        intake.credit = bids.credit(intake.root)

    recorded = _recorded_options(options, recipe)
    with write_folder(
        options.out, Kind.EEG_COHORT, recorded, fingerprint=None, overwrite=options.overwrite
    ) as draft:
        recipe = fit_to_headers(
            recipe, intake, draft, workers, may_narrow_band=options.may_narrow_band
        )
        _prepare_recordings(intake, recipe, draft, workers)
        intake.exclude_copies(_copies(intake))
        intake.note_repeats("A study averages a person's score over their recordings.")
        _publish(corpus, recipe, draft, add_report)
    return Cohort.open(options.out)


def _recorded_options(options: EegPrepareOptions, recipe: Recipe) -> dict[str, Any]:
    """Return what the manifest keeps, by which a later command is known to be the same one."""
    return {
        "input": recorded_input(options.input, options.out),
        "participants": recorded_tables(options.participants),
        "id_column": options.id_column,
        "select": options.wanted_entities(),
        **asdict(recipe),
        "codes": options.code_meanings() or None,
    }


def _prepare_recordings(intake: Intake, recipe: Recipe, draft: Draft, workers: Workers) -> None:
    """Run one task for each recording. Those that are refused leave the intake."""
    channel_tables = ChannelTables(intake.root.absolute())

    def reading_of(name: str) -> Reading:
        source = intake.source(name)
        tables = []
        if recipe.interpolate and isinstance(source, Path):
            tables = channel_tables.of(source)
        work = partial(prepare_recording, source, recipe, tables)
        return Reading(work, [*formats.files_of(source), *tables])

    intake.read(
        reading_of,
        draft,
        # A stored result that lacks one of the measures is made again.
        settings=(asdict(recipe), [field.name for field in fields(Measures)]),
        bytes_per_second=_BYTES_PER_SECOND,
        workers=workers,
    )


def _copies(intake: Intake) -> list[list[str]]:
    """Return each set of two or more files that gave the same signal."""
    files_by_digest = defaultdict(list)
    for name in intake.files:
        files_by_digest[intake.records[name]["digest"]].append(name)
    return [files for files in files_by_digest.values() if len(files) > 1]


def _publish(corpus: Corpus, recipe: Recipe, draft: Draft, add_report: ReportWriter) -> None:
    """Write the cohort's tables and summary, with a row for each recording."""
    intake = corpus.intake
    files = []
    for files_of_person in intake.by_person().values():
        files += files_of_person
    participants, disagreements = describe(corpus, files)
    _write_recordings(intake, files, recipe, draft)
    draft.table("disagreements", disagreements)
    facts = EegFacts(
        n_recordings=len(files),
        corpus=corpus.name,
        namespace=corpus.namespace,
        rate=RATE,
        recipe=recipe,
    )
    everyone = _with_stated_facts(corpus, participants.columns)
    intake.publish(draft, participants, facts.as_summary(), add_report, everyone)


def _with_stated_facts(corpus: Corpus, columns: pd.Index) -> pd.DataFrame:
    """Return the participants table, with those of the cohort's `columns` that the files gave.

    Temple's corpora state sex and pathology only in their files. A person's first value counts.
    """
    intake = corpus.intake
    owners = pd.Series(intake.files | intake.excluded_files)
    added = [name for name in corpus.stated if name in columns and name not in intake.table]
    stated = corpus.stated.loc[owners.index, added].groupby(owners).first()
    return intake.table.join(stated.astype("str"), on=ID)


def _write_recordings(intake: Intake, files: Sequence[str], recipe: Recipe, draft: Draft) -> None:
    """Write recordings.tsv and log_spectra.npy, both in the order of `files`."""
    ids = [intake.files[name] for name in files]
    keys = [intake.keys[name] for name in files]
    # Each is copied, since a memory map keeps its file open.
    spectra = np.array([np.array(draft.parts.array(key, "spectrum")) for key in keys])
    log_spectra = np.log10(_LEAST_POWER + spectra)

    recordings = pd.DataFrame({ID: ids, "file": files, "part": keys})
    recordings = recordings.join(measures_table([intake.records[name] for name in files]))
    recordings["spectrum_distance"] = spectrum_distances(log_spectra, recipe.passed)
    white_noise = is_white_noise(log_spectra, recipe.passed)
    variances = [np.diag(draft.parts.array(key, "covariance")).copy() for key in keys]
    wild = is_wild(pd.DataFrame(np.array(variances), columns=recipe.channels))
    recordings["outlier"] = outlier_reasons(
        recordings, white_noise, wild, interpolated=recipe.interpolate
    )
    _note_flagged(intake, recordings["file"][white_noise], "a flat spectrum, as white noise has")
    _note_flagged(
        intake, recordings["file"][wild.any(axis=1)], "a wild electrode, far larger than the others"
    )
    draft.table("recordings", recordings)
    write_array(draft.file("log_spectra.npy"), log_spectra.astype(np.float32))


def _note_flagged(intake: Intake, files: pd.Series, fault: str) -> None:
    if len(files):
        verb = "has" if len(files) == 1 else "have"
        note = f"{counted(len(files), 'recording')} {verb} {fault}. Such recordings were kept."
        intake.notes.add(note, about=files)
