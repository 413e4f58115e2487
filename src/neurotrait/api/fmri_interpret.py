"""`fmri volumes` and `fmri interpret`."""

from neurotrait.api.command import ResultTable, command
from neurotrait.notes import Notes
from neurotrait.options import PathLike, Table
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.kinds import Kind


@command
def volumes(
    input: PathLike,
    *,
    cohort: PathLike,
    out: PathLike,
    jobs: int | None = None,
    overwrite: bool = False,
) -> ResultTable:
    """Measure each parcel's grey-matter volume in modulated maps, and return the table.

    Parameters
    ----------
    input
        Folder of modulated, normalised grey-matter maps, such as CAT12's mwp1 or SPM's mwc1 files.
    cohort
        The cohort whose people and atlas are used.
    out
        The table to write. Its volumes are in millilitres.
    jobs
        The number of threads; by default one per core.
    overwrite
        Replace a different table that is already there.

    Returns
    -------
    ResultTable
        A row for each person who has a map. The columns are `participant_id`, the total
        `grey_matter_volume`, and `parcel_<label>` for each parcel.

    Examples
    --------
    >>> import neurotrait
    >>> table = neurotrait.fmri.volumes("grey-matter", cohort="cohort", out="volumes.tsv")
    >>> table.shape
    (40, 14)
    >>> list(table.columns[:4])
    ['participant_id', 'grey_matter_volume', 'parcel_1', 'parcel_2']
    """
    from neurotrait.fmri.options import VolumesOptions

    options = VolumesOptions.of(locals())

    from neurotrait.execution.workers import Workers
    from neurotrait.fmri.interpreting.grey_matter import measure_volumes
    from neurotrait.storage.draft import write_table
    from neurotrait.tables import result

    notes = Notes()
    people = Cohort.open(options.cohort, Kind.FMRI_COHORT)
    table = measure_volumes(options.input, people, Workers.of(options.jobs).jobs, notes)
    write_table(table, options.out, options.overwrite)
    return result.ResultTable.of(table, options.out, notes)


@command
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
        The percentage of parcels, from the highest score down, that count as the top parcels.
    anatomy
        A NIfTI atlas of anatomical regions, with which to name the top parcels.
    anatomy_names
        A table of that atlas's labels and the names of its regions.
    decode
        The source for functional decoding: neurosynth (which is downloaded once), a folder with one
        BrainMap Sleuth export for each domain, or none.
    volumes
        A table of grey-matter volumes by person and parcel, as `fmri volumes` writes it.
    matched
        The same study, run on a smaller, matched sample. Its accuracy is compared with that of
        random subsamples of the same size.
    pool
        The same study, run on everyone from whom the matched sample was drawn. It is needed only if
        those are not this study's people.
    subsamples
        The number of random subsamples to compare with the matched sample.
    jobs
        Worker processes; by default one per core, or on GPUs one per card.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.

    Returns
    -------
    Study
        The same study, with the table `top_parcels`. `decode` adds the table `decoding`, `volumes`
        adds `volume_correlations` and `volume_parcels`, and `matched` adds `subsamples`.

    Examples
    --------
    >>> import neurotrait
    >>> study = neurotrait.fmri.interpret("study", top=25, decode="none")
    >>> sorted(study.table("top_parcels")["parcel"])
    [2, 6, 10]
    """
    from neurotrait.fmri.options import InterpretOptions

    options = InterpretOptions.of(locals())

    from neurotrait.fmri.interpreting.interpretation import interpret_study
    from neurotrait.reporting import add_report

    return interpret_study(options, add_report)
