"""Reading all of a cohort's scans, and making sure that they were denoised alike."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from neurotrait.cohorts.intake import Intake, Reading
from neurotrait.errors import counted
from neurotrait.execution.workers import Workers
from neurotrait.fmri import images
from neurotrait.fmri.preparing.confounds import Denoising
from neurotrait.fmri.preparing.extract import FROM_TEMPLATE, NO_SIGNAL, Extraction, extract
from neurotrait.fmri.preparing.options import FmriPrepareOptions
from neurotrait.fmri.reading import hcp
from neurotrait.fmri.reading.sources import Sources
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest

_BYTES_PER_SECOND = 1.2e8
_USUAL_SHARE_ON_BRAIN = 0.95
_TISSUES_IN_WORDS = {"white_matter": "white matter", "csf": "cerebrospinal fluid"}


def read_scans(
    intake: Intake,
    sources: Sources,
    extraction: Extraction,
    options: FmriPrepareOptions,
    draft: Draft,
    workers: Workers,
) -> Denoising:
    """Extract each new or changed scan's series, and return the denoising that all of them got."""
    masks = options.tissue_masks
    for mask in masks.values():
        images.read_volume(mask)  # a bad mask stops the command, rather than excluding every scan

    def reading_of(name: str) -> Reading:
        run = sources.run(name)
        if extraction.denoising.tissues:
            run = replace(run, tissue=run.tissue | masks)
        else:  # the result must not depend on files that are not read
            run = replace(run, tissue={}, volume=None)
        return Reading(partial(extract, run, extraction), run.files)

    intake.read(
        reading_of,
        draft,
        settings=_task_settings(extraction),
        bytes_per_second=_BYTES_PER_SECOND,
        workers=workers,
    )
    demanded = options.confounds is not None or bool(masks)
    denoising = _settle_tissues(intake, extraction.denoising, demanded)
    _note_doubts(intake, sources)
    return denoising


def _task_settings(extraction: Extraction) -> tuple[Any, ...]:
    """Return all that a scan's result depends on besides its files, in a form fit for a digest."""
    parcellation = extraction.parcellation
    atlas_arrays: list[np.ndarray] = []
    for layer in parcellation.layers:
        atlas_arrays += [*layer.arrays, layer.affine]
    return (
        digest(*atlas_arrays, len(parcellation.table), parcellation.overlap),
        asdict(extraction.denoising),
        extraction.summary,
        extraction.min_coverage,
        extraction.adult_template,
    )


def _settle_tissues(intake: Intake, denoising: Denoising, demanded: bool) -> Denoising:
    """Keep only runs that were denoised alike, and return what was done to them.

    A tissue's mask holds no signal if, say, the scans were masked to grey matter. That is accepted
    only if it is so in every run, and the user has not `demanded` these confounds.
    """
    for tissue in denoising.tissues:
        words = _TISSUES_IN_WORDS[tissue]
        without_signal = [
            name for name in intake.files if intake.records[name]["tissue"].get(tissue) == NO_SIGNAL
        ]
        if len(without_signal) == len(intake.files) and not demanded:
            denoising = denoising.without_tissue(tissue)
            intake.notes.add(
                f"No scan has signal in {words} outside the atlas, so the signal of that tissue "
                "was not regressed out."
            )
            continue
        for name in without_signal:
            intake.exclude(
                name,
                f"has no signal in {words} outside the atlas to regress out. Give --wm-mask and "
                "--csf-mask, or choose other --confounds",
            )
    return denoising


def _note_doubts(intake: Intake, sources: Sources) -> None:
    """Tell of the runs that are kept, though their placement, masks or motion are in doubt."""
    on_background, with_template_masks, without_motion = [], [], []
    for name in intake.files:
        record = intake.records[name]
        if record["on_brain"] is not None and record["on_brain"] < _USUAL_SHARE_ON_BRAIN:
            on_background.append(name)
        if FROM_TEMPLATE in record["tissue"].values():
            with_template_masks.append(name)
        if record["mean_fd"] is None:
            without_motion.append(name)

    if on_background:
        intake.notes.add(
            f"Over {1 - _USUAL_SHARE_ON_BRAIN:.0%} of the atlas lies on dark background in "
            f"{counted(len(on_background), 'run')}. Check that these scans are normalised to the "
            "atlas's space. The column on_brain in the cohort's table of files gives the share of "
            "the atlas that lies on the brain.",
            about=on_background,
        )
    if with_template_masks:
        intake.notes.add(
            f"In {counted(len(with_template_masks), 'run')}, the white-matter or CSF signal came "
            "from masks of the MNI template, because the person's own masks were not found.",
            about=with_template_masks,
        )
    motion_is_expected = sources.kind == "HCP" or len(without_motion) < len(intake.files)
    if without_motion and motion_is_expected:
        intake.notes.add(
            f"No usable record of head motion was found for {counted(len(without_motion), 'run')}.",
            about=without_motion,
        )
    if sources.hcp_motion_file == hcp.RELATIVE_RMS:
        intake.notes.add(
            "Some runs lack their motion parameters, so everyone's head motion is HCP's relative "
            "root mean square displacement. That is smaller than Power's framewise displacement."
        )
