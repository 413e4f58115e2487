"""Feeding windows to a device, and applying a network to them."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neurotrait.eeg.features.windows import Windows, bands_of, batches
from neurotrait.eeg.networks.architectures import architecture_of, build, outputs_of
from neurotrait.eeg.preparing.clean import BANDS
from neurotrait.errors import InputError
from neurotrait.execution.cards import CROWDED
from neurotrait.execution.precision import true_float32, without_cudnn
from neurotrait.study.targets import Target

_Result = TypeVar("_Result")

_WINDOWS_IN_UPLOAD = 256
# A CPU is fastest on batches that stay in its cache. No score depends on the rest of its batch.
_WINDOWS_IN_CPU_CACHE = 8


class Feed:
    """Windows on their way to a device. They stay on a GPU that has room, and else stream."""

    def __init__(self, windows: Windows, device: str, most: int) -> None:
        self.windows = windows
        self.device = device
        self.most = most
        """How many windows the device can work on at once, as far as is known."""
        self._kept: Tensor | None = None
        if torch.float32.itemsize * math.prod(windows.shape) < room(device):
            kept = torch.empty(windows.shape, device=device)
            for batch in batches(windows.select(), _WINDOWS_IN_UPLOAD):
                kept[batch] = self.load(batch)
            self._kept = kept

    def load(self, batch: np.ndarray) -> Tensor:
        """Return some windows on the device: (windows, channels, samples)."""
        if self._kept is not None:
            return self._kept[self.send(batch)]
        return self.send(self.windows.load(batch))

    def send(self, values: np.ndarray) -> Tensor:
        """Copy without waiting, so that the next batch is read while a GPU works on this one."""
        tensor = torch.from_numpy(values)
        if self.device == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def shrinking(self, work: Callable[[], _Result]) -> _Result:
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
    if device == "cpu":
        return 0
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes // 2


class Network:
    """A torch module on a device, and how its outputs become people's scores."""

    def __init__(
        self, name: str, target: Target, n_channels: int, dropout: float, device: str
    ) -> None:
        self.name = name
        self.target = target
        self.module: nn.Module = build(name, n_channels, target.n_outputs, dropout).to(device)
        if architecture_of(name).is_braindecodes:  # the same numbers, a fifth sooner
            self.module.to(memory_format=torch.channels_last)

    def score(self, feed: Feed, cases: np.ndarray | None = None) -> np.ndarray:
        """Return the score of each case that a mask marks, or of all."""
        with torch.no_grad():
            return self._by_case(self._window_scores, feed, cases)

    def scores_without_bands(self, feed: Feed, cases: np.ndarray) -> np.ndarray:
        """Return (cases, bands): the score without each band in turn, each channel's size kept."""
        length = feed.windows.length
        # The whole band goes, with what the slopes of the cohort's filter left of it.
        whole_bands = {name: BANDS[name] for name in feed.windows.bands}
        kept_by_band = feed.send(~bands_of(length, whole_bands)).T

        def of_batch(windows: Tensor) -> Tensor:
            spectra = torch.fft.rfft(windows)
            sizes = windows.norm(dim=2, keepdim=True)
            scores = []
            for is_kept in kept_by_band:
                rest = torch.fft.irfft(spectra * is_kept, length)
                # Channels were z-scored, so the size of the rest would betray the band's power.
                scores.append(self._window_scores(sizes * functional.normalize(rest, dim=2)))
            return torch.stack(scores, dim=1)

        with torch.no_grad():
            return self._by_case(of_batch, feed, cases)

    def gradients(
        self, feed: Feed, cases: np.ndarray, in_band: np.ndarray | None = None
    ) -> np.ndarray:
        """Return (cases, channels, bands): the score's slope in a frequency's amplitude.

        `in_band` is a mask of (frequencies of a window's DFT, bands). By default it marks the
        windows' own bands.
        """
        if in_band is None:
            in_band = bands_of(feed.windows.length, feed.windows.bands)
        # Per unit of a sinusoid's amplitude, averaged over a band's frequencies.
        bands = feed.send(in_band).float()
        bands /= bands.sum(0)

        def of_batch(windows: Tensor) -> Tensor:
            # Summing over the batch, in evaluation mode, keeps each window's gradient its own.
            total = self._window_scores(windows.requires_grad_()).sum()
            (gradient,) = torch.autograd.grad(total, windows)
            phase = torch.fft.rfft(windows.detach()).sgn()
            return (torch.fft.rfft(gradient) * phase.conj()).real @ bands

        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        is_recurrent = any(isinstance(layer, nn.RNNBase) for layer in self.module.modules())
        with without_cudnn() if is_recurrent else nullcontext():
            return self._by_case(of_batch, feed, cases)

    def _window_scores(self, windows: Tensor) -> Tensor:
        (outputs,) = outputs_of([self.module], self.name, self.target.n_outputs, windows[None])
        return self.target.network_scores(outputs)

    def _by_case(
        self, measure: Callable[[Tensor], Tensor], feed: Feed, cases: np.ndarray | None
    ) -> np.ndarray:
        """Measure every window of some cases, and average by case."""
        self.module.eval()
        chosen = feed.windows.select(cases)

        def measure_all() -> list[Tensor]:
            most = min(feed.most, _WINDOWS_IN_CPU_CACHE) if feed.device == "cpu" else feed.most
            return [measure(feed.load(batch)) for batch in batches(chosen, most)]

        with true_float32(feed.device):
            values = torch.cat(feed.shrinking(measure_all))
        return feed.windows.average_by_case(chosen, values.cpu().numpy())
