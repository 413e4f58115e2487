"""How much a confound explains, and the blocks of people who are alike in it."""

import numpy as np
import pytest
from scipy import special, stats

from neurotrait.stats.confounding import Variable, association, explained
from neurotrait.stats.linear import logistic_probabilities
from neurotrait.stats.permutations import corrected_p, permute_labels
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
