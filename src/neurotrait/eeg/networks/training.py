"""Training networks, each on its own split of people, from wherever they last stopped."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional

from neurotrait.eeg.features.windows import Windows
from neurotrait.eeg.networks.architectures import logits_of
from neurotrait.eeg.networks.augmentation import draw_transforms
from neurotrait.eeg.networks.scoring import Feed, Network, batches
from neurotrait.errors import InputError, check_range, shorten
from neurotrait.execution.precision import true_float32
from neurotrait.execution.tasks import stop_if_abandoned
from neurotrait.stats.scores import balanced_accuracy
from neurotrait.storage.files import atomic

CURVES = ("train_loss", "validation_loss", "validation_balanced_accuracy")
# One core's training time for each sample of each channel. A user's network counts as the slowest.
_SECONDS = {"shallow": 4.5e-8, "eegnet": 3e-7, "deep4": 4e-7, "tcn": 5e-7}


@dataclass(frozen=True)
class Training:
    model: str
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    dropout: float
    augment: bool
    precision: str = "float32"

    def __post_init__(self) -> None:
        _check_number("--epochs", self.epochs, 1, 10_000, whole=True)
        _check_number("--batch-size", self.batch_size, 1, 4_096, whole=True)
        _check_number("--learning-rate", self.learning_rate, 1e-9, 1)
        _check_number("--weight-decay", self.weight_decay, 0, 10)
        _check_number("--dropout", self.dropout, 0, 0.95)
        if self.precision not in ("float32", "bfloat16"):
            raise InputError(f"--precision {self.precision}: give float32 or bfloat16.")


def _check_number(option: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """Check a setting's type too, as Python callers can pass anything."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{option} must be a number, but is {shorten(repr(value))}.")
    if whole and value % 1:
        raise InputError(f"{option} must be a whole number, but is {value}.")
    check_range(option, cast(float, value), low, high)


class Split(NamedTuple):
    """Arrays over cases: how often each is trained on in an epoch, then two masks."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Trained(NamedTuple):
    network: Network
    curves: np.ndarray
    """Epochs by `CURVES`."""
    best_epoch: int


class Diverged(InputError):
    """The network's outputs are no longer numbers."""


def train(
    feed: Feed,
    labels: np.ndarray,
    starts: Sequence[tuple[Split, int]],
    settings: Training,
    checkpoint: Path | None = None,
) -> list[Trained]:
    """Train a network for each split and seed, in step, and keep each one's best epoch."""
    cards = [] if feed.device == "cpu" else [torch.device(feed.device)]
    with torch.random.fork_rng(cards), true_float32(feed.device):
        group = _Group(feed, labels, starts, settings)
        state = group.state()
        if checkpoint:
            with suppress(FileNotFoundError, SafetensorError):
                state = load(checkpoint.read_bytes())

        def next_epoch() -> dict[str, Tensor]:
            group.restore(state)  # also after an epoch that ran out of memory
            group.run_epoch(len(state["curves"]))
            return group.state()

        while len(state["curves"]) < settings.epochs:
            state = feed.shrinking(next_epoch)
            if checkpoint:
                with atomic(checkpoint) as draft:
                    draft.write_bytes(save(state))
        group.restore(state)
    return group.finish()


def seconds(windows: Windows, split: Split, settings: Training) -> float:
    """Estimate the cost of training once."""
    counts = np.bincount(windows.cases[windows.recordings])
    passes = settings.epochs * (split.train + 0.35 * split.validation) + 1.5 * split.test
    each = _SECONDS.get(settings.model, max(_SECONDS.values())) + 6e-8 * settings.augment
    return 0.5 + each * (counts @ passes) * windows.n_channels * windows.length


class _Group:
    """Networks that share an optimiser but no parameter, so that each learns as it would alone."""

    def __init__(
        self,
        feed: Feed,
        labels: np.ndarray,
        starts: Sequence[tuple[Split, int]],
        settings: Training,
    ) -> None:
        self.feed, self.labels, self.starts, self.settings = feed, labels, starts, settings
        windows, self.networks = feed.windows, []
        for _, seed in starts:
            _seed_torch(seed, feed.device)
            size = windows.n_channels
            self.networks.append(Network(settings.model, size, settings.dropout, feed.device))
        self.modules = nn.ModuleList(own.module for own in self.networks)
        self.optimiser = torch.optim.AdamW(
            self.modules.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        self.targets = labels[windows.cases[windows.recordings]].astype(np.int64)
        self.chosen = [windows.select(split.train) for split, _ in starts]
        # Each class carries half of the loss.
        shares = [np.bincount(self.targets[own]) / len(own) for own in self.chosen]
        self.weights = 0.5 / np.array(shares, np.float32)
        self.curves = np.empty((0, len(starts), len(CURVES)))
        self.best = _copy(self.modules.state_dict())

    def run_epoch(self, epoch: int) -> None:
        settings, feed = self.settings, self.feed
        rate = settings.learning_rate * (1 + math.cos(math.pi * epoch / settings.epochs)) / 2
        self.optimiser.param_groups[0]["lr"] = rate
        # Seeding each epoch lets a resumed run draw what an unbroken one would have.
        rngs = [np.random.default_rng([seed, epoch]) for _, seed in self.starts]
        _seed_torch(sum(int(rng.integers(2**32)) for rng in rngs), feed.device)
        transforms = [
            draw_transforms(feed.windows.length, rng) if settings.augment else [] for rng in rngs
        ]
        plans = [
            batches(rng.permutation(own), settings.batch_size)
            for rng, own in zip(rngs, self.chosen, strict=True)
        ]
        losses = torch.zeros(len(plans), device=feed.device)
        self.modules.train()
        for step in range(max(map(len, plans))):
            stop_if_abandoned()
            self.optimiser.zero_grad()
            own = {index: plan[step] for index, plan in enumerate(plans) if step < len(plan)}
            for members, rows, size in _passes(own, feed.most):
                loss = self._losses(members, rows, transforms) / size
                loss.sum().backward()
                losses.index_add_(0, feed.send(np.array(members)), loss.detach())
            self.optimiser.step()
        points = [
            (loss / len(plan), *self._validate(index))
            for index, (loss, plan) in enumerate(zip(losses.tolist(), plans, strict=True))
        ]
        self.curves = np.concatenate([self.curves, [points]])
        for index, module in enumerate(self.modules):
            if self._best_epoch(index) == epoch + 1:
                self.best |= _copy(module.state_dict(prefix=f"{index}."))

    def _losses(self, members: list[int], rows: np.ndarray, transforms: list[list[Any]]) -> Tensor:
        """Return each member's summed loss on its row of windows."""
        feed, settings = self.feed, self.settings
        x = feed.load(rows.ravel()).unflatten(0, rows.shape)
        with warnings.catch_warnings(action="ignore"):  # of filters longer than a short window
            for place, index in enumerate(members):
                for transform in transforms[index]:
                    x[place] = transform(x[place])
        with torch.autocast(x.device.type, torch.bfloat16, settings.precision == "bfloat16"):
            logits = logits_of([self.modules[index] for index in members], settings.model, x)
        targets = self.targets[rows]
        weights = np.take_along_axis(self.weights[members], targets, 1)
        each = functional.cross_entropy(logits.float().mT, feed.send(targets), reduction="none")
        return (each * feed.send(weights)).sum(1)

    def _validate(self, index: int) -> tuple[float, float]:
        cases = self.starts[index][0].validation
        scores, truth = self.networks[index].score(self.feed, cases), self.labels[cases]
        if not np.isfinite(scores).all():
            raise Diverged("Training diverged. Use a smaller --learning-rate.")
        misfit = np.logaddexp(0, np.where(truth, -scores, scores))
        loss = (misfit[truth].mean() + misfit[~truth].mean()) / 2
        return loss, float(balanced_accuracy(truth, scores > 0))

    def _best_epoch(self, index: int) -> int:
        """A few validation people give many ties, which their loss breaks."""
        _, loss, accuracy = self.curves[:, index].T
        return int(np.lexsort((loss, -accuracy))[0]) + 1

    def state(self) -> dict[str, Tensor]:
        state = {"curves": torch.from_numpy(self.curves)} | self.modules.state_dict(prefix="now/")
        state |= {f"best/{name}": value for name, value in self.best.items()}
        for index, own in self.optimiser.state_dict()["state"].items():
            state |= {f"moments/{index}/{name}": value for name, value in own.items()}
        return _copy(state)

    def restore(self, state: dict[str, Tensor]) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        self.curves, self.best = state["curves"].numpy(), part("best/")
        self.modules.load_state_dict(part("now/"))
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in part("moments/").items():
            moments[int(key.split("/")[0])][key.split("/")[1]] = value.clone()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def finish(self) -> list[Trained]:
        self.modules.load_state_dict(self.best)
        return [
            Trained(network, self.curves[:, index], self._best_epoch(index))
            for index, network in enumerate(self.networks)
        ]


def _seed_torch(seed: int, device: str) -> None:
    """Seed only the generators that `train` puts back. `torch.manual_seed` seeds every card."""
    torch.default_generator.manual_seed(int(seed))
    if device != "cpu":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def _passes(step: dict[int, np.ndarray], most: int) -> Iterator[tuple[list[int], np.ndarray, int]]:
    """Cut a step into passes of at most `most` windows: networks, their windows, the batch size."""
    for size in sorted({len(batch) for batch in step.values()}):
        alike = np.array([index for index, batch in step.items() if len(batch) == size])
        for members in batches(alike, max(1, most // size)):
            rows = np.array([step[index] for index in members])
            for piece in np.array_split(rows, math.ceil(size / most), axis=1):
                yield members.tolist(), piece, size


def weights_of(network: Network) -> bytes:
    return save(_copy(network.module.state_dict()))


def _copy(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.cpu().contiguous().clone() for name, value in state.items()}
