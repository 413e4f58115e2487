"""The classifier of one parcel, for scikit-learn."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted, validate_data

from neurotrait.errors import InputError, listing, shorten
from neurotrait.execution.precision import true_float32
from neurotrait.fmri.models.svm import decision_values
from neurotrait.fmri.options import parse_grid
from neurotrait.stats.estimators import TwoClassEstimator
from neurotrait.stats.nuisance import Nuisance
from neurotrait.stats.scaling import standardise

_ACCEPTED = {"allow_nd": True, "ensure_all_finite": "allow-nan"}


class ParcelClassifier(TwoClassEstimator):
    """An RBF SVM with balanced class weights, on imputed and standardised features.

    Parameters
    ----------
    parcel
        A parcel's label, as in `--parcels` and a study's tables. X is then (people, parcels,
        parcels) connectomes, of which that parcel's row is used without its diagonal cell.
        Otherwise X is (people, features). NaN is missing.
    C
        The SVM's cost.
    gamma
        The kernel's width, as a number or such as scale/4, where scale is 1 / features.
    labels
        The label of each row of a connectome, such as `cohort.parcels["parcel"]`. By default the
        rows are parcels 1, 2, 3 and so on, which is wrong for an atlas that skips a number.

    Attributes
    ----------
    position_
        The parcel's row in a connectome, counted from 0, or None if no parcel was given.
    """

    def __init__(
        self,
        parcel: int | None = None,
        C: float = 1.0,
        gamma: float | str = "scale",
        labels: Any = None,
    ) -> None:
        self.parcel, self.C, self.gamma, self.labels = parcel, C, gamma, labels

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, **_ACCEPTED)
        classes = torch.from_numpy(self._labels(y))[None]
        self.position_ = self._position(X)
        self.features_ = self._features(X)
        C = _one_value("C", self.C, None)
        self.gamma_ = _one_value("gamma", self.gamma, 1 / self.features_.shape[1])
        # A decision value is linear in the kernel's row, so unit rows read its weights off.
        probes = torch.eye(len(y) + 1, len(y), dtype=torch.float64)
        with true_float32("cpu"):
            values = decision_values(self._kernel(self.features_), probes, classes, C)[0].double()
        self.dual_coef_, self.intercept_ = (values[:-1] - values[-1]).numpy(), float(values[-1])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        features = self._features(validate_data(self, X, reset=False, **_ACCEPTED))
        return self._kernel(features).numpy() @ self.dual_coef_ + self.intercept_

    def _position(self, X: np.ndarray) -> int | None:
        """Find the row of the connectomes that has the label `parcel`."""
        parcel = self.parcel
        if parcel is None:
            return None
        if isinstance(parcel, bool) or not isinstance(parcel, Integral):
            raise InputError(f"parcel must be a whole number, but is {shorten(repr(parcel))}.")
        _check_connectomes(X)
        labels = _row_labels(self.labels, X.shape[1])
        if parcel in labels:
            return labels.index(int(parcel))
        if parcel == 0:
            raise InputError(
                "parcel=0: parcel is a label, as on the command line, and no longer a position "
                "from 0. Add 1 to every parcel written for version 0.2, or give the label with "
                'labels=cohort.parcels["parcel"].'
            )
        if self.labels is None:
            raise InputError(
                f"parcel={parcel}: X has parcels 1 to {len(labels)}. If its atlas numbers them "
                'otherwise, give labels=cohort.parcels["parcel"].'
            )
        raise InputError(f"parcel={parcel} is not among the labels ({listing(labels)}).")

    def _features(self, X: np.ndarray) -> np.ndarray:
        if self.position_ is not None:
            _check_connectomes(X)
            return np.delete(X[:, self.position_], self.position_, axis=1).astype(float)
        if X.ndim != 2:
            raise InputError(f"X has the shape {X.shape}. Give (people, features), or a parcel.")
        return X.astype(float)

    def _kernel(self, features: np.ndarray) -> torch.Tensor:
        n, both = len(self.features_), torch.from_numpy(np.vstack([self.features_, features]))
        scaled = standardise(both, Nuisance.none(len(both)), n)
        return (torch.cdist(scaled[n:], scaled[:n]).square() * -self.gamma_).expm1()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _check_connectomes(X: np.ndarray) -> None:
    if X.ndim != 3 or X.shape[1] != X.shape[2] or X.shape[1] < 2:
        raise InputError(
            f"X has the shape {X.shape}. With a parcel, give (people, parcels, parcels)."
        )


def _row_labels(given: Any, n_parcels: int) -> list[int]:
    if given is None:
        return list(range(1, n_parcels + 1))
    labels = np.asarray(given)
    one_for_each_row = labels.shape == (n_parcels,) and labels.dtype.kind in "iu"
    if not one_for_each_row or len(np.unique(labels)) < n_parcels:
        raise InputError(
            f"labels must be {n_parcels} different whole numbers, one for each parcel of X, "
            'such as cohort.parcels["parcel"].'
        )
    return labels.tolist()


def _one_value(name: str, given: float | str, scale: float | None) -> float:
    values = parse_grid(name, [given], scale)
    if len(values) > 1:
        raise InputError(f"{name} {given}: give one value. GridSearchCV can choose among several.")
    return values[0]
