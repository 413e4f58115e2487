"""What a confound has to do with the labels, and with a model's scores."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from neurotrait.stats.comparisons import ranks
from neurotrait.stats.intervals import People
from neurotrait.stats.linear import curves
from neurotrait.stats.permutations import permute_labels
from neurotrait.stats.strata import Propensity, crossed, refine_blocks

PERMUTATIONS = 999
SIGNIFICANT = "significant_parcels"
"""What the tables of confounds call the significant parcels, taken together."""
GOES_WITH = "goes with the target"
UNEVEN = "uneven"
UNEVEN_R = 0.15
"""The association that counts as uneven: a standardised difference of about 0.3."""

# A number with no more values than this, such as a sampling rate, is held fixed value by value.
_FEW_VALUES = 12
_ROUNDING = 1e-5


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
        fitted = (np.square(_levels(codes) @ centred.T) / np.bincount(codes)[:, None]).sum(0)
    total = np.einsum("ij,ij->i", centred, centred)
    return fitted / np.where(total > 0, total, np.inf)  # a column may be known for one class only


def association(variable: Variable, labellings: np.ndarray) -> np.ndarray:
    """Return how closely each labelling goes with a variable, from 0 to 1; numbers go by rank."""
    complete = variable.take(variable.known)
    if complete.is_number:
        complete = complete._replace(values=ranks(complete.values))
    return np.sqrt(explained(complete, labellings[:, variable.known].astype(np.float32)))


def centred_within(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Subtract from each of `rows`, (many, people), its mean in each cell."""
    codes = np.unique(cells, return_inverse=True)[1]
    means = (_levels(codes) @ rows.T).T / np.bincount(codes)
    return rows - means[:, codes]


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. One that holds only rounding becomes zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-9, lengths, np.inf)


def dependence(variable: Variable, rows: np.ndarray) -> np.ndarray:
    """Return how strongly each of `rows`, (many, people), depends on a variable, for testing.

    The rows must be centred and of unit length. For a number, a steady trend weighs most, but a
    bend counts too. People with no value are skipped.
    """
    known = variable.known
    if variable.is_number:
        features = curves(variable.values, variable.values)
        features = np.nan_to_num(features - features[known].mean(0)) / np.sqrt(known.sum())
        strengths = np.linalg.norm(rows @ features.astype(rows.dtype), axis=1)
    else:
        codes = variable.take(known).codes
        sums = _levels(codes) @ rows.T[known]
        between = (np.square(sums) / np.bincount(codes)[:, None]).sum(0)
        strengths = np.sqrt(np.maximum(between - np.square(sums.sum(0)) / len(codes), 0))
    return np.where(strengths > _ROUNDING, strengths, 0.0)


def explained_within(variable: Variable, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the share of each row's variance within cells that a complete variable explains.

    It is adjusted for the number of parameters, as a variable with many categories needs.
    """
    n_people = len(cells)
    variance = np.square(centred_within(rows, cells)).sum(1) / max(n_people - len(set(cells)), 1)
    residuals, n_fitted = _residuals([variable], rows, cells)
    unexplained = np.square(residuals).sum(1) / max(n_people - n_fitted, 1)
    return np.maximum(variance - unexplained, 0) / np.where(variance > 0, variance, np.inf)


def separates(variable: Variable, labels: np.ndarray, blocks: np.ndarray) -> bool:
    """Whether a variable tells the label of everyone who has a value, within their block.

    A category does if no value of it has two labels. A number does if the labels never turn back
    as it grows, which for two classes means that their ranges do not overlap.
    """
    known = variable.known
    variable, labels, blocks = variable.take(known), labels[known], blocks[known]
    cells = crossed([blocks, variable.codes], len(labels))
    if len(np.unique(np.column_stack([cells, labels]), axis=0)) > cells.max() + 1:
        return False
    if not variable.is_number or variable.codes.max() < 2:
        return True
    order = np.lexsort((variable.values, blocks))
    steps = np.diff(labels[order].astype(float))[np.diff(blocks[order]) == 0]
    return bool((steps >= 0).all() or (steps <= 0).all())


class FullTest(NamedTuple):
    """What is left of some scores' link with the labels, among people alike in some confounds."""

    statistics: np.ndarray
    """(rows of scores, labellings), with the observed labels first."""
    share: np.ndarray
    """For each row, the share of that link which the confounds account for. It can exceed 1."""


def full_test(
    confounds: Sequence[Variable],
    scores: np.ndarray,
    people: People,
    propensity: Propensity,
    rng: np.random.Generator,
) -> FullTest:
    """Test whether (rows, people) scores follow the labels once complete confounds are held fixed.

    The confounds are regressed out of the scores, and labels move only among people whose
    confounds predict about the same label. Either would do if it were perfect. Neither is.
    """
    truth, n_people = people.truth, len(people.truth)
    blocks = crossed([] if people.blocks is None else [people.blocks], n_people)
    residuals, n_fitted = _residuals(confounds, scores, blocks)
    amounts, strata = _amounts_and_cells(confounds, blocks)
    if amounts:
        strata = refine_blocks(truth, people.units, strata, np.transpose(amounts), propensity, rng)
    labellings = permute_labels(truth, people.units, strata, PERMUTATIONS, rng)

    # Fitting anything removes some of the link by chance, so both are per degree of freedom.
    link = centred_within(scores, blocks) @ truth / max(n_people - blocks.max() - 1, 1)
    link_left = residuals @ truth / max(n_people - n_fitted, 1)
    share = np.where(link > 0, 1 - link_left / np.where(link > 0, link, 1), 0.0)
    # The sign is kept: on noise, cross-validated scores tend to run against the target.
    return FullTest(unit_length(residuals) @ labellings.T, share)


def _residuals(
    confounds: Sequence[Variable], rows: np.ndarray, blocks: np.ndarray
) -> tuple[np.ndarray, int]:
    """Regress confounds and blocks out of (many, people). Also count the parameters fitted."""
    amounts, cells = _amounts_and_cells(confounds, blocks)
    residuals = centred_within(rows, cells)
    if not amounts:
        return residuals, cells.max() + 1
    features = [np.column_stack([values, curves(values, values)]) for values in amounts]
    regressors = unit_length(centred_within(np.hstack(features).T, cells)).T
    betas, _, rank, _ = np.linalg.lstsq(regressors, residuals.T, rcond=1e-8)
    return residuals - (regressors @ betas).T, cells.max() + 1 + rank


def _amounts_and_cells(
    confounds: Sequence[Variable], blocks: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the continuous confounds' values, and a code for each combination of all the rest."""
    amounts = [confound.values for confound in confounds if _is_continuous(confound)]
    categories = [confound.codes for confound in confounds if not _is_continuous(confound)]
    return amounts, crossed([blocks, *categories], len(blocks))


def _is_continuous(variable: Variable) -> bool:
    return variable.is_number and len(np.unique(variable.values)) > _FEW_VALUES


def _levels(codes: np.ndarray) -> sparse.csr_array:
    """Return the (levels, people) indicators of codes that are numbered from 0."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
