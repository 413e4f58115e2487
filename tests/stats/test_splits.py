"""Folds, inner folds and held-out shares, which must never divide a unit."""

import numpy as np
import pytest
from numpy.random import default_rng

from neurotrait.stats.splits import draw_folds, hold_out, inner_splits


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_class_shares(seed):
    units = np.repeat(np.arange(40), 3)
    labels = units < 10
    folds = draw_folds(labels, units, 5, default_rng(seed))
    assert all(len(set(folds[units == unit])) == 1 for unit in range(40))
    assert np.bincount(folds[labels]).tolist() == [6] * 5
    assert np.bincount(folds[~labels]).tolist() == [18] * 5
    assert (folds != draw_folds(labels, units, 5, default_rng(seed + 9))).any()


@pytest.mark.parametrize(("n_folds", "most_fits"), [(2, 6), (3, 9), (4, 6), (7, 21), (10, 15)])
def test_inner_folds_partition_each_training_set_by_whole_groups(n_folds, most_fits):
    units = np.repeat(np.arange(60), 2)
    folds = draw_folds(units % 2, units, n_folds, default_rng(0))
    splits = inner_splits(folds, units, default_rng(0))
    assert len(splits) <= most_fits
    for outer in range(n_folds):
        training_sets = [split.train for split in splits if outer in split.serves]
        assert len(training_sets) == 3
        times_trained = np.sum(training_sets, axis=0)
        assert (times_trained == np.where(folds == outer, 0, 2)).all()
        for train in training_sets:
            assert set(units[train]).isdisjoint(units[~train])


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_takes_a_share_of_each_class(seed):
    units = np.repeat(np.arange(100), 2)
    labels = units < 20
    is_held_out = hold_out(labels, units, 0.15, default_rng(seed))
    assert is_held_out[labels].sum() == 6
    assert is_held_out[~labels].sum() == 24
    assert set(units[is_held_out]).isdisjoint(units[~is_held_out])
