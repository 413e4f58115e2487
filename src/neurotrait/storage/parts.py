"""The results of tasks, kept on disk so that a command resumes."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from neurotrait.storage.files import UNFINISHED, atomic, write_array, write_json
from neurotrait.storage.manifest import Stamp

SHARED = ".neurotrait.shared"
"""The start of the name of a folder through which workers share large arrays."""
_PART = re.compile(r"([0-9a-f]{24})\..+")


@dataclass
class Result:
    """What a task returns: a record fit for JSON, and named arrays."""

    record: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Parts:
    """Results on disk: `<key>.<name>.npy` for each array, then `<key>.json` to mark it done."""

    path: Path
    inputs: tuple[Stamp, ...] = ()
    """The folders that the tasks read. No result is saved once one of them has changed."""

    def has(self, key: str) -> bool:
        """Whether the task is done. A record marked `passing` tells of a failed try."""
        try:
            record = self.record(key)
            for name in record["arrays"]:
                self.array(key, name)
        except (FileNotFoundError, ValueError, EOFError):  # a power cut can leave files short
            return False
        return not record.get("passing")

    def records(self) -> list[dict[str, Any]]:
        """Return the record of every finished task."""
        keys = (file.stem for file in self.path.glob("*.json"))
        return [self.record(key) for key in keys if self.has(key)]

    def check_inputs(self) -> None:
        for stamp in self.inputs:
            stamp.check()

    def record(self, key: str) -> dict[str, Any]:
        return json.loads((self.path / f"{key}.json").read_bytes())

    def array(self, key: str, name: str) -> np.ndarray:
        return np.load(self._array(key, name), mmap_mode="r")

    def save(self, key: str, result: Result) -> None:
        self.check_inputs()
        for name, array in result.arrays.items():
            with atomic(self._array(key, name)) as draft:
                write_array(draft, array)
        write_json({**result.record, "arrays": list(result.arrays)}, self.path / f"{key}.json")
        self.checkpoint(key).unlink(missing_ok=True)

    def checkpoint(self, key: str) -> Path:
        """Name the file in which a long task may keep its place."""
        return self.path / f"{key}.checkpoint"

    def keep_only(self, keys: Iterable[str]) -> None:
        kept = set(keys)
        for file in self.path.iterdir():
            part = _PART.fullmatch(file.name)
            if (part and part[1] not in kept) or file.match(UNFINISHED):
                file.unlink(missing_ok=True)

    def _array(self, key: str, name: str) -> Path:
        return self.path / f"{key}.{name}.npy"
