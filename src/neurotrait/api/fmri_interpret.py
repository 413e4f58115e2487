"""`fmri volumes` and `fmri interpret`."""

from pathlib import Path

from neurotrait.api.command import checks_choices
from neurotrait.notes import Notes
from neurotrait.options import Frame, PathLike, Table
from neurotrait.storage.folders import Cohort, Study


@checks_choices
def volumes(
    input: PathLike,
    *,
    cohort: PathLike,
    out: PathLike,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Frame:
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
    from neurotrait.execution.workers import Workers
    from neurotrait.fmri.interpreting.grey_matter import measure_volumes
    from neurotrait.storage.draft import write_table

    notes = Notes()
    table = measure_volumes(
        Path(input), Cohort.open(cohort, "fMRI cohort"), Workers.of(jobs).jobs, notes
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
    volumes: Table | None = None,
    matched: PathLike | None = None,
    pool: PathLike | None = None,
    subsamples: int = 10,
    jobs: int | None = None,
    cluster: str | None = None,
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
        Worker processes; by default one per core, or on GPUs one per card.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    """
    from neurotrait.execution.device import choose_workers
    from neurotrait.fmri.interpreting.interpretation import interpret_study

    opened = Study.open(study, "fMRI study", to_amend=True)
    return interpret_study(
        opened,
        top=top,
        anatomy=str(anatomy) if anatomy else None,
        anatomy_names=str(anatomy_names) if anatomy_names else None,
        literature=str(decode),
        volumes=volumes,
        matched=Study.open(matched, "fMRI study") if matched else None,
        pool=Study.open(pool, "fMRI study") if pool else opened,
        subsamples=subsamples,
        workers=choose_workers(jobs, cluster, device),
    )
