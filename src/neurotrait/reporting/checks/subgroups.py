"""A study's tables of subgroups, as a page may show them: without any one person's value."""

import re
from typing import NamedTuple

import pandas as pd

from neurotrait.notes import FEWEST_SHOWN
from neurotrait.reporting.words import measure_name
from neurotrait.storage.folders import Study
from neurotrait.study.targets import Target


class Measure(NamedTuple):
    """A score that subgroups are compared in."""

    title: str
    column: str
    prefix: str
    """What the names of its other columns start with, as in `auc_ci_low` and `auc_gap`."""


_ABBREVIATIONS = {"auc": "AUC"}
_PAIR_COLUMNS = ["by", "level", "minus"]
_GAP_COLUMNS = ["gap", "ci_low", "ci_high", "verdict"]
_RANGE = re.compile(r"(?P<low>-?[\d.e+-]+) to (?P<high>-?[\d.e+-]+)")


def measures_of(target: Target) -> list[Measure]:
    """List the measures that subgroups are compared in, the main one first."""
    measures = [Measure(measure_name(target), target.measure, prefix="")]
    for name in target.all_measures:
        if name != target.measure:
            measures.append(Measure(_ABBREVIATIONS.get(name, name), name, prefix=f"{name}_"))
    return measures


def table_to_show(study: Study, name: str) -> pd.DataFrame:
    """Read a table with the columns `by` and `level`, less its rows about very small subgroups."""
    table = study.table(name)
    if not study.has("subgroups.tsv"):
        return table
    labels = _labels_to_show(study.table("subgroups"))
    level_columns = [column for column in ("level", "minus") if column in table]
    for column in level_columns:
        subgroups = zip(table["by"], table[column], strict=True)
        relabelled = [labels.get(subgroup) for subgroup in subgroups]
        table[column] = pd.Series(relabelled, index=table.index, dtype="str")
    return table.dropna(subset=level_columns).reset_index(drop=True)


def gaps_to_show(study: Study, target: Target) -> pd.DataFrame:
    """Return a row for each pair of subgroups and measure.

    The columns are `by`, `level`, `minus`, `gap`, `ci_low`, `ci_high`, `verdict` and `measure`.
    """
    pairs = table_to_show(study, "subgroup_gaps")
    if pairs.empty:
        return pd.DataFrame(columns=[*_PAIR_COLUMNS, *_GAP_COLUMNS, "measure"])
    tables = []
    for measure in measures_of(target):
        if f"{measure.prefix}gap" not in pairs:  # as the AUC of predictions without scores
            continue
        gaps = pairs[[measure.prefix + column for column in _GAP_COLUMNS]]
        gaps.columns = _GAP_COLUMNS
        tables.append(pairs[_PAIR_COLUMNS].join(gaps).assign(measure=measure.title))
    by_pair = pd.concat(tables).sort_index(kind="stable")
    return by_pair.reset_index(drop=True)


def count_hidden(study: Study) -> int:
    """Count the subgroups that are too small to show."""
    if not study.has("subgroups.tsv"):
        return 0
    return int((study.table("subgroups")["n"] < FEWEST_SHOWN).sum())


def _labels_to_show(subgroups: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Give a label to each (`by`, `level`) that a page may show, and to no other."""
    labels = {("everyone", "everyone"): "everyone"}
    for by, rows in subgroups.groupby("by"):
        level_labels = _without_outer_ends(list(rows["level"]))
        large_levels = list(rows["level"][rows["n"] >= FEWEST_SHOWN])
        for level in large_levels:
            labels[by, level] = level_labels[level]
        if len(large_levels) == 2:  # head maps also show the difference
            first, second = large_levels
            difference = f"{level_labels[first]} minus {level_labels[second]}"
            labels[by, f"{first} minus {second}"] = difference
    return labels


def _without_outer_ends(levels: list[str]) -> dict[str, str]:
    """Label a column's levels. The outer ends of a measure's thirds are single people's values."""
    labels = {level: level for level in levels}
    ranges = []
    for level in levels:
        match = _RANGE.fullmatch(level)
        if match is None:  # these are categories
            return labels
        ranges.append(match)
    labels[levels[0]] = f"{ranges[0]['high']} or less"
    labels[levels[-1]] = f"{ranges[-1]['low']} or more"
    return labels
