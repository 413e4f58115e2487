"""Filling in missing values so that a model cannot tell who had them.

The mean would put everyone with a dead parcel at one point. Independent noise is unlike real,
correlated connections, and so is a value that ignores the rest of the person's data. An RBF kernel
finds all three. So a gap gets a random draw, made in two steps that never see the labels.

1. Some training people, the donors, are added up, and as many others are subtracted. That gives
   values with the training people's own covariance.
2. The draw is moved along the training people's main principal components, until it agrees on
   them with the person's known values. This is conditional simulation under probabilistic PCA.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from neurotrait.stats import streams

_N_DONORS = 32
_N_COMPONENTS = 8
_POWER_ITERATIONS = 3
_LEAST_NOISE = 0.05


class Incomplete(NamedTuple):
    """Standardised (people, features) with gaps."""

    values: Tensor
    """A gap holds 0."""
    known: Tensor
    """1 for a value and 0 for a gap."""


def fill_gaps(features: Incomplete, sketch: Incomplete, keys: np.ndarray, n_train: int) -> Tensor:
    """Fill the features' gaps in place, from the first `n_train` rows, and return the values.

    The principal components are those of `sketch`, which may be the features themselves. Given the
    same sketch and `keys`, features that come in blocks are filled as they would be all at once.
    """
    rows = (features.known.amin(1) == 0).nonzero()[:, 0]
    people = rows.cpu().numpy()
    chosen = choose_donors(keys[people], people < n_train, keys[:n_train])
    donors = torch.from_numpy(chosen).to(rows.device)
    draws = _draws(features, donors)
    sketch_draws = draws if sketch is features else _draws(sketch, donors)

    training = Incomplete(sketch.values[:n_train], sketch.known[:n_train])
    scores, noise = _components(training.values)
    # The zeros in their gaps have shrunk some training people's scores, so estimate those again.
    scores = _scores_of(*training, _loadings(sketch, scores), noise)
    misfit = sketch.values[rows] - sketch_draws
    moves = _scores_of(misfit, sketch.known[rows], _loadings(sketch, scores), noise)
    draws.addmm_(moves, _loadings(features, scores).T)
    return features.values.index_add_(0, rows, draws.mul_(1 - features.known[rows]))


def choose_donors(
    keys: np.ndarray, is_training: np.ndarray, training_keys: np.ndarray
) -> np.ndarray:
    """Return (people, donors): the training rows from which these people's gaps are filled.

    They follow from a person's key and the training people's, in whatever order these come.
    """
    generator = streams.DONORS.generator(0)
    odd_numbers = generator.integers(2**64, size=(2, _N_DONORS), dtype=np.uint64) | 1
    # Two cohorts may both have a sub-01, and these two must not be given the same values.
    multipliers = odd_numbers[is_training.astype(int)]
    uniform = keys[:, None] * multipliers / 2**64  # the product wraps around
    n_train = len(training_keys)
    ranks = np.minimum(uniform * n_train, n_train - 1).astype(int)
    return np.argsort(training_keys, kind="stable")[ranks]


def _draws(features: Incomplete, donors: Tensor) -> Tensor:
    """Add half of each person's donors and subtract the rest, keeping each feature's variance."""
    added, subtracted = (
        embedding_bag(half, features.values, mode="sum") for half in donors.chunk(2, dim=1)
    )
    n_known = embedding_bag(donors, features.known, mode="sum")
    return added.sub_(subtracted).div_(n_known.clamp_(min=1).sqrt_())


def _components(training: Tensor) -> tuple[Tensor, float]:
    """Return (people, components) scores, and the variance that each other component has.

    The scores are shrunk from a variance of 1, to 0 for a component that is no more than noise.
    """
    n_people, n_features = training.shape
    n_components = min(_N_COMPONENTS, n_features // 2, n_people // 4)
    # A few steps from a fixed start are enough, as no single component has to be exact.
    start = streams.COMPONENTS.generator(0).standard_normal((n_features, n_components))
    axes = training.new_tensor(start)
    for _ in range(_POWER_ITERATIONS):
        axes = torch.linalg.qr(training.T @ (training @ axes)).Q
    scores = training @ axes
    variances, rotation = torch.linalg.eigh(scores.T @ scores / n_people)
    unexplained = float(training.square().sum() / n_people - variances.sum())
    noise = max(unexplained / (n_features - n_components), _LEAST_NOISE)
    variances = variances.clamp(min=noise)
    return scores @ rotation * ((variances - noise).sqrt() / variances), noise


def _loadings(features: Incomplete, scores: Tensor) -> Tensor:
    """Return (features, components) covariances with the training people's scores."""
    n_train = len(scores)
    n_known = features.known[:n_train].sum(0).clamp_(min=1)
    return features.values[:n_train].T @ scores / n_known[:, None]


def _scores_of(values: Tensor, known: Tensor, loadings: Tensor, noise: float) -> Tensor:
    """Return each row's expected scores on the components, given its known values alone."""
    n_components = loadings.shape[1]
    products = (loadings[:, :, None] * loadings[:, None, :]).flatten(1)
    precisions = (known @ products).view(len(known), n_components, n_components)
    precisions.diagonal(dim1=1, dim2=2).add_(noise)
    return torch.linalg.solve(precisions, ((values * known) @ loadings)[:, :, None])[:, :, 0]
