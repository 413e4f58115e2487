"""The fMRI commands. Their signatures are the command line, so heavy imports wait inside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from neurotrait.core.errors import InputError, check_range
from neurotrait.core.options import PathLike, several
from neurotrait.core.stored import Cohort, Study


def prepare(
    input: PathLike,
    *,
    participants: Sequence[PathLike],
    out: PathLike,
    id_column: str | None = None,
    task: str | None = None,
    session: str | None = None,
    run: str | None = None,
    space: str | None = None,
    select: Sequence[str] = (),
    atlas: Sequence[PathLike] = (),
    atlas_names: Sequence[PathLike] = (),
    overlap: Literal["first", "last", "drop"] = "first",
    confounds: str | None = None,
    wm_mask: PathLike | None = None,
    csf_mask: PathLike | None = None,
    band: tuple[float, float] | None = None,
    tr: float | None = None,
    drop_volumes: int = 0,
    censor: float | None = None,
    max_fd: float | None = None,
    summary: Literal["eigenvariate", "mean"] = "eigenvariate",
    min_coverage: float = 0.5,
    max_dead: float = 0.1,
    values: Literal["r", "z"] | None = None,
    time_axis: Literal["rows", "columns"] | None = None,
    variable: str | None = None,
    save_timeseries: bool = False,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Turn preprocessed scans, parcel time series or matrices into a cohort of connectomes.

    Parameters
    ----------
    input
        Folder of fMRIPrep, HCP or XCP-D output, or of NIfTI, CIFTI, .1D, .csv, .tsv, .txt, .npy
        or .mat files with each person's id in their path.
    participants
        Table with one row per person (TSV, CSV or xlsx). Repeat it to join further tables by id.
    out
        Folder to write the cohort and its report.html to.
    id_column
        The table's column of ids, if it is not participant_id.
    task
        The BIDS task to read.
    session
        The BIDS session to read, several with commas, or all.
    run
        The run to read, or several with commas. By default a person's runs are averaged.
    space
        The space to read, such as MNI152NLin6Asym or fsLR; for plain files, the space they are in.
    select
        Choose by another BIDS entity, such as acq=mb4. Repeatable.
    atlas
        schaefer400-tian (the default for scans), schaefer400, schaefer100, tian, a NIfTI or dlabel
        file, or an atlas in XCP-D's file names. Append :211-246 for a range. Repeat it to merge.
    atlas_names
        Table of labels and names, one for each atlas that is a file.
    overlap
        Which atlas gets a voxel that several label, or drop to give it to none.
    confounds
        What to regress out, with commas: wm-csf, motion, motion6, motion24, drift, columns of the
        confounds table (* is a wildcard), or none. By default wm-csf for scans, and for fMRIPrep's
        also motion and drift.
    wm_mask
        White-matter mask for scans whose confounds table lacks that signal.
    csf_mask
        The same for cerebrospinal fluid.
    band
        Lowest and highest frequency to keep, in Hz.
    tr
        Seconds per volume, where the files do not give it rightly.
    drop_volumes
        Drop this many opening volumes. Those flagged as not steady are always dropped.
    censor
        Drop volumes whose framewise displacement exceeds this many mm.
    max_fd
        Exclude a run whose mean framewise displacement exceeds this many mm.
    summary
        How a parcel's voxels become one signal.
    min_coverage
        A parcel counts as dead if less than this share of it has signal.
    max_dead
        Exclude a run in which more than this share of parcels is dead.
    values
        Whether matrices hold Pearson r or Fisher z, where they do not show it.
    time_axis
        Whether time runs down the rows or across the columns, where the files do not show it.
    variable
        The array to read from .mat files that hold several.
    save_timeseries
        Also write each person's parcel time series.
    jobs
        Worker processes; by default one per core.
    overwrite
        Replace a cohort that a different command wrote.
    """
    for option, value, low, high in (
        ("--max-dead", max_dead, 0, 1),
        ("--min-coverage", min_coverage, 0, 1),
        ("--drop-volumes", drop_volumes, 0, 10_000),
        ("--tr", tr, 0.05, 20),
        ("--censor", censor, 0.001, 100),
        ("--max-fd", max_fd, 0.001, 100),
    ):
        if value is not None:
            check_range(option, value, low, high)
    if band and not 0 <= band[0] < band[1] <= 100:
        raise InputError(f"--band {band[0]} {band[1]}: give the lower, then the higher, in Hz.")

    from neurotrait.core.bids import wanted_entities
    from neurotrait.fmri.cohort import Options, build_cohort
    from neurotrait.fmri.confounds import Denoising

    masks = {"white_matter": wm_mask, "csf": csf_mask}
    options = Options(
        id_column=id_column,
        select=wanted_entities(several(select), task=task, ses=session, run=run, space=space),
        atlas=list(map(str, several(atlas))),
        atlas_names=list(map(str, several(atlas_names))),
        overlap=overlap,
        confounds=confounds and ",".join(several(confounds)),
        denoising=Denoising((), band and (band[0], band[1]), drop_volumes, censor, max_fd, tr),
        tissue_masks={name: Path(path).absolute() for name, path in masks.items() if path},
        summary=summary,
        min_coverage=min_coverage,
        max_dead=max_dead,
        values=values,
        time_axis=time_axis,
        variable=variable,
        save_timeseries=save_timeseries,
    )
    tables = list(map(Path, several(participants)))
    return build_cohort(Path(input), tables, Path(out), options, jobs, overwrite)


def study(
    cohort: PathLike,
    *,
    target: str,
    out: PathLike,
    positive: str | None = None,
    where: Sequence[str] = (),
    participants: PathLike | None = None,
    test: Sequence[PathLike] = (),
    test_where: Sequence[str] = (),
    adjust: Sequence[str] = (),
    groups: str | None = None,
    blocks: str | None = None,
    permutations: int = 5000,
    folds: int = 10,
    C: float | str = "1,4,16",
    gamma: float | str = "scale/16,scale/4,scale",
    parcels: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Test, parcel by parcel, whether connectivity predicts a two-class trait.

    Parameters
    ----------
    cohort
        Folder that `fmri prepare` wrote.
    target
        The column to predict.
    out
        Folder to write the tables and report.html to.
    positive
        The class that high scores refer to. By default female, abnormal, 1, the class that is not
        control, or else the rarer one.
    where
        Keep only people who meet a condition, such as group=AD,control or site!=Cambridge.
        Repeatable.
    participants
        Keep only the people in this table, and add its columns.
    test
        A cohort to score with models trained on the whole sample. Repeatable.
    test_where
        As --where, for the test cohorts that have the column.
    adjust
        A column to regress out, with betas from training people. Write site:category if numbers
        stand for categories. Repeatable.
    groups
        A column, such as family, whose people stay together in every split.
    blocks
        A column, such as site, within which labels are permuted.
    permutations
        How many permutations; 0 skips the test.
    folds
        Cross-validation folds.
    C
        The SVM's cost. One value fixes it; of several, inner folds pick one.
    gamma
        The kernel's width, where scale is 1 / features. One value fixes it.
    parcels
        Classify only these parcels, such as 1-20,35. Their features still span the whole brain.
    seed
        Decides the folds and the permutations.
    jobs
        Worker processes; by default one per core.
    device
        cpu or cuda; by default a CUDA GPU if there is one.
    overwrite
        Replace a study that is already there.
    """
    from neurotrait.core.transfer import select_part, select_tests

    training = select_part(
        cohort,
        "fMRI cohort",
        participants,
        target=target,
        positive=positive,
        where=several(where),
        adjust=several(adjust),
        groups=groups,
        blocks=blocks,
    )

    tests = select_tests(several(test), several(test_where), *training)

    from neurotrait.fmri.analysis import run_study

    return run_study(
        training,
        tests,
        Path(out),
        permutations=permutations,
        folds=folds,
        C=several(C),
        gamma=several(gamma),
        parcels=parcels,
        seed=seed,
        jobs=jobs,
        device=device,
        overwrite=overwrite,
    )


def volumes(
    input: PathLike,
    *,
    cohort: PathLike,
    out: PathLike,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Any:
    """Measure each parcel's grey-matter volume in modulated maps, and return the table.

    Parameters
    ----------
    input
        Folder of modulated, normalised grey-matter maps, such as CAT12's mwp1 or SPM's mwc1 files.
    cohort
        The cohort whose people and atlas to use.
    out
        Table to write, in millilitres.
    jobs
        Threads; by default one per core.
    overwrite
        Replace a different table.
    """
    from neurotrait.core.folder import write_table
    from neurotrait.core.tasks import count_jobs
    from neurotrait.fmri.grey_matter import measure_volumes

    notes: list[str] = []
    table = measure_volumes(
        Path(input), Cohort.open(cohort, "fMRI cohort"), count_jobs(jobs), notes
    )
    write_table(table, Path(out), overwrite)
    table.attrs.update(path=out, notes=notes)
    return table


def interpret(
    study: PathLike,
    *,
    top: float = 3,
    anatomy: PathLike | None = None,
    anatomy_names: PathLike | None = None,
    decode: PathLike = "neurosynth",
    volumes: PathLike | None = None,
    matched: PathLike | None = None,
    pool: PathLike | None = None,
    subsamples: int = 10,
    jobs: int | None = None,
    device: str | None = None,
) -> Study:
    """Add anatomy, functional decoding and grey-matter checks to a study's tables and report.

    Each call replaces what the last one added.

    Parameters
    ----------
    study
        Folder that `fmri study` wrote.
    top
        The percentage of parcels that counts as the top.
    anatomy
        A NIfTI atlas of anatomical regions, with which to name the top parcels.
    anatomy_names
        Its table of labels and names.
    decode
        neurosynth (downloaded once), a folder with one Sleuth export per domain, or none.
    volumes
        Table of grey-matter volume by person and parcel, as `fmri volumes` writes it.
    matched
        The same study on a smaller, matched sample, to compare with random subsamples of its size.
    pool
        The same study on everyone from whom that sample was matched, if that is not this one.
    subsamples
        How many random subsamples.
    jobs
        Worker processes; by default one per core.
    device
        cpu or cuda; by default a CUDA GPU if there is one.
    """
    from neurotrait.fmri.interpretation import interpret_study

    return interpret_study(
        Study.open(study, "fMRI study"),
        top=top,
        anatomy=str(anatomy) if anatomy else None,
        anatomy_names=str(anatomy_names) if anatomy_names else None,
        literature=str(decode),
        volumes=Path(volumes) if volumes else None,
        matched=Study.open(matched, "fMRI study") if matched else None,
        pool=Study.open(pool or study, "fMRI study"),
        subsamples=subsamples,
        jobs=jobs,
        device=device,
    )
