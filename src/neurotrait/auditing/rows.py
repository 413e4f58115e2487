"""Checks that a table's ids are people, and that a person's rows come from one model.

Tools name their columns as they like, so these checks look at values. A name can only settle a
doubt that the values leave: seeds and models give tables of the same shape.

Throughout, `people` is a code for each row's person, and `correct` says whether each row's
prediction is right.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from neurotrait.errors import InputError, listing
from neurotrait.study.people.sample import Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import as_floats
from neurotrait.tables.participants import COHORT


def _name_pattern(words: str) -> re.Pattern[str]:
    """Match a name such as `cv_repeat_no`, or a value such as `Repeat03`, once it is squeezed."""
    before = "cv|outer|random|rng|eeg|mri|fmri|time|i"
    after = "id|idx|index|no|nr|num|number|name|start|end|onset|date|time|sec|s"
    return re.compile(rf"(?:{before})?(?:{words})(?:{after})*\d*")


_REPEAT = _name_pattern(
    "seed|randomstate|rep|repeat|repetition|replicate|window|win|segment|seg|crop|chunk|clip|slice"
    "|frame|start|onset|time|recording|rec|scan|session|ses|visit|wave|timepoint|day|date|night"
)
# Recordings have runs, epochs and trials, but so has the training of models.
_PERHAPS_A_REPEAT = _name_pattern("run|epoch|trial|iter|iteration|sample|block")
_FOLD = _name_pattern("fold|resample|bootstrap")
_MODEL_COLUMNS = ("model", "classifier", "method", "algorithm", COHORT)

_MOST_MIXED = 0.25
"""If a larger share of vague ids have rows of both classes, they are taken for folds."""
_NEARLY_ALL = 0.9
_NEARLY_TWO = 1.9
_CLEARLY_DIFFERENT_P = 0.001
_PERHAPS_DIFFERENT_P = 0.01
_MOST_VALUES = 200
"""How many of a column's commonest values are compared."""


class _Kind(Enum):
    """What a column that varies between a person's rows appears to hold."""

    REPEATS = auto()
    PERHAPS_MODELS = auto()
    FOLDS = auto()
    INCIDENTAL = auto()
    """Something that happens to differ, such as a sleep stage."""


def check_ids(
    sample: Sample,
    columns: Sequence[str],
    repeats: Sequence[str],
    origin: Path,
    *,
    vague: Callable[[], bool],
) -> None:
    """Refuse ids that are folds or row numbers. `vague` says if only a bare `id` named them.

    A person can be in both classes, as before and after a treatment, but a fold nearly always is.
    """
    table = sample.table
    classes = table[sample.target.column]

    is_mixed = classes.groupby(table[ID]).nunique() > 1
    if not is_mixed.any():
        return
    ids = table[ID].drop_duplicates()
    named_like_folds = _all_match(ids, _FOLD)
    if named_like_folds or (is_mixed.mean() > _MOST_MIXED and vague()):
        likely = [name for name in columns if _could_be_people(table[name], classes, len(ids))]
        hint = f" (perhaps {listing(likely, 3)})" if likely else ""
        confirm = "" if named_like_folds else " If these are people, give --id-column id."
        raise InputError(
            f"{origin}: {is_mixed.sum():,} of the {len(ids):,} ids ({listing(ids, 3)}) have rows "
            f"of both classes, as folds would. Name the column of people with --id-column{hint}."
            f"{confirm}"
        )

    has_repeats = bool(repeats) or any(
        _REPEAT.fullmatch(squeezed(name)) and _varies(table[name], table[ID]) for name in columns
    )
    if not has_repeats and _are_row_numbers_of_folds(table[ID], classes):
        raise InputError(
            f"{origin}: the ids count up and start again, with other classes each time, as row "
            "numbers within folds do. Name a column of people with --id-column. If these are "
            "people, name the column that tells their rows apart with --repeats."
        )


def _could_be_people(cells: pd.Series, classes: pd.Series, n_folds: int) -> bool:
    """Whether a column has more values than there are folds, each with one class and no decimal."""
    if cells.nunique() <= n_folds:
        return False
    if not (classes.groupby(cells).nunique() == 1).all():
        return False
    return not (as_floats(cells) % 1 > 0).any()


def _are_row_numbers_of_folds(ids: pd.Series, classes: pd.Series) -> bool:
    """Whether the ids run 1, 2, 3 again and again, over both classes each time."""
    numbers = as_floats(ids)
    first = numbers.iloc[0]
    restarts = numbers == first
    counts_up = numbers.diff() == 1
    if first not in (0, 1) or not (restarts | counts_up).all():
        return False
    folds = restarts.cumsum()
    return bool((classes.groupby(folds).nunique() > 1).all())


def check_one_model(
    sample: Sample,
    columns: Sequence[str],
    repeats: Sequence[str],
    correct: pd.Series,
    origin: Path,
    *,
    independent: bool,
) -> None:
    """Refuse a table in which a column's values could be models. `repeats` are known not to be."""
    table = sample.table
    if table[ID].is_unique:
        return
    people = _person_codes(table[ID], sample.case_codes)

    varying = [name for name in columns if _varies(table[name], people)]
    named_repeats = {
        name: table[name] for name in varying if name in repeats or _is_called(table[name], _REPEAT)
    }
    repeating = []
    doubtful = []
    for name in varying:
        if name in repeats:
            kind = _Kind.REPEATS
        else:
            kind = _kind_of(table[name], people, correct, named_repeats)
        if kind is _Kind.REPEATS:
            repeating.append(name)
        elif kind is _Kind.PERHAPS_MODELS:
            doubtful.append(name)
        elif kind is _Kind.FOLDS and not independent:
            # Each fold's model may score a separate test set, but not the people it trained on.
            raise InputError(
                f"{origin} has the same people under every value of {name}, so most rows may "
                "come from models that trained on them. Keep only the held-out rows. If no "
                "model trained on any of these people, give --independent."
            )

    if repeating:
        repeat_codes = table.groupby(repeating, dropna=False).ngroup().to_numpy()
        doubtful = [
            name
            for name in doubtful
            if name.casefold() in _MODEL_COLUMNS
            or not _describes_folds(table[name], people, repeat_codes)
        ]
    if doubtful:
        raise _question_about_models(table, doubtful, origin)


def _person_codes(ids: pd.Series, case_codes: np.ndarray) -> np.ndarray:
    """Number each row's person. If nearly everyone is in both classes, count each class apart.

    In such a table, a column that varies between a person's rows may merely follow the class.
    """
    people = pd.factorize(ids)[0]
    if _count(case_codes) > _NEARLY_TWO * _count(people):
        return case_codes
    return people


def _kind_of(
    cells: pd.Series, people: np.ndarray, correct: pd.Series, named_repeats: dict[str, pd.Series]
) -> _Kind:
    """Judge a column that varies between a person's rows.

    `named_repeats` are the columns that the user, or their names, call repeats.
    """
    if cells.name.casefold() in _MODEL_COLUMNS:
        return _Kind.PERHAPS_MODELS
    if not _values_cover_same_people(cells, people):
        return _Kind.INCIDENTAL
    if cells.name in named_repeats:
        # Such a name is usually right, so only a clear difference outweighs it.
        if _accuracy_p(_codes(cells), people, correct) < _CLEARLY_DIFFERENT_P:
            return _Kind.PERHAPS_MODELS
        return _Kind.REPEATS
    if _is_called(cells, _FOLD):
        return _Kind.FOLDS
    if _values_show_repeats(cells, people, correct, named_repeats):
        return _Kind.REPEATS
    return _Kind.PERHAPS_MODELS


def _question_about_models(table: pd.DataFrame, doubtful: list[str], origin: Path) -> InputError:
    # Settings that are tuned together each have few values; the column that names a model has
    # the most. Of equals, the last is taken.
    name = max(reversed(doubtful), key=lambda column: table[column].nunique(dropna=False))
    others = [other for other in doubtful if other != name]
    also = f" The same holds for {listing(others)}." if others else ""
    return InputError(
        f"{origin} has the same ids under several values of {name} "
        f"({listing(table[name].fillna('n/a').unique())}). If these are different models or "
        f"cohorts, choose one with --where {name}=VALUE. If they are repeats of one model, "
        f"such as seeds or windows, give --repeats {name}.{also}"
    )


def _describes_folds(cells: pd.Series, people: np.ndarray, repeat_codes: np.ndarray) -> bool:
    """Whether a column, such as each fold's loss, only divides the people within each repeat."""
    if (cells.groupby([people, repeat_codes]).nunique(dropna=False) > 1).any():
        return False
    divides_repeat = cells.groupby(repeat_codes).nunique(dropna=False) > 1
    return bool(divides_repeat.mean() >= 0.5)


def _values_cover_same_people(cells: pd.Series, people: np.ndarray) -> bool:
    """Whether two of a column's values have rows for the same people, as two models would.

    What happens to differ between a person's rows, such as a sleep stage or the fold in each
    repetition, gives its values to different people and in uneven numbers.
    """
    row_counts = _count_rows(cells, people)
    if len(row_counts) < 2:
        return False
    distinct = {counts.tobytes() for counts in row_counts}
    if len(distinct) < len(row_counts):
        return True

    # A model may lack some people, or have more seeds than another.
    first, second = row_counts[:2]
    has_both = (first > 0) & (second > 0)
    n_with_second = np.count_nonzero(second)
    if has_both.sum() < _NEARLY_ALL * n_with_second:
        return False
    # People's numbers of windows may differ.
    if not _is_even(first[has_both]) and (first == second)[has_both].mean() >= _NEARLY_ALL:
        return True
    if _is_even(first) and _is_even(second):
        # A rare flag takes the place of some of a person's rows, but a second model adds to them.
        adds_rows = np.median(first[has_both]) == np.median(first[first > 0])
        return bool(adds_rows or n_with_second >= _count(people) / 2)
    # One model may score windows, and another whole recordings.
    return has_both.mean() >= _NEARLY_ALL and (_is_even(first) or _is_even(second))


def _count_rows(cells: pd.Series, people: np.ndarray) -> np.ndarray:
    """Count each person's rows with each value, as (values, people).

    The value that most people have comes first. A value is left out unless five people, and one
    in fifty, have it.
    """
    n_people = _count(people)
    n_rows = pd.DataFrame({"value": _codes(cells), "person": people}).value_counts(sort=False)
    people_per_value = n_rows.groupby("value").size().sort_values(ascending=False, kind="stable")
    fewest_people = max(n_people / 50, min(n_people, 5))
    common_values = people_per_value.index[people_per_value >= fewest_people][:_MOST_VALUES]

    row_counts = np.zeros((len(common_values), n_people), np.int32)
    for i, value in enumerate(common_values):
        by_person = n_rows[value]
        row_counts[i, by_person.index] = by_person
    return row_counts


def _is_even(row_counts: np.ndarray) -> bool:
    """Whether nearly everyone who has rows has the same number."""
    frequencies = np.bincount(row_counts[row_counts > 0])
    return frequencies.max() >= _NEARLY_ALL * frequencies.sum()


def _values_show_repeats(
    cells: pd.Series, people: np.ndarray, correct: pd.Series, named_repeats: dict[str, pd.Series]
) -> bool:
    """Whether the values show that a column is one of repeats, though shaped like one of models."""
    if not _differ_only_in_number(cells):
        return False
    if any(_correspond(cells, repeats) for repeats in named_repeats.values()):
        return True
    # Every model scores everyone, but recordings end sooner or later.
    positions = as_floats(cells).rank(method="dense").groupby(people)
    lengths = positions.nunique()
    if lengths.nunique() > 2 and (positions.max() == lengths).all():
        return True
    if not _is_called(cells, _PERHAPS_A_REPEAT):
        return False
    return _accuracy_p(_codes(cells), people, correct) >= _PERHAPS_DIFFERENT_P


def _differ_only_in_number(cells: pd.Series) -> bool:
    """Whether the values are numbers, or one text with a number in it, such as a file's name."""
    if not cells.str.contains(r"\d").all():
        return False
    return cells.str.replace(r"[\d.,]", "", regex=True).nunique() == 1


def _correspond(first: pd.Series, second: pd.Series) -> bool:
    """Whether each value of one column goes with just one value of the other, and the reverse."""
    pairs = pd.DataFrame({"first": _codes(first), "second": _codes(second)}).drop_duplicates()
    return len(pairs) == first.nunique(dropna=False) == second.nunique(dropna=False)


def _accuracy_p(codes: np.ndarray, people: np.ndarray, correct: pd.Series) -> float:
    """Test whether the values are equally accurate, by a repeated-measures analysis of variance."""
    accuracy = correct.groupby([people, codes]).mean().rename_axis(["person", "value"])
    centred = accuracy - accuracy.groupby(level="person").transform("mean")
    fitted = centred.groupby(level="value").transform("mean")
    between = (fitted**2).sum()
    within = ((centred - fitted) ** 2).sum()
    freedom_between = _count(codes) - 1
    freedom_within = len(accuracy) - _count(people) - freedom_between
    if within == 0 or freedom_within < 1:
        return 0 if between > 0 else 1
    f = (between / freedom_between) / (within / freedom_within)
    return stats.f.sf(f, freedom_between, freedom_within)


def squeezed(text: str) -> str:
    """Keep only letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", text.casefold())


def _all_match(cells: pd.Series, pattern: re.Pattern[str]) -> bool:
    return all(pattern.fullmatch(squeezed(value)) for value in cells.dropna().unique())


def _is_called(cells: pd.Series, pattern: re.Pattern[str]) -> bool:
    """Whether a column's name, or every one of its values, says what it is."""
    return bool(pattern.fullmatch(squeezed(str(cells.name)))) or _all_match(cells, pattern)


def _codes(cells: pd.Series) -> np.ndarray:
    """Number the values. Missing is one too: a setting that some of the models lack."""
    return pd.factorize(cells, use_na_sentinel=False)[0]


def _count(codes: np.ndarray) -> int:
    """Count the things that are numbered from 0."""
    return int(codes.max()) + 1


def _varies(cells: pd.Series, people: pd.Series | np.ndarray) -> bool:
    """Whether a column differs between anyone's rows."""
    return bool((cells.groupby(people).nunique(dropna=False) > 1).any())
