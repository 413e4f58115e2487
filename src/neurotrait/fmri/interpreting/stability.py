"""Whether two maps agree: a test cohort's with the training cohort's, or volume with accuracy.

Parcels are far from independent, so a correlation must beat two nulls that keep their dependence:
the maps that permuted labels give, and surrogates that are as smooth as the accuracy map itself.
"""

from functools import partial

import numpy as np

from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import Connections, stacked
from neurotrait.stats.comparisons import correlation, rank_correlations, ranks
from neurotrait.stats.permutations import p_values
from neurotrait.storage.parts import Result


def accuracy_maps(trained: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Rank-correlate the training map with the test map; `scores` is parcels by labellings."""
    nulls = _nulls(trained, scores, weights)
    return {"accuracy_r": nulls[0][0], "accuracy_p": np.max(list(map(_p, nulls)))}


def against_differences(
    accuracy: np.ndarray,
    values: np.ndarray,
    labellings: np.ndarray,
    weights: np.ndarray,
    *,
    absolute: bool,
) -> tuple[float, float]:
    """Rank-correlate a map with the classes' difference in `values`, people by parcels.

    The p is two-sided.
    """
    known, filled = 1.0 * np.isfinite(values), np.nan_to_num(values)
    with np.errstate(invalid="ignore"):
        a, b = (own @ filled / (own @ known) for own in (labellings, ~labellings))
    differences = np.nan_to_num(a - b).T
    nulls = _nulls(accuracy, np.abs(differences) if absolute else differences, weights)
    p = np.max([2 * np.minimum(_p(r), _p(-r)) for r in nulls])
    return nulls[0][0], float(np.minimum(1, p))


def _nulls(accuracy: np.ndarray, maps: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return rank correlations, the observed one first: over the columns of `maps`, and surrogates.

    A surrogate flips the signs of the map's coefficients on the eigenvectors of `weights`, the
    parcels' mean connectivity. That is Moran spectral randomisation.
    """
    permuted = rank_correlations(accuracy, maps)
    if np.isnan(permuted[0]):
        return [permuted]
    centred = weights - weights.mean(0)
    vectors = np.linalg.eigh(centred - centred.mean(1, keepdims=True))[1]
    own = ranks(accuracy)
    signs = np.random.default_rng(0).choice([-1, 1], maps.shape)
    signs[:, 0] = 1
    surrogates = vectors @ (signs * ((own - own.mean()) @ vectors)[:, None])
    return [permuted, correlation(ranks(maps[:, 0]), surrogates)]


def difference_task(
    key: str, training: Connections, labels: np.ndarray, test: Connections, labellings: np.ndarray
) -> Task:
    n, size = len(test.people), len(test.present) ** 2 / 2
    work = partial(class_differences, training, labels, test, labellings)
    return Task(key, work, size * (2e-8 * (n + len(labels)) + 2.5e-11 * n**2))


def class_differences(
    training: Connections, labels: np.ndarray, test: Connections, labellings: np.ndarray
) -> Result:
    """Correlate, over all connections, the two cohorts' differences between class means."""
    # Each difference is a weighted sum of people, so sums over connections serve all labellings.
    n, count, total, square = len(labels), 0, 0.0, 0.0
    sums, products = np.zeros((2, len(test.people)))
    gram = np.zeros((len(test.people),) * 2)
    for block in stacked([training, test], None, test.present):
        ours, theirs = _centred(block[:n]), _centred(block[n:])
        difference = _weights(labels) @ ours
        count, total, square = (
            count + len(difference),
            total + difference.sum(),
            square + difference @ difference,
        )
        sums += theirs.sum(1)
        products += theirs @ difference
        gram += theirs @ theirs.T
    weights = _weights(labellings)
    means = weights @ sums / count
    variances = np.einsum("ij,ij->i", weights @ gram, weights) - count * means**2
    with np.errstate(invalid="ignore", divide="ignore"):
        r = (weights @ products - means * total) / np.sqrt(variances * (square - total**2 / count))
    return Result(arrays={"r_and_p": np.array([r[0], _p(r)])})


def _p(r: np.ndarray) -> float:
    if len(r) == 1 or np.isnan(r[0]):
        return np.nan
    return float(p_values(r[0] - 1e-12, np.nan_to_num(r[1:])))


def _weights(labels: np.ndarray) -> np.ndarray:
    return labels / labels.sum(-1, keepdims=True) - ~labels / (~labels).sum(-1, keepdims=True)


def _centred(values: np.ndarray) -> np.ndarray:
    """Subtract each connection's mean; a missing value counts as that mean."""
    known = np.isfinite(values)
    mean = np.sum(values, 0, float, where=known) / np.maximum(known.sum(0), 1)
    return np.where(known, values - mean, 0.0)
