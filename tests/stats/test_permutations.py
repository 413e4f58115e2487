"""Permutations that respect blocks and families, and the p-values made from them."""

import numpy as np
import pytest
from numpy.random import default_rng

from neurotrait.stats.permutations import (
    can_move,
    corrected_p,
    fixed_p,
    p_values,
    permute_labels,
    threshold,
    unit_shapes,
)


def test_permutations_are_uniform_within_blocks():
    labels = np.array([1, 0, 0, 0, 1, 1, 0], bool)
    blocks = np.array([0, 0, 0, 0, 1, 1, 1])
    labellings = permute_labels(labels, np.arange(7), blocks, 3600, default_rng(0))
    assert (labellings[0] == labels).all()
    distinct, counts = np.unique(labellings[1:], axis=0, return_counts=True)
    assert (distinct[:, blocks == 0].sum(1) == 1).all()
    assert len(distinct) == 4 * 3
    assert np.abs(counts - 300).max() < 60


def test_people_without_relatives_are_permuted_as_units_of_any_size_are():
    """They take a quicker way, which must give the same labellings for the same seed."""
    rows = np.arange(60)
    units, blocks = default_rng(1).permutation(60), default_rng(2).integers(5, size=60)
    labellings = permute_labels(rows, units, blocks, 20, default_rng(0))

    rng, shapes = default_rng(0), unit_shapes(units, blocks)
    slots = np.lexsort((blocks, units, shapes))
    for labelling in labellings[1:]:
        unit_order = rng.permutation(60)[units]
        donors = np.lexsort((rng.permutation(60), blocks, unit_order, shapes))
        assert labelling[slots].tolist() == donors.tolist()


def test_families_swap_labels_whole_and_only_with_their_size():
    families = np.array([0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 3, 4])  # three pairs, and two of three
    labels = np.isin(families, [0, 3])
    labellings = permute_labels(labels, families, np.zeros(12, int), 200, default_rng(0))
    for family in range(5):
        members = labellings[:, families == family]
        assert (members == members[:, :1]).all()
        assert 0 < members.mean() < 1
    n_positive_pairs = labellings[:, :3].sum(1)
    assert (n_positive_pairs == 1).all()


def test_labels_move_inside_matched_pairs():
    labels = np.resize([True, False], 20)
    pairs = np.arange(20) // 2
    labellings = permute_labels(labels, pairs, np.zeros(20, int), 200, default_rng(0))
    assert (labellings[:, ::2] != labellings[:, 1::2]).all()
    assert np.abs(labellings.mean(0) - 0.5).max() < 0.15


def test_a_design_where_no_label_can_move_is_recognised():
    people = np.arange(10)
    labels = people < 5
    assert not can_move(labels, people, blocks=labels.astype(int))
    assert can_move(labels, people, blocks=people // 2)


@pytest.mark.parametrize("count", [18, 19, 39, 100, 999])
def test_p_values_and_threshold_agree_with_counting(count):
    null = default_rng(0).integers(0, 40, count) / 40
    scores = np.arange(42) / 40
    p = p_values(scores, null)
    assert p.tolist() == [(1 + (null >= score).sum()) / (1 + count) for score in scores]
    limit = threshold(null, 0.05)
    if count < 19:
        assert limit is None
        assert p.min() > 0.05
    else:
        assert ((p <= 0.05) == (scores > limit)).all()


@pytest.mark.parametrize("cross_validated", [False, True])
def test_a_family_of_equal_tests_costs_nothing_and_one_of_others_does(cross_validated):
    statistics = default_rng(0).normal(3, 2, (10, 1000))
    statistics[0, 0] = 8
    alone = fixed_p(statistics[0], cross_validated=cross_validated)
    copies = corrected_p(statistics[[0, 0, 0]], cross_validated=cross_validated)
    assert copies == pytest.approx(alone, abs=0.002)
    among_others = corrected_p(statistics, cross_validated=cross_validated)[0]
    assert among_others == pytest.approx(1 - (1 - alone) ** 10, abs=0.06)
