"""Training one network on one split of people."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from neurotrait.core.errors import InputError
from neurotrait.eeg.shallow import ShallowNet
from neurotrait.eeg.windows import Windows
from neurotrait.stats.scores import balanced_accuracy

CROP_SAMPLES = 600
CURVES = ("train_loss", "validation_loss", "validation_balanced_accuracy")


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    dropout: float = 0.5


class Split(NamedTuple):
    """Masks over cases."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Trained(NamedTuple):
    scores: np.ndarray
    """Each test case's log-odds of the positive class."""
    curves: np.ndarray
    """Epochs by `CURVES`."""
    best_epoch: int
    state: dict[str, np.ndarray]


def train(
    windows: Windows, labels: np.ndarray, split: Split, recipe: Recipe, seed: int, device: str
) -> Trained:
    """Train, keep the epoch that does best on the validation people, and score the test people."""
    gpus = [] if device == "cpu" else [torch.device(device)]
    with torch.random.fork_rng(gpus):
        torch.manual_seed(seed)
        model = ShallowNet(windows.shape[0], 2, CROP_SAMPLES, recipe.dropout).to(device)
        curves, best_epoch = _fit(model, windows, labels, split, recipe, seed)
    state = {name: value.cpu().numpy() for name, value in model.state_dict().items()}
    return Trained(score(model, windows, split.test, recipe.batch_size), curves, best_epoch, state)


@torch.inference_mode()
def score(model: ShallowNet, windows: Windows, cases: np.ndarray, batch_size: int) -> np.ndarray:
    """Return the log-odds of the positive class for the cases that a mask marks."""
    model.eval()
    chosen = windows.select(cases)
    logits = torch.cat([_logits(model, windows, batch) for batch in _batches(chosen, batch_size)])
    return windows.pool(chosen, (logits[:, 1] - logits[:, 0]).cpu().numpy())


def _batches(windows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split evenly: a last batch of a few windows would jolt the weights and the batch norm."""
    return np.array_split(windows, math.ceil(len(windows) / size))


def _logits(model: ShallowNet, windows: Windows, batch: np.ndarray) -> torch.Tensor:
    device = next(model.parameters()).device
    return model.cropped(torch.from_numpy(windows.load(batch)).to(device))


def _fit(
    model: ShallowNet, windows: Windows, labels: np.ndarray, split: Split, recipe: Recipe, seed: int
) -> tuple[np.ndarray, int]:
    device = next(model.parameters()).device
    chosen = windows.select(split.train)
    targets = torch.from_numpy(labels[windows.cases[windows.recordings]]).long()
    weights = (len(chosen) / 2 / targets[chosen].bincount(minlength=2)).to(device)
    optimiser = torch.optim.AdamW(
        model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
    rng = np.random.default_rng(seed)
    truth = labels[split.validation]

    curves = np.empty((recipe.epochs, len(CURVES)))
    best, best_epoch, best_state = (-math.inf, 0.0), 0, model.state_dict()
    for epoch in range(recipe.epochs):
        model.train()
        losses = []
        for batch in _batches(rng.permutation(chosen), recipe.batch_size):
            logits = _logits(model, windows, batch)
            loss = functional.cross_entropy(logits, targets[batch].to(device), weights)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
        schedule.step()

        scores = score(model, windows, split.validation, recipe.batch_size)
        if not np.isfinite(scores).all():
            raise InputError("Training diverged. Use a smaller --learning-rate.")
        misfit = np.logaddexp(0, np.where(truth, -scores, scores))
        validation_loss = (misfit[truth].mean() + misfit[~truth].mean()) / 2
        accuracy = float(balanced_accuracy(truth, scores > 0))
        curves[epoch] = float(torch.stack(losses).mean()), validation_loss, accuracy
        # A few validation people give many ties, which their loss breaks.
        if (accuracy, -validation_loss) > best:
            best, best_epoch = (accuracy, -validation_loss), epoch + 1
            best_state = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(best_state)
    return curves, best_epoch
