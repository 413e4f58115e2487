"""The networks by name, and one way to get a window's logits from any of them."""

import copy
import importlib
import inspect
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neurotrait.eeg.networks.shallow import ShallowNet, cropped_together
from neurotrait.errors import InputError, listing, shorten
from neurotrait.storage.files import digest

CROP_SAMPLES = 600
TITLES = {"shallow": "ShallowNet", "eegnet": "EEGNet", "deep4": "Deep4Net", "tcn": "TCN"}
# EEGNet's own momentum of 0.01 leaves batch norm far behind for hundreds of steps.
BRAINDECODE: dict[str, tuple[str, dict[str, Any]]] = {
    "eegnet": ("EEGNet", {"batch_norm_momentum": 0.1}),
    "deep4": ("Deep4Net", {}),
    "tcn": ("BDTCN", {}),
}


def network_name(given: str) -> str:
    """Return a built-in network's key, or `module:Class` once it is known to load."""
    for key, title in TITLES.items():
        if given.casefold() in (key, title.casefold(), title.casefold().removesuffix("net")):
            return key
    _own_class(given)
    return given


def source_digest(name: str) -> str | None:
    """Fingerprint the file of a user's network: once it is edited, a study is a different one."""
    return (
        None
        if name in TITLES
        else digest(Path(inspect.getfile(_own_class(name))).read_bytes().hex())
    )


def build(name: str, n_chans: int, dropout: float) -> nn.Module:
    options: dict[str, Any] = {"n_chans": n_chans, "n_outputs": 2, "n_times": CROP_SAMPLES}
    if name == "shallow":
        return ShallowNet(**options, drop_prob=dropout)
    if name in BRAINDECODE:
        title, extra = BRAINDECODE[name]
        return getattr(braindecode("models"), title)(**options, **extra, drop_prob=dropout)
    own = _own_class(name)
    if "drop_prob" in inspect.signature(own).parameters:
        options["drop_prob"] = dropout
    try:
        return own(**options)
    except TypeError as error:
        raise InputError(
            f"--model {name} must take n_chans, n_outputs and n_times ({error})."
        ) from None


def logits_of(models: Sequence[Any], name: str, x: Tensor) -> Tensor:
    """Return (models, batch, 2): each one's outputs on its own batch, averaged along the window."""
    if isinstance(models[0], ShallowNet):
        return cropped_together(models, x)
    return torch.stack([_logits(model, name, own) for model, own in zip(models, x, strict=True)])


def outputs_for_fixed_input(model: nn.Module, name: str, n_chans: int) -> list[float]:
    """Return a network's outputs for a fixed input, which show a change in any code it uses."""
    times = np.arange(2 * n_chans * CROP_SAMPLES)
    chirp = torch.from_numpy(np.sin(times**2 / 1000)).float().reshape(2, n_chans, CROP_SAMPLES)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # some networks are random even in evaluation
        return _logits(copy.deepcopy(model).cpu().eval(), name, chirp).flatten().tolist()


def _logits(model: nn.Module, name: str, x: Tensor) -> Tensor:
    if name in BRAINDECODE:  # these slide along longer input by themselves
        return model(x).reshape(len(x), 2, -1).mean(2)
    crops = x.unfold(2, CROP_SAMPLES, CROP_SAMPLES).transpose(1, 2).flatten(0, 1)
    output = model(crops)
    if output.shape[:2] != (len(crops), 2):
        raise InputError(f"--model {name} must return (batch, 2), but gave {tuple(output.shape)}.")
    return output.reshape(len(x), len(crops) // len(x), 2, -1).mean((1, 3))


def braindecode(part: str) -> Any:
    """Import part of braindecode, which takes seconds and warns about models that we do not use."""
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module(f"braindecode.{part}")


def _own_class(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise InputError(f"--model {shorten(name)}: give {listing(TITLES)} or module:Class.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(f"--model {name} cannot be loaded: {error}.") from None
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"--model {name} is not a torch.nn.Module.")
    return found
