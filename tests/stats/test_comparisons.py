"""The classical comparisons: their formulas, missing values, and samples that are too small."""

import subprocess
import sys

import numpy as np
import pytest
from numpy import nan
from scipy import special, stats

from neurotrait.stats.comparisons import (
    below_the_rest,
    false_discovery,
    overlap,
    rank_correlations,
    ranks,
    welch,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_welch_equals_its_formulas():
    rng = np.random.default_rng(0)
    first = rng.standard_normal((30, 40))
    second = rng.normal(0.5, 2, (20, 40))
    v1 = first.var(0, ddof=1) / 30
    v2 = second.var(0, ddof=1) / 20
    t = (first.mean(0) - second.mean(0)) / np.sqrt(v1 + v2)
    freedom = (v1 + v2) ** 2 / (v1**2 / 29 + v2**2 / 19)
    p = special.betainc(freedom / 2, 1 / 2, freedom / (freedom + t**2))
    np.testing.assert_allclose(welch(first, second), [t, freedom, p])


def test_welch_skips_each_columns_missing_values():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 1, (30, 6))
    second = rng.normal(0.5, 3, (12, 6))
    first[rng.random(first.shape) < 0.3] = nan
    second[rng.random(second.shape) < 0.3] = nan

    expected = stats.ttest_ind(first, second, equal_var=False, nan_policy="omit")
    np.testing.assert_allclose(
        welch(first, second), [expected.statistic, expected.df, expected.pvalue], rtol=1e-12
    )


def test_welch_of_two_vectors_gives_plain_numbers():
    # Both means have a variance of 1, on one degree of freedom each.
    result = welch(np.array([4.0, 6.0]), np.array([0.0, nan, 2.0]))
    assert all(isinstance(value, float) for value in result)
    assert result == pytest.approx((4 / np.sqrt(2), 2, 1 - np.sqrt(0.8)))


@pytest.mark.parametrize("too_few", [[], [1.0], [nan, nan], [1.0, nan]])
def test_welch_is_unknown_for_fewer_than_two_people(too_few):
    too_few = np.array(too_few)
    enough = np.array([1.0, 2.0, 4.0])
    for first, second in [(too_few, enough), (enough, too_few), (too_few, too_few)]:
        assert np.isnan(welch(first, second)).all()
        in_a_table = np.array(welch(first[:, None], second[:, None]))
        assert in_a_table.shape == (3, 1)
        assert np.isnan(in_a_table).all()


def test_welch_has_no_p_if_neither_sample_varies():
    first = np.array([[1.0, 1, 1], [1, 1, 1]])
    second = np.array([[1.0, 2, 2], [1, 2, 4]])
    _, _, p = welch(first, second)
    assert np.isnan(p).tolist() == [True, True, False]


def test_ranks_share_ties_and_skip_missing_values():
    values = np.array([[3, nan, nan], [1, 5, nan], [3, np.inf, nan], [2, -1, nan]], np.float32)
    ranked = ranks(values)
    assert ranked.dtype == np.float64
    np.testing.assert_array_equal(
        ranked, [[3.5, nan, nan], [1, 2, nan], [3.5, 3, nan], [2, 1, nan]]
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [([], []), ([7], [1]), ([nan], [nan]), ([True, False, True], [2.5, 1, 2.5])],
)
def test_ranks_of_vectors(values, expected):
    np.testing.assert_array_equal(ranks(np.array(values)), np.array(expected, float), strict=True)


def test_rank_correlations_equal_pearsons_of_counted_ranks():
    def counted_ranks(values):
        n_below = (values < values[:, None]).sum(1)
        n_equal = (values == values[:, None]).sum(1)
        return n_below + (n_equal + 1) / 2

    rng = np.random.default_rng(0)
    tied = rng.standard_normal(40).round()
    maps = (tied[:, None] + rng.normal(0, 2, (40, 3))).round(1)
    expected = [np.corrcoef(counted_ranks(tied), counted_ranks(values))[0, 1] for values in maps.T]
    np.testing.assert_allclose(rank_correlations(tied, maps), expected)
    assert rank_correlations(tied, maps[:, 0]) == pytest.approx(expected[0])


@pytest.mark.parametrize("fixed", [[], [1], [1, 2], [5, 5, 5]])
def test_rank_correlations_are_unknown_for_a_short_or_constant_map(fixed):
    maps = np.random.default_rng(0).random((len(fixed), 2))
    np.testing.assert_array_equal(rank_correlations(np.array(fixed), maps), [nan, nan])


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        ([0.04, nan, 0.01, 0.03, 0.9], [0.16 / 3, nan, 0.04, 0.16 / 3, 0.9]),
        ([nan, 0.2], [nan, 0.2]),
        ([nan, nan], [nan, nan]),
        ([], []),
    ],
)
def test_false_discovery_counts_only_the_known_p_values(p, expected):
    np.testing.assert_allclose(false_discovery(np.array(p)), expected)


def test_false_discovery_equals_its_definition():
    """A test's adjusted p is the lowest rate that any threshold at or above its p would give."""
    p = np.random.default_rng(0).random(40) ** 3
    rate_at_threshold = np.array([len(p) * threshold / (p <= threshold).sum() for threshold in p])
    expected = [rate_at_threshold[p >= value].min() for value in p]
    np.testing.assert_allclose(false_discovery(np.append(nan, p)), [nan, *expected])


def test_overlap_equals_that_of_scipys_densities():
    rng = np.random.default_rng(0)
    first = rng.standard_normal(40)
    second = rng.normal(0.5, 2, 40)
    grid = np.linspace(-12, 12, 4001)
    shared = np.minimum(stats.gaussian_kde(first)(grid), stats.gaussian_kde(second)(grid))
    assert overlap(first, second) == pytest.approx(np.trapezoid(shared, grid), abs=1e-3)


def test_below_the_rest_equals_students_test_of_a_sample_of_one():
    others = np.random.default_rng(0).standard_normal(40)
    expected = stats.ttest_ind([-1], others, alternative="less").pvalue
    assert below_the_rest(-1, others) == pytest.approx(expected)


def test_importing_the_comparisons_leaves_scipys_statistics_unloaded():
    script = "import sys, neurotrait.stats.comparisons; assert 'scipy.stats' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
