"""Reading a table of another tool's predictions, as one score and one prediction for each case."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from neurotrait.auditing.options import AuditOptions
from neurotrait.auditing.outputs import OutputReader, find_role_column
from neurotrait.auditing.rows import check_ids, check_one_model
from neurotrait.auditing.scores import auc
from neurotrait.auditing.training_rows import check_held_out
from neurotrait.errors import InputError, listing
from neurotrait.notes import Notes
from neurotrait.study.checks.columns import find_named, read_column, usual_confounds
from neurotrait.study.people.choosing import Choice, choose_sample
from neurotrait.study.people.controls import with_default_controls, with_possible_blocks
from neurotrait.study.people.sample import Sample
from neurotrait.study.targets import HeldOut
from neurotrait.tables.codes import SEX_COLUMNS, SEXES, value_key, value_keys
from neurotrait.tables.ids import ID, plain_id, stem_of
from neurotrait.tables.numbers import PLACE, column_of
from neurotrait.tables.participants import find_column, origin_of, read_rows

_BOOKKEEPING = ("predicted", "score", "fold", "seed", "parcel", "model")
# What a model reads can give its predictions away as well as what it writes, so the name decides.
_NAMED_AS_OUTPUT = re.compile(
    r"(.*[\W_])?(prob|proba|probability|probabilities|pred|prediction|predicted|logits?|log_?odds"
    r"|decision|softmax|sigmoid|posterior|output|confidence|y_?hat|y_?pred)([\W_\d].*)?"
    r"|p|p[\W_].*|score[\W_\d].*|(y|raw|model|class|svm)[\W_]score|margin",
    re.IGNORECASE,
)
_FEWEST_ROWS_IN_FOLD = 5


class Audited(NamedTuple):
    """Predictions to audit, and the people whom they are for."""

    name: str
    """What the page calls them. It names no file."""
    sample: Sample
    held_out: HeldOut
    """In the order of the sample's cases."""


def read_table(options: AuditOptions, notes: Notes) -> Audited:
    """Read the table, and refuse one that holds training rows, several models or no people."""
    origin = origin_of(options.predictions)
    table = read_rows(options.predictions, options.id_column)
    table[ID] = table[ID].groupby(table[ID].map(plain_id)).transform("first")  # sub-1 is SUB-1
    truth = find_role_column(table, "truth", options.truth, origin)
    score, predicted = _output_columns(table, options, origin)
    output_columns = [name for name in (predicted, score) if name]
    as_sex = value_keys(table[truth].rename("sex"))
    is_sex = set(SEXES) <= set(as_sex)
    if is_sex:
        table[truth] = as_sex
    sample = choose_sample(table, _choice(table, truth, output_columns, is_sex, options), notes)

    other_columns = list(table.columns.drop([ID, truth, *output_columns]))
    repeats = [find_column(table, name, "--repeats") for name in options.repeats]
    check_ids(sample, other_columns, repeats, origin, vague=lambda: _ids_are_vague(options))
    scores, calls = OutputReader(sample, options, origin, is_sex, notes).read(score)
    is_right = calls == sample.labels
    traits = [
        *find_named(sample.table, options.by, "--by"),
        *find_named(sample.table, options.confound, "--confound"),
    ]
    check_held_out(sample, other_columns, options.where, traits, is_right, origin)
    check_one_model(
        sample, other_columns, repeats, is_right, origin, independent=options.independent
    )

    sample = _without_columns(sample, output_columns)
    sample = _without_columns(sample, _not_of_people(sample, calls, options.checked_columns, notes))
    sample = with_default_controls(sample, options.blocks, options.groups, options.ignore)
    sample = with_possible_blocks(sample)
    cases, case_codes = sample.cases(), sample.case_codes
    if len(cases.table) < len(sample.table):
        notes.add(
            "Some people have several rows. Each of them counts once, with the proportion of their "
            "rows that were predicted correctly."
        )
    held_out = HeldOut(
        cases.as_scored(cross_validated=not options.independent),
        None if scores is None else scores.groupby(case_codes).mean().to_numpy()[None],
        calls.groupby(case_codes).mean().to_numpy()[None],
    )
    return Audited(stem_of(origin.name), sample, held_out)


def _output_columns(
    table: pd.DataFrame, options: AuditOptions, origin: Path
) -> tuple[str | None, str | None]:
    """Find the columns of scores and of predicted classes, as far as they will be used."""
    has_scores = any(name.casefold() == "score" and table[name].count() for name in table)
    score = predicted = None
    if options.score or has_scores or options.threshold is not None:
        score = find_role_column(table, "score", options.score, origin)
    if options.threshold is None:
        predicted = find_role_column(table, "predicted", options.predicted, origin)
    return score, predicted


def _choice(
    table: pd.DataFrame, truth: str, output_columns: list[str], is_sex: bool, options: AuditOptions
) -> Choice:
    positive = options.positive
    if positive is not None:
        positive = value_key(positive, "sex" if is_sex else "")
    return Choice(
        target=truth,
        positive=positive,
        where=options.where,
        participants=options.participants,
        groups=options.groups,
        blocks=options.blocks,
        leave_out=options.leave_out or _left_out_column(table),
        required=output_columns,
        checked=options.checked_columns,
    )


def _left_out_column(table: pd.DataFrame) -> str | None:
    """Find the column, such as site, whose values go one to one with those of a column `fold`."""
    fold = {name.casefold(): name for name in table}.get("fold")
    if fold is None:
        return None
    n_folds = table[fold].nunique()
    if not 1 < n_folds <= len(table) / _FEWEST_ROWS_IN_FOLD:
        return None
    for name in table.columns.drop([ID, fold]):
        if table[name].nunique() == len(table[[fold, name]].drop_duplicates()) == n_folds:
            return name
    return None


def _ids_are_vague(options: AuditOptions) -> bool:
    """Whether the ids were taken, unasked, from a column that is called just `id`."""
    if options.id_column:
        return False
    try:
        return read_rows(options.predictions, "id")[ID].equals(read_rows(options.predictions)[ID])
    except InputError:
        return False


def _without_columns(sample: Sample, columns: list[str]) -> Sample:
    return replace(sample, table=sample.table.drop(columns=columns))


def _not_of_people(sample: Sample, calls: pd.Series, checked: list[str], notes: Notes) -> list[str]:
    """Name the columns that describe the predictions, or repeat the target."""
    table, target = sample.table, sample.target.column
    wanted = [*checked, *sample.block_columns, *usual_confounds(sample), ID, target]
    if sample.groups:
        wanted.append(sample.groups)
    kept = {column_of(name).casefold() for name in wanted}
    others = [name for name in table if name.casefold() not in kept]
    bookkeeping = [name for name in others if name.casefold() in _BOOKKEEPING]
    outputs = [
        name
        for name in others
        if name not in bookkeeping
        and _NAMED_AS_OUTPUT.fullmatch(name)
        and _gives_calls_away(read_column(table, name), calls)
    ]
    if outputs:
        notes.add(
            "These columns look like outputs of the model, so they were not tested as confounds: "
            f"{listing(outputs)}."
        )

    # A table of people may hold the target again, under its own name.
    truth = value_keys(table[target])
    copies_of_truth = [
        name
        for name in table.columns.drop(target)
        if name not in [*checked, *sample.block_columns]
        and not PLACE.fullmatch(name)
        and _repeats(table[name], truth)
    ]
    if copies_of_truth:
        notes.add(
            "These columns repeat the true class, so they were not tested as confounds: "
            f"{listing(copies_of_truth)}."
        )
    return list({*bookkeeping, *outputs, *copies_of_truth})


def _repeats(cells: pd.Series, truth: pd.Series) -> bool:
    """Whether a column is the truth again, where it has values. Sex may be spelt in other ways."""
    if cells.name.casefold() in SEX_COLUMNS and set(truth) == set(SEXES):
        return True
    known = value_keys(cells).dropna()
    return known.nunique() > 1 and known.equals(truth[known.index])


def _gives_calls_away(column: pd.Series, calls: pd.Series) -> bool:
    """Whether a column of numbers, such as a probability, tells which class was predicted."""
    known = column.dropna()
    return column.dtype == float and abs(auc(known, calls[known.index]) - 0.5) > 0.49
