"""Building an fMRI cohort: choose the files, read them, and screen what they give."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from neurotrait.cohorts import bids
from neurotrait.cohorts.in_memory import folder_of, recorded_input
from neurotrait.cohorts.intake import Intake, Reading, find_files
from neurotrait.cohorts.namesakes import check_namesakes
from neurotrait.errors import InputError, counted
from neurotrait.execution.workers import Workers
from neurotrait.fmri import images
from neurotrait.fmri.atlas.catalogue import DEFAULT, FSL, GRAYORDINATES
from neurotrait.fmri.atlas.loading import load_atlases, write_layer
from neurotrait.fmri.preparing.confounds import Denoising
from neurotrait.fmri.preparing.extract import Extraction, extract
from neurotrait.fmri.preparing.layout import Layout, find_layout
from neurotrait.fmri.preparing.screening import screen
from neurotrait.fmri.preparing.store import store
from neurotrait.fmri.reading import arrays, hcp, spaces
from neurotrait.fmri.reading.in_memory import hold_scans
from neurotrait.fmri.reading.sources import SUFFIXES, Sources, find_sources
from neurotrait.notes import Notes
from neurotrait.options import Scans, Table
from neurotrait.storage.draft import Draft, write_folder
from neurotrait.storage.files import digest
from neurotrait.storage.folders import Cohort
from neurotrait.tables.codes import Meanings
from neurotrait.tables.participants import join_tables, origin_of, recorded_tables

KIND = "fMRI cohort"
_TISSUES_IN_WORDS = {"white_matter": "white matter", "csf": "cerebrospinal fluid"}


@dataclass(frozen=True)
class Options:
    """The options of `fmri prepare` that decide the result."""

    id_column: str | None
    codes: dict[str, Meanings] | None
    """None rather than empty, which is also how a manifest without this option reads."""
    select: bids.Entities
    atlas: Sequence[str]
    atlas_names: Sequence[str]
    overlap: str
    confounds: str | None
    denoising: Denoising
    tissue_masks: dict[str, Path]
    summary: str
    min_coverage: float
    max_dead: float
    values: str | None
    time_axis: str | None
    variable: str | None
    save_timeseries: bool


def build_cohort(
    source: Scans,
    tables: Sequence[Table],
    out: Path,
    options: Options,
    cite: str | None,
    workers: Workers,
    overwrite: bool,
) -> Cohort:
    notes = Notes()
    origins = list(map(origin_of, tables))
    paths = [] if isinstance(source, Mapping) else find_files(folder_of(source), SUFFIXES, origins)
    wanted, atlases = dict(options.select), list(options.atlas)
    named = {
        bids.entities(path).get("atlas", "").casefold() for path in paths if "sub-" in path.name
    }
    if len(atlases) == 1 and atlases[0].casefold() in named:  # one that the files were made with
        wanted["atlas"] = atlases.pop()
    surface = any(".dlabel.nii" in atlas for atlas in atlases)
    if isinstance(source, Mapping):
        sources = hold_scans(source)
        root = sources.root
        sources.files = bids.narrow(sources.files, wanted | {"space": bids.ALL}, notes)
    else:
        root = Path(source)
        sources = find_sources(root.absolute(), paths, wanted, surface=surface, notes=notes)
    table = join_tables(tables, options.id_column, notes, options.codes or ())
    intake = Intake.from_table(
        root, list(sources.files), table, origins[0], notes, held=sources.held
    )
    intake.credit = cite or (None if intake.held else bids.credit(root))
    bids.check_repeats(sources.files, intake.files, wanted)
    if not intake.held:
        check_namesakes(sources.files, intake.files, wanted)
    pipeline = sources.pipeline(intake.files, wanted)

    chosen = {name: sources.files[name] for name in intake.files}
    scans = list(map(intake.source, intake.files))
    if sources.dense:
        space = spaces.space_of_scans(chosen, scans, wanted, atlases)
        spaces.check_atlases(atlases or [DEFAULT], space)
    else:
        space = spaces.space_of_parcels(chosen, scans, wanted)
    denoising = replace(options.denoising, confounds=_confounds(options, sources, space))
    recorded: dict[str, Any] = {
        "input": recorded_input(source, out),
        "participants": recorded_tables(tables),
    }
    recorded |= asdict(options) | asdict(options.denoising) | {"confounds": options.confounds}
    del recorded["denoising"]
    with write_folder(out, KIND, recorded, fingerprint=None, overwrite=overwrite) as draft:
        parcellation = None
        if atlases or sources.dense:
            parcellation = load_atlases(
                atlases or [DEFAULT],
                options.atlas_names,
                space=space,
                overlap=options.overlap,
                notes=intake.notes,
                partial_names=not sources.dense,
            )
        elif options.atlas_names:
            raise InputError("--atlas-names needs the --atlas whose labels it names.")
        if sources.dense:
            assert parcellation is not None
            extraction = Extraction(
                parcellation,
                denoising,
                options.summary,
                options.min_coverage,
                spaces.is_adult(space),
            )
            _extract(intake, sources, draft, extraction, options.tissue_masks, workers)
            demanded = options.confounds is not None or bool(options.tissue_masks)
            denoising = _settle_tissues(intake, denoising, demanded)
            _note_extraction(intake, sources)
            layout = Layout(intake, draft.parts, len(parcellation.table), 0, None)
        else:
            reader = partial(arrays.read_array, variable=options.variable)
            intake.read(
                lambda name: Reading(partial(reader, intake.source(name)), [intake.source(name)]),
                draft,
                settings=options.variable,
                bytes_per_second=4e7,
                workers=workers,
            )
            parcels = parcellation and parcellation.table
            layout = find_layout(intake, draft.parts, options.values, options.time_axis, parcels)
            layout.denoise = ({name: sources.run(name) for name in intake.files}, denoising)
        screen(intake, layout, options.max_dead)
        facts = {
            "pipeline": pipeline,
            "space": space if sources.dense else None,
            "parcel_summary": options.summary if sources.dense else None,
            **asdict(denoising),
        }
        if sources.dense and not spaces.is_adult(space):
            facts["adult_template"] = False
        if sources.hcp_motion_file == hcp.RELATIVE_RMS:
            facts["displacement"] = "rms"
        if (
            space == GRAYORDINATES
            and sources.dense
            and not any(images.is_cifti(Path(a)) or surface for a in atlases)
        ):
            # Figures and decoding need the same parcels as a volume.
            twin = load_atlases(
                atlases or [DEFAULT],
                options.atlas_names,
                space=FSL,
                overlap=options.overlap,
                notes=Notes(),
            )
            write_layer(twin.merged(), {}, draft.staging)
        store(intake, layout, parcellation, draft, facts, options.save_timeseries)
    return Cohort.open(out)


def _confounds(options: Options, sources: Sources, space: str) -> tuple[str, ...]:
    """Return what to regress out: the user's choice, or the default for this kind of input."""
    if options.confounds is not None:
        names = tuple(filter(None, map(str.strip, options.confounds.casefold().split(","))))
        return () if names == ("none",) else names
    if sources.kind == "preproc":
        return ("wm-csf", "motion", "drift")
    # HCP's CIFTI files are its finished product. They hold no white matter or fluid, and its
    # pipelines regress those signals only to report how much variance they explain.
    finished = sources.kind == "HCP" and space == GRAYORDINATES and not options.tissue_masks
    return ("wm-csf",) if sources.dense and not finished else ()


def _extract(
    intake: Intake,
    sources: Sources,
    draft: Draft,
    extraction: Extraction,
    masks: dict[str, Path],
    workers: Workers,
) -> None:
    for mask in masks.values():
        images.read_volume(mask)

    def reading(name: str) -> Reading:
        run = sources.run(name)
        run = replace(run, tissue=run.tissue | masks)
        if not extraction.denoising.tissues:
            run = replace(run, tissue={}, volume=None)
        return Reading(partial(extract, run, extraction), run.files)

    parcellation = extraction.parcellation
    places = [a for layer in parcellation.layers for a in (*layer.arrays, layer.affine)]
    settings: Any = (
        digest(*places, len(parcellation.table), parcellation.overlap),
        asdict(extraction.denoising),
        extraction.summary,
        extraction.min_coverage,
        extraction.adult_template,
    )
    intake.read(reading, draft, settings=settings, bytes_per_second=1.2e8, workers=workers)


def _settle_tissues(intake: Intake, denoising: Denoising, demanded: bool) -> Denoising:
    """Keep only runs that were denoised alike, and return what was done to them.

    A tissue's mask holds no signal if, say, the scans were masked to grey matter. That is accepted
    only if it is so in every run, and the user has not `demanded` these confounds.
    """
    for tissue in denoising.tissues:
        words = _TISSUES_IN_WORDS[tissue]
        empty = [n for n in intake.files if intake.records[n]["tissue"].get(tissue) == "empty"]
        if len(empty) == len(intake.files) and not demanded:
            denoising = denoising.without_tissue(tissue)
            intake.notes.add(
                f"No scan has signal in {words} outside the atlas, so none was regressed out."
            )
            continue
        for name in empty:
            intake.exclude(
                name,
                f"has no signal in {words} outside the atlas to regress out. Give --wm-mask and "
                "--csf-mask, or choose other --confounds",
            )
    return denoising


def _note_extraction(intake: Intake, sources: Sources) -> None:
    records = {name: intake.records[name] for name in intake.files}

    def note(text: str, names: Sequence[str]) -> None:
        if names:
            intake.notes.add(text.format(counted(len(names), "run")), about=names)

    note(
        "Over 5% of the atlas lies on dark background in {}. Check their normalisation; the "
        "cohort's table of files gives the share.",
        [name for name, record in records.items() if (record["on_brain"] or 1) < 0.95],
    )
    note(
        "White-matter or CSF signals came from masks of the MNI template in {}.",
        [name for name, record in records.items() if "template" in record["tissue"].values()],
    )
    unknown = [name for name, record in records.items() if record["mean_fd"] is None]
    if sources.kind == "HCP" or len(unknown) < len(records):
        note("No usable record of head motion was found for {}.", unknown)
    if sources.hcp_motion_file == hcp.RELATIVE_RMS:
        intake.notes.add(
            "Head motion is HCP's relative root mean square displacement, as runs lack their "
            "motion parameters. It is smaller than Power's framewise displacement."
        )
