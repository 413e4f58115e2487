"""The paper's classifier, cross-validated and tuned for many labellings at once."""

from collections.abc import Callable, Iterable, Sequence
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


Features = np.ndarray | Callable[[], Iterable[np.ndarray]]
"""People by features, which may hold NaN; or a function that yields them in blocks of columns."""


def cross_validate(features: Features, design: Design, device: str = "cpu") -> Outcome:
    """Put every labelling through the same folds and tuning."""

    def split_at(train: np.ndarray) -> _Split:
        blocks = features() if callable(features) else [features]
        return _Split(blocks, design.covariates, design.labellings, train, device)

    grid = design.grid
    picks = _tune(split_at, design)
    decisions = np.empty(design.labellings.shape, np.float32)
    for fold, picked in enumerate(picks):
        test = design.folds == fold
        split = split_at(~test)
        for index in np.unique(picked):
            rows = np.flatnonzero(picked == index)
            decisions[np.ix_(rows, test)] = split.decide(*grid[index], rows)
    scores = balanced_accuracy_of(confusion(design.labellings, decisions > 0))
    return Outcome(scores, decisions[0], picks[:, 0])


def fit_predict(
    blocks: Iterable[np.ndarray],
    covariates: np.ndarray,
    labels: np.ndarray,
    C: float,
    gamma: float,
    device: str,
) -> np.ndarray:
    """Train on the first `len(labels)` people, and return the others' decision values."""
    train = np.arange(len(covariates)) < len(labels)
    labellings = np.resize(labels, (1, len(train)))
    return _Split(blocks, covariates, labellings, train, device).decide(C, gamma)[0]


def standardise(features: Tensor, covariates: np.ndarray, n_train: int) -> Tensor:
    """Impute, adjust and scale everyone by what the first `n_train` rows show."""
    incomplete = bool(features.sum().isnan())
    centre = features[:n_train].nanmean(0) if incomplete else features[:n_train].mean(0)
    values = (features - centre).nan_to_num_(0.0) if incomplete else features - centre
    if covariates.shape[1]:
        design = covariates - covariates[:n_train].mean(0)
        spread = design[:n_train].std(0)
        varies = np.ptp(design[:n_train], axis=0) > 0
        design = design[:, varies] / spread[varies]
        solve = np.linalg.pinv(design[:n_train], rtol=1e-10)
        betas = values.new_tensor(solve) @ values[:n_train]
        values.addmm_(values.new_tensor(design), betas, alpha=-1)
        if incomplete:
            values.masked_fill_(features.isnan(), 0.0)
    deviation = values[:n_train].square().mean(0).sqrt_()
    # What is left of a constant feature is rounding, and must not be blown up.
    return values.mul_(torch.where(deviation > 1e-5 * (1 + centre.abs()), 1 / deviation, 0.0))


class _Split:
    """Squared distances between people, as one training set scales their features."""

    @torch.inference_mode()
    def __init__(
        self,
        blocks: Iterable[np.ndarray],
        covariates: np.ndarray,
        labellings: np.ndarray,
        train: np.ndarray,
        device: str,
    ) -> None:
        order = np.argsort(~train, kind="stable")
        self.n_train = n_train = int(train.sum())
        self.distances = torch.zeros(len(train), n_train, device=device)
        norms = torch.zeros(len(train), device=device)
        for block in blocks:
            values = torch.as_tensor(block[order], dtype=torch.float32, device=device)
            values = standardise(values, covariates[order], n_train)
            norms += torch.linalg.vector_norm(values, dim=1).square_()
            self.distances.addmm_(values, values[:n_train].T, alpha=-2)
        self.distances.add_(norms[:n_train]).add_(norms[:, None]).clamp_(min=0).diagonal().zero_()
        self.labels = torch.from_numpy(labellings.compress(train, axis=1)).to(device)

    @torch.inference_mode()
    def decide(self, C: float, gamma: float, rows: np.ndarray | None = None) -> np.ndarray:
        """Return (labellings, held-out people) decision values."""
        kernel = (self.distances * -gamma).expm1_()
        labels = self.labels if rows is None else self.labels[torch.from_numpy(rows)]
        train, test = kernel[: self.n_train], kernel[self.n_train :]
        return decision_values(train, test, labels, C).cpu().numpy()


def _tune(split_at: Callable[[np.ndarray], _Split], design: Design) -> np.ndarray:
    """Return (folds, labellings) indices of the grid point with the best pooled inner score."""
    grid = design.grid
    counts = np.zeros((design.folds.max() + 1, len(grid), len(design.labellings), 4), np.int64)
    for train, serves in design.inner:
        split = split_at(train)
        truth, folds = design.labellings[:, ~train], design.folds[~train]
        for index, point in enumerate(grid):
            predicted = split.decide(*point) > 0
            for outer in serves:
                seen = folds != outer
                counts[outer, index] += confusion(truth[:, seen], predicted[:, seen])
    return balanced_accuracy_of(counts).argmax(1)
