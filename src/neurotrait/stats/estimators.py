"""What scikit-learn asks of a classifier of two classes."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets


class TwoClassEstimator(ClassifierMixin, BaseEstimator, ABC):
    """The base of the classifiers that follow scikit-learn's conventions."""

    @abstractmethod
    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores, of which those above zero mean `classes_[1]`."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict a class for each row.

        Parameters
        ----------
        X : array-like
            New data, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (len(X),)
            `classes_[1]` where `decision_function` is above zero, and elsewhere `classes_[0]`.
        """
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def _labels(self, y: np.ndarray) -> np.ndarray:
        """Set `classes_`, and return whether each row is in the second class."""
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        count = len(self.classes_)
        if count != 2:
            classes = "1 class" if count == 1 else f"{count} classes"
            raise ValueError(f"Only binary classification is supported, but y has {classes}.")
        return codes == 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
