"""The tables of subgroups: each one's scores, and the gaps between them."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, counted
from neurotrait.stats.intervals import Estimate
from neurotrait.stats.scores import standard_error
from neurotrait.stats.subgroups import MEASURES, judge, measure, overall, seed_test
from neurotrait.study.checks.columns import by_case, categories, is_measure, read_column
from neurotrait.study.held_out import HeldOut, described
from neurotrait.study.sample import Sample
from neurotrait.tables.codes import value_keys
from neurotrait.tables.ids import ID

_MOST_LEVELS = 200


def levels_of(sample: Sample, name: str, as_category: bool, cases: np.ndarray) -> pd.Series:
    """Return each case's subgroup; missing where it has none, or several. Measures go in thirds."""
    column = read_column(sample.table, name, as_category=as_category)
    if is_measure(column):
        values = by_case(read_column(sample.table, name, option="--by"), cases)
        thirds = pd.qcut(values, 3, duplicates="drop").cat.remove_unused_categories()
        ends = values.groupby(thirds).agg(["min", "max"]).to_numpy()
        digits = next(
            n
            for n in range(3, 18)
            if len({f"{end:.{n}g}" for end in ends.flat}) == len(set(ends.flat))
        )
        levels = thirds.cat.rename_categories(
            [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in ends]
        )
    else:
        column = categories(sample.table[name])
        if {"female", "male"} <= set(keys := value_keys(column)):
            column = column.where(keys.isin(["female", "male"]))
        levels = by_case(column, cases)
    if not 2 <= levels.nunique() <= _MOST_LEVELS or name in (sample.target, ID):
        raise InputError(
            f"--by {name} has {levels.nunique()} values. Name a column of numbers, or of 2 to "
            f"{_MOST_LEVELS} categories, other than the target and the ids."
        )
    if levels.isna().any():
        ids = sample.table[ID].groupby(cases).first()[levels.isna()].unique()
        people = counted(len(ids), "person")
        note = f"In no subgroup, as their {name} is missing, other or mixed: {people}."
        sample.notes.add(note, about=ids)
    return levels


def compare_subgroups(
    levels: pd.Series, ids: np.ndarray, held: HeldOut, margin: float, *, seeded: bool
) -> tuple[dict[str, pd.DataFrame], str]:
    """Return the tables by name, and one verdict. With `seeded`, the runs of `held` are seeds."""
    rows, cells, found, recalls = [], [], {}, {}
    people, correct = held.people, held.correct
    for level in levels.dropna().sort_values().unique():
        own = (levels == level).to_numpy()
        scores = None if held.scores is None else held.scores[:, own]
        found[level] = measure(people.take(own), correct[:, own].mean(0), scores)
        row = {"level": level, "n": len(set(ids[own]))}
        for name, estimate in found[level].items():
            row |= described(estimate, name, _prefix(name))
        rows.append(row)
        sides = {side: own & (people.truth == side) for side in (True, False)}
        runs = {side: correct[:, chosen].mean(1) for side, chosen in sides.items() if chosen.any()}
        for side, values in runs.items():
            error = standard_error(values) if seeded else None
            cells.append((level, side, sides[side].sum(), values.mean(), error))
        recalls[level] = np.concatenate(list(runs.values())) if len(runs) == 2 else np.empty(0)

    measures = MEASURES[: 3 if held.scores is None else 4]
    pairs, gaps, verdicts = list(combinations(found, 2)), [], []
    for a, b in pairs:
        row = {"level": a, "minus": b}
        for name in measures:
            gap = found[a][name].minus(found[b][name])
            row |= _gap(gap, name, margin, len(pairs) * len(measures))
            verdicts.append(row[f"{_prefix(name)}verdict"])
        if seeded:
            row |= zip(
                ("seed_t", "seed_df", "seed_p"), seed_test(recalls[a], recalls[b]), strict=True
            )
        gaps.append(row)
    columns = ["level", "class", "n", "accuracy", "standard_error"]
    tables = {
        "subgroups": pd.DataFrame(rows),
        "subgroup_classes": pd.DataFrame(cells, columns=columns),
        "subgroup_gaps": pd.DataFrame(gaps, columns=None if gaps else ["level", "minus", "gap"]),
    }
    return tables, overall(verdicts)


def _gap(gap: Estimate, name: str, margin: float, n_gaps: int) -> dict[str, Any]:
    prefix = _prefix(name)
    return described(gap, f"{prefix}gap", prefix) | {f"{prefix}verdict": judge(gap, margin, n_gaps)}


def _prefix(name: str) -> str:
    return "" if name == MEASURES[0] else f"{name}_"
