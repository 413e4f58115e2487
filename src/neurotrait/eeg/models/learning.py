"""Whether a network learned its own training people.

One that did not says nothing about the trait: it would score at chance on any recordings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurotrait.stats import streams
from neurotrait.study.design.records import Design, Fit
from neurotrait.study.targets import Target

_PEOPLE_PROBED = 40
"""How many of a fit's training people are scored, unless more than this validate it."""
_LEAST_PROGRESS = 0.3
"""The share of the way from chance to a perfect score that counts as having learned.

That is a balanced accuracy of 65%. In simulations a single epoch mostly left ShallowNet at 50-62%,
and a full training took it to 75-100%, even on noise.
"""


class Learning(NamedTuple):
    """How well the networks, with the weights that were kept, fit the people they trained on."""

    training_score: float
    """The target's main measure, averaged over the fits."""
    has_learned: bool


def probed_cases(fit: Fit, target: Target, labels: np.ndarray) -> np.ndarray:
    """Mark some of a fit's own training cases: as many of each stratum, where it has enough."""
    rng = streams.TRAINING_PROBE.generator(fit.seed, fit.fold)
    strata = target.strata(labels)
    codes = np.unique(strata)
    n_each = max(_PEOPLE_PROBED, int(fit.split.validation.sum())) // len(codes)
    is_probed = np.zeros(len(labels), bool)
    for code in codes:
        trained_on = np.flatnonzero((fit.split.train > 0) & (strata == code))
        is_probed[rng.permutation(trained_on)[:n_each]] = True
    return is_probed


def judge_learning(design: Design, scores_by_fit: Sequence[np.ndarray]) -> Learning:
    """Judge the networks by each fit's scores of its `probed_cases`."""
    target, labels = design.target, design.labels
    measures = []
    for fit, scores in zip(design.fits, scores_by_fit, strict=True):
        truth = labels[probed_cases(fit, target, labels)]
        measures.append(target.evaluate(truth[None], target.predict(scores)[None]).item())
    score = float(np.mean(measures))
    progress = (score - target.chance) / (1 - target.chance)
    return Learning(score, progress >= _LEAST_PROGRESS)
