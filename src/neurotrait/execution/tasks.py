"""Tasks: independent pieces of work whose results are kept, so that a command resumes."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from neurotrait.storage.parts import Result


class Task(NamedTuple):
    """One piece of work, whose result is stored under its key."""

    key: str
    """A `digest` of everything that the result depends on."""
    work: Callable[[], Result]
    seconds: float
    """Its cost on one core of the machine in docs/benchmarks.md."""


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Keep one of the tasks that have the same key."""
    return list({task.key: task for task in tasks}.values())


LIFELINE: ContextVar[Path | None] = ContextVar("lifeline", default=None)
"""In a worker: a path that exists for as long as the command waits for the task."""


def stop_if_abandoned() -> None:
    """Stop this task if the command no longer waits for it.

    Long tasks call this now and then, as Dask cannot cancel a task that has started.
    """
    lifeline = LIFELINE.get()
    if lifeline is not None and not lifeline.exists():
        raise CancelledError
