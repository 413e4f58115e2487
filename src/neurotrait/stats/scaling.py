"""Imputing, harmonising, adjusting and standardising features, without looking at the target."""

import numpy as np
import torch
from torch import Tensor

from neurotrait.stats.nuisance import FEWEST_IN_BATCH, Nuisance


def standardise(features: Tensor, nuisance: Nuisance, n_train: int) -> Tensor:
    """Impute, adjust and scale (people, features) by what the first `n_train` rows show."""
    covariates = nuisance.covariates
    if nuisance.batches is not None:
        features, covariates = _harmonise(features, covariates, nuisance.batches, n_train)
    has_missing = bool(features.sum().isnan())
    if has_missing:
        centre = features[:n_train].nanmean(0)
        values = (features - centre).nan_to_num_(0.0)
    else:
        centre = features[:n_train].mean(0)
        values = features - centre

    if covariates.shape[1]:
        regressors = covariates - covariates[:n_train].mean(0)
        spread = regressors[:n_train].std(0)
        varies = spread > 1e-9 * np.abs(nuisance.covariates[:n_train]).max(0)
        regressors = regressors[:, varies] / spread[varies]
        pseudo_inverse = np.linalg.pinv(regressors[:n_train], rtol=1e-10)
        betas = values.new_tensor(pseudo_inverse) @ values[:n_train]
        values.addmm_(values.new_tensor(regressors), betas, alpha=-1)
        if has_missing:
            values.masked_fill_(features.isnan(), 0.0)

    training = values[:n_train]
    return values.mul_(_inverse((training * training).mean(0).sqrt_(), centre))


def _harmonise(
    features: Tensor, covariates: np.ndarray, batches: np.ndarray, n_train: int
) -> tuple[Tensor, np.ndarray]:
    """Standardise each batch by its training people, or if it has too few, by all its people."""
    features = features.clone()
    covariates = covariates.astype(float)
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        n_reference = int((rows < n_train).sum())
        if n_reference < FEWEST_IN_BATCH:
            n_reference = len(rows)
        index = torch.from_numpy(rows).to(features.device)
        values = features[index]
        centre = values[:n_reference].nanmean(0)
        values -= centre
        deviation = values[:n_reference].square().nanmean(0).sqrt_()
        features[index] = values * _inverse(deviation, centre)
        # The batch's mean age, say, has left its features, and must not be removed again.
        covariates[rows] -= covariates[rows[:n_reference]].mean(0)
    return features, covariates


def _inverse(deviation: Tensor, centre: Tensor) -> Tensor:
    """Return 1 / deviation, or 0 for a constant feature, of which only rounding is left."""
    return torch.where(deviation > 1e-5 * (1 + centre.abs()), 1 / deviation, 0.0)
