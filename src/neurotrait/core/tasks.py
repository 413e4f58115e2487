"""The task runner: independent pieces of work whose results are kept, so that a run resumes."""

import hashlib
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from threadpoolctl import threadpool_limits

from neurotrait.core.errors import check_range

_PART = re.compile(r"([0-9a-f]{24})\..+")
_WORKER_START_SECONDS = 2.0
_LOG_EVERY_SECONDS = 30.0


@dataclass
class Result:
    """What a task returns: a record fit for JSON, and named arrays."""

    record: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


class Task(NamedTuple):
    key: str
    """A `digest` of everything that the result depends on."""
    work: Callable[[], Result]
    seconds: float
    """A rough cost, which decides whether starting workers pays."""


@dataclass(frozen=True)
class Parts:
    """Results on disk: `<key>.<name>.npy` for each array, then `<key>.json` to mark it done."""

    path: Path

    def has(self, key: str) -> bool:
        if not (self.path / f"{key}.json").exists():
            return False
        return all(self._array(key, name).exists() for name in self.record(key)["arrays"])

    def record(self, key: str) -> dict[str, Any]:
        return json.loads((self.path / f"{key}.json").read_bytes())

    def array(self, key: str, name: str) -> np.ndarray:
        return np.load(self._array(key, name), mmap_mode="r")

    def save(self, key: str, result: Result) -> None:
        for name, array in result.arrays.items():
            with atomic(self._array(key, name)) as draft, draft.open("wb") as file:
                np.save(file, array, allow_pickle=False)
        write_json({**result.record, "arrays": list(result.arrays)}, self.path / f"{key}.json")

    def keep_only(self, keys: Iterable[str]) -> None:
        kept = set(keys)
        for file in self.path.iterdir():
            if (part := _PART.fullmatch(file.name)) and (
                part[1] not in kept or file.suffix == ".tmp"
            ):
                file.unlink(missing_ok=True)

    def _array(self, key: str, name: str) -> Path:
        return self.path / f"{key}.{name}.npy"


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
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(content: dict[str, Any], path: Path) -> None:
    with atomic(path) as draft:
        draft.write_bytes(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def count_jobs(jobs: int | None) -> int:
    if jobs is None:
        return joblib.cpu_count()
    check_range("--jobs", jobs, 1, 1024)
    return jobs


def run_tasks(tasks: Sequence[Task], parts: Parts, *, jobs: int, title: str) -> None:
    """Run the tasks that have no result yet. Each gets one thread, so `jobs` changes no number."""
    todo = [task for task in tasks if not parts.has(task.key)]
    if not todo:
        return
    worth = math.ceil(sum(task.seconds for task in todo) / _WORKER_START_SECONDS)
    with (
        threadpool_limits(1),
        joblib.parallel_config("loky", inner_max_num_threads=1),
        _progress(title, len(tasks) - len(todo), len(tasks)) as advance,
    ):
        workers = max(1, min(jobs, len(todo), worth))
        run = joblib.Parallel(workers, return_as="generator_unordered", max_nbytes=None)
        for _ in run(joblib.delayed(_run)(task, parts) for task in todo):
            advance()


def _run(task: Task, parts: Parts) -> None:
    parts.save(task.key, task.work())


@contextmanager
def _progress(title: str, done: int, total: int) -> Iterator[Callable[[], None]]:
    """Show a bar in a terminal, and an occasional line in a log."""
    console = Console(stderr=True)
    progress = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        speed_estimate_period=math.inf,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    bar = progress.add_task(title, total=total, completed=done)
    started = shown = time.monotonic()

    def advance() -> None:
        nonlocal shown
        progress.advance(bar)
        now, count = time.monotonic(), progress.tasks[0].completed
        if now - shown < (_LOG_EVERY_SECONDS if progress.disable else 0.1):
            return
        shown = now
        progress.refresh()
        if progress.disable:
            left = (now - started) / (count - done) * (total - count)
            console.print(f"{title}: {count}/{total}, about {left / 60:.1f} min left")

    with progress:
        yield advance
