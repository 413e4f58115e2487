"""A study's flow table, laid out for its page."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from neurotrait.cohorts.flow import Step

_IN_THE_SUM = [Step.IN_COHORT, Step.LEFT_OUT, Step.ANALYSED, Step.TRAINING_SET, Step.TEST_SET]


class FlowRow(NamedTuple):
    """One step, or one reason within a step."""

    step: str
    reason: str
    n: int
    by_class: list[int]
    """A count for each class, and last that of the people who have no single one."""


class CohortFlow(NamedTuple):
    """What became of one cohort's people."""

    cohort: str
    role: str
    rows: list[FlowRow]
    """From the people in the cohort to those analysed."""
    others: list[FlowRow]
    """The losses that are no part of that sum."""

    @property
    def has_classes(self) -> bool:
        """Whether the people were counted by class."""
        return any(any(row.by_class[:-1]) for row in self.rows)

    @property
    def has_unclassed(self) -> bool:
        """Whether they were, but some have no single class."""
        return self.has_classes and any(row.by_class[-1] for row in self.rows)


def flow_by_cohort(flow: pd.DataFrame, classes: Sequence[str]) -> list[CohortFlow]:
    """Turn `flow.tsv` into a record for each cohort and role, with the classes side by side."""
    flows = []
    for (cohort, role), table in flow.fillna({"reason": ""}).groupby(
        ["cohort", "role"], sort=False
    ):
        rows = []
        for (step, reason), counts in table.groupby(["step", "reason"], sort=False):
            n = int(counts["n"].sum())
            by_class = [int(counts["n"][counts["class"] == name].sum()) for name in classes]
            rows.append(FlowRow(step, reason, n, [*by_class, n - sum(by_class)]))
        in_sum = [row for row in rows if row.step in _IN_THE_SUM]
        others = [row for row in rows if row.step not in _IN_THE_SUM]
        flows.append(CohortFlow(cohort, role, in_sum, others))
    return flows
