"""Training networks, each on its own split of people, from wherever they last stopped."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from neurotrait.eeg.features.windows import Windows, batches
from neurotrait.eeg.networks.architectures import architecture_of, outputs_of
from neurotrait.eeg.networks.augmentation import draw_transforms
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.eeg.options import Training
from neurotrait.errors import InputError
from neurotrait.execution.precision import true_float32
from neurotrait.execution.tasks import stop_if_abandoned
from neurotrait.stats import streams
from neurotrait.storage.files import atomic
from neurotrait.study.design.records import Split
from neurotrait.study.targets import Target

_AUGMENTATION_SECONDS = 6e-8
# What a window costs to validate on, and to test with its gradients and without each band,
# beside one training step.
_VALIDATION_COST = 0.35
_TEST_COST = 4.0

State = dict[str, Tensor]


class Start(NamedTuple):
    """What sets one network's training apart from another's."""

    split: Split
    seed: int
    """Decides its starting weights, the order of its windows, and its dropout."""


class Epoch(NamedTuple):
    """One point of a network's learning curves."""

    train_loss: float
    validation_loss: float
    validation_measure: float
    """The target's main measure, such as balanced accuracy."""


class Trained(NamedTuple):
    """A network with the weights of its best epoch."""

    network: Network
    curves: np.ndarray
    """(epochs, the fields of `Epoch`)."""
    best_epoch: int
    """Counted from 1."""


class Diverged(InputError):
    """The network's outputs are no longer numbers."""


def train(
    feed: Feed,
    target: Target,
    labels: np.ndarray,
    starts: Sequence[Start],
    settings: Training,
    checkpoint: Path | None = None,
) -> list[Trained]:
    """Train a network for each start, in step, and keep each one's best epoch.

    `labels` has one for each case. Training resumes from the `checkpoint`, if that file exists.
    """
    cards = [] if feed.device == "cpu" else [torch.device(feed.device)]
    with torch.random.fork_rng(cards), true_float32(feed.device):
        team = _Team(feed, target, labels, starts, settings)
        state = team.state()
        if checkpoint:
            with suppress(FileNotFoundError, SafetensorError):
                state = load(checkpoint.read_bytes())

        def next_epoch() -> State:
            team.restore(state)  # also after an epoch that ran out of memory
            team.run_epoch(len(state["curves"]))
            return team.state()

        while len(state["curves"]) < settings.epochs:
            state = feed.shrinking(next_epoch)
            if checkpoint:
                with atomic(checkpoint) as draft:
                    draft.write_bytes(save(state))
        team.restore(state)
    return team.finish()


def estimated_seconds(windows: Windows, split: Split, settings: Training) -> float:
    """Estimate the time that training once takes on one core."""
    passes_of_case = settings.epochs * (split.train + _VALIDATION_COST * split.validation)
    passes_of_case += _TEST_COST * split.test
    n_passes = np.bincount(windows.case_of_window) @ passes_of_case
    seconds_per_value = architecture_of(settings.model).seconds
    if settings.augment:
        seconds_per_value += _AUGMENTATION_SECONDS
    return 0.5 + seconds_per_value * n_passes * windows.n_channels * windows.length


def weights_of(network: Network) -> bytes:
    """Return a network's weights as a safetensors file."""
    return save(_copy(network.module.state_dict()))


class _Pass(NamedTuple):
    """Windows that go through some networks at once."""

    members: list[int]
    windows: np.ndarray
    """(members, windows)."""
    batch_size: int
    """The size of the batches of which these windows are all, or a part."""


class _Team:
    """Networks that share an optimiser but no parameter, so that each learns as it would alone."""

    def __init__(
        self,
        feed: Feed,
        target: Target,
        labels: np.ndarray,
        starts: Sequence[Start],
        settings: Training,
    ) -> None:
        self.feed = feed
        self.target = target
        self.labels = labels
        self.starts = starts
        self.settings = settings
        windows = feed.windows
        self.networks = []
        for start in starts:
            _seed_torch(start.seed, feed.device)
            self.networks.append(
                Network(settings.model, target, windows.n_channels, settings.dropout, feed.device)
            )
        self.modules = nn.ModuleList(network.module for network in self.networks)
        self.optimiser = torch.optim.AdamW(
            self.modules.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        self.window_labels = labels[windows.case_of_window]
        self.training_windows = [windows.select(start.split.train) for start in starts]
        self.loss_weights = np.array(
            [
                target.loss_weights(self.window_labels, self.window_labels[trained_on])
                for trained_on in self.training_windows
            ]
        )
        """(networks, windows)."""
        self.curves = np.empty((0, len(starts), len(Epoch._fields)))
        self.best_weights = _copy(self.modules.state_dict())

    def run_epoch(self, epoch: int) -> None:
        """Train every network for one epoch, counted from 0, and validate it."""
        settings, feed = self.settings, self.feed
        rate = settings.learning_rate * (1 + math.cos(math.pi * epoch / settings.epochs)) / 2
        self.optimiser.param_groups[0]["lr"] = rate
        # Seeding each epoch lets a resumed run draw what an unbroken one would have.
        rngs = [streams.EPOCHS.generator(start.seed, epoch) for start in self.starts]
        _seed_torch(sum(int(rng.integers(2**32)) for rng in rngs), feed.device)
        transforms, schedules = [], []
        for rng, windows in zip(rngs, self.training_windows, strict=True):
            transforms.append(draw_transforms(feed.windows.length, rng) if settings.augment else [])
            schedules.append(batches(rng.permutation(windows), settings.batch_size))

        train_losses = self._take_steps(schedules, transforms)
        points = [self._validate(member, loss) for member, loss in enumerate(train_losses)]
        self.curves = np.concatenate([self.curves, [points]])
        for member, module in enumerate(self.modules):
            if self._best_epoch(member) == epoch + 1:
                self.best_weights |= _copy(module.state_dict(prefix=f"{member}."))

    def state(self) -> State:
        """Return a copy of all that is needed to go on from here."""
        state = {"curves": torch.from_numpy(self.curves)} | self.modules.state_dict(prefix="now/")
        state |= {f"best/{name}": value for name, value in self.best_weights.items()}
        for parameter, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"moments/{parameter}/{name}": value for name, value in moments.items()}
        return _copy(state)

    def restore(self, state: State) -> None:
        """Go back to a `state`."""
        self.curves = state["curves"].numpy()
        self.best_weights = _under("best/", state)
        self.modules.load_state_dict(_under("now/", state))
        moments: dict[int, State] = defaultdict(dict)
        for key, value in _under("moments/", state).items():
            parameter, name = key.split("/")
            moments[int(parameter)][name] = value.clone()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def finish(self) -> list[Trained]:
        """Give each network the weights of its best epoch."""
        self.modules.load_state_dict(self.best_weights)
        return [
            Trained(network, self.curves[:, member], self._best_epoch(member))
            for member, network in enumerate(self.networks)
        ]

    def _take_steps(
        self, schedules: list[list[np.ndarray]], transforms: list[list[Any]]
    ) -> list[float]:
        """Go through each network's batches, and return its mean loss."""
        feed = self.feed
        total_losses = torch.zeros(len(schedules), device=feed.device)
        self.modules.train()
        for step in range(max(map(len, schedules))):
            stop_if_abandoned()
            self.optimiser.zero_grad()
            batch_of_member = {
                member: schedule[step]
                for member, schedule in enumerate(schedules)
                if step < len(schedule)
            }
            for members, windows, batch_size in _passes(batch_of_member, feed.most):
                losses = self._summed_losses(members, windows, transforms) / batch_size
                losses.sum().backward()
                total_losses.index_add_(0, feed.send(np.array(members)), losses.detach())
            self.optimiser.step()
        return [
            total / len(schedule)
            for total, schedule in zip(total_losses.tolist(), schedules, strict=True)
        ]

    def _summed_losses(
        self, members: list[int], windows: np.ndarray, transforms: list[list[Any]]
    ) -> Tensor:
        """Return each member's summed loss on its row of (members, windows)."""
        feed, settings = self.feed, self.settings
        signals = feed.load(windows.ravel()).unflatten(0, windows.shape)
        with warnings.catch_warnings(action="ignore"):  # of filters longer than a short window
            for row, member in enumerate(members):
                for transform in transforms[member]:
                    signals[row] = transform(signals[row])
        modules = [self.modules[member] for member in members]
        with torch.autocast(signals.device.type, torch.bfloat16, settings.precision == "bfloat16"):
            outputs = outputs_of(modules, settings.model, self.target.n_outputs, signals)
        losses = self.target.losses(outputs.float(), feed.send(self.window_labels[windows]))
        weights = self.loss_weights[np.array(members)[:, None], windows]
        return (losses * feed.send(weights)).sum(1)

    def _validate(self, member: int, train_loss: float) -> Epoch:
        cases = self.starts[member].split.validation
        scores = self.networks[member].score(self.feed, cases)
        if not np.isfinite(scores).all():
            raise Diverged("Training diverged. Use a smaller --learning-rate.")
        target, labels = self.target, self.labels[cases]
        measure = target.evaluate(labels[None], target.predict(scores)[None]).item()
        return Epoch(train_loss, target.validation_loss(labels, scores), measure)

    def _best_epoch(self, member: int) -> int:
        """Return the epoch with the best measure. The loss breaks ties, which few people give."""
        curves = Epoch(*self.curves[:, member].T)
        return int(np.lexsort((curves.validation_loss, -curves.validation_measure))[0]) + 1


def _seed_torch(seed: int, device: str) -> None:
    """Seed only the generators that `train` puts back. `torch.manual_seed` seeds every card."""
    torch.default_generator.manual_seed(int(seed))
    if device != "cpu":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def _passes(batch_of_member: dict[int, np.ndarray], most: int) -> Iterator[_Pass]:
    """Cut one step into passes of at most `most` windows. Equal batches go through together."""
    for size in sorted({len(batch) for batch in batch_of_member.values()}):
        alike = [member for member, batch in batch_of_member.items() if len(batch) == size]
        for members in batches(np.array(alike), max(1, most // size)):
            windows = np.array([batch_of_member[member] for member in members])
            for part in np.array_split(windows, math.ceil(size / most), axis=1):
                yield _Pass(members.tolist(), part, size)


def _under(prefix: str, state: State) -> State:
    return {
        name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)
    }


def _copy(state: State) -> State:
    return {name: value.cpu().contiguous().clone() for name, value in state.items()}
