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
    """Classifies (windows, channels, samples) of z-scored EEG at 100 Hz; 2-D input is one channel.

    The network spans 600 samples: it slides along longer windows, and shorter ones are repeated to
    fill it. The parameters are those of `eeg.study`. The trained module is `network_.module`.

    `fit` chooses the device and keeps it as `device_`, where all predictions are then made. A
    pickle can be loaded on any machine: it returns to that device if it can, or else to the CPU.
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
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.weight_decay, self.dropout = weight_decay, dropout
        self.device, self.random_state = device, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Keep the best epoch on 15% of the windows, or of their `groups`, which are people."""
        X, y = validate_data(self, X, y, allow_nd=True, dtype=np.float32)
        check_consistent_length(X, groups)
        labels = self._labels(y)
        target = TwoClasses("y", positive=str(self.classes_[1]), negative=str(self.classes_[0]))
        seed = int(check_random_state(self.random_state).randint(2**31))
        units = np.arange(len(y)) if groups is None else np.asarray(groups)
        parameters = self.get_params()
        with python_wording(parameters):
            settings = Training.of(parameters)
            validation = hold_out(labels, units, VALIDATION_SHARE, np.random.default_rng(seed))
            split = Split((~validation).astype(int), validation, np.zeros(len(y), bool))
            device = choose_workers(1, None, self.device).device
            if device == "cuda":  # which would mean another card after `torch.cuda.set_device`
                device = f"cuda:{current_card()}"
            feed = _feed(X, device, settings.batch_size)
            (trained,) = train(feed, target, labels, [Start(split, seed)], settings)
        self.device_ = device
        self.network_ = trained.network
        self.curves_ = trained.curves
        self.best_epoch_ = trained.best_epoch
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of `classes_[1]`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, allow_nd=True, dtype=np.float32)
        # Windows go singly, as batches change the last digit.
        return self.network_.score(_feed(X, self.device_, 1))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities for classes of equal size, as training weighs them equally."""
        return special.expit(self.decision_function(X)[:, None] * [-1, 1])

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
        if reason := probe(torch.device(self.device_).index):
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


def _feed(X: np.ndarray, device: str, most: int) -> Feed:
    X = X[:, None] if X.ndim == 2 else X
    if X.ndim != 3:
        raise InputError(f"X has the shape {X.shape}. Give (windows, channels, samples).")
    if X.shape[2] < CROP_SAMPLES:
        X = X.take(np.arange(CROP_SAMPLES), axis=2, mode="wrap")
    rows = np.arange(len(X))
    return Feed(ArrayWindows(rows, rows, X.shape[1], X.shape[2], X), device, most)
