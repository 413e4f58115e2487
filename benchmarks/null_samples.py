"""Simulated people, with features that say nothing about their labels beyond the study's design.

The order of the random draws decides the figures in docs/calibration.md.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from neurotrait.notes import Notes
from neurotrait.study.people.choosing import Choice, choose_sample, with_given_split
from neurotrait.study.people.sample import Sample

N_PARCELS = 3
N_FEATURES = 30
POSITIVE_SHARE_OF_SITE = np.array([0.2, 0.4, 0.6, 0.8])
N_SITES = len(POSITIVE_SHARE_OF_SITE)
_N_FAMILIES = 48
_FEWEST_IN_CLASS = 10


class Simulated(NamedTuple):
    """A sample and its brain data."""

    sample: Sample
    features: np.ndarray
    """(parcels, people, features)."""


def sample_of(labels, columns=None, **roles):
    """Choose a sample as a study does. `roles` are options that name `columns`, like `groups`."""
    ids = np.arange(len(labels))
    table = pd.DataFrame({"participant_id": ids, "y": labels.astype(int), **(columns or {})})
    return choose_sample(table.astype("str"), Choice(target="y", **roles), Notes())


@cache
def positives_first(n_people, positive_share=0.5):
    """Return a sample with no columns but the target, in which the first people are positive."""
    return sample_of(np.arange(n_people) < positive_share * n_people)


@cache
def alternating(n_people):
    """Return a sample with no columns but the target, in which every other person is positive."""
    return sample_of(np.arange(n_people) % 2 == 0)


def draw_labels(chances, rng):
    """Make each person positive with their chance, until neither class is very small."""
    while True:
        labels = rng.random(len(chances)) < chances
        if min(labels.sum(), (~labels).sum()) >= _FEWEST_IN_CLASS:
            return labels


def noisy_features(causes, rng, n_parcels=N_PARCELS):
    """Mix (people, any) causes into every feature, with noise: (parcels, people, features)."""
    n_people, n_causes = causes.shape
    loadings = rng.standard_normal((n_parcels, n_causes, N_FEATURES))
    return causes @ loadings + rng.standard_normal((n_parcels, n_people, N_FEATURES))


def plain(rng, n_people=80, positive_share=0.5):
    """Unrelated people. The parcels share two factors, so their scores depend on each other."""
    factors = 0.5 * rng.standard_normal((n_people, 2))
    return Simulated(positives_first(n_people, positive_share), noisy_features(factors, rng))


def families(rng, sizes=(1, 2, 2, 3), likeness=2.0, confounded=False, one_label_each=False):
    """Families of the given `sizes`, whose members are alike in their labels and features.

    If `confounded`, the labels and the features follow a column `size`, which is adjusted for.
    With `one_label_each`, a family stands for one person's recordings.
    """
    family = np.arange(_N_FAMILIES).repeat(np.resize(sizes, _N_FAMILIES))
    size = rng.standard_normal(len(family)) + rng.standard_normal(_N_FAMILIES)[family]
    if confounded:
        log_odds = 1.5 * size
        effect_of_size = np.abs(size) + np.tanh(2 * size)
        adjust = ["size"]
    else:
        log_odds = 6 * rng.standard_normal(_N_FAMILIES)[family]
        effect_of_size = np.zeros(len(family))
        adjust = []
    labels = draw_labels(special.expit(log_odds), rng)
    if one_label_each:
        labels = (rng.permutation(_N_FAMILIES) < _N_FAMILIES / 2)[family]

    family_features = likeness * rng.standard_normal((N_PARCELS, _N_FAMILIES, N_FEATURES))
    features = family_features[:, family] + noisy_features(effect_of_size[:, None], rng)
    sample = sample_of(labels, {"family": family, "size": size}, groups="family", adjust=adjust)
    return Simulated(sample, features)


def sites(rng, **roles):
    """Sites that differ in their class shares, and in the features' means and spread."""
    site = np.arange(120) % N_SITES
    labels = draw_labels(POSITIVE_SHARE_OF_SITE[site], rng)
    spread = np.array([0.7, 1, 1.2, 1.5])[site, None]
    features = spread * noisy_features(0.7 * np.eye(N_SITES)[site], rng)
    return Simulated(sample_of(labels, {"site": site}, **roles), features)


def confounded(rng, n_people=200, skewed=False, n_confounds=1):
    """Labels and features that follow the same confounds, which are adjusted for.

    If `skewed`, the confounds are log-normal, and a regression cannot remove their effects.
    """
    causes = rng.standard_normal((n_people, n_confounds))
    labels = draw_labels(special.expit(1.5 * causes.sum(1) / np.sqrt(n_confounds)), rng)
    if skewed:
        confounds = np.exp(causes)
        effects = np.hstack([np.tanh(2 * causes), np.square(causes) / 2])
    else:
        confounds = causes
        effects = causes
    columns = {f"c{index}": values for index, values in enumerate(confounds.T)}
    return Simulated(sample_of(labels, columns, adjust=list(columns)), noisy_features(effects, rng))


def split_unevenly(rng, simulate):
    """Give a simulated sample a `split` column, whose test set is richer in the positive class.

    The features also differ between the two sets, as they would between two scanners. Within each
    set, the labels tell no more about them than before.
    """
    sample, features = simulate(rng)
    is_test = rng.random(len(sample.table)) < np.where(sample.labels, 0.55, 0.25)
    table = sample.table.assign(split=np.where(is_test, "test", "train"))
    shift = 0.7 * rng.standard_normal((N_PARCELS, 1, N_FEATURES))
    features[:, is_test] += shift
    return Simulated(with_given_split(replace(sample, table=table)), features)
