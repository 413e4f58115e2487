"""A study's tables of subgroups, as a page may show them: without any one person's value."""

import re

import pandas as pd

from neurotrait.notes import FEWEST_SHOWN
from neurotrait.storage.folders import Study

_RANGE = re.compile(r"(-?[\d.e+-]+) to (-?[\d.e+-]+)")


def shown(study: Study, name: str) -> pd.DataFrame:
    """Read a table with the columns `by` and `level`, less its rows about very small subgroups."""
    table = study.table(name)
    if not study.has("subgroups.tsv"):
        return table
    names = {("everyone", "everyone"): "everyone"}
    for by, subgroups in study.table("subgroups").groupby("by"):
        large = _level_names(subgroups)
        names |= {(by, level): text for level, text in large.items()}
        if len(large) == 2:  # head maps also show the difference
            names[by, " minus ".join(large)] = " minus ".join(large.values())
    columns = [column for column in ("level", "minus") if column in table]
    for column in columns:
        renamed = map(names.get, zip(table["by"], table[column], strict=True))
        table[column] = pd.Series(renamed, table.index, "str")
    return table.dropna(subset=columns).reset_index(drop=True)


def count_hidden(study: Study) -> int:
    """Count the subgroups that are too small to show."""
    if not study.has("subgroups.tsv"):
        return 0
    return int((study.table("subgroups")["n"] < FEWEST_SHOWN).sum())


def _level_names(subgroups: pd.DataFrame) -> dict[str, str]:
    """Name the levels to show. The outer ends of a measure's thirds are single people's values."""
    names = {level: level for level in subgroups["level"]}
    ranges = [found for level in names if (found := _RANGE.fullmatch(level))]
    if len(ranges) == len(names):
        names[ranges[0][0]] = f"{ranges[0][2]} or less"
        names[ranges[-1][0]] = f"{ranges[-1][1]} or more"
    return {level: names[level] for level in subgroups["level"][subgroups["n"] >= FEWEST_SHOWN]}
