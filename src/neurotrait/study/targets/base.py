"""The Target seam: everything about a study that depends on the kind of trait.

A *label* is a person's value of the trait, as models are given it. A *score* is a model's output
for a person, and a *prediction* is the label that the score stands for. A *measure*, such as
balanced accuracy, says how good the predictions are.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import Selection
from neurotrait.stats.intervals import Estimate, People

if TYPE_CHECKING:
    from torch import Tensor


class HeldOut(NamedTuple):
    """One model's output for people whom it was not trained on. A run is a seed or a parcel."""

    people: People
    scores: np.ndarray | None
    """(runs, people), or None if another tool gave only its predictions."""
    predicted: np.ndarray
    """(runs, people): the predicted labels, as numbers that can be averaged."""

    @property
    def mean_score(self) -> np.ndarray:
        """Each person's score, or else prediction, averaged over the runs."""
        if self.scores is None:
            return self.predicted.mean(0)
        return self.scores.mean(0)

    def of_people(self, rows: np.ndarray) -> HeldOut:
        """Keep some of the people."""
        scores = None if self.scores is None else self.scores[:, rows]
        return HeldOut(self.people.take(rows), scores, self.predicted[:, rows])

    def pooled(self) -> HeldOut:
        """Score over everyone, and not within blocks."""
        return self._replace(people=self.people._replace(blocks=None))

    def of_runs(self, runs: np.ndarray | list[int]) -> HeldOut:
        """Keep some of the runs."""
        scores = None if self.scores is None else self.scores[runs]
        return HeldOut(self.people, scores, self.predicted[runs])


@dataclass(frozen=True)
class Target(ABC):
    """The trait that a study predicts."""

    column: str
    """The column of the participants table that holds it."""

    measure: ClassVar[str]
    """The main measure, which is tuned, tested and shown first, as tables name it."""
    all_measures: ClassVar[tuple[str, ...]]
    """The measures that subgroups are compared by, the main one first."""
    chance: ClassVar[float]
    """That measure's value for a model that has learned nothing."""
    n_outputs: ClassVar[int]
    """How many outputs a network needs."""

    # Reading

    @abstractmethod
    def in_test_cohort(self, people: Selection, column: str) -> tuple[Selection, Self]:
        """Read a test cohort's column as this target. Also return the people who are usable."""

    @abstractmethod
    def labels(self, table: pd.DataFrame) -> np.ndarray:
        """Return each row's label."""

    @abstractmethod
    def values(self, labels: np.ndarray) -> np.ndarray:
        """Return labels or predictions as a table shows them."""

    @abstractmethod
    def varies(self, labels: np.ndarray) -> bool:
        """Whether a model could be trained or scored on these labels."""

    @abstractmethod
    def why_unlike(self, cells: pd.Series, training_labels: np.ndarray) -> str | None:
        """Say why a new site cannot be standardised by itself, if its cells show a reason."""

    # Stratifying and permuting

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return a code for each person, by which every split is stratified."""

    @abstractmethod
    def named_strata(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Return a mask of the people in each stratum, by name and in the order of the tables."""

    @abstractmethod
    def propensity(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return what (people, features) say of each one's label, between 0 and 1.

        Permutations that must keep a confound exchange labels among people with similar values.
        """

    @abstractmethod
    def effect(self, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the trait's effect on each column of (people, columns). NaN is skipped."""

    @abstractmethod
    def effects(self, labellings: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the `effect` under many labellings at once: (labellings, columns)."""

    @abstractmethod
    def effect_weights(self, labellings: np.ndarray) -> np.ndarray:
        """Return a weight for each label, so that a weighted sum of values is their `effect`."""

    # Scoring

    @abstractmethod
    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores into labels."""

    def held_out(self, people: People, scores: np.ndarray) -> HeldOut:
        """Put a model's (runs, people) scores beside the people's labels."""
        scores = scores.astype(float)
        return HeldOut(people, scores, self.predict(scores).astype(float))

    @abstractmethod
    def evaluate(
        self, labellings: np.ndarray, predicted: np.ndarray, blocks: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the main measure of (runs, people) predictions: (runs, labellings).

        With `blocks` it is the measure within them, so that telling them apart earns nothing. The
        estimates below follow their people's `blocks` in the same way.
        """

    @abstractmethod
    def estimate(self, held_out: HeldOut) -> Estimate:
        """Return the main measure, averaged over the runs, with its uncertainty over people."""

    @abstractmethod
    def estimate_all(self, held_out: HeldOut) -> dict[str, Estimate]:
        """Return those of `all_measures` that can be computed from this output."""

    @abstractmethod
    def advantage(self, held_out: HeldOut, other: HeldOut) -> Estimate:
        """Return one model's main measure minus another's, in the same people."""

    @abstractmethod
    def is_degenerate(self, held_out: HeldOut) -> np.ndarray:
        """Mark the runs that give nearly everyone the same prediction, whatever their label."""

    @abstractmethod
    def evaluate_runs(self, held_out: HeldOut) -> pd.DataFrame:
        """Return a row of measures for each run."""

    @abstractmethod
    def correctness(self, held_out: HeldOut) -> np.ndarray:
        """Return how right each prediction is, from 0 to 1: (runs, people)."""

    @abstractmethod
    def overlap(self, labels: np.ndarray, scores: np.ndarray) -> float:
        """Return how far the scores of people with unlike labels overlap, from 0 to 1."""

    # Fitting

    @abstractmethod
    def linear_scores(
        self, training: np.ndarray, labels: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """Fit a penalised linear model to (people, features), and score the `others`."""

    @abstractmethod
    def network_scores(self, outputs: Tensor) -> Tensor:
        """Turn a network's (windows, outputs) into a score for each window."""

    @abstractmethod
    def loss_weights(self, labels: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
        """Return each label's weight in the loss, given the labels that one epoch trains on."""

    @abstractmethod
    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of each of (networks, windows, outputs): (networks, windows)."""

    @abstractmethod
    def validation_loss(self, labels: np.ndarray, scores: np.ndarray) -> float:
        """Return the loss of people's scores, weighted as in training."""

    # Describing

    @abstractmethod
    def compare_strata(self, values: Sequence[np.ndarray]) -> tuple[float, float]:
        """Test whether a column, such as age, differs among the `named_strata`: statistic and p."""

    @abstractmethod
    def describe(self, table: pd.DataFrame) -> dict[str, Any]:
        """Return the fields of `SampleSummary` that describe the target in these people."""

    @abstractmethod
    def recorded(self) -> dict[str, str]:
        """Return the options that choose this target, as a manifest records them."""

    @abstractmethod
    def in_words(self) -> str:
        """Name the trait and its values, to open a sentence."""
