"""The commands that serve both kinds of data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurotrait.api.command import ResultTable, command
from neurotrait.auditing.options import AuditOptions
from neurotrait.cohorts.options import PoolOptions
from neurotrait.matching.options import Matching, MatchOptions
from neurotrait.options import MARGIN, Codes, Columns, PathLike, Table, Tables
from neurotrait.plans.steps import PlanOptions
from neurotrait.simulation.options import DemoOptions
from neurotrait.storage.folders import Cohort, Study
from neurotrait.study.options import PredictOptions


@command
def match(
    table: Tables,
    *,
    target: str,
    out: PathLike,
    on: Columns = (),
    exact: Columns = (),
    caliper: Sequence[str] = (),
    max_difference: float = 0.1,
    family: str | None = None,
    split: str | None = None,
    where: Sequence[str] = (),
    id_column: str | None = None,
    codes: Codes = (),
    seed: int = 0,
    overwrite: bool = False,
) -> Matching:
    """Pair people of two classes so that the classes are alike, and show their balance.

    Returns an object with the tables `table`, `balance` and `excluded`.

    Parameters
    ----------
    table
        A participants table, a data frame or a cohort. Further tables are joined by id.
    target
        The two-class column.
    out
        Table to write, with the columns pair and sample added.
    on
        Columns of numbers to make alike.
    exact
        Columns that must be equal within a pair, such as site.
    caliper
        The widest gap in a pair: age=3 in that column's units, or 0.2 standard deviations in each.
        Repeatable. By default any gap is allowed.
    max_difference
        The largest standardised difference between the classes in any --on column. People are left
        out until every sample meets it; inf keeps every pair.
    family
        A column from each of whose values at most one person is taken.
    split
        Deal the pairs into disjoint samples, by shares (0.6,0.4) or numbers of people (434,310).
    where
        Keep only people who meet a condition, such as site!=Cambridge. Repeatable.
    id_column
        The table's column of ids, if it is not participant_id.
    codes
        What a column's codes stand for, such as SEX:1=male,2=female. Repeatable.
    seed
        Decides ties, the family members and the split.
    overwrite
        Replace a different table.
    """
    options = MatchOptions.of(locals())

    from neurotrait.matching.people import match_people

    return match_people(options)


@command
def predict(
    study: PathLike,
    cohort: PathLike,
    *,
    out: PathLike,
    where: Sequence[str] = (),
    drop_shared: bool = False,
    model: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> ResultTable:
    """Apply a saved study to new people, and return the table of predictions.

    Parameters
    ----------
    study
        Folder that a study wrote.
    cohort
        The new people, prepared like the training cohort. They need no label.
    out
        Table to write.
    where
        Keep only people who meet a condition. Repeatable.
    drop_shared
        Leave out the people whom the study trained on, instead of stopping.
    model
        The module:Class of a study that trained your own network. Its source must be unchanged.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace a different table.
    """
    options = PredictOptions.of(locals())

    from neurotrait.api.modalities import modality_of
    from neurotrait.study.prediction import predict_cohort

    finished = Study.open(options.study)
    return predict_cohort(modality_of(finished), finished, options)


@command
def pool(
    cohorts: Sequence[PathLike],
    *,
    out: PathLike,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Join cohorts of one kind, on the parcels or channels that they share.

    The column cohort tells them apart, and a study's labels are permuted only within each.

    Parameters
    ----------
    cohorts
        Two or more folders that `prepare` wrote.
    out
        Folder to write the pooled cohort to.
    jobs
        Worker processes; by default one per core.
    overwrite
        Replace a cohort that a different command wrote.
    """
    options = PoolOptions.of(locals())

    from neurotrait.api.modalities import modality_of
    from neurotrait.cohorts.pooling import pool_cohorts
    from neurotrait.reporting import add_report

    modality = modality_of(Cohort.open(options.cohorts[0]))
    return pool_cohorts(options, modality.same_data, modality.write_pool, add_report)


@command
def audit(
    predictions: Table,
    *,
    out: PathLike,
    by: Sequence[str] = (),
    confound: Sequence[str] = (),
    margin: float = MARGIN,
    truth: str | None = None,
    predicted: str | None = None,
    score: str | None = None,
    score_for: str | None = None,
    threshold: float | None = None,
    repeats: Sequence[str] = (),
    positive: str | None = None,
    where: Sequence[str] = (),
    participants: Table | None = None,
    groups: str | None = None,
    blocks: str | None = None,
    leave_out: str | None = None,
    independent: bool = False,
    id_column: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Study:
    """Check any tool's held-out predictions for confounds, and for gaps between subgroups.

    Parameters
    ----------
    predictions
        Table with participant_id, truth, predicted, perhaps score, and the columns to check. A
        person may have several rows. A study's folder will also do.
    out
        Folder to write the tables and report.html to.
    by
        A column, such as sex or age, by which to compare the scores of subgroups. Repeatable.
    confound
        A column to test the predictions against. Repeatable. By default age, sex, motion and site.
    margin
        The largest gap between subgroups that counts as no difference.
    truth
        The column of true classes, if it is not truth.
    predicted
        The column of predicted classes, if it is not predicted.
    score
        The column of scores or probabilities, if it is not score.
    score_for
        The class that high scores stand for, or predicted if they are the confidence in the
        predicted class. By default the predictions show it.
    threshold
        Predict the positive class where the score is above this, in place of a predicted column.
        A study's own threshold is 0.
    repeats
        A column whose values are repeats of one model, such as seeds or windows, and not different
        models. Repeatable.
    positive
        The class that sensitivity refers to. By default female, abnormal, 1, the class that is not
        control, or else the rarer one.
    where
        Keep only rows that meet a condition, such as model=resnet. Repeatable.
    participants
        Keep only the people in this table, and add its columns. For a study, also its cohort's
        folder, if that has moved.
    groups
        A column, such as family, whose people count as one draw.
    blocks
        A column, such as site, within which labels are permuted for the p-value.
    leave_out
        The column, such as site, whose values were held out in turn. A fold column can show it.
    independent
        None of these people trained any of the models. Without it, intervals and p-values allow
        for cross-validation.
    id_column
        The table's column of ids, if it is not participant_id.
    seed
        Decides the permutations.
    overwrite
        Replace a different audit.
    """
    options = AuditOptions.of(locals())

    from neurotrait.auditing.analysis import run_audit
    from neurotrait.reporting import add_report

    return run_audit(options, add_report)


@command
def run(
    plan: PathLike,
    *,
    out: PathLike,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run the steps of a TOML plan in order, and return their results. Running it again resumes.

    Parameters
    ----------
    plan
        The plan. See the folder examples.
    out
        Folder for every step's output, and a report.html over them all.
    jobs
        Worker processes; by default one per core, or on GPUs one per card.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace the output of steps that have changed.
    """
    options = PlanOptions.of(locals())

    from neurotrait.api.steps import STEPS
    from neurotrait.plans.running import run_plan

    return run_plan(options, STEPS)


@command
def report(study: PathLike) -> Path:
    """Write a study's report.html again, from its tables.

    Parameters
    ----------
    study
        Folder that a study wrote.
    """
    from neurotrait.reporting import write_report

    return write_report(Study.open(study))


@command
def demo(
    *,
    out: PathLike = "neurotrait-demo",
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Study]:
    """Simulate an fMRI and an EEG cohort with planted effects, and study both.

    Parameters
    ----------
    out
        Folder for the simulated data, the cohorts and the studies.
    seed
        Decides the simulated people, the folds and the permutations.
    jobs
        Worker processes; by default one per core, or on GPUs one per card.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace a demo that is already there.
    """
    options = DemoOptions.of(locals())

    from neurotrait.simulation.demo import run_demo

    return run_demo(options)
