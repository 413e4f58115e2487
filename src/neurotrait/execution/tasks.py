"""Tasks: independent pieces of work whose results are kept, so that a run resumes."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from neurotrait.storage.parts import Result


class Task(NamedTuple):
    key: str
    """A `digest` of everything that the result depends on."""
    work: Callable[[], Result]
    seconds: float
    """Its cost on one core of the machine in docs/benchmarks.md."""


LIFELINE: ContextVar[Path | None] = ContextVar("lifeline", default=None)
"""In a worker: a path that exists for as long as the command waits for the task."""


def stop_if_abandoned() -> None:
    """For long tasks to call now and then. Dask cannot cancel a task that has started."""
    if (path := LIFELINE.get()) and not path.exists():
        raise CancelledError
