import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from neurotrait import InputError
from neurotrait.stats.intervals import People
from neurotrait.stats.permutations import can_move, p_values, permute_labels, threshold
from neurotrait.stats.splits import check_folds, draw_folds, hold_out, inner_splits
from neurotrait.stats.two_classes import balanced_accuracy

rng_of = np.random.default_rng


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_class_shares(seed):
    units = np.repeat(np.arange(40), 3)
    labels = units < 10
    folds = draw_folds(labels, units, 5, rng_of(seed))
    assert all(len(set(folds[units == unit])) == 1 for unit in range(40))
    assert np.bincount(folds[labels]).tolist() == [6] * 5
    assert np.bincount(folds[~labels]).tolist() == [18] * 5
    assert (folds != draw_folds(labels, units, 5, rng_of(seed + 9))).any()


def test_too_many_folds_names_the_largest_workable_count():
    units = np.repeat(np.arange(4), 4)
    with pytest.raises(InputError, match="Too few groups for 5 folds.*--folds 4"):
        check_folds(np.resize(["a", "b"], 16), units, 5, grouped=True)


@pytest.mark.parametrize("n_folds", [2, 3, 4, 7, 10])
def test_inner_folds_partition_each_training_set_by_whole_groups(n_folds):
    units = np.repeat(np.arange(60), 2)
    folds = draw_folds(units % 2, units, n_folds, rng_of(0))
    splits = inner_splits(folds, units, rng_of(0))
    for outer in range(n_folds):
        own = [split.train for split in splits if outer in split.serves]
        assert len(own) == 3
        assert (np.sum(own, axis=0) == np.where(folds == outer, 0, 2)).all()
        assert not any(set(units[train]) & set(units[~train]) for train in own)
    assert len(splits) <= (15 if n_folds == 10 else 3 * n_folds)


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_takes_a_share_of_each_class(seed):
    units = np.repeat(np.arange(100), 2)
    labels = units < 20
    held = hold_out(labels, units, 0.15, rng_of(seed))
    assert (held[labels].sum(), held[~labels].sum()) == (6, 24)
    assert not set(units[held]) & set(units[~held])


def test_permutations_are_uniform_within_blocks():
    labels, blocks = np.array([1, 0, 0, 0, 1, 1, 0], bool), np.array([0, 0, 0, 0, 1, 1, 1])
    drawn = permute_labels(labels, np.arange(7), blocks, 3600, rng_of(0))
    assert (drawn[0] == labels).all()
    kinds, counts = np.unique(drawn[1:], axis=0, return_counts=True)
    assert (kinds[:, :4].sum(1) == 1).all()
    assert len(kinds) == 12
    assert np.abs(counts - 300).max() < 60


def test_families_swap_labels_whole_and_only_with_their_size():
    units = np.array([0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 3, 4])
    labels = np.isin(units, [0, 3])
    drawn = permute_labels(labels, units, np.zeros(12, int), 200, rng_of(0))
    for unit in range(5):
        own = drawn[:, units == unit]
        assert (own == own[:, :1]).all()
        assert 0 < own.mean() < 1
    assert (drawn[:, :3].sum(1) == 1).all()


def test_labels_move_inside_matched_pairs():
    drawn = permute_labels(
        np.resize([True, False], 20), np.arange(20) // 2, np.zeros(20, int), 200, rng_of(0)
    )
    assert (drawn[:, ::2] != drawn[:, 1::2]).all()
    assert np.abs(drawn.mean(0) - 0.5).max() < 0.15


def test_a_design_where_no_label_can_move_is_recognised():
    labels = np.arange(10) < 5
    assert not can_move(labels, np.arange(10), labels.astype(int))
    assert can_move(labels, np.arange(10), np.arange(10) // 2)


@pytest.mark.parametrize("count", [18, 19, 39, 100, 999])
def test_p_values_and_threshold_agree_with_counting(count):
    null, scores = rng_of(0).integers(0, 40, count) / 40, np.arange(42) / 40
    p = p_values(scores, null)
    assert p.tolist() == [(1 + (null >= score).sum()) / (1 + count) for score in scores]
    limit = threshold(null, 0.05)
    assert ((p <= 0.05) == (False if limit is None else scores > limit)).all()


def test_balanced_accuracy_equals_scikit_learn():
    truth, predicted = rng_of(0).random(50) < 0.3, rng_of(1).random((4, 50)) < 0.5
    expected = [balanced_accuracy_score(truth, row) for row in predicted]
    np.testing.assert_allclose(balanced_accuracy(truth, predicted), expected)


@pytest.mark.parametrize(("positives", "effect"), [(40, 0.0), (20, 0.0), (40, 0.25), (40, 0.6)])
def test_cross_validated_interval_covers_the_mean_score(positives, effect):
    rng, people = rng_of(0), np.arange(80)
    labels, scores, intervals = people < positives, [], []
    for _ in range(300):
        features = rng.standard_normal((80, 20)) + effect * labels[:, None]
        correct = np.zeros(80)
        for _ in range(3):
            folds = rng.permuted(people.reshape(-1, 5) % 5, axis=1).ravel()
            for test in folds == np.arange(5)[:, None]:
                a, b = features[~test & labels].mean(0), features[~test & ~labels].mean(0)
                correct[test] += (
                    ((features[test] - (a + b) / 2) @ (a - b) > 0) == labels[test]
                ) / 3
        scores.append((correct[labels].mean() + correct[~labels].mean()) / 2)
        intervals.append(People(labels, people, True).balanced_accuracy(correct).interval())
    low, high = np.transpose(intervals)
    assert np.mean((low <= np.mean(scores)) & (np.mean(scores) <= high)) >= 0.93
    assert np.mean(high - low) < 1.7 * 2 * 1.96 * np.std(scores)


def test_repeating_rows_does_not_narrow_the_interval():
    truth, correct = np.arange(30) < 10, rng_of(0).random(30) < 0.7
    once = People(truth, np.arange(30), False).balanced_accuracy(correct)
    people = People(truth.repeat(10), np.arange(30).repeat(10), False)
    assert people.balanced_accuracy(correct.repeat(10)) == pytest.approx(once)
