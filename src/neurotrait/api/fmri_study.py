"""`fmri study`."""

from collections.abc import Sequence
from typing import Literal

from neurotrait.api.command import command
from neurotrait.options import MARGIN, PathLike, Table
from neurotrait.storage.folders import Study


@command
def study(
    cohort: PathLike,
    *,
    target: str,
    out: PathLike,
    positive: str | None = None,
    where: Sequence[str] = (),
    participants: Table | None = None,
    test: Sequence[PathLike] = (),
    test_where: Sequence[str] = (),
    drop_shared: Literal["training", "test"] | None = None,
    adjust: Sequence[str] = (),
    groups: str | None = None,
    blocks: str | None = None,
    harmonise: str | None = None,
    by: Sequence[str] = (),
    confound: Sequence[str] = (),
    ignore: Sequence[str] = (),
    margin: float = MARGIN,
    permutations: int = 5000,
    folds: int = 10,
    C: float | str = "1,4,16",
    gamma: float | str = "scale/16,scale/4,scale",
    parcels: str | None = None,
    models: Sequence[str] = ("whole_brain", "tangent"),
    networks: Table | None = None,
    reliability: int = 0,
    leave_out: str | None = None,
    learning_curve: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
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
        A cohort to score with models trained on the whole sample: its own test set, if it has one.
        Repeatable.
    test_where
        As --where, for the test cohorts that have the column.
    drop_shared
        Remove people who are in both the training and a test cohort from one side, instead of
        stopping.
    adjust
        A column to regress out, with betas from training people. Write ward:category if numbers
        stand for categories, or stage:number if they are amounts. Repeatable.
    groups
        A column whose people stay together in every split. By default a family column, and people
        whose data are near copies; none turns both off.
    blocks
        A column within which scores are computed and labels permuted. By default a site or scanner
        column; none turns that off.
    harmonise
        Standardise features within each value of a column, such as site; or give cohort.
    by
        A column, such as sex or age, by which to compare the scores of subgroups. Repeatable.
    confound
        A further column that must not account for the result. Site, age, sex, motion, head size and
        the date of recording are always checked. Repeatable.
    ignore
        A column to exempt from the checks, because it is a part of the trait. Repeatable.
    margin
        The largest gap between subgroups that counts as no difference.
    permutations
        How many permutations; 0 skips the test.
    folds
        Cross-validation folds. Unused if the table has a split column of train and eval or test.
    C
        The SVM's cost. One value fixes it; of several, inner folds pick one.
    gamma
        The kernel's width, where scale is 1 / features. One value fixes it.
    parcels
        Classify only these parcels, such as 1-20,35. Their features still span the whole brain.
    models
        Models to run beside the parcels', with commas: whole_brain, tangent, stack, or none.
    networks
        Table with the columns parcel and network. By default Schaefer's names give the networks.
    reliability
        Split the people in half this many times, and compare the halves' maps.
    leave_out
        A column, such as site, whose values are held out in turn, in place of --folds.
    learning_curve
        Also train on a half, a quarter and an eighth of the people.
    seed
        Decides the folds and the permutations.
    jobs
        Worker processes; by default one per core, or on GPUs one per card.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace a study that is already there.

    Returns
    -------
    Study
        Its `parcels` give each parcel's `balanced_accuracy` and corrected `p_fwe`. Its `summary`
        has their mean as `balanced_accuracy`, and `best_parcel` and `n_significant`.

    Examples
    --------
    Parcels 2, 6 and 10 are coupled more strongly in one group, and the study finds them.

    >>> import neurotrait
    >>> study = neurotrait.fmri.study(
    ...     "cohort", target="group", C=1, gamma="scale", permutations=99, out="study"
    ... )
    >>> study.parcels.query("p_fwe <= 0.05")["parcel"].tolist()
    [2, 6, 10]
    """
    from neurotrait.fmri.options import FmriStudyOptions

    options = FmriStudyOptions.of(locals())

    from neurotrait.fmri.modality import FMRI
    from neurotrait.reporting import add_report
    from neurotrait.study.driver import run_study

    return run_study(FMRI, options, add_report)
