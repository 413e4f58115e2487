"""One model's held-out predictions, and the table that compares models."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neurotrait.stats.comparisons import overlap
from neurotrait.stats.confounding import PERMUTATIONS
from neurotrait.stats.intervals import Estimate, People
from neurotrait.stats.permutations import fixed_p
from neurotrait.study.permutations import block_columns, exact_blocks, labellings_of
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID


class HeldOut(NamedTuple):
    people: People
    scores: np.ndarray | None
    """Runs (seeds or parcels) by people; higher means the positive class."""
    called: np.ndarray
    """Runs by people: the share of predictions that were the positive class."""

    @classmethod
    def of(cls, people: People, scores: np.ndarray) -> Self:
        scores = np.atleast_2d(scores).astype(float)
        return cls(people, scores, (scores > 0).astype(float))

    @property
    def correct(self) -> np.ndarray:
        """Runs by people."""
        return np.where(self.people.truth, self.called, 1 - self.called)

    @property
    def score(self) -> np.ndarray:
        """Each person's mean over the runs."""
        return (self.called if self.scores is None else self.scores).mean(0)

    def within(self, blocks: np.ndarray) -> float:
        """Return the balanced accuracy within blocks, to which telling them apart adds nothing."""
        cells = pd.Series(self.correct.mean(0)).groupby([blocks, self.people.truth])
        weights = 1 / (1 / cells.size().unstack()).sum(axis=1, skipna=False)
        return float(
            (cells.mean().unstack().mean(axis=1) * weights).sum() / (weights.sum() or np.nan)
        )

    @property
    def balanced_accuracy(self) -> Estimate:
        return self.people.balanced_accuracy(self.correct.mean(0))


def described(estimate: Estimate, name: str, prefix: str = "") -> dict[str, Any]:
    """Lay out a value and its 95% interval as columns."""
    low, high = estimate.interval()
    return {name: estimate.value, f"{prefix}ci_low": low, f"{prefix}ci_high": high}


def against_chance(held: HeldOut, sample: Sample, seed: int) -> dict[str, Any]:
    """Return the balanced accuracy of a sample's cases, with its interval and one-sided p."""
    labellings, called = labellings_of(sample, PERMUTATIONS, seed), held.called.mean(0)
    hits, truth = labellings @ called, held.people.truth
    scores = (hits / truth.sum() + 1 - (called.sum() - hits) / (~truth).sum()) / 2
    return described(held.balanced_accuracy, "balanced_accuracy") | {
        "p": fixed_p(scores, cross_validated=held.people.cross_validated),
        "permuted_mean": scores[1:].mean(),
        "n_tested": sample.table[ID].nunique(),
    }


def compare_models(
    models: Mapping[str, Sequence[HeldOut]], reference: str, sample: Sample, tests: Sequence[str]
) -> pd.DataFrame:
    """Return a row for each model. Each scored `sample`, and perhaps the `tests`."""
    rows, suffixes = [], ["", *(f"_{name}" for name in tests)]
    for name, arms in models.items():
        row: dict[str, Any] = {"model": name}
        for own, theirs, suffix in zip(arms, models[reference], suffixes, strict=False):
            truth = own.people.truth
            columns = described(own.balanced_accuracy, "balanced_accuracy")
            columns["overlap"] = overlap(own.score[truth], own.score[~truth])
            if name != reference:
                gain = own.people.advantage(own.correct.mean(0), theirs.correct.mean(0))
                columns |= described(gain, "difference", "difference_")
            row |= {key + suffix: value for key, value in columns.items()}
        if block_columns(sample):
            row["within_blocks"] = arms[0].within(exact_blocks(sample))
        rows.append(row | {"compared_with": None if name == reference else reference})
    return pd.DataFrame(rows)
