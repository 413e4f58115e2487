"""The networks by name, and one way to get a window's outputs from any of them."""

import copy
import importlib
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neurotrait.eeg.networks.shallow import ShallowNet, cropped_together
from neurotrait.errors import InputError, listing, shorten
from neurotrait.storage.files import digest

CROP_SAMPLES = 600


@dataclass(frozen=True)
class Architecture:
    """A kind of network."""

    title: str
    make: Callable[..., nn.Module]
    """Takes `n_chans`, `n_outputs`, `n_times` and `drop_prob`."""
    seconds: float
    """One core's time to train on one sample of one channel."""
    is_braindecodes: bool = False
    """Such a network slides along a longer window by itself. Others are given it in crops."""
    together_on_gpu: int = 1
    """How many to train in step on a GPU, which one small network would leave waiting."""


def braindecode(part: str) -> Any:
    """Import part of braindecode, which takes seconds and warns about models that we do not use."""
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module(f"braindecode.{part}")


def _from_braindecode(title: str, class_name: str, seconds: float, **settings: Any) -> Architecture:
    def make(**options: Any) -> nn.Module:
        return getattr(braindecode("models"), class_name)(**options, **settings)

    return Architecture(title, make, seconds, is_braindecodes=True)


ARCHITECTURES = {
    "shallow": Architecture("ShallowNet", ShallowNet, 4.5e-8, together_on_gpu=10),
    # EEGNet's own momentum of 0.01 leaves batch norm far behind for hundreds of steps.
    "eegnet": _from_braindecode("EEGNet", "EEGNet", 3e-7, batch_norm_momentum=0.1),
    "deep4": _from_braindecode("Deep4Net", "Deep4Net", 4e-7),
    "tcn": _from_braindecode("TCN", "BDTCN", 5e-7),
}


def architecture_of(name: str) -> Architecture:
    """Return a built-in network's architecture, or that of a user's `module:Class`."""
    if name in ARCHITECTURES:
        return ARCHITECTURES[name]
    slowest = max(architecture.seconds for architecture in ARCHITECTURES.values())
    return Architecture(name, partial(_make_users_network, name), slowest)


def network_name(typed: str) -> str:
    """Return a built-in network's key, or `module:Class` once it is known to load."""
    for key, architecture in ARCHITECTURES.items():
        title = architecture.title.casefold()
        if typed.casefold() in (key, title, title.removesuffix("net")):
            return key
    _users_class(typed)
    return typed


def source_digest(name: str) -> str | None:
    """Fingerprint the file of a user's network: once it is edited, a study is a different one."""
    if name in ARCHITECTURES:
        return None
    return digest(Path(inspect.getfile(_users_class(name))).read_bytes().hex())


def build(name: str, n_channels: int, n_outputs: int, dropout: float) -> nn.Module:
    """Make a network with random weights."""
    make = architecture_of(name).make
    return make(n_chans=n_channels, n_outputs=n_outputs, n_times=CROP_SAMPLES, drop_prob=dropout)


def outputs_of(modules: Sequence[Any], name: str, n_outputs: int, windows: Tensor) -> Tensor:
    """Give each module its own batch of (modules, batch, channels, samples).

    Returns (modules, batch, outputs), averaged along the window.
    """
    if isinstance(modules[0], ShallowNet):
        return cropped_together(modules, windows)
    outputs = [
        _outputs(module, name, n_outputs, batch)
        for module, batch in zip(modules, windows, strict=True)
    ]
    return torch.stack(outputs)


def outputs_for_fixed_input(
    module: nn.Module, name: str, n_channels: int, n_outputs: int
) -> list[float]:
    """Return a network's outputs for a fixed input, which show a change in any code it uses."""
    times = np.arange(2 * n_channels * CROP_SAMPLES)
    chirp = torch.from_numpy(np.sin(times**2 / 1000)).float().reshape(2, n_channels, CROP_SAMPLES)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # some networks are random even in evaluation
        on_cpu = copy.deepcopy(module).cpu().eval()
        return _outputs(on_cpu, name, n_outputs, chirp).flatten().tolist()


def _outputs(module: nn.Module, name: str, n_outputs: int, windows: Tensor) -> Tensor:
    n_windows = len(windows)
    if architecture_of(name).is_braindecodes:
        return module(windows).reshape(n_windows, n_outputs, -1).mean(2)
    crops = windows.unfold(2, CROP_SAMPLES, CROP_SAMPLES).transpose(1, 2).flatten(0, 1)
    outputs = module(crops)
    if outputs.shape[:2] != (len(crops), n_outputs):
        raise InputError(
            f"--model {name} must return (batch, {n_outputs}), but gave {tuple(outputs.shape)}."
        )
    return outputs.reshape(n_windows, len(crops) // n_windows, n_outputs, -1).mean((1, 3))


def _make_users_network(name: str, drop_prob: float, **options: Any) -> nn.Module:
    network_class = _users_class(name)
    if "drop_prob" in inspect.signature(network_class).parameters:
        options["drop_prob"] = drop_prob
    try:
        return network_class(**options)
    except TypeError as error:
        raise InputError(
            f"--model {name} must take n_chans, n_outputs and n_times ({error})."
        ) from None


def _users_class(name: str) -> type[nn.Module]:
    """Import `module:Class`, which may lie in the current folder."""
    module_name, _, class_name = name.partition(":")
    if not module_name or not class_name:
        raise InputError(f"--model {shorten(name)}: give {listing(ARCHITECTURES)} or module:Class.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        network_class = getattr(importlib.import_module(module_name), class_name)
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(f"--model {name} cannot be loaded: {error}.") from None
    if not (isinstance(network_class, type) and issubclass(network_class, nn.Module)):
        raise InputError(f"--model {name} is not a torch.nn.Module.")
    return network_class
