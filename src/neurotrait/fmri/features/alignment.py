"""A second guard on parcels that were paired by name or label: the brains must look alike."""

import numpy as np

from neurotrait.errors import InputError
from neurotrait.fmri.features.agreement import mean_agreement
from neurotrait.fmri.features.connections import Connections

_MOST_PEOPLE = 300


def check_alignment(training: Connections, test: Connections, name: str) -> None:
    """Refuse a cohort whose mean connectome is unlike the first one's.

    Across sites and pipelines, aligned means correlate at 0.6 or more. In a wrong order they
    do not correlate at all. Data with no common pattern, or few parcels, cannot be judged.
    """
    if len(training.people) < 2:
        return
    ours, theirs = (
        connections.subset(_some(len(connections.people))).sketch(test.present)
        for connections in (training, test)
    )
    r, expected = mean_agreement(ours, theirs)
    by_chance = 4 / np.sqrt(ours.shape[1])  # four standard errors of a correlation
    share = 0.5 - 0.3 / len(theirs)  # single people differ widely in how typical they are
    if expected >= 0.5 and r < min(share * expected, expected - by_chance):
        raise InputError(
            f"The mean connectome of {name} does not agree with the first cohort's (r = {r:.2f}), "
            "so their parcels are not the same, or not in the same order. Prepare both with the "
            "same --atlas, and check the labels in --atlas-names."
        )


def _some(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, _MOST_PEOPLE).round().astype(int))
