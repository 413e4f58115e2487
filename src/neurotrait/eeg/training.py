"""Training one network on one split of people, and applying it."""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neurotrait.core.errors import InputError, check_range
from neurotrait.eeg.augmentation import draw_transforms
from neurotrait.eeg.clean import BANDS, RATE
from neurotrait.eeg.networks import build, logits_of
from neurotrait.eeg.windows import Windows
from neurotrait.stats.scores import balanced_accuracy

CURVES = ("train_loss", "validation_loss", "validation_balanced_accuracy")


@dataclass(frozen=True)
class Training:
    model: str
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    dropout: float
    augment: bool

    def __post_init__(self) -> None:
        check_range("--epochs", self.epochs, 1, 10_000)
        check_range("--batch-size", self.batch_size, 1, 4_096)
        check_range("--learning-rate", self.learning_rate, 1e-9, 1)
        check_range("--weight-decay", self.weight_decay, 0, 10)
        check_range("--dropout", self.dropout, 0, 0.95)


class Split(NamedTuple):
    """Arrays over cases: how often each is trained on in an epoch, then two masks."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Diverged(InputError):
    """The network's outputs are no longer numbers."""


class Network:
    def __init__(self, settings: Training, n_chans: int, device: str) -> None:
        self.settings, self.device = settings, device
        self.module: nn.Module = build(settings.model, n_chans, settings.dropout).to(device)

    def score(self, windows: Windows, cases: np.ndarray | None = None) -> np.ndarray:
        """Return the log-odds of the positive class for the cases that a mask marks."""
        with torch.no_grad():
            return self._pooled(self._log_odds, windows, cases)

    def gradients(self, windows: Windows, cases: np.ndarray) -> np.ndarray:
        """Return (cases, channels, bands): the log-odds' slope in a frequency's amplitude."""
        hertz = torch.fft.rfftfreq(windows.length, 1 / RATE, device=self.device)[:, None]
        lows = hertz.new_tensor([low for low, _ in BANDS.values()])
        bands = functional.one_hot((hertz >= lows - 1e-4).sum(1) - 1, len(lows)).float()
        # Per unit of a sinusoid's amplitude, averaged over a band's frequencies.
        bands /= bands.sum(0)

        def of_batch(x: Tensor) -> Tensor:
            # Summing over the batch, in evaluation mode, keeps each window's gradient its own.
            (gradient,) = torch.autograd.grad(self._log_odds(x.requires_grad_()).sum(), x)
            phase = torch.fft.rfft(x.detach()).sgn()
            return (torch.fft.rfft(gradient) * phase.conj()).real @ bands

        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        recurrent = any(isinstance(layer, nn.RNNBase) for layer in self.module.modules())
        with torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext():
            return self._pooled(of_batch, windows, cases)

    def _log_odds(self, x: Tensor) -> Tensor:
        return logits_of(self.module, self.settings.model, x).diff(dim=1)[:, 0]

    def _pooled(
        self, measure: Callable[[Tensor], Tensor], windows: Windows, cases: np.ndarray | None
    ) -> np.ndarray:
        self.module.eval()
        chosen = windows.select(cases)
        values = [measure(self._load(windows, batch)) for batch in self._batches(chosen)]
        return windows.pool(chosen, torch.cat(values).cpu().numpy())

    def _load(self, windows: Windows, batch: np.ndarray) -> Tensor:
        return torch.from_numpy(windows.load(batch)).to(self.device)

    def _batches(self, chosen: np.ndarray) -> list[np.ndarray]:
        """Split evenly: a last batch of a few windows would jolt the weights and the batch norm."""
        return np.array_split(chosen, math.ceil(len(chosen) / self.settings.batch_size))

    def fit(
        self, windows: Windows, labels: np.ndarray, split: Split, seed: int
    ) -> tuple[np.ndarray, int]:
        """Keep the best epoch on validation. Return epochs by `CURVES`, and that epoch."""
        module, settings = self.module, self.settings
        chosen = windows.select(split.train)
        targets = torch.from_numpy(labels[windows.cases[windows.recordings]]).long()
        weights = (len(chosen) / 2 / targets[chosen].bincount(minlength=2)).to(self.device)
        optimiser = torch.optim.AdamW(
            module.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.epochs)
        rng, truth = np.random.default_rng(seed), labels[split.validation]

        curves = np.empty((settings.epochs, len(CURVES)))
        best, best_epoch, best_state = (-math.inf, 0.0), 0, module.state_dict()
        for epoch in range(settings.epochs):
            module.train()
            transforms = draw_transforms(windows.length, rng) if settings.augment else []
            losses = []
            for batch in self._batches(rng.permutation(chosen)):
                x = self._load(windows, batch)
                with warnings.catch_warnings(
                    action="ignore"
                ):  # of filters longer than a short window
                    for transform in transforms:
                        x = transform(x)
                own = targets[batch].to(self.device)
                logits = logits_of(module, settings.model, x)
                loss = functional.cross_entropy(logits, own, weights, reduction="sum") / len(batch)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                losses.append(loss.detach())
            schedule.step()

            scores = self.score(windows, split.validation)
            if not np.isfinite(scores).all():
                raise Diverged("Training diverged. Use a smaller --learning-rate.")
            misfit = np.logaddexp(0, np.where(truth, -scores, scores))
            validation_loss = (misfit[truth].mean() + misfit[~truth].mean()) / 2
            accuracy = float(balanced_accuracy(truth, scores > 0))
            curves[epoch] = float(torch.stack(losses).mean()), validation_loss, accuracy
            # A few validation people give many ties, which their loss breaks.
            if (accuracy, -validation_loss) > best:
                best, best_epoch = (accuracy, -validation_loss), epoch + 1
                best_state = {name: value.clone() for name, value in module.state_dict().items()}
        module.load_state_dict(best_state)
        return curves, best_epoch


def train(
    windows: Windows, labels: np.ndarray, split: Split, settings: Training, seed: int, device: str
) -> tuple[Network, np.ndarray, int]:
    """Return a network trained from a fresh start, its learning curves and the epoch kept."""
    with torch.random.fork_rng([] if device == "cpu" else [torch.device(device)]):
        torch.manual_seed(seed)
        network = Network(settings, len(windows.channels), device)
        return network, *network.fit(windows, labels, split, seed)


def seconds(windows: Windows, settings: Training) -> float:
    """Estimate the cost of training once."""
    return 1 + 3e-8 * settings.epochs * len(windows.starts) * len(windows.channels) * windows.length
