"""Imputing, adjusting and standardising by the training people alone."""

import numpy as np
import torch
from naive_models import levelled, standardised

from neurotrait.stats.nuisance import Nuisance
from neurotrait.stats.scaling import standardise


def test_held_out_people_shape_nothing():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((50, 30))
    features[[3, 45], 2] = np.nan
    features[:, 7] = 0.3
    age = rng.uniform(20, 70, (50, 1))
    before = standardise(torch.tensor(features), Nuisance(age), n_train=40)
    features[46:] += 100
    age[46:] += 100
    after = standardise(torch.tensor(features), Nuisance(age), n_train=40)
    assert torch.equal(before[:46], after[:46])
    assert not torch.equal(before[46:], after[46:])
    assert before.isfinite().all()
    assert not before[:, 7].any()  # a constant feature


def test_levelling_sites_equals_a_loop_and_learns_nothing_from_a_new_site():
    rng = np.random.default_rng(0)
    sites = np.repeat([0, 1, 2, 0, 2, -1], [24, 15, 1, 4, 2, 4])
    train = np.arange(50) < 40
    age = rng.uniform(20, 40, (50, 1)) + 10 * sites[:, None]
    features = rng.standard_normal((50, 6)) * (2 + sites[:, None]) + 0.2 * age
    values = standardise(torch.tensor(features), Nuisance(age, sites=sites), n_train=40)
    features, age = levelled(features, train, sites, age)
    np.testing.assert_allclose(values, standardised(features, train, age), atol=1e-6)
