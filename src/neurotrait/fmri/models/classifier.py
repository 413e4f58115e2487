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
from neurotrait.stats.nuisance import Nuisance
from neurotrait.stats.scaling import standardise
from neurotrait.stats.splits import InnerSplit
from neurotrait.stats.two_classes import BlockShares, Confusion

_N_COUNTS = len(Confusion._fields)


class GridPoint(NamedTuple):
    """The SVM's cost, and the width of its kernel."""

    C: float
    gamma: float


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    """All that the parcels of one study share."""

    labellings: np.ndarray
    """(1 + permutations, people), boolean; the observed labels come first."""
    nuisance: Nuisance
    folds: np.ndarray
    """The fold in which each person is scored, or -1 for one who only trains."""
    learners: np.ndarray
    """A mask of the people who may be trained on."""
    inner: Sequence[InnerSplit]
    Cs: Sequence[float]
    gammas: Sequence[float]
    linear: bool = False
    """Use the kernel 2 gamma x'y, which is what the RBF kernel comes to for a small gamma."""
    nested: bool = False
    """Also score each fold's training people, in its inner folds."""
    sites: np.ndarray | None = None
    """A code for each scored person, if the held-out accuracy is to be that within these blocks."""

    @property
    def grid(self) -> list[GridPoint]:
        """Every pair of C and gamma. A tie in tuning goes to the earlier one."""
        pairs = product(sorted(self.Cs), sorted(self.gammas, reverse=True))
        return [GridPoint(*pair) for pair in pairs]

    @property
    def recorded_settings(self) -> dict[str, object]:
        """What a manifest records of the classifier."""
        kernel = "linear: 2 gamma x'y" if self.linear else "rbf"
        return {"estimator": "svm", "kernel": kernel, "C": [*self.Cs], "gamma": [*self.gammas]}

    @property
    def n_folds(self) -> int:
        """The number of outer folds."""
        return self.folds.max() + 1

    @property
    def needed_inner(self) -> Sequence[InnerSplit]:
        """The inner splits, unless there is neither a choice to make nor a score to keep."""
        return self.inner if self.nested or len(self.grid) > 1 else []


class Outcome(NamedTuple):
    """The result of cross-validating one set of features."""

    accuracies: np.ndarray
    """Held-out balanced accuracy for each labelling."""
    decisions: np.ndarray
    """Each person's held-out decision value under the observed labels; NaN if they only train."""
    picks: np.ndarray
    """Each fold's index into the grid under the observed labels."""
    inner_decisions: np.ndarray
    """(folds, people): if nested, decision values that the fold had no part in. Else empty."""


Blocks = Callable[[], Iterable[np.ndarray]]
"""Yields (people, features) blocks, which may hold NaN. It is called once for each split."""


@torch.inference_mode()
def cross_validate(blocks: Blocks, plan: CrossValidation, device: str = "cpu") -> Outcome:
    """Put every labelling through the same folds and tuning."""
    # People by labellings, so that choosing people copies whole rows.
    labels = torch.tensor(plan.labellings, device=device).T.contiguous()

    def split_at(train: np.ndarray) -> _Split:
        return _Split(blocks(), plan.nuisance, labels, train & plan.learners, plan.linear)

    observed = np.full(len(labels), np.nan, np.float32)
    counts = np.zeros((_N_COUNTS, len(plan.labellings)), np.int64)
    scored = plan.folds >= 0
    shares = None if plan.sites is None else BlockShares.of(plan.labellings[0, scored], plan.sites)
    by_luck = np.zeros(len(plan.labellings))
    with true_float32(device):
        picks, inner_decisions = _tune(split_at, plan)
        for fold, picked in enumerate(picks):
            test = plan.folds == fold
            split = split_at(~test)
            decisions = torch.empty(split.truth.shape, device=device)
            for index in np.unique(picked):
                rows = torch.from_numpy(np.flatnonzero(picked == index)).to(device)
                decisions[rows] = split.decide(plan.grid[index], rows)
            observed[test] = decisions[0].cpu().numpy()[test[split.others]]
            counts += split.count(decisions, test[None])[:, 0]
            if shares is not None:
                called = decisions[:, torch.from_numpy(test[split.others]).to(device)] > 0
                by_luck += called.cpu().numpy() @ shares.positive[test[scored]]
    confusion = Confusion(*counts)
    if shares is None:
        accuracies = confusion.balanced_accuracy
    else:
        accuracies = shares.balanced_accuracy(confusion.true_positives, by_luck)
    return Outcome(accuracies, observed, picks[:, 0], inner_decisions)


@torch.inference_mode()
def fit_predict(
    blocks: Iterable[np.ndarray],
    nuisance: Nuisance,
    labels: np.ndarray,
    learners: np.ndarray,
    point: GridPoint,
    device: str,
    linear: bool = False,
) -> np.ndarray:
    """Train on some of the first people, and return the decision values of all who follow them.

    `labels` and the mask `learners` cover those first people. The blocks hold everyone.
    """
    n_new = len(nuisance.covariates) - len(labels)
    all_labels = torch.from_numpy(np.pad(labels, (0, n_new))[:, None]).to(device)
    with true_float32(device):
        split = _Split(blocks, nuisance, all_labels, np.pad(learners, (0, n_new)), linear)
        return split.decide(point)[0].cpu().numpy()[split.others >= len(labels)]


def estimated_seconds(plan: CrossValidation, n_features: int) -> float:
    """Estimate the time that `cross_validate` takes on one core, from measured constants."""
    n_labellings, n_people = plan.labellings.shape

    def of_one_split(n_train: float, n_solvers: int, n_rounds: float) -> float:
        distances = n_features * n_people * (8e-9 + 2.4e-11 * n_train)
        factorising = n_solvers * (2.5e-3 + 1e-8 * n_train**2 + 2e-11 * n_train**3)
        solving = n_labellings * min(n_rounds, 500) * (2.5e-11 * n_train**2 + 2.5e-9 * n_train)
        return distances + factorising + solving

    # The solver's rounds grow as the box binds more.
    rounds = [max(8, 7 / (C * -np.expm1(-2 * gamma * n_features))) for C, gamma in plan.grid]
    n_learners = plan.learners.sum()
    n_outer_train = n_learners - (plan.learners & (plan.folds >= 0)).sum() / plan.n_folds
    outer = of_one_split(n_outer_train, min(n_labellings, len(rounds)), float(np.median(rounds)))
    inner = of_one_split(0.6 * n_learners, len(rounds), 1.9 * sum(rounds))  # slow rows share little
    return plan.n_folds * outer + len(plan.needed_inner) * inner


class _Split:
    """Squared distances between people, as one training set scales their features.

    `labels` is (people, labellings), and `train` is a mask of the people.
    """

    def __init__(
        self,
        blocks: Iterable[np.ndarray],
        nuisance: Nuisance,
        labels: Tensor,
        train: np.ndarray,
        linear: bool,
    ) -> None:
        device = labels.device
        order = np.argsort(~train, kind="stable")  # the training people first
        n_train = int(train.sum())
        self.n_train = n_train
        self.linear = linear
        self.others = order[n_train:]
        """The people who are not trained on, in the order of the decision values."""

        # |x - y|^2 = |x|^2 + |y|^2 - 2 x'y, for everyone against the training people.
        self.distances = torch.zeros(len(train), n_train, device=device)
        norms = torch.zeros(len(train), device=device)
        nuisance = nuisance.take(order)
        for block in blocks:
            values = torch.as_tensor(block[order], dtype=torch.float32, device=device)
            values = standardise(values, nuisance, n_train)
            norms += torch.linalg.vector_norm(values, dim=1).square_()
            self.distances.addmm_(values, values[:n_train].T, alpha=-2)
        self.distances.add_(norms[:n_train]).add_(norms[:, None]).clamp_(min=0).diagonal().zero_()

        ordered = labels.index_select(0, torch.from_numpy(order).to(device))
        self.labels = ordered[:n_train].T.contiguous()
        self.truth = ordered[n_train:].T.contiguous()

    def decide(self, point: GridPoint, rows: Tensor | None = None) -> Tensor:
        """Fit the labellings in `rows`, or all. Return (labellings, others) decision values."""
        kernel = self.distances * -point.gamma
        if not self.linear:
            kernel.expm1_()
        labels = self.labels if rows is None else self.labels.index_select(0, rows)
        return decision_values(kernel[: self.n_train], kernel[self.n_train :], labels, point.C)

    def count(self, decisions: Tensor, members: np.ndarray) -> np.ndarray:
        """Count within each of (sets, people) masks: (Confusion's fields, sets, labellings)."""
        members = members[:, self.others]
        weights = decisions.new_tensor(members.T)
        truth = self.truth.view(torch.uint8).float()
        called = decisions.sign().clamp_(min=0)
        sums = torch.stack([(marks @ weights).T for marks in (truth * called, truth, called)])
        true_positives, positives, n_called = sums.cpu().numpy().round().astype(np.int64)
        negatives = members.sum(1, keepdims=True) - positives
        true_negatives = negatives - (n_called - true_positives)
        return np.stack(Confusion(true_positives, positives, true_negatives, negatives))


def _tune(
    split_at: Callable[[np.ndarray], _Split], plan: CrossValidation
) -> tuple[np.ndarray, np.ndarray]:
    """Return (folds, labellings) indices of the grid point with the best pooled inner score.

    Also return that point's inner decision values under the observed labels, if the plan is nested.
    """
    grid = plan.grid
    n_labellings, n_people = plan.labellings.shape
    counts = np.zeros((_N_COUNTS, plan.n_folds, len(grid), n_labellings), np.int64)
    n_nested_folds = plan.n_folds if plan.nested else 0
    observed = np.full((n_nested_folds, len(grid), n_people), np.nan, np.float32)
    for train, served_folds in plan.needed_inner:
        split = split_at(train)
        # For each outer fold that this fit serves, the people who validate it.
        validators = (plan.folds != np.array(served_folds)[:, None]) & ~train & plan.learners
        for index, point in enumerate(grid):
            if len(grid) > 1:
                decisions = split.decide(point)
                counts[:, list(served_folds), index] += split.count(decisions, validators)
            else:  # without a choice to make, only the observed labels are of use
                decisions = split.decide(point, split.labels.new_zeros(1, dtype=torch.long))
            if plan.nested:
                values = decisions[0].cpu().numpy()
                for fold, people in zip(served_folds, validators, strict=True):
                    observed[fold, index, people] = values[people[split.others]]
    picks = Confusion(*counts).balanced_accuracy.argmax(1)
    return picks, observed[np.arange(n_nested_folds), picks[:n_nested_folds, 0]]
