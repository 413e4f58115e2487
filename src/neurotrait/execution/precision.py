"""Keeping float32 arithmetic in float32, whatever torch's settings for the process are."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_COARSE = ("tf32", "bf16")


@contextmanager
def true_float32(device: str) -> Iterator[None]:
    """Forbid coarser arithmetic on `device`, and afterwards put the caller's settings back.

    By default cuDNN rounds float32 to TF32, which has 10 bits of mantissa in place of 23. A caller
    may have allowed that for matrix products too, or bfloat16 on a CPU. An autocast that is
    entered within still applies.
    """
    kind = torch.device(device).type
    with torch.autocast(kind, enabled=False), ExitStack() as undo:
        # Torch 2.9 brought new settings, and raises if they are mixed with the older ones.
        if hasattr(torch.backends, "fp32_precision"):
            _set_precisions(kind, undo)
        else:
            _set_older_flags(undo)
        yield


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Turn cuDNN off. Torch's `cudnn.flags` would also set its other flags to their defaults."""
    with ExitStack() as undo:
        _change(torch.backends.cudnn, "enabled", False, undo)
        yield


def _set_precisions(kind: str, undo: ExitStack) -> None:
    """Set each `fp32_precision` before those that inherit from it.

    Reading one gives the inherited value, and writing that back would end the inheritance. In this
    order, a setting that is still coarse when its turn comes has not inherited its value.
    """
    backends: Any = torch.backends
    if kind == "cuda":
        # cuDNN takes TF32 unless a setting above it asks for something else.
        _change(backends, "fp32_precision", "ieee", undo)
        cudnn = backends.cudnn  # its setting is also the parent of cuBLAS's
        settings = [cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul]
    else:
        settings = [backends, backends.mkldnn.conv, backends.mkldnn.rnn, backends.mkldnn.matmul]
    for setting in settings:
        if setting.fp32_precision in _COARSE:
            _change(setting, "fp32_precision", "ieee", undo)


def _set_older_flags(undo: ExitStack) -> None:
    """Forbid coarser arithmetic with the settings of torch before 2.9."""
    _change(torch.backends.cudnn, "allow_tf32", False, undo)
    before = torch.get_float32_matmul_precision()
    if before != "highest":
        undo.callback(torch.set_float32_matmul_precision, before)
        torch.set_float32_matmul_precision("highest")


def _change(holder: Any, name: str, value: Any, undo: ExitStack) -> None:
    """Set an attribute, and have `undo` put it back."""
    before = getattr(holder, name)
    # Restoring a value that we did not change could bring back another thread's temporary one.
    if before != value:
        undo.callback(setattr, holder, name, before)
        setattr(holder, name, value)
