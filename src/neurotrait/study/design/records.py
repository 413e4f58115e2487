"""A study's design as arrays over its cases: what every model is given to work by."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurotrait.stats.intervals import People
from neurotrait.stats.splits import InnerSplit
from neurotrait.study.targets import Target


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """What a study's models need from the fold planner."""

    n_folds: int
    seed: int
    n_seeds: int | None = None
    """For models whose training is random: how many times everything is drawn and trained anew."""
    validation_share: float = 0.0
    """The share of each fit's training people who are set aside to choose its best epoch."""
    train_size: int | None = None
    """The number of people to over- or undersample each training set to."""
    n_permutations: int | None = None
    """For models that are refitted to permuted labels: how many times."""
    tuned: bool = False
    """Whether hyperparameters are chosen in inner folds."""
    nested: bool = False
    """Whether each fit's training people are scored too, in inner folds."""


class Split(NamedTuple):
    """The part that each case plays in one fit."""

    train: np.ndarray
    """How many times it is trained on in an epoch: 0 or 1, unless people are resampled."""
    validation: np.ndarray
    """Whether it helps to choose the best epoch."""
    test: np.ndarray
    """Whether it is scored."""

    @property
    def seen(self) -> np.ndarray:
        """A mask of the cases that a model may learn from, in training or in validation."""
        return (self.train > 0) | self.validation


class Fit(NamedTuple):
    """One training of a model."""

    seed: int
    fold: int
    split: Split


@dataclass(frozen=True, kw_only=True, eq=False)
class Design:
    """Who trains and who is scored in every fit, and the labellings that models are fitted to."""

    target: Target
    labellings: np.ndarray
    """(1 + permutations, cases), with the observed labels first."""
    units: np.ndarray
    blocks: np.ndarray
    """A code for each case's site, or whatever else scores are computed within."""
    fits: tuple[Fit, ...]
    """By seed, and then by fold."""
    inner: tuple[InnerSplit, ...]
    nested: bool
    """As in `Scheme`."""
    by_seed: bool
    """Whether results are reported for each seed, even if there is only one."""

    @property
    def labels(self) -> np.ndarray:
        """The observed labels."""
        return self.labellings[0]

    @cached_property
    def seeds(self) -> list[int]:
        """The seeds, each of which has folds of its own."""
        return sorted({fit.seed for fit in self.fits})

    @property
    def n_folds(self) -> int:
        """The number of folds of each seed. A given test set counts as one."""
        return len(self.fits) // len(self.seeds)

    @cached_property
    def folds(self) -> np.ndarray:
        """(seeds, cases): the fold in which each case is scored, or -1 if it only trains."""
        folds = np.full((len(self.seeds), len(self.units)), -1)
        for fit in self.fits:
            folds[self.seeds.index(fit.seed), fit.split.test] = fit.fold
        return folds

    @cached_property
    def scored(self) -> np.ndarray:
        """A mask of the cases that get a held-out score."""
        return self.folds[0] >= 0

    @cached_property
    def learners(self) -> np.ndarray:
        """A mask of the cases that some fit learns from."""
        return np.any([fit.split.seen for fit in self.fits], axis=0)

    @property
    def cross_validated(self) -> bool:
        """Whether everyone is scored, and not only a test set that trains no model."""
        return self.n_folds > 1

    @cached_property
    def people(self) -> People:
        """The cases that get a held-out score."""
        scored = People(self.labels, self.units, self.cross_validated).take(self.scored)
        return scored.within(self.blocks[self.scored])

    def held_out_by_seed(self, scores_by_fit: list[np.ndarray]) -> np.ndarray:
        """Put each fit's scores of its test cases together: (seeds, scored cases)."""
        scores = np.empty(self.folds.shape)
        for fit, fit_scores in zip(self.fits, scores_by_fit, strict=True):
            scores[self.seeds.index(fit.seed), fit.split.test] = fit_scores
        return scores[:, self.scored]

    def votes_by_seed(self, scores_by_fit: list[np.ndarray]) -> np.ndarray:
        """Average the folds' scores of a test cohort: (seeds, its cases)."""
        return np.reshape(scores_by_fit, (len(self.seeds), self.n_folds, -1)).mean(1)
