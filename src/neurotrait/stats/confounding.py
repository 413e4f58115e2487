"""The partial and full confounder tests, and which columns go with the target."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from neurotrait.stats.comparisons import ranks
from neurotrait.stats.intervals import People
from neurotrait.stats.linear import curves
from neurotrait.stats.permutations import fixed_p, permute_labels
from neurotrait.stats.strata import Propensity, crossed, refine_blocks

PERMUTATIONS = 999
SIGNIFICANT = "significant_parcels"
"""A model that was picked with the labels, which biases the full test but not the partial one."""
GOES_WITH = "goes with the target"
UNEVEN = "uneven"


class Variable(NamedTuple):
    """A column as numbers, or as codes of categories. NaN is missing."""

    values: np.ndarray
    is_number: bool

    @property
    def known(self) -> np.ndarray:
        """A mask of the people who have a value."""
        return np.isfinite(self.values)

    @property
    def codes(self) -> np.ndarray:
        """The values, numbered from 0."""
        return np.unique(self.values, return_inverse=True)[1]

    def take(self, rows: np.ndarray) -> Self:
        """Return the values of some of the people."""
        return self._replace(values=self.values[rows])

    def features(self, training: np.ndarray) -> np.ndarray:
        """Return columns for a linear model, which may bend, as the `training` rows define them."""
        if self.is_number:
            return curves(self.values, self.values[training])
        return (self.values[:, None] == np.unique(self.values[training])).astype(float)


def explained(variable: Variable, rows: np.ndarray) -> np.ndarray:
    """Return the R squared of each of `rows`, (many, people), on a complete variable."""
    centred = rows - rows.mean(1, keepdims=True)
    if variable.is_number:
        direction = variable.values - variable.values.mean()
        fitted = np.square(centred @ direction) / max(direction @ direction, 1e-300)
    else:
        codes = variable.codes
        levels = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        fitted = (np.square(levels @ centred.T) / np.bincount(codes)[:, None]).sum(0)
    total = np.einsum("ij,ij->i", centred, centred)
    return fitted / np.where(total > 0, total, np.inf)  # a column may be known for one class only


def association(variable: Variable, labellings: np.ndarray) -> np.ndarray:
    """Return how closely each labelling goes with a variable, from 0 to 1; numbers go by rank."""
    complete = variable.take(variable.known)
    if complete.is_number:
        complete = complete._replace(values=ranks(complete.values))
    return np.sqrt(explained(complete, labellings[:, variable.known].astype(np.float32)))


def partial_test(
    confound: Variable,
    scores: np.ndarray,
    strata: np.ndarray,
    units: np.ndarray,
    left_out: np.ndarray,
    n_permutations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[float]]:
    """Test whether (models, people) scores depend on the confound within the target's `strata`.

    Return each model's R squared on the confound, and its p. Unless the confound is in the data or
    decides the folds, no training can depend on it, so cross-validation needs no correction. Where
    folds are sites, each one's model has its own offset: values then move within `left_out`.
    """
    blocks = crossed([left_out, strata], len(strata))
    orders = permute_labels(np.arange(len(strata)), units, blocks, n_permutations, rng)
    r2 = np.array([explained(confound, model[orders]) for model in scores])
    return r2[:, 0], [fixed_p(model, cross_validated=False) for model in r2]


def full_test(
    confound: Variable,
    scores: np.ndarray,
    people: People,
    propensity: Propensity,
    rng: np.random.Generator,
) -> list[float]:
    """Test whether (models, people) scores follow the target among people alike in the confound."""
    truth, units, cross_validated = people
    if confound.is_number:
        one_block = np.zeros(len(truth), int)
        blocks = refine_blocks(truth, units, one_block, confound.values[:, None], propensity, rng)
    else:
        blocks = confound.codes
    labellings = permute_labels(truth, units, blocks, PERMUTATIONS, rng)
    centred = scores - scores.mean(1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    # The sign is kept: on noise, cross-validated scores tend to run against the target.
    return [fixed_p(model, cross_validated=cross_validated) for model in centred @ labellings.T]
