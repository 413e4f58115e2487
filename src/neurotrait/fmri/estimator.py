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
from neurotrait.stats.nuisance import Nuisance, keys_of_values
from neurotrait.stats.scaling import standardise
from neurotrait.wording import python_wording

_ACCEPTED = {"allow_nd": True, "ensure_all_finite": "allow-nan"}


class ParcelClassifier(TwoClassEstimator):
    """An RBF SVM with balanced class weights, on imputed and standardised features.

    It is the model that `fmri.study` fits to each parcel, for two classes.

    NaN counts as missing. A missing value gets a random draw with the training people's covariance,
    which follows from the person's own data. A person who lacks every feature is scored on such a
    draw, but is not trained on.

    Parameters
    ----------
    parcel : int, optional
        A parcel's label, as in a study's tables. X is then (people, parcels, parcels) connectomes,
        of which that parcel's row is used without its diagonal cell. Otherwise X is (people,
        features).
    C : float
        The SVM's cost.
    gamma : float or str
        The kernel's width, as a number or such as "scale/4", where scale is 1 / features.
    labels : array-like of shape (parcels,), optional
        The label of each row of a connectome, such as `cohort.parcels["parcel"]`. By default the
        rows are parcels 1, 2, 3 and so on, which is wrong for an atlas that skips a number.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The classes, in sorted order.
    position_ : int or None
        The parcel's row in a connectome, counted from 0, or None if no parcel was given.
    features_ : ndarray of shape (people, features)
        The training people's features, before they are imputed and standardised. People who lack
        every feature are left out.
    keys_ : ndarray of shape (people,)
        A digest of each training person's features, from which the imputation's draws follow.
    gamma_ : float
        The kernel's width, as a number.
    dual_coef_ : ndarray of shape (people,)
        Each training person's weight in a score.
    intercept_ : float
        What is added to every score.
    n_features_in_ : int
        The length of X's second axis.

    Examples
    --------
    Parcel 6 differs between the groups, and parcel 1 does not.

    >>> import neurotrait
    >>> from neurotrait.fmri import ParcelClassifier
    >>> from sklearn.model_selection import cross_val_score
    >>> cohort = neurotrait.Cohort.open("cohort")
    >>> connectomes = cohort.array("connectomes").transpose(1, 0, 2)
    >>> classes = cohort.participants["group"]
    >>> for parcel in (6, 1):
    ...     classifier = ParcelClassifier(parcel, labels=cohort.parcels["parcel"])
    ...     print(parcel, cross_val_score(classifier, connectomes, classes).mean() > 0.8)
    6 True
    1 False
    """

    def __init__(
        self,
        parcel: int | None = None,
        C: float = 1.0,
        gamma: float | str = "scale",
        labels: Any = None,
    ) -> None:
        self.parcel = parcel
        self.C = C
        self.gamma = gamma
        self.labels = labels

    def fit(self, X: Any, y: Any) -> Self:
        """Train the SVM.

        Parameters
        ----------
        X : array-like of shape (people, parcels, parcels) or (people, features)
            Connectomes if there is a `parcel`, and otherwise features.
        y : array-like of shape (people,)
            Each person's class.

        Returns
        -------
        ParcelClassifier
            This classifier, fitted.
        """
        X, y = validate_data(self, X, y, **_ACCEPTED)
        is_positive = self._labels(y)
        with python_wording({"C": self.C, "gamma": self.gamma}):
            self.position_ = self._position(X)
            features = self._features(X)
            has_values = ~np.isnan(features).all(1)
            if not has_values.any():
                raise InputError("Every feature is missing in every person of X.")
            self.features_, is_positive = features[has_values], is_positive[has_values]
            self.keys_ = keys_of_values(self.features_)
            C = _one_value("--C", self.C, None)
            self.gamma_ = _one_value("--gamma", self.gamma, 1 / self.features_.shape[1])
            scaled = _standardised(self.features_, self.keys_, len(self.features_))
            self.dual_coef_, self.intercept_ = _solve(self._kernel(scaled, scaled), is_positive, C)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each person.

        Parameters
        ----------
        X : array-like of shape (people, parcels, parcels) or (people, features)
            New people, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (people,)
            The SVM's decision values. Those above zero mean `classes_[1]`.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        features = self._features(X)
        n_training = len(self.features_)
        everyone = np.vstack([self.features_, features])
        scaled = _standardised(everyone, np.append(self.keys_, _keys(X, features)), n_training)
        kernel = self._kernel(scaled[n_training:], scaled[:n_training])
        return kernel.numpy() @ self.dual_coef_ + self.intercept_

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
        """Return (people, features): the parcel's connections to the others, or else all of X."""
        if self.position_ is not None:
            _check_connectomes(X)
            return np.delete(X[:, self.position_], self.position_, axis=1).astype(float)
        if X.ndim != 2:
            raise InputError(f"X has the shape {X.shape}. Give (people, features), or a parcel.")
        return X.astype(float)

    def _kernel(self, scaled: torch.Tensor, training: torch.Tensor) -> torch.Tensor:
        """Return the RBF kernel minus 1, as (these people, training people)."""
        return (torch.cdist(scaled, training).square() * -self.gamma_).expm1()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _standardised(features: np.ndarray, keys: np.ndarray, n_training: int) -> torch.Tensor:
    nuisance = Nuisance.none(len(features))._replace(keys=keys)
    return standardise(torch.from_numpy(np.ascontiguousarray(features)), nuisance, n_training)


def _keys(X: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Tell people apart by their features, or else by the rest of their data, or else by place."""
    keys = keys_of_values(features)
    for row in np.flatnonzero(np.isnan(features).all(1)):
        identity = np.array([row]) if np.isnan(X[row]).all() else X[row]
        keys[row] = keys_of_values(identity[None])[0]
    return keys


def _solve(kernel: torch.Tensor, is_positive: np.ndarray, C: float) -> tuple[np.ndarray, float]:
    """Fit the SVM, and return each training person's weight and the intercept.

    The solver gives only decision values, which are linear in a row of the kernel. So a row of
    zeros reads off the intercept, and each unit row that plus one weight.
    """
    n_people = len(is_positive)
    probes = torch.eye(n_people + 1, n_people, dtype=torch.float64)
    with true_float32("cpu"):
        (values,) = decision_values(kernel, probes, torch.from_numpy(is_positive)[None], C).double()
    intercept = values[n_people]
    return (values[:n_people] - intercept).numpy(), float(intercept)


def _check_connectomes(X: np.ndarray) -> None:
    if X.ndim != 3 or X.shape[1] != X.shape[2] or X.shape[1] < 2:
        raise InputError(
            f"X has the shape {X.shape}. With a parcel, give (people, parcels, parcels)."
        )


def _row_labels(given: Any, n_parcels: int) -> list[int]:
    """Return the label of each row of a connectome."""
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


def _one_value(flag: str, given: float | str, scale: float | None) -> float:
    """Read a setting as a study does, but refuse several values."""
    values = parse_grid(flag, [given], scale)
    if len(values) > 1:
        raise InputError(f"{flag} {given}: give one value. GridSearchCV can choose among several.")
    return values[0]
