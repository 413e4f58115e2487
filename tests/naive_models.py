"""The fMRI features and models once more, as plain loops over SciPy and scikit-learn.

`train` is always a mask of the people to learn from, and everyone is scored.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neurotrait.stats.nuisance import FEWEST_IN_BATCH


def connectomes(*cohorts, n_parcels=None):
    """Return the cohorts' (people, parcels, parcels) Fisher z, among the first `n_parcels`."""
    kept = slice(n_parcels)
    arrays = [np.array(cohort.array("connectomes"), float).swapaxes(0, 1) for cohort in cohorts]
    return np.vstack([z[:, kept, kept] for z in arrays])


def parcel_row(z, label):
    """Return one parcel's connections with the others. Labels count from 1."""
    return np.delete(z[:, label - 1], label - 1, axis=1)


def upper_triangles(matrices):
    """Return each of (people, parcels, parcels) matrices' values above the diagonal."""
    rows, columns = np.triu_indices(matrices.shape[1], 1)
    return matrices[:, rows, columns]


def logarithms(z):
    """Return the features of the model `tangent`."""
    correlations = np.nan_to_num(np.tanh(z), nan=1)
    shrunk = 0.9 * correlations + 0.1 * np.eye(z.shape[1])
    return upper_triangles(np.array([linalg.logm(matrix) for matrix in shrunk]))


def z_scores(features, reference):
    """Standardise everyone by the people whom `reference` marks."""
    return (features - features[reference].mean(0)) / features[reference].std(0)


def levelled(features, train, sites, covariates=None):
    """Standardise each site by its training people, with ten more of the usual variance.

    A site with too few of them is standardised by all. Covariates are centred in the same way.
    """
    known = [site for site in np.unique(sites) if train[sites == site].sum() >= FEWEST_IN_BATCH]
    if not known:
        return features, covariates
    samples = [features[train & (sites == site)] for site in known]
    freedom = [len(sample) - 1 for sample in samples]
    usual = np.average([sample.var(0, ddof=1) for sample in samples], axis=0, weights=freedom)
    new_features, new_covariates = [], []
    for row, site in enumerate(sites):
        reference = train & (sites == site) if site in known else train
        own, n = features[reference], reference.sum()
        variance = ((n - 1) * own.var(0, ddof=1) + 10 * usual) / (n - 1 + 10)
        new_features.append((features[row] - own.mean(0)) / np.sqrt(variance))
        if covariates is not None:
            new_covariates.append(covariates[row] - covariates[reference].mean(0))
    return np.array(new_features), None if covariates is None else np.array(new_covariates)


def standardised(features, train, covariates=None, sites=None):
    """Standardise each site, regress the covariates out, and standardise what is left.

    A site without training people is standardised by itself.
    """
    features = np.array(features, float)
    if covariates is not None:
        covariates = np.array(covariates, float)
    if sites is not None:
        for site in np.unique(sites):
            at_site = sites == site
            reference = at_site & train if train[at_site].any() else at_site
            features[at_site] = z_scores(features, reference)[at_site]
            if covariates is not None:
                covariates[at_site] -= covariates[reference].mean(0)
    if covariates is not None:
        regressors = np.column_stack([np.ones(len(features)), covariates])
        features -= regressors @ np.linalg.lstsq(regressors[train], features[train])[0]
    return z_scores(features, train)


def libsvm(kernel, test_kernel, labels, C, tol=1e-3):
    """Fit an SVM with balanced class weights, and return the test people's decision values."""
    model = SVC(kernel="precomputed", C=C, class_weight="balanced", tol=tol).fit(kernel, labels)
    coefficients = np.zeros(len(labels))
    coefficients[model.support_] = model.dual_coef_[0]
    bounds = C * model.class_weight_[labels.astype(int)]
    is_free = np.minimum(abs(coefficients), bounds - abs(coefficients)) > 1e-9 * C
    if is_free.any():
        return model.decision_function(test_kernel)
    # With no free vector LibSVM means to take the midpoint, but with unequal class weights it can
    # leave a coefficient 1e-16 short of its bound and take an end instead. Apply its rule.
    residuals = 2 * labels - 1 - kernel @ coefficients
    is_below_bias = labels == (coefficients == 0)
    bias = (residuals[is_below_bias].max() + residuals[~is_below_bias].min()) / 2
    return test_kernel @ coefficients + bias


@dataclass(frozen=True)
class NaiveSvm:
    """An SVM of (people, features). A `point` is a C and a gamma, which is None if it is linear."""

    features: np.ndarray
    labels: np.ndarray
    covariates: np.ndarray | None = None
    sites: np.ndarray | None = None
    """Those that are harmonised."""
    uneven_sites: np.ndarray | None = None
    """Those that are levelled."""

    def scores(self, train, point):
        """Fit once, and return everyone's decision value."""
        C, gamma = point
        features, covariates = self.features, self.covariates
        if self.uneven_sites is not None:
            features, covariates = levelled(features, train, self.uneven_sites, covariates)
        values = standardised(features, train, covariates, self.sites)
        if gamma is None:
            kernel = values @ values[train].T / values.shape[1]
        else:
            kernel = np.exp(-gamma * cdist(values, values[train], "sqeuclidean"))
        return libsvm(kernel[train], kernel, self.labels[train], C, tol=1e-6)

    def held_out_scores(self, train, folds, point):
        """Cross-validate among the people of `train`, and return their scores alone."""
        scores = np.full(len(train), np.nan)
        for fold in np.unique(folds[train]):
            in_fold = folds == fold
            scores[in_fold] = self.scores(train & ~in_fold, point)[in_fold]
        return scores[train]

    def best_point(self, train, folds, grid):
        """Return the first point of the grid that cross-validates best."""
        accuracies = []
        for point in grid:
            predicted = self.held_out_scores(train, folds, point) > 0
            accuracies.append(round(balanced_accuracy_score(self.labels[train], predicted), 9))
        return grid[np.argmax(accuracies)]


def stacked(training_scores, labels, other_scores):
    """Learn the parcels' weights from (parcels, people) scores, and weigh other people's."""
    ridge = RidgeClassifierCV(np.logspace(-2, 6, 17), class_weight="balanced")
    model = make_pipeline(StandardScaler(), ridge).fit(np.transpose(training_scores), labels)
    return model.decision_function(np.transpose(other_scores))


def mean_over_sites(measure, truth, outputs, sites):
    """Score each site that has both classes, and weigh it by the precision of its score."""
    values, weights = [], []
    for site in np.unique(sites):
        labels = truth[sites == site]
        if labels.any() and not labels.all():
            values.append(measure(labels, outputs[sites == site]))
            weights.append(1 / (1 / labels.sum() + 1 / (~labels).sum()))
    return np.average(values, weights=weights)
