"""ShallowNet with the paper's training, for scikit-learn."""

import sys
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from scipy import special
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from neurotrait.eeg.features.windows import ArrayWindows
from neurotrait.eeg.networks.architectures import CROP_SAMPLES
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Start, train
from neurotrait.eeg.options import (
    BATCH_SIZE,
    DROPOUT,
    EPOCHS,
    LEARNING_RATE,
    VALIDATION_SHARE,
    WEIGHT_DECAY,
    Training,
)
from neurotrait.errors import InputError
from neurotrait.execution.cards import current_card, probe
from neurotrait.execution.device import choose_workers
from neurotrait.stats.estimators import TwoClassEstimator
from neurotrait.stats.splits import hold_out
from neurotrait.study.design.records import Split
from neurotrait.study.targets import TwoClasses
from neurotrait.wording import python_wording


class ShallowClassifier(TwoClassEstimator):
    """ShallowNet, trained as `eeg.study` trains it, for windows of z-scored EEG at 100 Hz.

    The network spans 600 samples: it slides along longer windows, and shorter ones are repeated to
    fill it. It tells two classes apart.

    `fit` chooses the device and keeps it as `device_`, where all predictions are then made. A
    pickle can be loaded on any machine: it returns to that device if it can, or else to the CPU.

    Parameters
    ----------
    epochs : int
        Passes over the training windows.
    batch_size : int
        Most windows in one training step.
    learning_rate : float
        AdamW's rate at the start of the cosine schedule.
    weight_decay : float
        AdamW's weight decay.
    dropout : float
        The network's dropout probability.
    device : str, optional
        "cpu", "cuda", or one GPU such as "cuda:1"; by default a GPU if PyTorch can use one.
    random_state : int or numpy.random.RandomState, optional
        Decides the validation windows, the starting weights and the order of training.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The classes, in sorted order.
    network_ : object
        Its `module` is the trained `torch.nn.Module`.
    curves_ : ndarray of shape (epochs, 3)
        After each epoch: the training loss, and the validation loss and balanced accuracy.
    best_epoch_ : int
        The epoch whose weights were kept, counted from 1.
    device_ : str
        Where predictions are made.
    n_features_in_ : int
        The length of X's second axis.

    Examples
    --------
    Every other window has a 10 Hz rhythm.

    >>> import numpy as np
    >>> from neurotrait.eeg import ShallowClassifier
    >>> windows = np.random.default_rng(0).standard_normal((60, 2, 600))
    >>> classes = np.resize(["rhythm", "none"], 60)
    >>> windows[classes == "rhythm"] += 2 * np.sin(2 * np.pi * 10 * np.arange(600) / 100)
    >>> network = ShallowClassifier(epochs=8, batch_size=8, learning_rate=0.003, random_state=0)
    >>> network.fit(windows[:40], classes[:40]).score(windows[40:], classes[40:])
    1.0
    """

    def __init__(
        self,
        epochs: int = EPOCHS,
        batch_size: int = BATCH_SIZE,
        learning_rate: float = LEARNING_RATE,
        weight_decay: float = WEIGHT_DECAY,
        dropout: float = DROPOUT,
        device: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train the network, and keep the epoch that is best on 15% of the data, set aside.

        Parameters
        ----------
        X : array-like of shape (windows, channels, samples) or (windows, samples)
            The signals. With two axes, they are one channel.
        y : array-like of shape (windows,)
            Each window's class.
        groups : array-like of shape (windows,), optional
            Each window's person. Whole people are then set aside, and not single windows.

        Returns
        -------
        ShallowClassifier
            This classifier, fitted.
        """
        X, y = validate_data(self, X, y, allow_nd=True, dtype=np.float32)
        check_consistent_length(X, groups)
        labels = self._labels(y)
        target = TwoClasses("y", positive=str(self.classes_[1]), negative=str(self.classes_[0]))
        seed = int(check_random_state(self.random_state).randint(2**31))
        parameters = self.get_params()
        with python_wording(parameters):
            settings = Training.of(parameters)
            start = Start(_validation_split(labels, groups, seed), seed)
            device = _fixed_device(self.device)
            feed = _feed(X, device, settings.batch_size)
            (trained,) = train(feed, target, labels, [start], settings)
        self.device_ = device
        self.network_ = trained.network
        self.curves_ = trained.curves
        self.best_epoch_ = trained.best_epoch
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each window.

        Parameters
        ----------
        X : array-like of shape (windows, channels, samples) or (windows, samples)
            New signals, with the channels that `fit` was given.

        Returns
        -------
        ndarray of shape (windows,)
            The log-odds of `classes_[1]`.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, allow_nd=True, dtype=np.float32)
        with python_wording({}):
            # Windows go singly, as batches change the last digit.
            return self.network_.score(_feed(X, self.device_, batch_size=1))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each window's probability of each class.

        Parameters
        ----------
        X : array-like of shape (windows, channels, samples) or (windows, samples)
            New signals, with the channels that `fit` was given.

        Returns
        -------
        ndarray of shape (windows, 2)
            In the order of `classes_`. They hold for classes of equal size, as training weighs
            the two equally.
        """
        log_odds = self.decision_function(X).astype(float)
        return special.expit(np.column_stack([-log_odds, log_odds]))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("device_", "cpu") != "cpu":  # a GPU's tensors cannot be loaded without it
            state["network_"] = deepcopy(self.network_)
            state["network_"].module.to("cpu")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("device_", "cpu") == "cpu":
            return
        reason = probe(torch.device(self.device_).index)
        if reason:
            print(
                f"This ShallowClassifier was fitted on {self.device_}, which cannot be used here "
                f"({reason}), so it predicts on the CPU.",
                file=sys.stderr,
            )
            self.device_ = "cpu"
        self.network_.module.to(self.device_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # on scikit-learn's points, which are no signals
        return tags


def _validation_split(labels: np.ndarray, groups: Any, seed: int) -> Split:
    """Set some groups aside for validation, or without groups some windows. Train on the rest."""
    units = np.arange(len(labels)) if groups is None else np.asarray(groups)
    validation = hold_out(labels, units, VALIDATION_SHARE, np.random.default_rng(seed))
    return Split((~validation).astype(int), validation, test=np.zeros(len(labels), bool))


def _fixed_device(asked: str | None) -> str:
    """Choose the device, and name a GPU by its number."""
    device = choose_workers(1, None, asked).device
    if device == "cuda":  # which would mean another card after `torch.cuda.set_device`
        return f"cuda:{current_card()}"
    return device


def _feed(X: np.ndarray, device: str, batch_size: int) -> Feed:
    """Offer the windows to the network, each as a recording of its own."""
    if X.ndim == 2:
        X = X[:, None]
    if X.ndim != 3:
        raise InputError(f"X has the shape {X.shape}. Give (windows, channels, samples).")
    if X.shape[2] < CROP_SAMPLES:
        X = X.take(np.arange(CROP_SAMPLES), axis=2, mode="wrap")
    n_windows, n_channels, n_samples = X.shape
    rows = np.arange(n_windows)
    return Feed(ArrayWindows(rows, rows, n_channels, n_samples, X), device, batch_size)
