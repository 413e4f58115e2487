"""Imputing, harmonising, adjusting and standardising features, without looking at the target."""

import numpy as np
import torch
from torch import Tensor

from neurotrait.stats.imputation import Incomplete, fill_gaps
from neurotrait.stats.nuisance import FEWEST_IN_BATCH, Nuisance, person_keys

# Each round leaves, of a covariate's effect, about the share of people whose value is missing.
_ADJUSTING_ROUNDS = 8
# A site's variance leans towards that of all sites, as if this many more people had shown it.
_PRIOR_PEOPLE = 10


def standardise(features: Tensor, nuisance: Nuisance, n_train: int) -> Tensor:
    """Adjust, scale and impute (people, features) by what the first `n_train` rows show.

    Means, betas and scales are learned from the known values alone.
    """
    if features.sum().isnan():
        return _standardise_and_impute(features, nuisance, n_train)
    features, regressors = _harmonised_with_regressors(features, nuisance, n_train)
    centre = features[:n_train].mean(0)
    values = features - centre
    if regressors.shape[1]:
        betas = _pseudo_inverse(regressors[:n_train], values) @ values[:n_train]
        values.addmm_(values.new_tensor(regressors), betas, alpha=-1)
    training = values[:n_train]
    return values.mul_(_inverse((training * training).mean(0).sqrt_(), centre))


def _standardise_and_impute(features: Tensor, nuisance: Nuisance, n_train: int) -> Tensor:
    scaled = sketch = _standardise_known(features, nuisance, n_train)
    if nuisance.sketch is not None:
        sketch = _standardise_known(features.new_tensor(nuisance.sketch), nuisance, n_train)
    keys = nuisance.keys
    if keys is None:
        keys = person_keys(row.to_bytes(8) for row in range(len(features)))
    return fill_gaps(scaled, sketch, keys, n_train)


def _standardise_known(features: Tensor, nuisance: Nuisance, n_train: int) -> Incomplete:
    features, regressors = _harmonised_with_regressors(features, nuisance, n_train)
    known = torch.eq(features, features, out=torch.empty_like(features))  # NaN equals nothing
    n_known = known[:n_train].sum(0).clamp_(min=1)
    values = features.nan_to_num(0.0)
    centre = values[:n_train].sum(0) / n_known
    values.sub_(centre).mul_(known)
    if regressors.shape[1]:
        _adjust_known(values, known, regressors, n_train)
    training = values[:n_train]
    values.mul_(_inverse(((training * training).sum(0) / n_known).sqrt_(), centre))
    return Incomplete(values, known)


def _harmonised_with_regressors(
    features: Tensor, nuisance: Nuisance, n_train: int
) -> tuple[Tensor, np.ndarray]:
    """Harmonise if there are batches, and standardise the covariates that vary in training."""
    covariates = nuisance.covariates
    if nuisance.batches is not None:
        features, covariates = _harmonise(features, covariates, nuisance.batches, n_train)
    elif nuisance.sites is not None:
        features, covariates = _level_sites(features, covariates, nuisance.sites, n_train)
    if not covariates.shape[1]:
        return features, covariates
    centred = covariates - covariates[:n_train].mean(0)
    spread = centred[:n_train].std(0)
    varies = spread > 1e-9 * np.abs(nuisance.covariates[:n_train]).max(0)
    return features, centred[:, varies] / spread[varies]


def _pseudo_inverse(regressors: np.ndarray, like: Tensor) -> Tensor:
    return like.new_tensor(np.linalg.pinv(regressors, rtol=1e-10))


def _adjust_known(values: Tensor, known: Tensor, regressors: np.ndarray, n_train: int) -> None:
    """Regress the covariates out of the known values, in place. The gaps hold zeros.

    Those zeros shrink the betas, so a feature with gaps is regressed again on what is left. That
    converges to least squares on its known values, without a solution for each feature.
    """
    regressors = np.column_stack([np.ones(len(regressors)), regressors])
    design = values.new_tensor(regressors)
    pseudo_inverse = _pseudo_inverse(regressors[:n_train], values)
    values.addmm_(design, pseudo_inverse @ values[:n_train], alpha=-1).mul_(known)

    columns = (known[:n_train].sum(0) < n_train).nonzero()[:, 0]
    left, known = values.index_select(1, columns), known.index_select(1, columns)
    for _ in range(_ADJUSTING_ROUNDS - 1):
        left.addmm_(design, pseudo_inverse @ left[:n_train], alpha=-1).mul_(known)
    values.index_copy_(1, columns, left)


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
        scale = _inverse(deviation, centre)
        if values[:n_reference].sum().isnan():
            # Too few known values give no scale, so the whole batch lacks that feature.
            n_known = values[:n_reference].isfinite().sum(0)
            scale[n_known < min(n_reference, FEWEST_IN_BATCH)] = torch.nan
        features[index] = values * scale
        # The batch's mean age, say, has left its features, and must not be removed again.
        covariates[rows] -= covariates[rows[:n_reference]].mean(0)
    return features, covariates


def _level_sites(
    features: Tensor, covariates: np.ndarray, sites: np.ndarray, n_train: int
) -> tuple[Tensor, np.ndarray]:
    """Standardise each site by its training people, or if it has too few, by those of all sites.

    Unlike harmonising, this learns nothing from the others, so it can serve one new person.
    """
    codes, sizes = np.unique(sites[:n_train], return_counts=True)
    members = sites[:, None] == codes[(sizes >= FEWEST_IN_BATCH) & (codes >= 0)]
    if not members.any():
        return features, covariates
    # The last column is for everyone else, and is learned from all training people.
    applies_to = np.column_stack([members, ~members.any(1)])
    learned_from = np.column_stack([members, np.ones(len(sites))])[:n_train].T
    covariate_means = learned_from @ covariates[:n_train] / learned_from.sum(1, keepdims=True)

    centre = features[:n_train].nanmean(0)
    values = features - centre
    training, weights = values[:n_train].nan_to_num(0.0), values.new_tensor(learned_from)
    counts = weights @ values[:n_train].isfinite().to(values.dtype)
    means = weights @ training / counts.clamp(min=1)
    squares = (weights @ training.square() - counts * means.square()).clamp_(min=0)
    freedom = (counts - 1).clamp_(min=0)
    within = squares[:-1].sum(0) / freedom[:-1].sum(0).clamp_(min=1)
    variances = (squares + _PRIOR_PEOPLE * within) / (freedom + _PRIOR_PEOPLE)

    rows = torch.from_numpy(applies_to.argmax(1)).to(values.device)
    values.sub_(means[rows]).mul_(_inverse(variances.sqrt_(), centre)[rows])
    return values, covariates - applies_to @ covariate_means


def _inverse(deviation: Tensor, centre: Tensor) -> Tensor:
    """Return 1 / deviation, or 0 for a constant feature, of which only rounding is left."""
    return torch.where(deviation > 1e-5 * (1 + centre.abs()), 1 / deviation, 0.0)
