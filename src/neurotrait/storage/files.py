"""Writing files so that none is ever seen half written, and fingerprinting values."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

UNFINISHED = ".*.neurotrait-tmp"
"""The names of files that are still being written, or that a killed process left."""


def digest(*things: Any) -> str:
    """Fingerprint arrays, and values that JSON can hold."""
    state = hashlib.sha256()
    for thing in things:
        if isinstance(thing, np.ndarray):
            state.update(np.ascontiguousarray(thing).data)
        else:
            state.update(json.dumps(thing, sort_keys=True, default=str).encode())
    return state.hexdigest()[:24]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only once it is whole."""
    draft = path.with_name(UNFINISHED.replace("*", uuid.uuid4().hex))
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_array(path: Path, array: np.ndarray) -> None:
    """Write a .npy file."""
    with array_file(path, array.shape, array.dtype) as file:
        file.write(np.ascontiguousarray(array).data)


@contextmanager
def array_file(path: Path, shape: tuple[int, ...], dtype: Any = np.float32) -> Iterator[BinaryIO]:
    """Open a .npy file just after its header.

    On a full disk a memory map would crash the process, and `numpy.save` would not name the cause.
    """
    with path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield file


def write_json(content: dict[str, Any], path: Path) -> None:
    """Write a JSON file, whole or not at all. NaN is refused, as JSON has none."""
    with atomic(path) as draft:
        draft.write_bytes(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")
