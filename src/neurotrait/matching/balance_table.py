"""The table that shows how alike the classes are, before and after matching."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.matching.balance import standardised_difference
from neurotrait.stats.comparisons import welch
from neurotrait.study.targets import Target


def balance_table(
    stages: Mapping[str, pd.DataFrame], target: Target, values: pd.DataFrame, spread: np.ndarray
) -> pd.DataFrame:
    """Return a row for each stage of the matching and each column of `values`.

    A stage is a table of some people, whose index is a part of that of `values`. Every stage's
    differences are in units of `spread`, the columns' pooled standard deviations from before
    matching, so that they can be compared.
    """
    tables = []
    for stage, people in stages.items():
        comparison = _compare_classes(
            values.loc[people.index].to_numpy(), target.labels(people), target, spread
        )
        tables.append(pd.DataFrame({"stage": stage, "column": values.columns, **comparison}))
    return pd.concat(tables, ignore_index=True)


def _compare_classes(
    values: np.ndarray, labels: np.ndarray, target: Target, spread: np.ndarray
) -> dict[str, Any]:
    """Return the classes' sizes, and their means and difference in each of (people, columns)."""
    classes = target.named_strata(labels)
    sizes = {f"n_{name}": members.sum() for name, members in classes.items()}
    means = {f"mean_{name}": values[members].mean(0) for name, members in classes.items()}
    positives, negatives = classes.values()
    _, _, p = welch(values[positives], values[negatives])
    return {**sizes, **means, "difference": standardised_difference(values, labels, spread), "p": p}
