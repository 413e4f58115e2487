"""Verdicts on the gaps between subgroups' scores."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from neurotrait.stats.intervals import Estimate
from neurotrait.stats.permutations import ALPHA

GAP = "gap found"
SMALL_GAP = "gap within the margin"
NO_GAP = "no difference found"
TOO_FEW = "too few people to tell"


class SeedTest(NamedTuple):
    """Student's t, its degrees of freedom and its two-sided p, named as the table has them."""

    seed_t: float
    seed_df: float
    seed_p: float


def judge(gap: Estimate, margin: float, n_gaps: int) -> str:
    """Test one of `n_gaps` for a difference (Bonferroni), and for equivalence (two one-sided)."""
    low, high = gap.interval(1 - ALPHA / n_gaps)
    differs = low > 0 or high < 0
    low, high = gap.interval(1 - 2 * ALPHA)
    if -margin < low and high < margin:
        return SMALL_GAP if differs else NO_GAP
    return GAP if differs else TOO_FEW


def overall(verdicts: Collection[str]) -> str:
    """Return the gravest verdict: one gap is enough, but equivalence needs every comparison."""
    for verdict in (GAP, TOO_FEW, SMALL_GAP, NO_GAP):
        if verdict in verdicts:
            return verdict
    return TOO_FEW


def seed_test(first: np.ndarray, second: np.ndarray) -> SeedTest:
    """Compare two subgroups' accuracies over seeds. That says nothing about other people."""
    from scipy import stats

    if min(len(first), len(second)) <= 2 or first.var() == second.var() == 0:
        return SeedTest(np.nan, np.nan, np.nan)
    # From the moments, as `ttest_ind` warns of a subgroup that scores the same with every seed.
    t, p = stats.ttest_ind_from_stats(
        first.mean(), first.std(ddof=1), len(first), second.mean(), second.std(ddof=1), len(second)
    )
    return SeedTest(t, len(first) + len(second) - 2, p)
