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
        The column to predict. It must have two classes.
    out
        Folder to write the tables and report.html to.
    positive
        The class that high scores and sensitivity refer to. By default this is female, abnormal or
        1, or the class that is not control, or else the rarer class.
    where
        Keep only people who meet a condition, such as group=AD,control or site!=Cambridge.
        Repeatable.
    participants
        Keep only the people who are listed in this table, and add its columns.
    test
        Another cohort to score with models that were trained on the whole sample. If its split
        column marks a test set, only that set is scored. Repeatable.
    test_where
        A condition like those of --where, for the test cohorts that have its column. Repeatable.
    drop_shared
        If people are in both the training cohort and a test cohort, remove them from this side
        instead of stopping.
    adjust
        A column to regress out of the features. The regression is fitted to the training people.
        Write ward:category if its numbers stand for categories, or stage:number if they are
        amounts. Repeatable.
    groups
        A column, such as family, whose people stay on the same side of every split. By default a
        recognised family column is used. People whose data are near copies also stay together. Give
        none to turn both off.
    blocks
        A column, such as site, within whose values scores are computed and labels are permuted. By
        default this is a recognised site or scanner column. Give none to turn that off.
    harmonise
        A column, such as site, within whose values the features are standardised. Give cohort to
        standardise each cohort by itself.
    by
        A column, such as sex or age, whose subgroups' scores are compared. Repeatable.
    confound
        A further column to test as a confound. Columns that are recognised as site, age, sex, head
        motion, head size or date of recording are always tested. Repeatable.
    ignore
        A column that must not count as a confound, because it is a part of the trait. Repeatable.
    margin
        The largest gap between two subgroups' scores that counts as no difference.
    permutations
        The number of permutations of the labels. With 0 the test is skipped, and the verdict is
        inconclusive.
    folds
        The number of cross-validation folds. If the table has a split column with the values train
        and eval (or test), that split is used instead.
    C
        The SVM's cost parameter. Give one value to fix it, or several for nested cross-validation
        to choose from.
    gamma
        The RBF kernel's gamma, where scale means 1 / the number of features. Give one value to fix
        it, or several for nested cross-validation to choose from.
    parcels
        Test only these parcels, such as 1-20,35. Each still uses its connections to the whole
        brain.
    models
        Further models to run, separated by commas: whole_brain (all connections), tangent (the
        matrix logarithm of the correlation matrix), stack (the parcels' scores combined), or none.
    networks
        A table with the columns parcel and network. By default the networks are read from the
        parcel names of a Schaefer atlas.
    reliability
        Split the people into halves this many times, and correlate the halves' maps of accuracy.
    leave_out
        A column, such as site, whose values are held out one at a time. This replaces --folds.
    learning_curve
        Also train on a half, a quarter and an eighth of the people, to see if more people would
        help.
    seed
        The random seed for the folds and the permutations.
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
        Read `summary["verdict"]` first. The table `parcels` gives each parcel's `balanced_accuracy`
        and its corrected p-value, `p_fwe`. The `summary` also has the parcels' mean
        `balanced_accuracy`, the `best_parcel` and `n_significant`.

    Examples
    --------
    Parcels 2, 6 and 10 are coupled more strongly in one group, and the study finds them.

    >>> import neurotrait
    >>> study = neurotrait.fmri.study(
    ...     "cohort", target="group", C=1, gamma="scale", permutations=99, out="study"
    ... )
    >>> study.summary["verdict"]
    'detected'
    >>> study.parcels.query("p_fwe <= 0.05")["parcel"].tolist()
    [2, 6, 10]
    """
    from neurotrait.fmri.options import FmriStudyOptions

    options = FmriStudyOptions.of(locals())

    from neurotrait.fmri.modality import FMRI
    from neurotrait.reporting import add_report
    from neurotrait.study.driver import run_study

    return run_study(FMRI, options, add_report)
