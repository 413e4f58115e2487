"""Imputing, adjusting and standardising by the training people alone."""

import numpy as np
import torch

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
