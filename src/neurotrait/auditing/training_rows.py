"""Finding the rows of a table of predictions that a model was trained on."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from neurotrait.auditing.rows import squeezed
from neurotrait.errors import InputError, listing
from neurotrait.study.checks.columns import kind_of
from neurotrait.study.permutations import block_columns
from neurotrait.study.sample import Sample
from neurotrait.study.selection import condition_column
from neurotrait.tables.codes import value_key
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
_FLAG = re.compile("(?:is|in(?!sample|bag)|was|used|for)*(.*?)(?:flag|mask|row)?")
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
_SPLITS = ("split", "set", "subset", "partition")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MOST_PARTS = 500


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
    user named as describing people.
    """
    table = sample.table
    for name in columns:
        cells = table[name]
        values = list(cells.dropna().unique())
        # A study's own predictions name their cohort, whose folder may well be called train.
        if len(values) > _MOST_PARTS or (name == COHORT and "fold" in table):
            continue
        chosen = _chosen(name, where)
        unchosen = [value for value in values if value_key(value, name) not in chosen]
        all_values = list(sample.everyone[name].dropna().unique())
        # People may have had training, but `train` beside `test` is a split whatever it is called.
        is_split = name.casefold() in _SPLITS or any(map(_says_held_out, all_values))
        if name in traits and not is_split:
            continue
        marked = _training_marks(name, all_values)
        if marks := [value for value in marked if value in unchosen]:
            as_trait = f" If {name} describes the people, name it with --by or --confound."
            raise InputError(
                f"{origin} marks rows as training data in {name} ({listing(values)}). Choose the "
                f"held-out ones with --where {name}=VALUE. If no model trained on the rows with "
                f"{listing(marks)}, list them there too.{'' if is_split else as_trait}"
            )
        if not unchosen or name in [*traits, *block_columns(sample)] or kind_of(table, name):
            continue
        if (mark := _too_good(cells.fillna("n/a"), sample.labels, correct)) is not None:
            raise InputError(
                f"{origin}: the rows with {name} = {mark} are nearly all right and the others are "
                f"not, as if the model had trained on them. Choose the held-out ones with --where "
                f"{name}=VALUE. If all were held out, compare them with --by {name}."
            )


def _chosen(name: str, where: Sequence[str]) -> set[str]:
    """Return the values of a column that the conditions ask for by name."""
    chosen = set()
    for condition in where:
        if condition_column(condition).casefold() == name.casefold() and "!=" not in condition:
            listed = condition.partition("=")[2].removeprefix("=")
            chosen |= {value_key(value, name) for value in [listed, *listed.split(",")]}
    return chosen


def _training_marks(name: str, values: list[str]) -> list[str]:
    """Return the values that say `train`, in a word or as the answer of a column like is_train."""
    words = {value: squeezed(value) for value in values}
    if set(words.values()) <= _YES | _NO and (flag := _FLAG.fullmatch(squeezed(name))):
        if _TRAINING.fullmatch(flag[1]):
            return [value for value, word in words.items() if word in _YES]
        # `valid` may be a check of quality, and `test1` a test that people passed.
        if _HELD_OUT.fullmatch(flag[1]) and not re.fullmatch(r"valid|t[es]|.*\d", flag[1]):
            return [value for value, word in words.items() if word in _NO]
    is_split = name.casefold() in _SPLITS
    beside_held_out = any(map(_says_held_out, values))
    has_plain_held_out = any(map(_HELD_OUT.fullmatch, words.values()))
    return [
        value
        for value, word in words.items()
        if _TRAINING.fullmatch(word)
        or (is_split and word.startswith("train"))
        or ((is_split or beside_held_out) and _mentions(value, _TRAINING))
        or (has_plain_held_out and _PERHAPS_TRAINING.fullmatch(word))
    ]


def _says_held_out(value: str) -> bool:
    return _mentions(value, _HELD_OUT) and not _mentions(value, _TRAINING)


def _mentions(value: str, pattern: re.Pattern[str]) -> bool:
    """Whether up to three words in a row match, as in `X_train` or `outOfSample.csv`."""
    words = [word.casefold() for word in _WORD.findall(value)]
    return any(
        pattern.fullmatch("".join(words[start : start + length]))
        for start in range(len(words))
        for length in (1, 2, 3)
    )


def _too_good(cells: pd.Series, labels: np.ndarray, correct: pd.Series) -> str | None:
    """Return a value that a third of the rows have, if they are nearly all right and others not."""
    counts = cells.value_counts()
    for value in counts.index[counts >= len(cells) / 3]:
        marked = (cells == value).to_numpy()
        recalls = correct.groupby([marked, labels]).mean()
        if len(recalls) < 4:
            continue
        inside, outside = recalls[True].mean(), recalls[False].mean()
        # A column that says whether the prediction was right leaves the rest all wrong.
        if inside < 0.95 or not 0.25 < outside < inside - 0.15:
            continue
        if stats.fisher_exact(pd.crosstab(marked, correct.to_numpy())).pvalue < 0.001:
            return value
    return None
