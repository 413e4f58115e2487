"""The tables of subgroups: each one's scores, and the gaps between them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, counted
from neurotrait.notes import Notes
from neurotrait.stats.intervals import UNKNOWN, Estimate, standard_error
from neurotrait.stats.subgroups import judge, overall, seed_test
from neurotrait.study.checks.columns import (
    NamedColumn,
    by_case,
    categories,
    is_measure,
    read_column,
)
from neurotrait.study.people.sample import Sample
from neurotrait.study.targets import HeldOut, Target
from neurotrait.tables.codes import SEXES, value_keys
from neurotrait.tables.ids import ID

_MOST_LEVELS = 200


class SubgroupTables(NamedTuple):
    """The comparison of one column's subgroups. The tables are named as their files are."""

    subgroups: pd.DataFrame
    subgroup_classes: pd.DataFrame
    subgroup_gaps: pd.DataFrame
    verdict: str


@dataclass(frozen=True)
class _Subgroup:
    level: str
    n_people: int
    estimates: dict[str, Estimate]
    n_scored: dict[str, int]
    """The number of scored cases in each class."""
    accuracies: dict[str, np.ndarray]
    """Each run's accuracy, for each class that has scored cases."""

    @property
    def all_accuracies(self) -> np.ndarray:
        """Every run's accuracy in every class, or nothing if a class is absent."""
        if len(self.accuracies) < len(self.n_scored):
            return np.empty(0)
        return np.concatenate(list(self.accuracies.values()))


def levels_of(sample: Sample, column: NamedColumn, notes: Notes) -> pd.Series:
    """Return each case's subgroup; missing where it has none, or several. Measures go in thirds."""
    name, case_codes = column.name, sample.case_codes
    if is_measure(read_column(sample.table, name, as_category=column.as_category)):
        levels = _thirds(by_case(read_column(sample.table, name, option="--by"), case_codes))
    else:
        cells = categories(sample.table[name])
        keys = value_keys(cells)
        if set(SEXES) <= set(keys):
            cells = cells.where(keys.isin(SEXES))
        levels = by_case(cells, case_codes)
    if not 2 <= levels.nunique() <= _MOST_LEVELS or name in (sample.target.column, ID):
        raise InputError(
            f"--by {name} has {levels.nunique()} values. Name a column of numbers, or of 2 to "
            f"{_MOST_LEVELS} categories, other than the target and the ids."
        )
    if levels.isna().any():
        ids = sample.table[ID].groupby(case_codes).first()[levels.isna()].unique()
        people = counted(len(ids), "person")
        notes.add(
            f"The comparison by {name} leaves out {people} whose {name} is missing, is none of "
            "the values compared, or differs between their rows.",
            ids,
        )
    return levels


def _thirds(values: pd.Series) -> pd.Series:
    """Cut numbers into thirds, named by their ranges with as few digits as tell the ends apart."""
    thirds = pd.qcut(values, 3, duplicates="drop").cat.remove_unused_categories()
    ends = values.groupby(thirds).agg(["min", "max"]).to_numpy()
    digits = 3
    while len({f"{end:.{digits}g}" for end in ends.flat}) < len(set(ends.flat)):
        digits += 1
    names = [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in ends]
    return thirds.cat.rename_categories(names)


def compare_subgroups(
    levels: pd.Series,
    cases: Sample,
    scored: np.ndarray,
    held_out: HeldOut,
    margin: float,
    *,
    by_seed: bool,
) -> SubgroupTables:
    """Score each subgroup, and judge the gap between every two.

    `levels` and the mask `scored` have a value for each case, and `held_out` holds the scored
    ones. With `by_seed`, its runs are seeds.
    """
    target = cases.target
    ids = cases.table[ID].to_numpy()[scored]
    subgroups = []
    for level in levels[scored].dropna().sort_values().unique():
        members = (levels[scored] == level).to_numpy()
        subgroups.append(_measure(level, ids[members], held_out.of_people(members), target))

    measures = list(target.estimate_all(held_out))
    pairs = list(combinations(subgroups, 2))
    gaps, verdicts = [], []
    for first, second in pairs:
        row: dict[str, Any] = {"level": first.level, "minus": second.level}
        for name in measures:
            gap = first.estimates[name].minus(second.estimates[name])
            verdicts.append(judge(gap, margin, len(pairs) * len(measures)))
            prefix = _prefix(name, target)
            row |= gap.as_columns(f"{prefix}gap", prefix)
            row[f"{prefix}verdict"] = verdicts[-1]
        if by_seed:
            row |= seed_test(first.all_accuracies, second.all_accuracies)._asdict()
        gaps.append(row)
    return SubgroupTables(
        subgroups=pd.DataFrame([_subgroup_row(subgroup, target) for subgroup in subgroups]),
        subgroup_classes=_class_table(subgroups, levels, cases, by_seed),
        subgroup_gaps=pd.DataFrame(gaps, columns=None if gaps else ["level", "minus", "gap"]),
        verdict=overall(verdicts),
    )


def _measure(level: str, ids: np.ndarray, held_out: HeldOut, target: Target) -> _Subgroup:
    correctness = target.correctness(held_out)
    strata = target.named_strata(held_out.people.truth)
    return _Subgroup(
        level=level,
        n_people=len(set(ids)),
        estimates=target.estimate_all(held_out),
        n_scored={name: rows.sum() for name, rows in strata.items()},
        accuracies={
            name: correctness[:, rows].mean(1) for name, rows in strata.items() if rows.any()
        },
    )


def _subgroup_row(subgroup: _Subgroup, target: Target) -> dict[str, Any]:
    """Lay out every measure that the target has. One that could not be computed stays empty."""
    row: dict[str, Any] = {"level": subgroup.level, "n": subgroup.n_people}
    for name in target.all_measures:
        row |= subgroup.estimates.get(name, UNKNOWN).as_columns(name, _prefix(name, target))
    return row


def _class_table(
    subgroups: list[_Subgroup], levels: pd.Series, cases: Sample, by_seed: bool
) -> pd.DataFrame:
    """Return the accuracy in each class of each subgroup."""
    strata = cases.target.named_strata(cases.labels)
    rows = []
    for subgroup in subgroups:
        in_subgroup = (levels == subgroup.level).to_numpy()
        for name, accuracies in subgroup.accuracies.items():
            error = standard_error(accuracies) if by_seed else None
            n_in_sample = (in_subgroup & strata[name]).sum()
            n_scored = subgroup.n_scored[name]
            rows.append((subgroup.level, name, n_scored, accuracies.mean(), error, n_in_sample))
    columns = ["level", "class", "n", "accuracy", "standard_error", "n_in_sample"]
    return pd.DataFrame(rows, columns=columns)


def _prefix(measure: str, target: Target) -> str:
    """Return how a measure's further columns start. The main measure's have plain names."""
    return "" if measure == target.measure else f"{measure}_"
