"""How much a confound explains, and the blocks of people who are alike in it."""

import numpy as np
import pytest
from scipy import special, stats

from neurotrait.stats.confounding import (
    Variable,
    association,
    centred_within,
    dependence,
    explained,
    explained_within,
    full_test,
    separates,
    unit_length,
)
from neurotrait.stats.intervals import People
from neurotrait.stats.linear import curves, logistic_probabilities
from neurotrait.stats.permutations import corrected_p, fixed_p, permute_labels
from neurotrait.stats.strata import refine_blocks


def test_r_squared_equals_scipy():
    rng = np.random.default_rng(0)
    scores = rng.random(50)
    number = Variable(rng.random(50), is_number=True)
    r = stats.pearsonr(number.values, scores).statistic
    assert explained(number, scores[None]) == pytest.approx(r**2)

    category = Variable(1.0 * rng.integers(3, size=50), is_number=False)
    f = stats.f_oneway(*(scores[category.values == code] for code in range(3))).statistic
    assert explained(category, scores[None]) == pytest.approx(2 * f / (2 * f + 47))


def test_strata_follow_a_confound_but_spare_a_matched_sample():
    rng = np.random.default_rng(0)
    people = np.arange(400)
    age = np.sort(rng.standard_normal(200)).repeat(2)

    def blocks_for(labels):
        one_block = np.zeros(400, int)
        return refine_blocks(labels, people, one_block, age[:, None], logistic_probabilities, rng)

    matched = people % 2 == 0
    assert not blocks_for(matched).any()
    confounded = rng.random(400) < special.expit(2 * age)
    blocks = blocks_for(confounded)
    assert 8 <= blocks.max() < 40
    assert explained(Variable(1.0 * blocks, is_number=False), age[None]) > 0.9


@pytest.mark.parametrize("n_people", [147, 20_000])
def test_a_column_that_is_constant_within_blocks_is_never_associated(n_people):
    """No permutation changes its statistic, so rounding must not pass for a difference."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        sites = np.sort(rng.integers(4, size=n_people))
        labels = rng.random(n_people) < 0.3 + 0.1 * sites
        labellings = permute_labels(labels, np.arange(n_people), sites, 39, rng)
        scanner = Variable((sites > 1).astype(float), is_number=False)
        field_strength = Variable(sites * 1.5, is_number=True)
        strengths = [association(column, labellings) for column in (scanner, field_strength)]
        assert corrected_p(np.array(strengths)).tolist() == [1, 1]


LABELS = np.arange(8) >= 4
ONE_BLOCK = [0] * 8


@pytest.mark.parametrize(
    ("values", "is_number", "blocks", "expected"),
    [
        ([0, 0, 1, 1, 2, 2, 3, 3], False, ONE_BLOCK, True),
        ([0, 0, 1, 2, 2, 2, 3, 3], False, ONE_BLOCK, False),
        ([0, 0, 3, 3, 1, 1, 2, 2], False, ONE_BLOCK, True),
        ([0, 0, 3, 3, 1, 1, 2, 2], True, ONE_BLOCK, False),
        ([8, 7, 6, 5, 4, 3, 2, 1], True, ONE_BLOCK, True),
        ([1, 2, 3, 5, 4, 6, 7, 8], True, ONE_BLOCK, False),
        ([1, 2, 3, 4, 4, 6, 7, 8], True, ONE_BLOCK, False),
        ([1, 2, 3, np.nan, np.nan, 6, 7, 8], True, ONE_BLOCK, True),
        ([1, 2, 11, 12, 3, 4, 13, 14], True, ONE_BLOCK, False),
        ([1, 2, 11, 12, 3, 4, 13, 14], True, [0, 0, 1, 1] * 2, True),
    ],
)
def test_a_variable_separates_the_classes_only_if_they_do_not_overlap_in_it(
    values, is_number, blocks, expected
):
    variable = Variable(np.array(values, float), is_number)
    assert separates(variable, LABELS, np.array(blocks)) == expected


def test_dependence_on_a_category_is_the_correlation_ratio_and_skips_the_unknown():
    rng = np.random.default_rng(0)
    wards = 1.0 * rng.integers(3, size=90)
    rows = unit_length(centred_within(wards + rng.standard_normal((2, 90)), np.zeros(90)))
    complete = Variable(wards, is_number=False)
    np.testing.assert_allclose(dependence(complete, rows) ** 2, explained(complete, rows))

    known = np.arange(90) >= 30
    partly_known = Variable(np.where(known, wards, np.nan), is_number=False)
    between = explained(complete.take(known), rows[:, known]) * rows[:, known].var(1) * 60
    np.testing.assert_allclose(dependence(partly_known, rows) ** 2, between)


def test_dependence_on_a_number_shows_a_trend_and_also_a_bend():
    rng = np.random.default_rng(0)
    age = rng.standard_normal(300)
    variable = Variable(np.where(np.arange(300) < 20, np.nan, age), is_number=True)

    def p_of(effect):
        scores = effect + rng.standard_normal(300)
        orders = permute_labels(np.arange(300), np.arange(300), np.zeros(300, int), 199, rng)
        rows = unit_length((scores - scores.mean())[orders])
        return fixed_p(dependence(variable, rows), cross_validated=False)

    assert p_of(0.4 * age) <= 0.01
    assert p_of(np.abs(age)) <= 0.01
    assert p_of(0) > 0.05


@pytest.mark.parametrize("kind", ["amount", "few values", "category"])
def test_the_full_test_finds_the_share_of_a_result_that_was_planted_in_a_confound(kind):
    rng = np.random.default_rng(0)
    truth = np.arange(1000) % 2 == 0
    values = truth + rng.standard_normal(1000)
    if kind != "amount":
        values = values.round().clip(-1, 2)
    confound = Variable(values, is_number=kind != "category")
    through_confound = values / (values[truth].mean() - values[~truth].mean())
    shares = np.array([0, 0.5, 1])
    scores = np.outer(shares, through_confound) + np.outer(1 - shares, truth)
    scores += rng.normal(0, 0.3, scores.shape)

    people = People(truth, np.arange(1000), cross_validated=False)
    tested = full_test([confound], scores, people, logistic_probabilities, rng)
    # A variable that tracks the classes also takes that part of a true effect with it.
    overlap = explained(confound, 1.0 * truth[None]).item()
    np.testing.assert_allclose(tested.share, shares + (1 - shares) * overlap, atol=0.05)
    is_left = [fixed_p(row, cross_validated=False) <= 0.05 for row in tested.statistics]
    assert is_left == [True, True, False]


def test_the_full_test_takes_no_credit_for_what_the_sites_explain():
    rng = np.random.default_rng(0)
    sites = np.arange(600) % 2
    truth = rng.random(600) < 0.2 + 0.6 * sites
    age = Variable(3 * sites + rng.standard_normal(600), is_number=True)
    scores = np.array([truth + 3 * sites, 3 * sites - truth]) + rng.normal(0, 0.3, 600)
    people = People(truth, np.arange(600), cross_validated=False).within(sites)
    tested = full_test([age], scores, people, logistic_probabilities, rng)
    np.testing.assert_allclose(tested.share, 0, atol=0.05)
    p = [fixed_p(row, cross_validated=False) for row in tested.statistics]
    assert p == [0.001, 1]


@pytest.mark.parametrize("is_number", [True, False])
def test_r_squared_within_classes_equals_two_regressions(is_number):
    rng = np.random.default_rng(0)
    cells = rng.integers(4, size=80)
    values = (cells > 1) + (rng.random(80) if is_number else 1.0 * rng.integers(3, size=80))
    scores = cells + 2 * values + rng.standard_normal((2, 80))

    def unexplained(*columns):
        design = np.column_stack(columns)
        squares = np.square(scores.T - design @ np.linalg.lstsq(design, scores.T)[0]).sum(0)
        return squares / (80 - np.linalg.matrix_rank(design))

    of_cells = np.eye(4)[cells]
    if is_number:  # one curve for everyone
        of_variable = np.column_stack([values, curves(values, values)])
    else:  # a mean for each category in each cell
        of_variable = np.eye(16)[4 * cells + values.astype(int)]
    expected = 1 - unexplained(of_cells, of_variable) / unexplained(of_cells)
    assert explained_within(Variable(values, is_number), scores, cells) == pytest.approx(expected)
