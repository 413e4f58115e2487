"""`eeg study` and `eeg search`."""

from collections.abc import Sequence
from typing import Literal

from neurotrait.api.command import command
from neurotrait.notes import Notes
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
    groups: str | None = None,
    blocks: str | None = None,
    test: Sequence[PathLike] = (),
    test_where: Sequence[str] = (),
    drop_shared: Literal["training", "test"] | None = None,
    by: Sequence[str] = (),
    confound: Sequence[str] = (),
    ignore: Sequence[str] = (),
    margin: float = MARGIN,
    train_size: int | None = None,
    model: str = "shallow",
    seeds: int = 10,
    epochs: int = 35,
    folds: int = 5,
    batch_size: int = 64,
    learning_rate: float = 0.000625,
    weight_decay: float = 0.0,
    dropout: float = 0.5,
    augment: bool = False,
    precision: Literal["float32", "bfloat16"] = "float32",
    control: Sequence[str] = (),
    leave_out: str | None = None,
    learning_curve: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Train a network to predict a two-class trait, and score it on people it has not seen.

    Parameters
    ----------
    cohort
        Folder that `eeg prepare` wrote.
    target
        The column to predict. It must have two classes.
    out
        Folder to write the tables, the models and report.html to.
    positive
        The class that high scores and sensitivity refer to. By default this is female, abnormal or
        1, or the class that is not control, or else the rarer class.
    where
        Keep only people who meet a condition, such as group=AD,control or site!=Cambridge.
        Repeatable.
    participants
        Keep only the people who are listed in this table, and add its columns.
    groups
        A column, such as family, whose people stay on the same side of every split. By default a
        recognised family column is used. People whose data are near copies also stay together. Give
        none to turn both off.
    blocks
        A column, such as site, within whose values scores are computed and labels are permuted. By
        default this is a recognised site or scanner column. Give none to turn that off.
    test
        Another cohort to score with the trained networks. If its split column marks a test set,
        only that set is scored. Repeatable.
    test_where
        A condition like those of --where, for the test cohorts that have its column. Repeatable.
    drop_shared
        If people are in both the training cohort and a test cohort, remove them from this side
        instead of stopping.
    by
        A column, such as sex, whose subgroups' scores and head maps are compared. Repeatable.
    confound
        A further column to test as a confound. Columns that are recognised as site, age, sex, head
        motion, head size or date of recording are always tested. Repeatable.
    ignore
        A column that must not count as a confound, because it is a part of the trait. Repeatable.
    margin
        The largest gap between two subgroups' scores that counts as no difference.
    train_size
        Over- or undersample the training people to this number.
    model
        The network to train: shallow, eegnet, deep4, tcn, or module:Class for your own.
    seeds
        How many times to repeat the study, with new splits and starting weights.
    epochs
        The number of passes over the training windows.
    folds
        The number of cross-validation folds. If the table has a split column with the values train
        and eval (or test), that split is used instead.
    batch_size
        The largest number of windows in one training step.
    learning_rate
        AdamW's learning rate at the start of the cosine schedule.
    weight_decay
        AdamW's weight decay.
    dropout
        The network's dropout probability.
    augment
        In each epoch, apply two random transforms out of six to augment the training data.
    precision
        The arithmetic used in training. bfloat16 is coarser than float32, and is faster only on
        hardware that supports it.
    control
        Also train the network on altered data, for comparison. shuffled-time shuffles the order of
        the samples. no-delta, no-theta, no-alpha, no-beta and no-gamma each remove a frequency
        band. Repeatable.
    leave_out
        A column, such as site, whose values are held out one at a time. This replaces --folds.
    learning_curve
        Also train on a half, a quarter and an eighth of the people, to see if more people would
        help.
    seed
        The random seed of the study's first repetition.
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
        Read `summary["verdict"]` first. The `summary` also has `balanced_accuracy` (the mean over
        the seeds), `ci_low`, `ci_high` and `p`. `table("models")` compares the network with simpler
        models. `table("band_removal")` says which frequency bands the network needs, and
        `table("gradients")` holds the head maps.

    Examples
    --------
    One group has a rhythm at the back of the head. Small `seeds` and `epochs` keep this quick.

    >>> import neurotrait
    >>> study = neurotrait.eeg.study(
    ...     "eeg-cohort", target="group", seeds=1, epochs=8, folds=2, batch_size=4, out="eeg-study"
    ... )
    >>> study.summary["verdict"]
    'detected'
    >>> study.summary["balanced_accuracy"] > 0.75, study.summary["p"] < 0.05
    (True, True)
    """
    from neurotrait.eeg.options import EegStudyOptions

    options = EegStudyOptions.of(locals())

    from neurotrait.eeg.modality import EEG
    from neurotrait.reporting import add_report
    from neurotrait.study.driver import run_study

    return run_study(EEG, options, add_report)


@command
def search(
    cohort: PathLike,
    *,
    target: str,
    out: PathLike,
    where: Sequence[str] = (),
    participants: Table | None = None,
    groups: str | None = None,
    train_size: int | None = None,
    model: Sequence[str] = ("shallow", "eegnet", "deep4", "tcn"),
    trials: int = 40,
    epochs: int = 35,
    batch_size: int = 64,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Find the network and training settings that predict a trait best, and keep a test set unseen.

    The search varies the network, learning rate, weight decay, dropout and augmentation.

    Parameters
    ----------
    cohort
        Folder that `eeg prepare` wrote.
    target
        The column to predict.
    out
        Folder to write the trials and report.html to.
    where
        Keep only people who meet a condition. Repeatable.
    participants
        Keep only the people in this table, and add its columns.
    groups
        A column whose people stay together in every split. By default a family column, and people
        whose data are near copies; none turns both off.
    train_size
        Over- or undersample the training people to this number.
    model
        A network to try: shallow, eegnet, deep4, tcn, or module:Class for your own. Repeatable.
    trials
        How many combinations of settings to try. Each trial trains one network.
    epochs
        Passes over the training windows in each trial.
    batch_size
        Most windows in one training step.
    seed
        The random seed for splitting the people, proposing settings and starting the networks.
    jobs
        Worker processes; by default one per core, or on GPUs one per card. A search uses at most
        four.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace a search that is already there.

    Returns
    -------
    Study
        `summary["best"]` holds the best settings, as arguments of `eeg.study`. `table("trials")`
        has every trial, and `table("split")` marks the people who were kept for a final test.

    Examples
    --------
    >>> import neurotrait
    >>> search = neurotrait.eeg.search(
    ...     "eeg-cohort", target="group", model="shallow", trials=2, epochs=1, out="search"
    ... )
    >>> len(search.table("trials"))
    2
    >>> list(search.summary["best"])
    ['model', 'learning_rate', 'weight_decay', 'dropout', 'augment']
    """
    from neurotrait.eeg.options import SearchOptions

    options = SearchOptions.of(locals())

    from neurotrait.eeg.modality import EEG
    from neurotrait.study.people.arms import choose_arms

    notes = Notes()
    arms = choose_arms(EEG, options, [], notes)

    # Importing torch takes seconds, for which a mistyped column need not wait.
    from neurotrait.eeg.tuning import run_search
    from neurotrait.reporting import add_report

    return run_search(arms, options, notes, add_report)
