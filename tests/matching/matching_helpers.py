"""Simulated people for the tests of matching."""

import numpy as np


def shifted_classes(n_people, n_columns, shift, case_share=0.5, seed=0):
    """Return (people, columns) values and labels. Cases are `shift` higher in every column."""
    labels = np.arange(n_people) < case_share * n_people
    values = np.random.default_rng(seed).standard_normal((n_people, n_columns))
    values[labels] += shift
    return values, labels
