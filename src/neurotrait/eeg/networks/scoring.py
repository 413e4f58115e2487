"""Feeding windows to a device, and applying a network to them."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from neurotrait.eeg.features.windows import Windows, bands_of
from neurotrait.eeg.networks.architectures import BRAINDECODE, build, logits_of
from neurotrait.errors import InputError
from neurotrait.execution.cards import CROWDED
from neurotrait.execution.precision import true_float32, without_cudnn

T = TypeVar("T")


class Feed:
    """Windows on their way to a device. They stay on a GPU that has room, and else stream."""

    def __init__(self, windows: Windows, device: str, most: int) -> None:
        self.windows, self.device = windows, device
        self.most = most
        """How many windows the device can work on at once, as far as is known."""
        self._kept: Tensor | None = None
        shape = windows.shape
        if 4 * math.prod(shape) < room(device):
            kept = torch.empty(shape, device=device)
            for batch in batches(windows.select(), 256):
                kept[batch] = self.load(batch)
            self._kept = kept

    def load(self, batch: np.ndarray) -> Tensor:
        if self._kept is not None:
            return self._kept[self.send(batch)]
        return self.send(self.windows.load(batch))

    def send(self, values: np.ndarray) -> Tensor:
        """Copy without waiting, so that the next batch is read while a GPU works on this one."""
        tensor = torch.from_numpy(values)
        if self.device == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def shrinking(self, work: Callable[[], T]) -> T:
        """Repeat `work`, with half as many windows at once, until the device has memory for it."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if CROWDED.get():
                    raise
                if self.most == 1:
                    raise InputError(
                        f"--device {self.device} has too little free memory. Use --device cpu."
                    ) from None
                self.most //= 2


def room(device: str) -> int:
    """Return how many bytes of windows may stay on the device."""
    return 0 if device == "cpu" else torch.cuda.mem_get_info(device)[0] // 2


def batches(chosen: np.ndarray, most: int) -> list[np.ndarray]:
    """Split evenly: a last batch of a few windows would jolt the weights and the batch norm."""
    return np.array_split(chosen, math.ceil(len(chosen) / most))


class Network:
    def __init__(self, name: str, n_chans: int, dropout: float, device: str) -> None:
        self.name = name
        self.module: nn.Module = build(name, n_chans, dropout).to(device)
        if name in BRAINDECODE:  # the same numbers, a fifth sooner
            self.module.to(memory_format=torch.channels_last)

    def score(self, feed: Feed, cases: np.ndarray | None = None) -> np.ndarray:
        """Return the log-odds of the positive class for the cases that a mask marks."""
        with torch.no_grad():
            return self._pooled(self._log_odds, feed, cases)

    def gradients(self, feed: Feed, cases: np.ndarray) -> np.ndarray:
        """Return (cases, channels, bands): the log-odds' slope in a frequency's amplitude."""
        # Per unit of a sinusoid's amplitude, averaged over a band's frequencies.
        bands = feed.send(bands_of(feed.windows.length, feed.windows.bands)).float()
        bands /= bands.sum(0)

        def of_batch(x: Tensor) -> Tensor:
            # Summing over the batch, in evaluation mode, keeps each window's gradient its own.
            (gradient,) = torch.autograd.grad(self._log_odds(x.requires_grad_()).sum(), x)
            phase = torch.fft.rfft(x.detach()).sgn()
            return (torch.fft.rfft(gradient) * phase.conj()).real @ bands

        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        recurrent = any(isinstance(layer, nn.RNNBase) for layer in self.module.modules())
        with without_cudnn() if recurrent else nullcontext():
            return self._pooled(of_batch, feed, cases)

    def _log_odds(self, x: Tensor) -> Tensor:
        return logits_of([self.module], self.name, x[None])[0].diff(dim=1)[:, 0]

    def _pooled(
        self, measure: Callable[[Tensor], Tensor], feed: Feed, cases: np.ndarray | None
    ) -> np.ndarray:
        self.module.eval()
        chosen = feed.windows.select(cases)

        def every() -> Sequence[Tensor]:
            # A CPU is fastest on batches that stay in its cache. No value depends on the others.
            most = min(feed.most, 8) if feed.device == "cpu" else feed.most
            return [measure(feed.load(batch)) for batch in batches(chosen, most)]

        with true_float32(feed.device):
            values = torch.cat(list(feed.shrinking(every)))
        return feed.windows.pool(chosen, values.cpu().numpy())
