"""The share of held-out predictions that equal LibSVM's, at every point of the default grid."""

import argparse
from itertools import product
from typing import NamedTuple

import common  # noqa: F401  (first, as it limits the threads)
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neurotrait.fmri.models.classifier import GridPoint, fit_predict
from neurotrait.notes import Notes
from neurotrait.stats.nuisance import Nuisance
from neurotrait.storage.folders import Cohort
from neurotrait.storage.kinds import Kind
from neurotrait.study.people.choosing import Choice, choose_sample

N_FITS = 40
N_TRAINING = 390
MOST_PEOPLE = 600


class Comparison(NamedTuple):
    """One fit by both solvers."""

    is_equal: np.ndarray
    """For each held-out person, whether the two predictions are the same."""
    bias_is_arbitrary: bool


def draw_problem(connectomes, sample, rng):
    """Draw a parcel and some people. Return their features, and the training people's labels."""
    parcel = rng.integers(len(connectomes))
    people = rng.permutation(len(sample.table))[:MOST_PEOPLE]
    features = np.delete(connectomes[parcel][sample.table.index[people]], parcel, axis=1)
    is_complete = np.isfinite(features).all(1)
    return features[is_complete].astype(float), sample.labels[people][is_complete][:N_TRAINING]


def compare(features, labels, point):
    """Train both solvers on the first people, and predict the others."""
    scaled = StandardScaler().fit(features[:N_TRAINING]).transform(features)
    kernel = rbf_kernel(scaled, scaled[:N_TRAINING], gamma=point.gamma)
    libsvm = SVC(kernel="precomputed", C=point.C, class_weight="balanced")
    libsvm.fit(kernel[:N_TRAINING], labels)
    learners = np.ones(N_TRAINING, bool)
    scores = fit_predict([features], Nuisance.none(len(features)), labels, learners, point, "cpu")
    is_equal = (scores > 0) == libsvm.predict(kernel[N_TRAINING:])
    return Comparison(is_equal, has_arbitrary_bias(libsvm, labels))


def has_arbitrary_bias(libsvm, labels):
    """Whether LibSVM's only free vectors, which set its bias, are a rounding error from a bound."""
    alpha = np.abs(libsvm.dual_coef_[0])
    upper_bound = libsvm.C * libsvm.class_weight_[labels[libsvm.support_].astype(int)]
    distance_from_bound = np.minimum(alpha, upper_bound - alpha)
    return 0 < distance_from_bound.max() < 1e-9


def share_equal(comparisons):
    """Return the share of equal predictions over several fits."""
    return np.concatenate([comparison.is_equal for comparison in comparisons]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", help="a prepared fMRI cohort of over 400 people")
    parser.add_argument("--target", required=True)
    options = parser.parse_args()
    cohort = Cohort.open(options.cohort, Kind.FMRI_COHORT)
    sample = choose_sample(cohort.people, Choice(target=options.target), Notes())
    connectomes = cohort.array("connectomes")
    n_features = len(connectomes) - 1
    rng = np.random.default_rng(0)
    for C, relative_gamma in product([1, 4, 16], [1 / 16, 1 / 4, 1]):
        comparisons = []
        for fit in range(N_FITS):
            features, labels = draw_problem(connectomes, sample, rng)
            if fit % 2:
                labels = rng.permutation(labels)
            comparisons.append(compare(features, labels, GridPoint(C, relative_gamma / n_features)))
        definite = [comparison for comparison in comparisons if not comparison.bias_is_arbitrary]
        print(
            f"C {C}, gamma {relative_gamma:g} x scale: {share_equal(comparisons):.2%}; "
            f"{share_equal(definite):.2%} without the {N_FITS - len(definite)} fits where rounding "
            "sets LibSVM's bias"
        )


if __name__ == "__main__":
    main()
