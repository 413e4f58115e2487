"""`eeg prepare`."""

from collections.abc import Sequence
from typing import Literal

from neurotrait.api.command import command
from neurotrait.options import Codes, PathLike, Recordings, Tables
from neurotrait.storage.folders import Cohort


@command
def prepare(
    input: Recordings,
    *,
    out: PathLike,
    participants: Tables = (),
    id_column: str | None = None,
    codes: Codes = (),
    task: str | None = None,
    session: str | None = None,
    select: Sequence[str] = (),
    like: PathLike | None = None,
    crop: tuple[float, float] | None = None,
    window: float | None = None,
    channels: Literal[19, 21] | None = None,
    band: tuple[float, float] | None = None,
    asr_cutoff: float | None = None,
    no_asr: bool = False,
    cite: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Turn recordings into a cohort: 100 Hz, band-passed, repaired, re-referenced and z-scored.

    Parameters
    ----------
    input
        TUEG, TUAB or NMT as downloaded, a BIDS folder, or a folder of EDF, BDF, BrainVision, EEGLAB
        or FIF files with each person's id in their path. In Python, it can also map each id to an
        MNE Raw, or to a list of them.
    out
        Folder to write the cohort and its report.html to.
    participants
        Table with one row per person (TSV, CSV, xlsx or a data frame), unless the input has its
        own. Repeat it to join further tables by id.
    id_column
        The table's column of ids, if it is not participant_id.
    codes
        What a column's codes stand for, such as SEX:1=male,2=female. Repeatable.
    task
        The BIDS task to read.
    session
        The BIDS session to read. By default all are read.
    select
        Choose files by another BIDS entity, such as acq=eyesclosed. Repeatable.
    like
        An EEG study or cohort whose preprocessing settings to copy, so that these recordings can be
        used with it.
    crop
        The first and last second to keep of each recording. The default is 60 1200. A shorter
        recording is kept if at least one window remains.
    window
        The length in seconds of the windows into which a study cuts each recording. The default is
        60.
    channels
        19 keeps the scalp electrodes of the 10-20 system, and 21 adds the ears (A1 and A2). The
        default is 21 if every file has the ears, and otherwise 19.
    band
        The edges of the band-pass filter, in Hz. The default is 1 45, which removes mains hum.
    asr_cutoff
        Artifact subspace reconstruction (ASR) repairs components that exceed clean data by this
        many standard deviations. The default is 20, and a lower cutoff repairs more.
    no_asr
        Skip artifact subspace reconstruction.
    cite
        How the reports' methods should cite the data. By default this is taken from the BIDS
        dataset_description.json.
    jobs
        The number of worker processes. The default is one per core.
    cluster
        The address of a Dask scheduler to run on. Its workers must share this file system.
    overwrite
        Replace a cohort that a different command wrote.

    Returns
    -------
    Cohort
        Its `participants` have a row for each recording, and `table("recordings")` gives each one's
        quality. `excluded` says whose data could not be used, and why.

    Examples
    --------
    These recordings last only 20 s. With clinical ones, leave out `crop` and `window`.

    >>> import neurotrait
    >>> cohort = neurotrait.eeg.prepare("recordings", crop=(0, 20), window=10, out="eeg-cohort")
    >>> cohort.summary["n_recordings"], len(cohort.summary["channels"]), cohort.summary["rate"]
    (24, 19, 100)
    """
    from neurotrait.eeg.preparing.options import EegPrepareOptions

    options = EegPrepareOptions.of(locals())

    from neurotrait.eeg.preparing.cohort import build_cohort
    from neurotrait.reporting import add_report

    return build_cohort(options, add_report)
