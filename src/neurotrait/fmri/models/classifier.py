"""The paper's classifier, cross-validated and tuned for many labellings at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurotrait.execution.precision import true_float32
from neurotrait.fmri.models.svm import decision_values
from neurotrait.stats.scaling import Nuisance, standardise
from neurotrait.stats.scores import balanced_accuracy_of
from neurotrait.stats.splits import InnerSplit


@dataclass(frozen=True)
class Design:
    """All that the parcels of one study share."""

    labellings: np.ndarray
    """(1 + permutations, people), boolean; the observed labels come first."""
    nuisance: Nuisance
    folds: np.ndarray
    inner: Sequence[InnerSplit]
    Cs: Sequence[float]
    gammas: Sequence[float]
    linear: bool = False
    """Use the kernel 2 gamma x'y, which is what the RBF kernel comes to for a small gamma."""
    nested: bool = False
    """Also predict for each fold's training people, in its inner folds."""
    learners: np.ndarray | None = None
    """The only people who may be trained on."""

    @property
    def grid(self) -> list[tuple[float, float]]:
        """Every (C, gamma). A tie in tuning goes to the earlier one."""
        return list(product(sorted(self.Cs), sorted(self.gammas, reverse=True)))


class Outcome(NamedTuple):
    scores: np.ndarray
    """InMemory-out balanced accuracy for each labelling."""
    decisions: np.ndarray
    """Each person's held-out decision value under the observed labels."""
    picks: np.ndarray
    """Each fold's index into the grid under the observed labels."""
    inner_decisions: np.ndarray
    """(folds, people): if the design is nested, decision values that the fold had no part in."""


Features = np.ndarray | Callable[[], Iterable[np.ndarray]]
"""People by features, which may hold NaN; or a function that yields them in blocks of columns."""


@torch.inference_mode()
def cross_validate(features: Features, design: Design, device: str = "cpu") -> Outcome:
    """Put every labelling through the same folds and tuning."""
    # People by labellings, so that choosing people copies whole rows.
    labels = torch.tensor(design.labellings, device=device).T.contiguous()
    learners = np.ones(len(labels), bool) if design.learners is None else design.learners

    def split_at(train: np.ndarray) -> _Split:
        blocks = features() if callable(features) else [features]
        return _Split(blocks, design.nuisance, labels, train & learners, design.linear)

    with true_float32(device):
        picks, inner_decisions = _tune(split_at, design, learners)
        observed, counts = np.empty(len(labels), np.float32), 0
        for fold, picked in enumerate(picks):
            test = design.folds == fold
            split = split_at(~test)
            decisions = torch.empty(split.truth.shape, device=device)
            for index in np.unique(picked):
                rows = torch.from_numpy(np.flatnonzero(picked == index)).to(device)
                decisions[rows] = split.decide(*design.grid[index], rows)
            observed[test] = decisions[0].cpu().numpy()[test[split.others]]
            counts += split.confusion(decisions, test[None])[0]
    return Outcome(balanced_accuracy_of(np.asarray(counts)), observed, picks[:, 0], inner_decisions)


@torch.inference_mode()
def fit_predict(
    blocks: Iterable[np.ndarray],
    nuisance: Nuisance,
    labels: np.ndarray,
    C: float,
    gamma: float,
    device: str,
    linear: bool = False,
) -> np.ndarray:
    """Train on the first `len(labels)` people, and return the others' decision values."""
    train = np.arange(len(nuisance.covariates)) < len(labels)
    column = torch.from_numpy(np.resize(labels, (len(train), 1))).to(device)
    with true_float32(device):
        return _Split(blocks, nuisance, column, train, linear).decide(C, gamma)[0].cpu().numpy()


class _Split:
    """Squared distances between people, as one training set scales their features."""

    def __init__(
        self,
        blocks: Iterable[np.ndarray],
        nuisance: Nuisance,
        labels: Tensor,
        train: np.ndarray,
        linear: bool,
    ) -> None:
        order, device = np.argsort(~train, kind="stable"), labels.device
        self.n_train = n_train = int(train.sum())
        self.others, self.linear = order[n_train:], linear
        self.distances = torch.zeros(len(train), n_train, device=device)
        norms, nuisance = torch.zeros(len(train), device=device), nuisance.take(order)
        for block in blocks:
            values = torch.as_tensor(block[order], dtype=torch.float32, device=device)
            values = standardise(values, nuisance, n_train)
            norms += torch.linalg.vector_norm(values, dim=1).square_()
            self.distances.addmm_(values, values[:n_train].T, alpha=-2)
        self.distances.add_(norms[:n_train]).add_(norms[:, None]).clamp_(min=0).diagonal().zero_()
        ordered = labels.index_select(0, torch.from_numpy(order).to(device))
        self.labels, self.truth = (part.T.contiguous() for part in ordered.tensor_split([n_train]))

    def decide(self, C: float, gamma: float, rows: Tensor | None = None) -> Tensor:
        """Return (labellings, other people) decision values."""
        kernel = self.distances * -gamma
        kernel = kernel if self.linear else kernel.expm1_()
        labels = self.labels if rows is None else self.labels.index_select(0, rows)
        return decision_values(kernel[: self.n_train], kernel[self.n_train :], labels, C)

    def confusion(self, decisions: Tensor, members: np.ndarray) -> np.ndarray:
        """Count, as `stats.scores.confusion` does, among the people in each row of `members`."""
        chosen = decisions.new_tensor(members[:, self.others].T)
        truth, called = self.truth.view(torch.uint8).float(), decisions.sign().clamp_(min=0)
        sums = [(own @ chosen).T for own in (truth * called, truth, called)]
        hits, positives, calls = torch.stack(sums).cpu().numpy().round().astype(np.int64)
        negatives = members[:, self.others].sum(1, keepdims=True) - positives
        return np.stack([hits, positives, negatives - (calls - hits), negatives], -1)


def _tune(
    split_at: Callable[[np.ndarray], _Split], design: Design, learners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (folds, labellings) indices of the grid point with the best pooled inner score.

    Also return that point's inner decision values under the observed labels.
    """
    grid, n_folds = design.grid, design.folds.max() + 1
    counts = np.zeros((n_folds, len(grid), len(design.labellings), 4), np.int64)
    observed = np.full((n_folds * design.nested, len(grid), len(learners)), np.nan, np.float32)
    for train, serves in design.inner:
        split = split_at(train)
        members = (design.folds != np.array(serves)[:, None]) & ~train & learners
        # Without a choice to make, only the observed labels are of use.
        rows = None if len(grid) > 1 else split.labels.new_zeros(1, dtype=torch.long)
        for index, point in enumerate(grid):
            decisions = split.decide(*point, rows)
            if rows is None:
                counts[list(serves), index] += split.confusion(decisions, members)
            for outer, own in zip(serves, members, strict=True) if design.nested else ():
                observed[outer, index, own] = decisions[0].cpu().numpy()[own[split.others]]
    picks = balanced_accuracy_of(counts).argmax(1)
    return picks, observed[np.arange(len(observed)), picks[: len(observed), 0]]
