"""Small linear models, and the features that they are given."""

import numpy as np

_PENALTIES = np.logspace(-2, 6, 17)
_N_CURVES = 4

RIDGE_SETTINGS: dict[str, object] = {"estimator": "ridge", "penalties": _PENALTIES.tolist()}
"""What a manifest records of a ridge model."""
SHRINKAGE = 0.1
"""How far a matrix is moved towards the identity before its logarithm is taken."""


def curves(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return (people, 4) cosines of each value's rank among `reference`.

    A linear model of them can bend, and skew cannot disturb it. A missing value stays missing.
    """
    reference = np.sort(reference[np.isfinite(reference)])
    below = np.searchsorted(reference, values, "left")
    at_or_below = np.searchsorted(reference, values, "right")
    quantiles = (below + at_or_below) / max(2 * len(reference), 1)
    quantiles = np.where(np.isfinite(values), quantiles, np.nan)
    orders = np.arange(1, _N_CURVES + 1)
    return np.cos(np.pi * orders * quantiles[:, None]) / orders


def logistic_probabilities(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's fitted chance of the label True."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver="newton-cholesky").fit(features, labels)
    return model.predict_proba(features)[:, 1]


def ridge_classifier_scores(
    training: np.ndarray, labels: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Score `others` with a class-weighted ridge classifier. All is learned from `training`.

    Leave-one-out error picks the penalty, and a missing value counts as the mean.
    """
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.preprocessing import StandardScaler

    if labels.all():
        return np.full(len(others), 1.0)
    if not labels.any():
        return np.full(len(others), -1.0)
    with np.errstate(invalid="ignore"):  # of a column that no training person has
        scaler = StandardScaler().fit(training.astype(float))
    model = RidgeClassifierCV(_PENALTIES, class_weight="balanced")
    model.fit(np.nan_to_num(scaler.transform(training)), labels)
    return model.decision_function(np.nan_to_num(scaler.transform(others)))


def shrunk_logarithm(correlations: np.ndarray) -> np.ndarray:
    """Return the matrix logarithm after shrinking a tenth of the way to the identity."""
    import torch

    values, vectors = torch.linalg.eigh(torch.from_numpy(correlations))
    # Averaged or rounded matrices can have eigenvalues below zero.
    logs = values.clamp(min=0).mul(1 - SHRINKAGE).add(SHRINKAGE).log()
    return ((vectors * logs[..., None, :]) @ vectors.mT).numpy()
