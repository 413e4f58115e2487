"""The paper's classifier, cross-validated and tuned for many labellings at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurotrait.fmri.svm import decision_values
from neurotrait.stats.scores import balanced_accuracy_of, confusion
from neurotrait.stats.splits import InnerSplit


@dataclass(frozen=True)
class Design:
    """All that the parcels of one study share."""

    labellings: np.ndarray
    """(1 + permutations, people), boolean; the observed labels come first."""
    covariates: np.ndarray
    """(people, columns) to regress out."""
    folds: np.ndarray
    inner: Sequence[InnerSplit]
    Cs: Sequence[float]
    gammas: Sequence[float]

    @property
    def grid(self) -> list[tuple[float, float]]:
        """Every (C, gamma). A tie in tuning goes to the earlier one."""
        return list(product(sorted(self.Cs), sorted(self.gammas, reverse=True)))


class Outcome(NamedTuple):
    scores: np.ndarray
    """Held-out balanced accuracy for each labelling."""
    decisions: np.ndarray
    """Each person's held-out decision value under the observed labels."""
    picks: np.ndarray
    """Each fold's index into the grid under the observed labels."""


def cross_validate(features: np.ndarray, design: Design, device: str = "cpu") -> Outcome:
    """Put every labelling through the same folds and tuning. `features` may hold NaN."""
    values = torch.tensor(features, dtype=torch.float32, device=device)
    grid = design.grid
    with torch.inference_mode():
        picks = _tune(values, design)
        decisions = np.empty(design.labellings.shape, np.float32)
        for fold, picked in enumerate(picks):
            test = design.folds == fold
            split = _Split(values, design, ~test)
            for index in np.unique(picked):
                rows = np.flatnonzero(picked == index)
                decisions[np.ix_(rows, test)] = split.decide(*grid[index], rows)
    scores = balanced_accuracy_of(confusion(design.labellings, decisions > 0))
    return Outcome(scores, decisions[0], picks[:, 0])


def standardise(features: Tensor, covariates: np.ndarray, n_train: int) -> Tensor:
    """Impute, adjust and scale everyone by what the first `n_train` rows show."""
    missing = features.isnan()
    incomplete = bool(missing.any())
    centre = features[:n_train].nanmean(0) if incomplete else features[:n_train].mean(0)
    values = (features - centre).nan_to_num_(0.0)
    if covariates.shape[1]:
        design = covariates - covariates[:n_train].mean(0)
        spread = design[:n_train].std(0)
        varies = np.ptp(design[:n_train], axis=0) > 0
        design = design[:, varies] / spread[varies]
        solve = np.linalg.pinv(design[:n_train], rtol=1e-10)
        betas = values.new_tensor(solve) @ values[:n_train]
        values.addmm_(values.new_tensor(design), betas, alpha=-1)
        if incomplete:
            values.masked_fill_(missing, 0.0)
    deviation = values[:n_train].square().mean(0).sqrt_()
    # What is left of a constant feature is rounding, and must not be blown up.
    return values.mul_(torch.where(deviation > 1e-5 * (1 + centre.abs()), 1 / deviation, 0.0))


class _Split:
    """Squared distances between people, as one training set scales their features."""

    def __init__(self, features: Tensor, design: Design, train: np.ndarray) -> None:
        order = np.argsort(~train, kind="stable")
        self.n_train = n_train = int(train.sum())
        values = standardise(features[torch.from_numpy(order)], design.covariates[order], n_train)
        norms = values.square().sum(1)
        self.distances = torch.addmm(norms[:n_train], values, values[:n_train].T, alpha=-2)
        self.distances.add_(norms[:, None]).clamp_(min=0).diagonal().zero_()
        self.labels = torch.from_numpy(design.labellings.compress(train, axis=1)).to(values.device)

    def decide(self, C: float, gamma: float, rows: np.ndarray | None = None) -> np.ndarray:
        """Return (labellings, held-out people) decision values."""
        kernel = (self.distances * -gamma).expm1_()
        labels = self.labels if rows is None else self.labels[torch.from_numpy(rows)]
        train, test = kernel[: self.n_train], kernel[self.n_train :]
        return decision_values(train, test, labels, C).cpu().numpy()


def _tune(features: Tensor, design: Design) -> np.ndarray:
    """Return (folds, labellings) indices of the grid point with the best pooled inner score."""
    grid = design.grid
    counts = np.zeros((design.folds.max() + 1, len(grid), len(design.labellings), 4), np.int64)
    for train, serves in design.inner:
        split = _Split(features, design, train)
        truth, folds = design.labellings[:, ~train], design.folds[~train]
        for index, point in enumerate(grid):
            predicted = split.decide(*point) > 0
            for outer in serves:
                seen = folds != outer
                counts[outer, index] += confusion(truth[:, seen], predicted[:, seen])
    return balanced_accuracy_of(counts).argmax(1)
