"""Whether two maps agree: a test cohort's with the training cohort's, or volume with accuracy.

Parcels are far from independent, so a correlation must beat two nulls that keep their dependence:
the maps that permuted labels give, and surrogates that are as smooth as the accuracy map itself.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from neurotrait.execution.tasks import Task
from neurotrait.fmri.features.connections import AllConnections, Connections
from neurotrait.stats.comparisons import correlation, rank_correlations, ranks
from neurotrait.stats.permutations import p_values
from neurotrait.storage.parts import Result
from neurotrait.study.models import Job, Store
from neurotrait.study.targets import Target

# The surrogates are the same whatever the study's seed.
_SURROGATE_SEED = 0


class Agreement(NamedTuple):
    """A correlation between two maps, and its p."""

    r: float
    p: float


def compare_accuracy_maps(
    trained: np.ndarray, tested: np.ndarray, connectivity: np.ndarray
) -> Agreement:
    """Rank-correlate the training map with a test cohort's, (parcels, labellings). One-sided."""
    nulls = _correlations_under_nulls(trained, tested, connectivity)
    return Agreement(nulls[0][0], np.max([_one_sided_p(null) for null in nulls]))


def compare_with_differences(
    accuracies: np.ndarray, differences: np.ndarray, connectivity: np.ndarray
) -> Agreement:
    """Rank-correlate a map with class differences, (parcels, labellings). Two-sided."""
    nulls = _correlations_under_nulls(accuracies, differences, connectivity)
    p = np.max([2 * np.minimum(_one_sided_p(null), _one_sided_p(-null)) for null in nulls])
    return Agreement(nulls[0][0], float(np.minimum(1, p)))


def _correlations_under_nulls(
    accuracies: np.ndarray, maps: np.ndarray, connectivity: np.ndarray
) -> list[np.ndarray]:
    """Return rank correlations, the observed one first: over the columns of `maps`, and surrogates.

    A surrogate flips the signs of the accuracy map's coefficients on the eigenvectors of the
    parcels' mean `connectivity`. That is Moran spectral randomisation.
    """
    permuted = rank_correlations(accuracies, maps)
    if np.isnan(permuted[0]):
        return [permuted]
    centred = connectivity - connectivity.mean(0)
    eigenvectors = np.linalg.eigh(centred - centred.mean(1, keepdims=True))[1]
    accuracy_ranks = ranks(accuracies)
    coefficients = (accuracy_ranks - accuracy_ranks.mean()) @ eigenvectors
    signs = np.random.default_rng(_SURROGATE_SEED).choice([-1, 1], maps.shape)
    signs[:, 0] = 1
    surrogates = eigenvectors @ (signs * coefficients[:, None])
    return [permuted, correlation(ranks(maps[:, 0]), surrogates)]


def difference_task(job: Job, cohort: str, labellings: np.ndarray) -> Task:
    """Plan `compare_class_differences` for a test cohort, whose labels are permuted as given."""
    training, test, design = job.training.data, job.tests[cohort].data, job.design
    work = partial(
        compare_class_differences,
        design.target,
        training,
        design.labels,
        test,
        labellings,
        job.store,
    )
    n_training, n_test = len(training.people), len(test.people)
    seconds = len(test.present) ** 2 / 2 * (2e-8 * (n_test + n_training) + 2.5e-11 * n_test**2)
    return Task(job.key("differences", cohort), work, seconds)


def stored_difference(job: Job, cohort: str) -> Agreement:
    """Return the result of a finished `difference_task`."""
    return Agreement(*job.store.array(job.key("differences", cohort), "r_and_p"))


def compare_class_differences(
    target: Target,
    training: Connections,
    labels: np.ndarray,
    test: Connections,
    labellings: np.ndarray,
    store: Store,
) -> Result:
    """Correlate, over all connections, the two cohorts' differences between class means.

    A difference is a weighted sum of people. So sums over the connections, kept for each test
    person, give the correlation under every labelling after one pass through the data.
    """
    n_training, n_test = len(labels), len(test.people)
    training_weights = target.effect_weights(labels)
    n_connections = 0
    # Over connections: the sum of the training difference, and that of its square.
    training_sum = training_squares = 0.0
    # For each test person: their sum, its product with the training difference, and with others.
    test_sums = np.zeros(n_test)
    cross_products = np.zeros(n_test)
    gram = np.zeros((n_test, n_test))
    for block in AllConnections().blocks([training, test], store):
        difference = training_weights @ _centred(block[:n_training])
        test_values = _centred(block[n_training:])
        n_connections += len(difference)
        training_sum += difference.sum()
        training_squares += difference @ difference
        test_sums += test_values.sum(1)
        cross_products += test_values @ difference
        gram += test_values @ test_values.T

    weights = target.effect_weights(labellings)
    test_means = weights @ test_sums / n_connections
    covariation = weights @ cross_products - test_means * training_sum
    test_variation = np.einsum("ij,ij->i", weights @ gram, weights) - n_connections * test_means**2
    training_variation = training_squares - training_sum**2 / n_connections
    with np.errstate(invalid="ignore", divide="ignore"):
        r = covariation / np.sqrt(test_variation * training_variation)
    return Result(arrays={"r_and_p": np.array([r[0], _one_sided_p(r)])})


def _one_sided_p(r: np.ndarray) -> float:
    """Test the first correlation against the others."""
    if len(r) == 1 or np.isnan(r[0]):
        return np.nan
    return float(p_values(r[0] - 1e-12, np.nan_to_num(r[1:])))


def _centred(values: np.ndarray) -> np.ndarray:
    """Subtract each connection's mean. A missing value adds nothing to a class difference."""
    known = np.isfinite(values)
    mean = np.sum(values, 0, float, where=known) / np.maximum(known.sum(0), 1)
    return np.where(known, values - mean, 0.0)
