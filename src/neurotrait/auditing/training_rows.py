"""Finding the rows of a table of predictions that a model was trained on."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from neurotrait.auditing.rows import squeezed
from neurotrait.cohorts.selection import condition_column
from neurotrait.errors import InputError, listing
from neurotrait.study.people.sample import Sample
from neurotrait.tables.codes import value_key
from neurotrait.tables.measures import kind_of
from neurotrait.tables.participants import COHORT

_PART = r"(?:fold|set|data|split|sample|part|partition|cohort|cv|outer|inner|\d)*"
_TRAINING = re.compile(f"{_PART}(?:train|training|trainval|insample|inbag|apparent){_PART}")
_HELD_OUT = re.compile(
    f"{_PART}(?:te|ts|tst|test|testing|val|valid|validation|eval|evaluation|assessment|holdout"
    f"|heldout|unseen|oof|oob|outofsample){_PART}"
)
# These mean training only beside a value that means held out.
_PERHAPS_TRAINING = re.compile(
    "tr|trn|train.*|analysis|seen|fit|fitted|learn|learning|calibration|development|derivation"
)
# The name of a column of yes and no, such as `is_train` or `test_mask`.
_FLAG = re.compile("(?:is|in(?!sample|bag)|was|used|for)*(?P<subject>.*?)(?:flag|mask|row)?")
# `valid` may be a check of quality, and `test1` a test that people passed.
_AMBIGUOUS_SUBJECT = re.compile(r"valid|t[es]|.*\d")
_YES = {"1", "true", "t", "yes", "y"}
_NO = {"0", "false", "f", "no", "n"}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_MOST_PARTS = 500
"""A column with more values than this does not divide the rows into training and held out."""

# How rows that a model trained on stand out from the rest, by balanced accuracy.
_LEAST_TRAINING_ACCURACY = 0.95
_LEAST_GAP = 0.15
_CLEARLY_DIFFERENT_P = 0.001
_LEAST_HELD_OUT_ACCURACY = 0.25
"""A column that says whether the prediction was right leaves the rest all wrong."""


def check_held_out(
    sample: Sample,
    columns: Sequence[str],
    where: Sequence[str],
    traits: Sequence[str],
    correct: pd.Series,
    origin: Path,
) -> None:
    """Refuse rows that are marked as training data, or that score as only such rows do.

    Values that `where` asks for are the user's choice. `traits` are the columns that the
    user named as describing people. `correct` says whether each row's prediction is right.
    """
    table = sample.table
    everyone = sample.everyone
    labels = sample.labels
    describing_people = [*traits, *sample.block_columns]

    for name in columns:
        values = list(table[name].dropna().unique())
        if len(values) > _MOST_PARTS:
            continue
        # A study's predictions name their cohort, whose folder may well be called train.
        if name == COHORT and "fold" in table:
            continue
        all_values = list(everyone[name].dropna().unique())
        # People may have had training, but `train` beside `test` is a split whatever it is called.
        is_split = _is_split(name, all_values)
        if name in traits and not is_split:
            continue

        chosen = _chosen_values(name, where)
        unchosen = [value for value in values if value_key(value, name) not in chosen]
        marks = [value for value in _training_marks(name, all_values) if value in unchosen]
        if marks:
            message = (
                f"{origin} marks rows as training data in {name} ({listing(values)}). Choose the "
                f"held-out ones with --where {name}=VALUE. If no model trained on the rows with "
                f"{listing(marks)}, list them there too."
            )
            if not is_split:
                message += f" If {name} describes the people, name it with --by or --confound."
            raise InputError(message)

        if not unchosen or name in describing_people or kind_of(table, name):
            continue
        suspect = _too_accurate_value(table[name].fillna("n/a"), labels, correct)
        if suspect is not None:
            raise InputError(
                f"{origin}: the rows with {name} = {suspect} are nearly all right and the others "
                "are not, as if the model had trained on them. Choose the held-out ones with "
                f"--where {name}=VALUE. If all were held out, compare them with --by {name}."
            )


def _chosen_values(name: str, where: Sequence[str]) -> set[str]:
    """Return the values of a column that the conditions ask for by name."""
    chosen = set()
    for condition in where:
        if condition_column(condition).casefold() != name.casefold() or "!=" in condition:
            continue
        listed = condition.partition("=")[2].removeprefix("=")
        # A comma may separate two values, or be part of one.
        chosen.add(value_key(listed, name))
        chosen.update(value_key(value, name) for value in listed.split(","))
    return chosen


def _is_split(name: str, values: list[str]) -> bool:
    """Whether a column's name, or a value that means held out, shows that it splits the data."""
    return name.casefold() in _SPLIT_COLUMNS or any(_says_held_out(value) for value in values)


def _training_marks(name: str, values: list[str]) -> list[str]:
    """Return the values that say `train`, in a word or as the answer of a column like is_train."""
    words = {value: squeezed(value) for value in values}
    training_answers = _answers_for_training(name)
    if training_answers and set(words.values()) <= _YES | _NO:
        return [value for value, word in words.items() if word in training_answers]

    is_named_split = name.casefold() in _SPLIT_COLUMNS
    is_split = _is_split(name, values)
    has_plain_held_out = any(_HELD_OUT.fullmatch(word) for word in words.values())
    return [
        value
        for value, word in words.items()
        if _TRAINING.fullmatch(word)
        or (is_named_split and word.startswith("train"))
        or (is_split and _mentions(value, _TRAINING))
        or (has_plain_held_out and _PERHAPS_TRAINING.fullmatch(word))
    ]


def _answers_for_training(name: str) -> set[str]:
    """Return the words for yes if a column is like is_train, or for no if it is like is_test."""
    flag = _FLAG.fullmatch(squeezed(name))
    if flag is None:
        return set()
    subject = flag["subject"]
    if _TRAINING.fullmatch(subject):
        return _YES
    if _HELD_OUT.fullmatch(subject) and not _AMBIGUOUS_SUBJECT.fullmatch(subject):
        return _NO
    return set()


def _says_held_out(value: str) -> bool:
    return _mentions(value, _HELD_OUT) and not _mentions(value, _TRAINING)


def _mentions(value: str, pattern: re.Pattern[str]) -> bool:
    """Whether up to three words in a row match, as in `X_train` or `outOfSample.csv`."""
    words = [word.casefold() for word in _WORD.findall(value)]
    for start in range(len(words)):
        for length in (1, 2, 3):
            if pattern.fullmatch("".join(words[start : start + length])):
                return True
    return False


def _too_accurate_value(cells: pd.Series, labels: np.ndarray, correct: pd.Series) -> str | None:
    """Return a value that a third of the rows have, if they are nearly all right and others not."""
    counts = cells.value_counts()
    for value in counts.index[counts >= len(cells) / 3]:
        has_value = (cells == value).to_numpy()
        recalls = correct.groupby([has_value, labels]).mean()
        if len(recalls) < 4:  # Both classes are needed, with the value and without it.
            continue
        accuracy = recalls[True].mean()
        accuracy_of_rest = recalls[False].mean()
        if accuracy < _LEAST_TRAINING_ACCURACY:
            continue
        if not _LEAST_HELD_OUT_ACCURACY < accuracy_of_rest < accuracy - _LEAST_GAP:
            continue
        right_and_wrong = pd.crosstab(has_value, correct.to_numpy())
        if stats.fisher_exact(right_and_wrong).pvalue < _CLEARLY_DIFFERENT_P:
            return value
    return None
