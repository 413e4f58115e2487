"""`predict` and `audit`, which make predictions and check them."""

from collections.abc import Sequence

from neurotrait.api.command import ResultTable, command
from neurotrait.options import MARGIN, PathLike, Table
from neurotrait.storage.folders import Study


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

    Returns
    -------
    ResultTable
        `participant_id`, `cohort`, `fold`, `truth`, `predicted` and `score`, with a row for each
        person and `seed` (EEG) or `parcel` (fMRI). For fMRI, the rows of each further `model`
        follow.

    Examples
    --------
    Train at one site, and predict at the other.

    >>> import neurotrait
    >>> north = neurotrait.fmri.study(
    ...     "cohort", target="group", where="site=north", folds=4, permutations=0, out="north"
    ... )
    >>> table = neurotrait.predict(north, "cohort", where="site=south", out="south.tsv")
    >>> planted_parcel = table.query("parcel == 6")
    >>> len(planted_parcel)
    20
    >>> print((planted_parcel["predicted"] == planted_parcel["truth"]).mean() > 0.75)
    True
    """
    from neurotrait.study.options import PredictOptions

    options = PredictOptions.of(locals())

    from neurotrait.api.modalities import modality_of
    from neurotrait.study.prediction import predict_cohort

    finished = Study.open(options.study)
    return predict_cohort(modality_of(finished), finished, options)


@command
def audit(
    predictions: Table,
    *,
    out: PathLike,
    by: Sequence[str] = (),
    confound: Sequence[str] = (),
    ignore: Sequence[str] = (),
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
        A further column that must not account for the result. Site, age, sex, motion, head size and
        the date of recording are always checked. Repeatable.
    ignore
        A column to exempt from the checks, because it is a part of the trait. Repeatable.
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
        A column whose people count as one draw. By default a family column; none turns that off.
    blocks
        A column within which scores are computed and labels permuted. By default a site or scanner
        column; none turns that off.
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

    Returns
    -------
    Study
        Its `summary` has `balanced_accuracy`, `ci_low`, `ci_high`, `p` and `checks`. Its tables
        include `confounds` and, with `by`, `subgroups` and `subgroup_gaps`.

    Examples
    --------
    This tool is right about everyone in the north, and calls everyone in the south a control.

    >>> import neurotrait
    >>> import pandas as pd
    >>> table = pd.read_table("participants.tsv").rename(columns={"group": "truth"})
    >>> table["predicted"] = table["truth"].where(table["site"] == "north", "control")
    >>> audit = neurotrait.audit(table, by="site", independent=True, out="audit")
    >>> audit.table("subgroups")[["level", "n", "balanced_accuracy"]]
       level   n  balanced_accuracy
    0  north  20                1.0
    1  south  20                0.5
    """
    from neurotrait.auditing.options import AuditOptions

    options = AuditOptions.of(locals())

    from neurotrait.auditing.analysis import run_audit
    from neurotrait.reporting import add_report

    return run_audit(options, add_report)
