"""Building an fMRI cohort: choose the files, read them, screen what they give, and store it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities
from neurotrait.cohorts.in_memory import folder_of
from neurotrait.cohorts.intake import Intake, Reading, find_files
from neurotrait.cohorts.namesakes import check_namesakes
from neurotrait.errors import InputError
from neurotrait.execution.workers import Workers
from neurotrait.fmri import images
from neurotrait.fmri.atlas.catalogue import DEFAULT, FSL, GRAYORDINATES
from neurotrait.fmri.atlas.files import write_layer
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.atlas.parcellation import Parcellation
from neurotrait.fmri.preparing.confounds import Denoising
from neurotrait.fmri.preparing.extract import Extraction
from neurotrait.fmri.preparing.layout import Layout, SeriesCleaning, find_layout
from neurotrait.fmri.preparing.options import NAMES_NEED_ATLAS, FmriPrepareOptions
from neurotrait.fmri.preparing.scans import read_scans
from neurotrait.fmri.preparing.screening import screen
from neurotrait.fmri.preparing.store import Processing, store
from neurotrait.fmri.reading import arrays, hcp, spaces
from neurotrait.fmri.reading.in_memory import hold_scans
from neurotrait.fmri.reading.sources import SUFFIXES, Sources, find_sources
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft, ReportWriter, write_folder
from neurotrait.storage.folders import Cohort
from neurotrait.storage.kinds import Kind
from neurotrait.tables.participants import join_tables, origin_of

_ARRAY_BYTES_PER_SECOND = 4e7


@dataclass(frozen=True)
class _Input:
    """What is settled about the input before its values are read."""

    sources: Sources
    intake: Intake
    pipeline: str
    space: str
    """The template that scans are in, or in which the parcels of series and matrices are drawn."""
    atlases: Sequence[str]
    """The atlases to load. Series and matrices may have none."""


def build_cohort(options: FmriPrepareOptions, add_report: ReportWriter) -> Cohort:
    """Write the cohort that `options` describe, or bring it up to date with its files."""
    workers = Workers.of(options.jobs, options.cluster)
    chosen = _choose_input(options)
    with write_folder(
        options.out,
        Kind.FMRI_COHORT,
        options.recorded(),
        fingerprint=None,
        overwrite=options.overwrite,
    ) as draft:
        parcellation = _load_parcellation(options, chosen)
        if chosen.sources.dense:
            assert parcellation is not None
            layout, processing = _from_scans(options, chosen, parcellation, draft, workers)
        else:
            layout, processing = _from_arrays(options, chosen, parcellation, draft, workers)
        screen(chosen.intake, layout, options.max_dead, options.max_fd)
        if _has_atlas_as_volume_too(chosen):
            _write_atlas_as_volume(options, chosen.atlases, draft)
        store(
            chosen.intake,
            layout,
            parcellation,
            processing,
            draft,
            add_report,
            save_timeseries=options.save_timeseries,
        )
    return Cohort.open(options.out)


def _choose_input(options: FmriPrepareOptions) -> _Input:
    """Choose the runs, pair them with people, and tell their pipeline and their space."""
    notes = Notes()
    wanted = dict(options.wanted_entities())
    atlases = options.atlas
    if isinstance(options.input, Mapping):
        sources = hold_scans(options.input, wanted, notes)
        root = sources.root
    else:
        root = folder_of(options.input)
        paths = find_files(root, SUFFIXES, skip=list(map(origin_of, options.participants)))
        if len(atlases) == 1 and _files_were_made_with(atlases[0], paths):
            wanted["atlas"] = atlases[0]  # it chooses among the files, and is not loaded
            atlases = ()
        surface = any(map(_is_dlabel, atlases))
        sources = find_sources(root.absolute(), paths, wanted, surface=surface, notes=notes)

    intake = _pair_with_people(options, root, sources, wanted, notes)
    pipeline = sources.pipeline(intake.files, wanted)
    entities = {name: sources.files[name] for name in intake.files}
    runs = [intake.source(name) for name in intake.files]
    if sources.dense:
        space = spaces.space_of_scans(entities, runs, wanted, atlases)
        atlases = atlases or (DEFAULT,)
        spaces.check_atlases(atlases, space)
    else:
        space = spaces.space_of_parcels(entities, runs, wanted)
    return _Input(sources, intake, pipeline, space, atlases)


def _files_were_made_with(atlas: str, paths: Sequence[Path]) -> bool:
    """Whether some person's file has this atlas in its name."""
    return any(
        bids.entities(path).get("atlas", "").casefold() == atlas.casefold()
        for path in paths
        if "sub-" in path.name
    )


def _is_dlabel(atlas: str) -> bool:
    return ".dlabel.nii" in atlas  # a range of labels may follow


def _pair_with_people(
    options: FmriPrepareOptions, root: Path, sources: Sources, wanted: Entities, notes: Notes
) -> Intake:
    """Give each run its row of the participants table, and refuse runs that must not be mixed."""
    table = join_tables(options.participants, options.id_column, notes, options.code_meanings())
    origin = origin_of(options.participants[0])
    intake = Intake.from_table(
        root, list(sources.files), table, origin, notes, in_memory=sources.in_memory
    )
    if options.cite:
        intake.credit = options.cite
    elif not sources.in_memory:
        intake.credit = bids.credit(root)
    bids.check_repeats(sources.files, intake.files, wanted)
    if not sources.in_memory:
        check_namesakes(sources.files, intake.files, wanted)
    return intake


def _load_parcellation(options: FmriPrepareOptions, chosen: _Input) -> Parcellation | None:
    if not chosen.atlases:
        if options.atlas_names:  # the --atlas only chose among the files
            raise InputError(NAMES_NEED_ATLAS)
        return None
    return load_atlases(
        chosen.atlases,
        options.atlas_names,
        space=chosen.space,
        overlap=options.overlap,
        notes=chosen.intake.notes,
        partial_names=not chosen.sources.dense,
    )


def _denoising(options: FmriPrepareOptions, chosen: _Input) -> Denoising:
    confounds = options.confound_names
    if confounds is None:
        confounds = _default_confounds(options, chosen)
    return Denoising(
        confounds=confounds,
        band=options.band,
        drop_volumes=options.drop_volumes,
        censor=options.censor,
        max_fd=options.max_fd,
        tr=options.tr,
    )


def _default_confounds(options: FmriPrepareOptions, chosen: _Input) -> tuple[str, ...]:
    if not chosen.sources.dense:
        return ()
    if chosen.sources.kind == "preproc":
        return ("wm-csf", "motion", "drift")
    # HCP's CIFTI files are its finished product. They hold no white matter or fluid, and its
    # pipelines regress those signals only to report how much variance they explain.
    if chosen.sources.kind == "HCP" and chosen.space == GRAYORDINATES and not options.tissue_masks:
        return ()
    return ("wm-csf",)


def _from_scans(
    options: FmriPrepareOptions,
    chosen: _Input,
    parcellation: Parcellation,
    draft: Draft,
    workers: Workers,
) -> tuple[Layout, Processing]:
    """Extract the parcels' series from each scan."""
    extraction = Extraction(
        parcellation,
        _denoising(options, chosen),
        options.summary,
        options.min_coverage,
        adult_template=spaces.is_adult(chosen.space),
    )
    denoising = read_scans(chosen.intake, chosen.sources, extraction, options, draft, workers)
    layout = Layout(chosen.intake, draft.parts, n_parcels=len(parcellation.table))
    processing = Processing(
        chosen.pipeline,
        denoising,
        space=chosen.space,
        parcel_summary=options.summary,
        adult_template=extraction.adult_template,
        rms_displacement=chosen.sources.hcp_motion_file == hcp.RELATIVE_RMS,
    )
    return layout, processing


def _from_arrays(
    options: FmriPrepareOptions,
    chosen: _Input,
    parcellation: Parcellation | None,
    draft: Draft,
    workers: Workers,
) -> tuple[Layout, Processing]:
    """Read each file of series or each matrix, and work out how they are laid out."""
    intake = chosen.intake

    def reading_of(name: str) -> Reading:
        source = intake.source(name)
        return Reading(partial(arrays.read_array, source, variable=options.variable), [source])

    intake.read(
        reading_of,
        draft,
        settings=options.variable,
        bytes_per_second=_ARRAY_BYTES_PER_SECOND,
        workers=workers,
    )
    atlas = None if parcellation is None else parcellation.table
    layout = find_layout(intake, draft.parts, options.values, options.time_axis, atlas)
    denoising = _denoising(options, chosen)
    runs = {name: chosen.sources.run(name) for name in intake.files}
    layout.cleaning = SeriesCleaning(runs, denoising)
    return layout, Processing(chosen.pipeline, denoising)


def _has_atlas_as_volume_too(chosen: _Input) -> bool:
    """Whether the scans are CIFTI, and no atlas is a CIFTI file, which has no other form."""
    if not chosen.sources.dense or chosen.space != GRAYORDINATES:
        return False
    return not any(_is_dlabel(atlas) or images.is_cifti(Path(atlas)) for atlas in chosen.atlases)


def _write_atlas_as_volume(
    options: FmriPrepareOptions, atlases: Sequence[str], draft: Draft
) -> None:
    """Store the same parcels as a volume, which figures and decoding need."""
    parcellation = load_atlases(
        atlases, options.atlas_names, space=FSL, overlap=options.overlap, notes=Notes()
    )
    write_layer(parcellation.merged(), {}, draft.staging)
