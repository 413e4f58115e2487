"""`fmri prepare`."""

from collections.abc import Sequence
from typing import Literal

from neurotrait.api.command import command
from neurotrait.options import Codes, PathLike, Scans, Tables
from neurotrait.storage.folders import Cohort


@command
def prepare(
    input: Scans,
    *,
    participants: Tables,
    out: PathLike,
    id_column: str | None = None,
    codes: Codes = (),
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
    cite: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Turn preprocessed scans, parcel time series or matrices into a cohort of connectomes.

    Parameters
    ----------
    input
        Folder of fMRIPrep, HCP, XCP-D, HALFpipe or giga_connectome output, or of NIfTI, CIFTI,
        .1D, .csv, .tsv, .txt, .npy or .mat files with each person's id in their path. In Python,
        it can also map each id to an array, data frame or nibabel image, or to a list of such runs.
    participants
        Table with one row per person (TSV, CSV, xlsx or a data frame). Repeat it to
        join further tables by id.
    out
        Folder to write the cohort and its report.html to.
    id_column
        The table's column of ids, if it is not participant_id.
    codes
        What a column's codes stand for, such as SEX:1=male,2=female. Repeatable.
    task
        The BIDS task to read.
    session
        The BIDS session to read. Separate several by commas, or give all.
    run
        The run to read, or several separated by commas. By default a person's runs are averaged.
    space
        The template space to read, such as MNI152NLin6Asym or fsLR. If the files' names give no
        space, this states which one they are in.
    select
        Choose files by any other key in their names, such as acq=mb4 or feature=aCompCor, or by a
        pattern for their paths, such as file=*_gsr.csv. KEY=all keeps every value of a key, and
        averages a person's files. Repeatable.
    atlas
        The parcellation: schaefer400-tian (the default for scans), schaefer400, schaefer100, tian,
        a NIfTI or dlabel file, or an atlas that the files' names mention. Append :211-246 to keep
        only that range of labels. Repeat the option to merge atlases.
    atlas_names
        Table of the parcels' labels and names. Give one for each atlas that is a file. Append
        :COLUMN to say which column holds the labels.
    overlap
        Whether a voxel that lies in several atlases goes to the first, to the last, or is dropped.
    confounds
        The signals to regress out, separated by commas: wm-csf, motion, motion6, motion24, drift,
        columns of the confounds table (* is a wildcard), or none. The default is
        wm-csf,motion,drift for fMRIPrep's scans, none for HCP's CIFTI files, wm-csf for other
        scans, and none for time series.
    wm_mask
        White-matter mask for scans whose confounds table lacks that signal.
    csf_mask
        Cerebrospinal-fluid mask for scans whose confounds table lacks that signal.
    band
        Lowest and highest frequency to keep, in Hz.
    tr
        The repetition time in seconds, if the files give none or a wrong one.
    drop_volumes
        Drop this many volumes from the start of each run. Volumes that are flagged as
        non-steady-state are always dropped.
    censor
        Drop volumes whose framewise displacement exceeds this many mm.
    max_fd
        Exclude a run whose mean framewise displacement exceeds this many mm. If its files record no
        motion, the table's mean_fd is used. A run whose motion is unknown is excluded too.
    summary
        Whether a parcel's signal is the first eigenvariate or the mean of its voxels.
    min_coverage
        A parcel counts as dead (missing) if less than this share of its voxels has signal.
    max_dead
        Exclude a run in which more than this share of parcels is dead.
    values
        Whether matrices hold Pearson r or Fisher z, if their values do not show which.
    time_axis
        Whether time runs down the rows or across the columns, if the files do not show which.
    variable
        The array to read from .mat files that hold several.
    save_timeseries
        Also write each person's parcel time series.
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
        Its `array("connectomes")` holds Fisher z by parcel, person and parcel, with NaN on the
        diagonal and for dead parcels. `excluded` says whose data could not be used, and why.

    Examples
    --------
    >>> import neurotrait
    >>> cohort = neurotrait.fmri.prepare(
    ...     "series", participants="participants.tsv", atlas="atlas.nii.gz", out="cohort"
    ... )
    >>> cohort.summary["n_participants"], cohort.summary["n_parcels"]
    (40, 12)

    The data may also be in memory. Here one person has two runs of 100 volumes and 5 parcels.

    >>> import numpy as np
    >>> import pandas as pd
    >>> runs = np.random.default_rng(0).standard_normal((3, 100, 5))
    >>> cohort = neurotrait.fmri.prepare(
    ...     {"p1": runs[0], "p2": [runs[1], runs[2]]},
    ...     participants=pd.DataFrame({"participant_id": ["p1", "p2"], "sex": [2, 1]}),
    ...     codes={"sex": {1: "male", 2: "female"}},
    ...     time_axis="rows",
    ...     out="from-memory",
    ... )
    >>> cohort.array("connectomes").shape
    (5, 2, 5)
    >>> cohort.participants["sex"].tolist()
    ['female', 'male']
    """
    from neurotrait.fmri.preparing.options import FmriPrepareOptions

    options = FmriPrepareOptions.of(locals())

    from neurotrait.fmri.preparing.cohort import build_cohort
    from neurotrait.reporting import add_report

    return build_cohort(options, add_report)
