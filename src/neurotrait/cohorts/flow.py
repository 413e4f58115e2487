"""The flow table of a study: how many people there were at each step, and why the others went."""

from collections.abc import Collection
from enum import StrEnum

import pandas as pd

from neurotrait.tables.ids import ID

NOT_IN_COHORT = "in the --participants table, but not in the cohort"


class Step(StrEnum):
    """The values of the column `step` in `flow.tsv`, in their order."""

    FILES_LOST = "files_lost"
    """Files that `prepare` could not use, unless their person was lost with them."""
    PEOPLE_LOST = "people_lost"
    """People who did not get into the cohort."""
    NOT_IN_COHORT = "not_in_cohort"
    """People whom only the `--participants` table has. `prepare` may have lost them."""
    IN_COHORT = "in_cohort"
    LEFT_OUT = "left_out"
    """People who have no row left, under the reason that took their last one."""
    ANALYSED = "analysed"
    """Those in the cohort, less those left out."""
    TRAINING_SET = "training_set"
    TEST_SET = "test_set"
    """With a `split` column, these two add up to those analysed."""
    PARTLY_LEFT_OUT = "partly_left_out"
    """People who were analysed without some of their rows."""


def steps_of_preparing(exclusions: pd.DataFrame, in_cohort: Collection[str]) -> pd.DataFrame:
    """Give a `step` to each of `prepare`'s exclusions. A file of nobody's has no id."""
    is_only_a_file = exclusions[ID].isna() | exclusions[ID].isin(in_cohort)
    steps = [
        exclusions[is_only_a_file].assign(step=Step.FILES_LOST),
        _last_of_each(exclusions[~is_only_a_file]).assign(step=Step.PEOPLE_LOST),
    ]
    return pd.concat(steps)[["step", "reason"]]


def steps_of_choosing(
    exclusions: pd.DataFrame, analysed: Collection[str], test_set: Collection[str] = ()
) -> pd.DataFrame:
    """Return a row for each person and `step`, given the exclusions in the order they were made."""
    kept = pd.DataFrame({ID: pd.Series(list(analysed), dtype="str").unique()})
    is_absent = exclusions["reason"] == NOT_IN_COHORT
    is_kept = exclusions[ID].isin(kept[ID])
    left_out = _last_of_each(exclusions[~is_absent & ~is_kept])
    steps = [
        exclusions.loc[is_absent, [ID]].assign(step=Step.NOT_IN_COHORT),
        pd.concat([kept, left_out[[ID]]]).assign(step=Step.IN_COHORT),
        left_out.assign(step=Step.LEFT_OUT),
        kept.assign(step=Step.ANALYSED),
    ]
    if len(test_set):
        is_tested = kept[ID].isin(test_set)
        steps.append(kept[~is_tested].assign(step=Step.TRAINING_SET))
        steps.append(kept[is_tested].assign(step=Step.TEST_SET))
    steps.append(_last_of_each(exclusions[is_kept]).assign(step=Step.PARTLY_LEFT_OUT))
    return pd.concat(steps)[[ID, "step", "reason"]]


def count_steps(steps: pd.DataFrame, cohort: str, role: str) -> pd.DataFrame:
    """Return one arm's rows of `flow.tsv`. The `steps` have a `class` where it is known."""
    keys = ["step", "reason", "class"]
    counts = (
        steps.reindex(columns=keys).astype("str").groupby(keys, sort=False, dropna=False).size()
    )
    table = counts.reset_index(name="n").assign(cohort=cohort, role=role)
    return table[["cohort", "role", *keys, "n"]]


def _last_of_each(exclusions: pd.DataFrame) -> pd.DataFrame:
    return exclusions.drop_duplicates(ID, keep="last")
