"""Imputing, harmonising, adjusting and standardising features, without looking at the target."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

FEWEST_IN_BATCH = 5


class Nuisance(NamedTuple):
    """What is removed from people's features."""

    covariates: np.ndarray
    """(people, columns) to regress out."""
    batches: np.ndarray | None = None
    """A code for each person's site or cohort, if each is to be standardised by itself."""

    def take(self, people: np.ndarray) -> "Nuisance":
        batches = None if self.batches is None else self.batches[people]
        return Nuisance(self.covariates[people], batches)

    def followed_by(self, other: "Nuisance") -> "Nuisance":
        """Append other people. One whose batch has a code in use here joins that batch."""
        covariates = np.vstack([self.covariates, other.covariates])
        if self.batches is None or other.batches is None:
            return Nuisance(covariates)
        return Nuisance(covariates, np.append(self.batches, other.batches))


def standardise(features: Tensor, nuisance: Nuisance, n_train: int) -> Tensor:
    """Impute, adjust and scale everyone by what the first `n_train` rows show."""
    covariates, batches = nuisance
    if batches is not None:
        features, covariates = _harmonise(features, covariates, batches, n_train)
    incomplete = bool(features.sum().isnan())
    centre = features[:n_train].nanmean(0) if incomplete else features[:n_train].mean(0)
    values = (features - centre).nan_to_num_(0.0) if incomplete else features - centre
    if covariates.shape[1]:
        design = covariates - covariates[:n_train].mean(0)
        spread = design[:n_train].std(0)
        varies = spread > 1e-9 * np.abs(nuisance.covariates[:n_train]).max(0)
        design = design[:, varies] / spread[varies]
        solve = np.linalg.pinv(design[:n_train], rtol=1e-10)
        betas = values.new_tensor(solve) @ values[:n_train]
        values.addmm_(values.new_tensor(design), betas, alpha=-1)
        if incomplete:
            values.masked_fill_(features.isnan(), 0.0)
    training = values[:n_train]
    return values.mul_(_inverse((training * training).mean(0).sqrt_(), centre))


def _harmonise(
    features: Tensor, covariates: np.ndarray, batches: np.ndarray, n_train: int
) -> tuple[Tensor, np.ndarray]:
    """Standardise each batch by its training people, or if it has too few, by all its people."""
    features, covariates = features.clone(), covariates.astype(float)
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        count = int((rows < n_train).sum())
        count = count if count >= FEWEST_IN_BATCH else len(rows)
        index = torch.from_numpy(rows).to(features.device)
        own = features[index]
        centre = own[:count].nanmean(0)
        own -= centre
        features[index] = own * _inverse(own[:count].square().nanmean(0).sqrt_(), centre)
        # The batch's mean age, say, has left its features, and must not be removed again.
        covariates[rows] -= covariates[rows[:count]].mean(0)
    return features, covariates


def _inverse(deviation: Tensor, centre: Tensor) -> Tensor:
    """What is left of a constant feature is rounding, and must not be blown up."""
    return torch.where(deviation > 1e-5 * (1 + centre.abs()), 1 / deviation, 0.0)
