"""Adding to a finished study: anatomy, functional decoding and the grey-matter checks."""

from dataclasses import asdict

import pandas as pd

from neurotrait.errors import InputError
from neurotrait.fmri.atlas.catalogue import FSL
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.interpreting import maps
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.grey_matter import volume_atlas
from neurotrait.fmri.interpreting.literature import load_literature
from neurotrait.fmri.options import InterpretOptions
from neurotrait.fmri.summary import FmriSummary, Interpretation
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft, ReportWriter, amend_folder
from neurotrait.storage.files import write_json
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.study.summary import read_summary
from neurotrait.study.targets import stored_target

_ADDED_TABLES = ("decoding.tsv", "volume_correlations.tsv", "volume_parcels.tsv", "subsamples.tsv")


def interpret_study(options: InterpretOptions, add_report: ReportWriter) -> Study:
    """Add what the options ask for, in place of whatever an earlier call added."""
    study = Study.open(options.study, Kind.FMRI_STUDY, to_amend=True)
    matched = Study.open(options.matched, Kind.FMRI_STUDY) if options.matched else None
    pool = Study.open(options.pool, Kind.FMRI_STUDY) if options.pool else study
    if options.decodes:
        _check_adult_template(study)

    measure = stored_target(read_summary(study, FmriSummary)).measure
    parcels = study.parcels.dropna(subset=measure)
    notes = Notes()
    with amend_folder(study, [matched, pool] if matched else []) as draft:
        atlases = maps.read_atlas(study.path)
        top, top_in_all = maps.top_parcels(parcels, measure, options.top, atlases)
        anatomy = literature = volumes = comparison = None
        if options.anatomy:
            anatomy, top["regions"] = _regions(study, top["parcel"], options, notes)
        if options.decodes:
            literature, domains = _decode(draft, study, parcels["parcel"], options.decode)
            top["domains"] = top["parcel"].map(domains)
        # These checks import torch, which takes longer than all of the above.
        if options.volumes is not None:
            from neurotrait.fmri.interpreting.volume_checks import relate_to_volumes

            volumes = relate_to_volumes(draft, study, parcels, options.volumes, notes)
        if matched:
            from neurotrait.execution.device import choose_workers
            from neurotrait.fmri.interpreting.volume_checks import compare_with_subsamples

            workers = choose_workers(options.jobs, options.cluster, options.device)
            comparison = compare_with_subsamples(
                draft, study, parcels, matched, pool, options.subsamples, workers
            )
        draft.table("top_parcels", top)

        added = Interpretation(
            anatomy=anatomy,
            literature=literature,
            volumes=volumes,
            matched=comparison,
            notes=tuple(notes),
        )
        summary = study.summary | {"top_percent": options.top, "top_in_all": top_in_all}
        summary["interpretation"] = {
            name: value for name, value in asdict(added).items() if value is not None
        }
        write_json(summary, draft.file("summary.json"))
        add_report(draft)
        draft.publish(keep_files=filter(_stays, study.manifest["files"]))
    return Study.open(study.path)


def _stays(file: str) -> bool:
    return file not in _ADDED_TABLES and not file.startswith("figures/")


def _check_adult_template(study: Study) -> None:
    prepared = study.summary["cohort_summary"]
    if not prepared.get("adult_template", True):
        raise InputError(
            f"The atlas of {study.name} is in {prepared['space']}, but published coordinates are "
            "in the adult MNI template. Give --decode none."
        )


def _regions(
    study: Study, labels: pd.Series, options: InterpretOptions, notes: Notes
) -> tuple[str, list[str | None]]:
    """Return the anatomical atlas's name, and the regions that each parcel lies in."""
    assert options.anatomy
    name_tables = [options.anatomy_names] if options.anatomy_names else []
    anatomy = load_atlases([options.anatomy], name_tables, space=FSL, overlap="first", notes=notes)
    if anatomy.layers[0].surfaces:
        raise InputError(f"--anatomy {options.anatomy} is on the surface. Give a NIfTI atlas.")
    names = dict(zip(anatomy.table["parcel"], anatomy.table["name"], strict=True))
    regions = maps.regions(labels, volume_atlas(study.path), anatomy.merged(), names)
    return anatomy.table["atlas"].iloc[0], regions


def _decode(draft: Draft, study: Study, labels: pd.Series, source: str) -> tuple[str, pd.Series]:
    """Write `decoding.tsv`. Return the literature's name, and each parcel's significant domains."""
    atlas = volume_atlas(study.path)
    literature = load_literature(source)
    decoded = decode(atlas.arrays[0], atlas.affine, labels.to_numpy(), literature)
    draft.table("decoding", decoded)
    significant = decoded[decoded["significant"]].sort_values("likelihood", ascending=False)
    return literature.source, significant.groupby("parcel")["domain"].agg("; ".join)
