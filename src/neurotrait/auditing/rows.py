"""Checks that a table's ids are people, and that a person's rows come from one model.

Tools name their columns as they like, so these checks look at values. A name can only settle a
doubt that the values leave: seeds and models give tables of the same shape.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from neurotrait.errors import InputError, listing
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import as_floats
from neurotrait.tables.participants import COHORT


def _label(words: str) -> re.Pattern[str]:
    """Match a name such as `cv_repeat_no`, or a value such as `Repeat03`, once it is squeezed."""
    before = "cv|outer|random|rng|eeg|mri|fmri|time|i"
    after = "id|idx|index|no|nr|num|number|name|start|end|onset|date|time|sec|s"
    return re.compile(rf"(?:{before})?(?:{words})(?:{after})*\d*")


_REPEAT = _label(
    "seed|randomstate|rep|repeat|repetition|replicate|window|win|segment|seg|crop|chunk|clip|slice"
    "|frame|start|onset|time|recording|rec|scan|session|ses|visit|wave|timepoint|day|date|night"
)
# Recordings have runs, epochs and trials, but so has the training of models.
_PERHAPS_A_REPEAT = _label("run|epoch|trial|iter|iteration|sample|block")
_FOLD = _label("fold|resample|bootstrap")
_MODELS = ("model", "classifier", "method", "algorithm", COHORT)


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
    mixed = table[sample.target].groupby(table[ID]).nunique() > 1
    if not mixed.any():
        return
    ids = table[ID].drop_duplicates()
    if _all_like(ids, _FOLD) or (mixed.mean() > 0.25 and vague()):
        # A column of people has more values than the folds have, each with one class.
        likely = [
            name
            for name in columns
            if table[name].nunique() > len(ids)
            and (table[sample.target].groupby(table[name]).nunique() == 1).all()
            and not (as_floats(table[name]) % 1 > 0).any()
        ]
        hint = f" (perhaps {listing(likely, 3)})" if likely else ""
        confirm = "" if _all_like(ids, _FOLD) else " If these are people, give --id-column id."
        raise InputError(
            f"{origin}: {mixed.sum():,} of the {len(ids):,} ids ({listing(ids, 3)}) have rows of "
            f"both classes, as folds would. Name the column of people with --id-column{hint}."
            f"{confirm}"
        )
    explained = repeats or any(
        _REPEAT.fullmatch(squeezed(name)) and _varies(table[name], table[ID]) for name in columns
    )
    if not explained and _count_rows_of_folds(sample):
        raise InputError(
            f"{origin}: the ids count up and start again, with other classes each time, as row "
            "numbers within folds do. Name a column of people with --id-column. If these are "
            "people, name the column that tells their rows apart with --repeats."
        )


def check_one_model(
    sample: Sample,
    columns: Sequence[str],
    repeats: Sequence[str],
    correct: pd.Series,
    origin: Path,
    *,
    independent: bool,
) -> None:
    """Ask about each column whose values could be models. `repeats` are known not to be."""
    table = sample.table
    people = pd.factorize(table[ID])[0]
    if people.max() + 1 == len(table):
        return
    # Where everyone is in both classes, a column may merely follow the class.
    if sample.case_codes.max() + 1 > 1.9 * (people.max() + 1):
        people = sample.case_codes
    varying = [name for name in columns if _varies(table[name], people)]
    settled = [name for name in varying if name in repeats or _is_called(table[name], _REPEAT)]
    doubtful, repeating = [], []
    for name in varying:
        cells = table[name]
        if name in repeats:
            repeating.append(name)
        elif name.casefold() in _MODELS:
            doubtful.append(name)
        elif not _share_out_alike(cells, people):
            continue
        elif name in settled:
            # Such a name is usually right, so only a clear difference outweighs it.
            if _accuracy_p(_codes(cells), people, correct) < 0.001:
                doubtful.append(name)
            else:
                repeating.append(name)
        elif _is_called(cells, _FOLD):
            # Each fold's model may score a separate test set, but not its own training people.
            if not independent:
                raise InputError(
                    f"{origin} has the same people under every value of {name}, so most rows may "
                    "come from models that trained on them. Keep only the held-out rows. If no "
                    "model trained on any of these people, give --independent."
                )
        elif _shows_repeats(cells, people, correct, [table[other] for other in settled]):
            repeating.append(name)
        else:
            doubtful.append(name)
    if repeating:
        runs = table.groupby(repeating, dropna=False).ngroup().to_numpy()
        doubtful = [
            name
            for name in doubtful
            if name.casefold() in _MODELS or not _describes_folds(table[name], people, runs)
        ]
    if doubtful:
        # Settings that are tuned together each have few values; the column that names a model
        # has the most.
        name = max(reversed(doubtful), key=lambda name: table[name].nunique(dropna=False))
        others = [other for other in doubtful if other != name]
        also = f" The same holds for {listing(others)}." if others else ""
        raise InputError(
            f"{origin} has the same ids under several values of {name} "
            f"({listing(table[name].fillna('n/a').unique())}). If these are different models or "
            f"cohorts, choose one with --where {name}=VALUE. If they are repeats of one model, "
            f"such as seeds or windows, give --repeats {name}.{also}"
        )


def squeezed(text: str) -> str:
    """Keep only letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", text.casefold())


def _all_like(cells: pd.Series, pattern: re.Pattern[str]) -> bool:
    return all(pattern.fullmatch(squeezed(value)) for value in cells.dropna().unique())


def _is_called(cells: pd.Series, pattern: re.Pattern[str]) -> bool:
    """Whether a column's name, or every one of its values, says what it is."""
    return bool(pattern.fullmatch(squeezed(str(cells.name)))) or _all_like(cells, pattern)


def _codes(cells: pd.Series) -> np.ndarray:
    """Number the values. Missing is one too: a setting that some of the models lack."""
    return pd.factorize(cells, use_na_sentinel=False)[0]


def _varies(cells: pd.Series, people: pd.Series | np.ndarray) -> bool:
    return bool((cells.groupby(people).nunique(dropna=False) > 1).any())


def _describes_folds(cells: pd.Series, people: np.ndarray, runs: np.ndarray) -> bool:
    """Whether a column, such as each fold's loss, only divides the people within each repeat."""
    if (cells.groupby([people, runs]).nunique(dropna=False) > 1).any():
        return False
    return bool((cells.groupby(runs).nunique(dropna=False) > 1).mean() >= 0.5)


def _count_rows_of_folds(sample: Sample) -> bool:
    """Whether the ids run 1, 2, 3 again and again, over both classes each time."""
    numbers = as_floats(sample.table[ID])
    restarts = numbers == numbers.iloc[0]
    if numbers.iloc[0] not in (0, 1) or not (restarts | (numbers.diff() == 1)).all():
        return False
    return bool((sample.table[sample.target].groupby(restarts.cumsum()).nunique() > 1).all())


def _share_out_alike(cells: pd.Series, people: np.ndarray) -> bool:
    """Whether two of a column's values have rows for the same people, as two models would.

    What happens to differ between a person's rows, such as a sleep stage or the fold in each
    repetition, gives its values to different people and in uneven numbers.
    """
    rows = pd.DataFrame({"value": _codes(cells), "person": people}).value_counts(sort=False)
    reach = rows.groupby("value").size().sort_values(ascending=False, kind="stable")
    count = people.max() + 1
    reach = reach[reach >= max(count / 50, min(count, 5))].head(200)
    # Values by people: the number of rows.
    grid = np.zeros((len(reach), count), np.int32)
    for place, value in enumerate(reach.index):
        grid[place, rows[value].index] = rows[value]
    if len({line.tobytes() for line in grid}) < len(grid):
        return True
    if len(grid) < 2:
        return False
    # A model may lack some people, or have more seeds than another.
    first, second = grid[:2]
    shared = (first > 0) & (second > 0)
    if shared.sum() < 0.9 * reach.iloc[1]:
        return False
    # People's numbers of windows may differ.
    if not _is_even(first[shared]) and (first == second)[shared].mean() >= 0.9:
        return True
    if _is_even(first) and _is_even(second):
        # A rare flag takes the place of some of a person's rows, but a second model adds to them.
        adds_rows = np.median(first[shared]) == np.median(first[first > 0])
        return bool(adds_rows or reach.iloc[1] >= count / 2)
    # One model may score windows, and another whole recordings.
    return shared.mean() >= 0.9 and (_is_even(first) or _is_even(second))


def _is_even(counts: np.ndarray) -> bool:
    """Whether nearly everyone who has rows has the same number."""
    frequencies = np.bincount(counts)[1:]
    return frequencies.max() >= 0.9 * frequencies.sum()


def _shows_repeats(
    cells: pd.Series, people: np.ndarray, correct: pd.Series, settled: list[pd.Series]
) -> bool:
    """Whether the values show that a column is one of repeats, though shaped like one of models."""
    # A file's name, say, that holds the number of its run.
    is_numbered = (
        cells.str.contains(r"\d").all()
        and cells.str.replace(r"[\d.,]", "", regex=True).nunique() == 1
    )
    if not is_numbered:
        return False
    codes = _codes(cells)
    for other in settled:
        pairings = len(pd.DataFrame({"ours": codes, "theirs": _codes(other)}).drop_duplicates())
        if pairings == codes.max() + 1 == other.nunique(dropna=False):
            return True
    # Every model scores everyone, but recordings end sooner or later.
    places = as_floats(cells).rank(method="dense").groupby(people)
    lengths = places.nunique()
    if lengths.nunique() > 2 and (places.max() == lengths).all():
        return True
    return _is_called(cells, _PERHAPS_A_REPEAT) and _accuracy_p(codes, people, correct) >= 0.01


def _accuracy_p(codes: np.ndarray, people: np.ndarray, correct: pd.Series) -> float:
    """Test whether the values are equally accurate, by a repeated-measures analysis of variance."""
    shares = correct.groupby([people, codes]).mean()
    centred = shares - shares.groupby(level=0).transform("mean")
    fitted = centred.groupby(level=1).transform("mean")
    between, within = (fitted**2).sum(), ((centred - fitted) ** 2).sum()
    freedom = codes.max(), len(shares) - (people.max() + 1) - codes.max()
    if within == 0 or freedom[1] < 1:
        return 0 if between > 0 else 1
    return stats.f.sf((between / freedom[0]) / (within / freedom[1]), *freedom)
