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
        or FIF files with each person's id in their path. In Python, also a mapping from id to an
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
        The BIDS session to read; by default all.
    select
        Choose by another BIDS entity, such as acq=eyesclosed. Repeatable.
    like
        An EEG study or cohort whose recipe to follow, so that these recordings can be used with it.
    crop
        First and last second to keep; by default 60 1200. A shorter recording is kept if one window
        remains.
    window
        Length of a training window in seconds; by default 60.
    channels
        The scalp electrodes (19), or those and the ears (21). By default 21 if all files have them.
    band
        Lowest and highest frequency to pass, in Hz; by default 1 45, which removes mains hum.
    asr_cutoff
        Standard deviations at which artifact subspace reconstruction (ASR) repairs a component; by
        default 20.
    no_asr
        Skip ASR.
    cite
        The source of the data, for methods paragraphs. By default from BIDS's description.
    jobs
        Worker processes; by default one per core.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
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
