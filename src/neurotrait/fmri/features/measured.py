"""What `prepare` measured in each person's scans, as nuisance variables for a study."""

import pandas as pd

from neurotrait.storage.folders import Cohort
from neurotrait.tables.ids import ID


def measured(cohort: Cohort) -> pd.DataFrame:
    """Return the measures for the rows of `cohort.people`, as floats with NaN where unknown.

    They are `dead_parcels` (a count) and those of `scan_measures`. A measure that is known for
    nobody in the cohort is left out.
    """
    ids = cohort.people[ID]
    n_dead = cohort.table("dead_parcels")[ID].value_counts()
    table = scan_measures(cohort).reindex(ids).set_axis(ids.index)
    table.insert(0, "dead_parcels", ids.map(n_dead).fillna(0))
    return table.astype(float).dropna(axis=1, how="all")


def scan_measures(cohort: Cohort) -> pd.DataFrame:
    """Return each person's `coverage`, `n_volumes` and `mean_fd` by id, if the cohort has them."""
    if not cohort.has("quality.tsv"):
        return pd.DataFrame()
    table = cohort.table("quality").set_index(ID)[["coverage", "n_volumes", "mean_fd"]]
    if cohort.is_pool or cohort.has("coverage.tsv"):
        return table
    # Without scans, a cohort's coverage only restates its dead parcels.
    return table.assign(coverage=float("nan"))
