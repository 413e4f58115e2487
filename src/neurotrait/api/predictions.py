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
        A cohort of new people, prepared in the same way as the training cohort. Their classes need
        not be known.
    out
        The table to write the predictions to.
    where
        Keep only people who meet a condition, such as site=south. Repeatable.
    drop_shared
        Leave out the people whom the study was trained on, instead of stopping.
    model
        If the study trained your own network, name it again as module:Class. Its source file must
        be unchanged.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace a different table that is already there.

    Returns
    -------
    ResultTable
        The columns are `participant_id`, `cohort`, `fold`, `truth`, `predicted` and `score`. There
        is a row for each person and each `seed` (EEG) or `parcel` (fMRI). For fMRI, the rows of
        each further `model` follow.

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
        A table with the columns participant_id, truth and predicted, optionally score, and the
        columns to check. A person may have several rows. You can also give a study's folder.
    out
        Folder to write the tables and report.html to.
    by
        A column, such as sex or age, whose subgroups' scores are compared. Repeatable.
    confound
        A further column to test as a confound. Columns that are recognised as site, age, sex, head
        motion, head size or date of recording are always tested. Repeatable.
    ignore
        A column that must not count as a confound, because it is a part of the trait. Repeatable.
    margin
        The largest gap between two subgroups' scores that counts as no difference.
    truth
        The column of true classes, if it is not called truth.
    predicted
        The column of predicted classes, if it is not called predicted.
    score
        The column of scores or probabilities, if it is not called score.
    score_for
        The class that high scores stand for. Give predicted if a score is the confidence in
        whichever class was predicted. By default this is inferred from the predictions.
    threshold
        Predict the positive class where the score is above this value, instead of reading a column
        of predictions. A neurotrait study uses the threshold 0.
    repeats
        A column, such as seed or window, whose values are repeats of one model and not different
        models. Repeatable.
    positive
        The class that sensitivity refers to. By default this is female, abnormal or 1, or the class
        that is not control, or else the rarer class.
    where
        Keep only rows that meet a condition, such as model=resnet. Repeatable.
    participants
        Keep only the people who are listed in this table, and add its columns. When auditing a
        study whose cohort has moved, you can give the cohort's folder instead.
    groups
        A column, such as family, whose people count as one independent observation. By default a
        recognised family column is used. Give none to turn that off.
    blocks
        A column, such as site, within whose values scores are computed and labels are permuted. By
        default this is a recognised site or scanner column. Give none to turn that off.
    leave_out
        The column, such as site, whose values were held out one at a time. It can be inferred if
        the table has a fold column.
    independent
        State that none of these people were used to train any of the models. Otherwise, intervals
        and p-values allow for the dependence between cross-validated predictions.
    id_column
        The table's column of ids, if it is not called participant_id.
    seed
        The random seed for the permutations.
    overwrite
        Replace a different audit that is already there.

    Returns
    -------
    Study
        Read `summary["verdict"]` first. The `summary` also has `balanced_accuracy`, `ci_low`,
        `ci_high`, `p` and `checks`. The tables include `confounds` and, with `by`, `subgroups` and
        `subgroup_gaps`.

    Examples
    --------
    These predictions are right for everyone in the north, and say control for all in the south.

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
