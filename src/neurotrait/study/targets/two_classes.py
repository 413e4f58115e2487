"""A trait with two classes. A label is True, and a score is above zero, for the positive one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import Selection
from neurotrait.errors import InputError, listing, shorten
from neurotrait.notes import Notes
from neurotrait.stats import comparisons, linear, two_classes
from neurotrait.stats.intervals import Estimate
from neurotrait.study.targets.base import HeldOut, Target
from neurotrait.tables.codes import SEX_COLUMNS, SEXES, value_key, value_keys
from neurotrait.tables.ids import ID

if TYPE_CHECKING:
    from torch import Tensor

_USUALLY_POSITIVE = ("female", "abnormal", "1", "true", "yes")
_USUALLY_NEGATIVE = ("control", "controls", "healthy", "hc", "normal")
_WIDEST_GAP_IN_SHARE = 0.3
_NEARLY_EVERYONE = 0.9


@dataclass(frozen=True)
class TwoClasses(Target):
    """The two classes, each in the spelling that most of the training people have."""

    positive: str
    negative: str

    measure = "balanced_accuracy"
    all_measures = (measure, "sensitivity", "specificity", "auc")
    chance = 0.5
    n_outputs = 2

    # Reading

    @classmethod
    def choose(
        cls, people: Selection, column: str, positive: str | None, notes: Notes
    ) -> tuple[Selection, Self]:
        """Find a column's two classes, and give each one spelling."""
        keys = value_keys(people.table[column])
        if set(SEXES) <= set(keys):
            reasons = f"{column} is '" + people.table[column] + "', neither female nor male"
            people = people.without(~keys.isin(SEXES), reasons)
            keys = keys[people.table.index]
        spellings = people.table[column].groupby(keys).agg(lambda cells: cells.mode().iloc[0])
        counts = keys.value_counts().sort_index()
        key = _positive_key(column, counts, spellings, positive)
        target = cls(column, spellings[key], spellings.drop(key).iloc[0])
        if column.casefold() in SEX_COLUMNS and target.positive[0].isdigit():
            notes.add(
                f"The column {column} holds the codes {target.positive} and {target.negative}. To "
                "show words instead, prepare the cohort again with --codes."
            )
        return people.with_column(column, keys.map(spellings)), target

    def in_test_cohort(self, people: Selection, column: str) -> tuple[Selection, Self]:
        names = (self.positive, self.negative)
        spellings = {value_key(name, column): name for name in names}
        cells = value_keys(people.table[column]).map(spellings)
        if cells.nunique() < 2:
            raise InputError(
                f"{column} must have both {' and '.join(names)}, as in training, but has "
                f"{listing(people.table[column].unique())}."
            )
        people = people.without(cells.isna(), f"{column} is neither {' nor '.join(names)}")
        people = people.with_column(column, cells.dropna().astype("str"))
        return people, replace(self, column=column)

    def labels(self, table: pd.DataFrame) -> np.ndarray:
        return (table[self.column] == self.positive).to_numpy()

    def values(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels, self.positive, self.negative)

    def varies(self, labels: np.ndarray) -> bool:
        return bool(labels.any() and not labels.all())

    def why_unlike(self, cells: pd.Series, training_labels: np.ndarray) -> str | None:
        keys = value_keys(cells)
        half = len(cells) / 2
        if keys.nunique() == 1 and keys.count() >= half:
            return f"Its people all have one {self.column}"
        n_positive = (keys == value_key(self.positive, self.column)).sum()
        n_negative = (keys == value_key(self.negative, self.column)).sum()
        if n_positive + n_negative < half:
            return None
        share = n_positive / (n_positive + n_negative)
        if abs(share - training_labels.mean()) <= _WIDEST_GAP_IN_SHARE:
            return None
        return (
            f"{share:.0%} of its people are {self.positive}, against "
            f"{training_labels.mean():.0%} in training"
        )

    # Stratifying and permuting

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def named_strata(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {self.positive: labels, self.negative: ~labels}

    def propensity(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return linear.logistic_probabilities(features, labels)

    def effect(self, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the positive class's mean minus the negative class's."""
        means = pd.DataFrame(values).groupby(labels).mean()
        return (means.loc[True] - means.loc[False]).to_numpy()

    def effects(self, labellings: np.ndarray, values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values).astype(float)
        filled = np.nan_to_num(values)
        with np.errstate(invalid="ignore"):
            positive_means = labellings @ filled / (labellings @ known)
            negative_means = ~labellings @ filled / (~labellings @ known)
        return positive_means - negative_means

    def effect_weights(self, labellings: np.ndarray) -> np.ndarray:
        positives = labellings / labellings.sum(-1, keepdims=True)
        negatives = ~labellings / (~labellings).sum(-1, keepdims=True)
        return positives - negatives

    # Scoring

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores > 0

    def evaluate(
        self, labellings: np.ndarray, predicted: np.ndarray, blocks: np.ndarray | None = None
    ) -> np.ndarray:
        return two_classes.balanced_accuracies(labellings, predicted, blocks)

    def estimate(self, held_out: HeldOut) -> Estimate:
        return two_classes.estimate_balanced_accuracy(held_out.people, held_out.predicted.mean(0))

    def estimate_all(self, held_out: HeldOut) -> dict[str, Estimate]:
        """Return balanced accuracy, sensitivity, specificity and, if there are scores, the AUC."""
        people = held_out.people
        predicted = held_out.predicted.mean(0)
        estimates = {
            self.measure: self.estimate(held_out),
            "sensitivity": two_classes.estimate_recall(people, predicted, True),
            "specificity": two_classes.estimate_recall(people, predicted, False),
        }
        if held_out.scores is not None:
            estimates["auc"] = two_classes.estimate_auc(people, held_out.scores)
        return estimates

    def advantage(self, held_out: HeldOut, other: HeldOut) -> Estimate:
        return two_classes.estimate_advantage(
            held_out.people, held_out.predicted.mean(0), other.predicted.mean(0)
        )

    def is_degenerate(self, held_out: HeldOut) -> np.ndarray:
        """Each class is judged by itself, since a good model rarely calls a rare class."""
        classes = self.named_strata(held_out.people.truth).values()
        called_positive = np.array([held_out.predicted[:, rows].mean(1) for rows in classes])
        all_positive = (called_positive > _NEARLY_EVERYONE).all(0)
        all_negative = (1 - called_positive > _NEARLY_EVERYONE).all(0)
        return all_positive | all_negative

    def evaluate_runs(self, held_out: HeldOut) -> pd.DataFrame:
        people, predicted = held_out.people, held_out.predicted
        sensitivity, specificity = two_classes.recalls(people, predicted)
        return pd.DataFrame(
            {
                self.measure: self.evaluate(people.truth[None], predicted, people.blocks)[:, 0],
                "accuracy": self.correctness(held_out).mean(1),
                "sensitivity": sensitivity,
                "specificity": specificity,
            }
        )

    def correctness(self, held_out: HeldOut) -> np.ndarray:
        return two_classes.share_right(held_out.people.truth, held_out.predicted)

    def overlap(self, labels: np.ndarray, scores: np.ndarray) -> float:
        return comparisons.overlap(scores[labels], scores[~labels])

    # Fitting

    def linear_scores(
        self, training: np.ndarray, labels: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        return linear.ridge_classifier_scores(training, labels, others)

    def network_scores(self, outputs: Tensor) -> Tensor:
        """Return the log-odds of the positive class."""
        return outputs.diff(dim=1)[:, 0]

    def loss_weights(self, labels: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
        """Give each class half of the loss."""
        shares = np.bincount(trained_on) / len(trained_on)
        return (0.5 / shares.astype(np.float32))[labels.astype(int)]

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        from torch.nn import functional

        return functional.cross_entropy(outputs.mT, labels.long(), reduction="none")

    def validation_loss(self, labels: np.ndarray, scores: np.ndarray) -> float:
        cross_entropy = np.logaddexp(0, np.where(labels, -scores, scores))
        return (cross_entropy[labels].mean() + cross_entropy[~labels].mean()) / 2

    # Describing

    def compare_strata(self, values: Sequence[np.ndarray]) -> tuple[float, float]:
        """Return Welch's t, positive class minus negative, and its two-sided p."""
        t, _, p = comparisons.welch(*values)
        return float(t), float(p)

    def describe(self, table: pd.DataFrame) -> dict[str, Any]:
        sizes = table.groupby(self.column)[ID].nunique()
        return {
            "classes": {name: int(sizes[name]) for name in (self.positive, self.negative)},
            "target": self.column,
            "positive": self.positive,
            "negative": self.negative,
        }

    def recorded(self) -> dict[str, str]:
        return {"target": self.column, "positive": self.positive}

    def in_words(self) -> str:
        name = self.column
        if name.casefold() in SEX_COLUMNS:
            name += " as recorded"
        return f"{name[0].upper()}{name[1:]} ({self.positive} or {self.negative})"


def _positive_key(column: str, counts: pd.Series, spellings: pd.Series, typed: str | None) -> str:
    """Demand two classes, and choose the positive one. Both series are indexed by value key."""
    classes = listing((f"{spellings[key]} ({count})" for key, count in counts.items()), 8)
    if len(counts) == 1:
        raise InputError(
            f"{column} has only one class among the chosen people: {classes}. A study needs two."
        )
    if len(counts) > 2:
        raise InputError(
            f"{column} has {len(counts)} classes, but a study needs two: {classes}. "
            f"Choose two with --where {column}=A,B."
        )
    if typed is not None:
        key = value_key(typed, column)
        if key not in counts:
            raise InputError(f"--positive {shorten(typed)}: the classes of {column} are {classes}.")
        return key

    def least_likely_last(key: str) -> tuple[bool, bool, int]:
        return key not in _USUALLY_POSITIVE, key in _USUALLY_NEGATIVE, counts[key]

    return min(counts.index, key=least_likely_last)
