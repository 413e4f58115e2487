"""Reading the predictions to audit, as one score and one share of calls for each person."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from neurotrait.auditing.rows import check_ids, check_one_model
from neurotrait.auditing.scores import CONFIDENCE, auc, from_confidence, read_meaning
from neurotrait.auditing.training_rows import check_held_out
from neurotrait.errors import InputError, listing, shorten
from neurotrait.options import Table
from neurotrait.stats.intervals import People
from neurotrait.study.checks.columns import read_column, resolve, usual_confounds
from neurotrait.study.held_out import HeldOut
from neurotrait.study.permutations import block_columns
from neurotrait.study.sample import Sample
from neurotrait.study.selection import select_sample
from neurotrait.tables.codes import value_key, value_keys
from neurotrait.tables.ids import ID, plain_id
from neurotrait.tables.numbers import column_of, numbers
from neurotrait.tables.participants import find_column, origin_of, read_rows

_BOOKKEEPING = ("predicted", "score", "fold", "seed", "parcel", "model")


class Audited(NamedTuple):
    name: str
    sample: Sample
    held: HeldOut


def of_table(
    source: Table, id_column: str | None, choices: dict[str, Any], options: dict[str, Any]
) -> Audited:
    origin, table = origin_of(source), read_rows(source, id_column)
    table[ID] = table[ID].groupby(table[ID].map(plain_id)).transform("first")  # sub-1 is SUB-1
    truth = _column(table, origin, "truth", options)
    has_score = options["score"] or any(
        name.casefold() == "score" and table[name].count() for name in table
    )
    score = (
        _column(table, origin, "score", options)
        if has_score or options["threshold"] is not None
        else None
    )
    predicted = (
        None if options["threshold"] is not None else _column(table, origin, "predicted", options)
    )
    as_sex = value_keys(table[truth].rename("sex"))
    if sexes := {"female", "male"} <= set(as_sex):
        table[truth] = as_sex
    if choices["positive"] is not None:
        positive = value_key(str(choices["positive"]), "sex" if sexes else "")
        choices = choices | {"positive": positive}
    columns = {name.casefold(): name for name in table}
    within = {"leave_out": options["leave_out"] or _fold_column(table, columns.get("fold"))}
    need = list(filter(None, [predicted, score]))
    sample = select_sample(table, target=truth, need=need, within=within, **choices)
    others = list(table.columns.drop([ID, truth, *need]))
    repeats = [find_column(table, name, "--repeats") for name in options.get("repeats") or ()]
    check_ids(sample, others, repeats, origin, vague=lambda: _ids_are_vague(source, id_column))
    table, cases = sample.table, sample.case_codes
    values = numbers(table, score, f"{origin}, column") if score else None
    tool_calls = _tool_calls(sample, origin, options, as_sex=sexes)
    if values is None:
        called = tool_calls
    else:
        values, called = _read_scores(values, tool_calls, sample, origin, options, as_sex=sexes)
    assert called is not None

    correct = called == sample.labels
    traits = list(resolve(sample, options["by"], "--by"))
    traits += resolve(sample, options["confound"], "--confound")
    check_held_out(sample, others, choices["where"], traits, correct, origin)
    check_one_model(sample, others, repeats, correct, origin, independent=options["independent"])
    scores = None if values is None else values.groupby(cases).mean().to_numpy()[None]
    if len(table) > cases.max() + 1:
        sample.notes.add("A person with several rows counts once, by their share of right ones.")
    sample.table = table.drop(columns=need)
    sample.table = sample.table.drop(
        columns=_outputs(sample, called, [*options["by"], *options["confound"]])
    )
    by_case = sample.cases()
    people = People(by_case.labels, by_case.units, not options["independent"])
    return Audited(
        origin.name, sample, HeldOut(people, scores, called.groupby(cases).mean().to_numpy()[None])
    )


def _column(table: pd.DataFrame, origin: Path, role: str, options: dict[str, Any]) -> str:
    try:
        return find_column(table, options[role] or role, "")
    except InputError:
        other = ", or give --threshold" * (role == "predicted")
        raise InputError(
            f"{origin} needs the column {shorten(options[role] or role)}, but has "
            f"{listing(table, 12)}. Name it with --{role}{other}."
        ) from None


def _ids_are_vague(source: Table, id_column: str | None) -> bool:
    """Whether the ids were taken, unasked, from a column that is called just `id`."""
    if id_column:
        return False
    try:
        return read_rows(source, "id")[ID].equals(read_rows(source)[ID])
    except InputError:
        return False


def _tool_calls(
    sample: Sample, origin: Path, options: dict[str, Any], *, as_sex: bool
) -> pd.Series | None:
    """Read the predicted column. With a threshold it is not needed, but can explain the scores."""
    try:
        cells = sample.table[_column(sample.table, origin, "predicted", options)]
        return _calls(cells.rename("sex" if as_sex else ""), sample, origin)
    except InputError:
        if options["threshold"] is None:
            raise
        return None


def _read_scores(
    scores: pd.Series,
    tool_calls: pd.Series | None,
    sample: Sample,
    origin: Path,
    options: dict[str, Any],
    *,
    as_sex: bool,
) -> tuple[pd.Series, pd.Series]:
    """Return scores that are high for the positive class, and the predictions of that class."""
    stated, threshold = options.get("score_for"), options["threshold"]
    if stated is not None:
        meaning = _stated_meaning(str(stated), sample, as_sex=as_sex)
    elif threshold is not None and tool_calls is not None and tool_calls.nunique() == 1:
        # These predictions explain nothing, and the threshold replaces them.
        meaning = read_meaning(scores, None, sample, origin)
    else:
        meaning = read_meaning(scores, tool_calls, sample, origin)
    if meaning == CONFIDENCE:
        if tool_calls is None:
            raise InputError(
                f"{origin}: a confidence does not say which class was predicted. Name the column "
                "of predicted classes with --predicted."
            )
        scores = from_confidence(scores, tool_calls)
        sample.notes.add(
            "The scores were the confidence in the predicted class, so they were converted to "
            f"scores for {sample.positive}."
        )
    is_reversed = meaning == sample.negative
    if threshold is None:
        assert tool_calls is not None
        called = tool_calls
    else:
        # The threshold is on the scores as they stand, whichever class they are for.
        called = (scores > threshold) != is_reversed
        above = sample.negative if is_reversed else sample.positive
        sample.notes.add(f"Scores above {threshold:g} count as {above}.")
    if is_reversed:
        sample.notes.add(f"High scores meant {sample.negative}, so they were reversed.")
        return -scores, called
    return scores, called


def _stated_meaning(stated: str, sample: Sample, *, as_sex: bool) -> str:
    column = "sex" if as_sex else ""
    for meaning in (sample.positive, sample.negative, CONFIDENCE):
        if value_key(stated, column) == value_key(meaning, column):
            return meaning
    raise InputError(
        f"--score-for must be {sample.positive}, {sample.negative} or {CONFIDENCE}, but is "
        f"{shorten(stated)}."
    )


def _calls(cells: pd.Series, sample: Sample, origin: Path) -> pd.Series:
    """Mark the predictions of the positive class."""
    classes = pd.Series([sample.positive, sample.negative], name=cells.name)
    as_digits = {"true": "1", "false": "0"}
    calls, keys = value_keys(cells).replace(as_digits), value_keys(classes).replace(as_digits)
    if len(other := cells[~calls.isin(keys)]):
        raise InputError(
            f"{origin}: the prediction for {sample.table[ID][other.index[0]]} is "
            f"'{shorten(other.iloc[0])}', but must be {' or '.join(classes)}, like the truth. For "
            "probabilities, give --score COLUMN --threshold 0.5."
        )
    return calls == keys[0]


def _fold_column(table: pd.DataFrame, fold: str | None) -> str | None:
    """Find the column, such as site, whose values are the folds."""
    for name in table.columns.drop([ID, fold]) if fold else ():
        kinds = len(table[[fold, name]].drop_duplicates())
        if 1 < kinds == table[fold].nunique() == table[name].nunique() <= len(table) / 5:
            return name
    return None


def _outputs(sample: Sample, called: pd.Series, typed: list[str]) -> list[str]:
    """Name the columns that describe the predictions, not the people."""
    wanted = [*typed, *block_columns(sample), *usual_confounds(sample), sample.groups or ""]
    kept = {column_of(name).casefold() for name in [*wanted, ID, sample.target]}
    others = [name for name in sample.table if name.casefold() not in kept]
    known = [name for name in others if name.casefold() in _BOOKKEEPING]
    copies = [
        name
        for name in others
        if name not in known and _repeats(read_column(sample.table, name), called)
    ]
    if copies:
        sample.notes.add(f"Taken for outputs of the model, and not tested: {listing(copies)}.")
    truth = value_keys(sample.table[sample.target])
    # A table of people may hold the target again, under its own name.
    twins = [
        name
        for name in sample.table.columns.drop(sample.target)
        if name not in typed
        and name not in block_columns(sample)
        and value_keys(sample.table[name]).equals(truth)
    ]
    if twins:
        sample.notes.add(f"Equal to the true class, so taken for it: {listing(twins)}.")
    return list({*known, *copies, *twins})


def _repeats(column: pd.Series, called: pd.Series) -> bool:
    """Whether a column of numbers, such as a probability, gives the predictions away."""
    known = column.dropna()
    return column.dtype == float and abs(auc(known, called[known.index]) - 0.5) > 0.49
