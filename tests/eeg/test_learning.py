"""Which training people are scored again, and when a network counts as having learned."""

import numpy as np
import pytest
from eeg_helpers import ANY_TARGET

from neurotrait.eeg.models.learning import judge_learning, probed_cases
from neurotrait.study.design.records import Design, Fit, Split

PEOPLE = np.arange(1000)
LABELS = PEOPLE % 10 == 0
SPLIT = Split(train=2 * (PEOPLE < 400), validation=PEOPLE // 20 == 20, test=PEOPLE >= 420)
FIT = Fit(seed=0, fold=0, split=SPLIT)
DESIGN = Design(
    target=ANY_TARGET,
    labellings=LABELS[None],
    units=PEOPLE,
    blocks=np.zeros(len(PEOPLE), int),
    fits=(FIT,),
    inner=(),
    nested=False,
    by_seed=True,
)


def scores_of(labels, share_right):
    """Get the first so many of each class right."""
    is_right = np.zeros(len(labels), bool)
    for rows in (labels, ~labels):
        is_right[np.flatnonzero(rows)[: round(share_right * rows.sum())]] = True
    return np.where(is_right == labels, 1.0, -1.0)


def test_as_many_training_people_of_each_class_are_probed():
    probed = probed_cases(FIT, ANY_TARGET, LABELS)
    assert np.bincount(LABELS[probed]).tolist() == [20, 20]
    assert SPLIT.train[probed].all()
    assert np.array_equal(probed, probed_cases(FIT, ANY_TARGET, LABELS))
    assert not np.array_equal(probed, probed_cases(FIT._replace(seed=1), ANY_TARGET, LABELS))


@pytest.mark.parametrize(("share_right", "has_learned"), [(0.5, False), (0.6, False), (0.7, True)])
def test_a_network_has_learned_if_it_is_well_above_chance(share_right, has_learned):
    scores = scores_of(LABELS[probed_cases(FIT, ANY_TARGET, LABELS)], share_right)
    assert judge_learning(DESIGN, [scores]) == (pytest.approx(share_right), has_learned)


def test_a_constant_output_has_learned_nothing():
    assert judge_learning(DESIGN, [np.ones(40)]) == (0.5, False)
