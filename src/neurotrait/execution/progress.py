"""Telling the user how long work will take, and how far it has come."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from neurotrait.errors import counted

_WORTH_SAYING_SECONDS = 30.0
_HOURS_SECONDS = 3600.0
# One thread's float32 matrix products on the machine on which tasks' costs were measured.
_REFERENCE_FLOPS = 9e10


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3_600, "hours"), (60, "minutes")):
        if seconds >= 1.5 * size:
            return f"{round(seconds / size, 1 if seconds < 10 * size else 0):g} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def announce(title: str, seconds: float, workers: int, device: str, shorter: Sequence[str]) -> None:
    """Say how long the work will take here, if that is long."""
    if seconds < 1 or (seconds := seconds * _slowness()) < _WORTH_SAYING_SECONDS:
        return
    if device != "cpu":
        cores = counted(workers, "CPU core")
        text = f"{title}: {cores} would take about {duration(seconds)}, a GPU less."
    else:
        text = f"{title}: about {duration(seconds)} on {workers} worker{'s' * (workers > 1)}."
        if seconds >= _HOURS_SECONDS:
            ways = "; ".join([*shorter, "more cores, with --jobs or --cluster"])
            text += f" To shorten it: {ways}. If stopped, the same command resumes."
    print(text, file=sys.stderr, flush=True)


@cache
def _slowness() -> float:
    """Time this machine against the reference. Only part of any task goes at the matrix rate."""
    matrix, times = np.ones((500, 500), np.float32), []
    for _ in range(5):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return 0.4 + 0.6 * min(times) * _REFERENCE_FLOPS / (2 * len(matrix) ** 3)


@contextmanager
def progress(title: str, done: int, count: int, cost: float) -> Iterator[Callable[[float], None]]:
    """Show a bar in a terminal, or an occasional line in a log. Call back with each task's cost."""
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    live = console.is_terminal or console.is_jupyter
    bar = Progress(
        *columns, console=console, refresh_per_second=1, transient=True, disable=not live
    )
    row = bar.add_task(f"{title}: {done}/{count}", total=cost)
    started = logged = time.monotonic()
    spent = 0.0

    def advance(seconds: float) -> None:
        nonlocal done, spent, logged
        done, spent, now = done + 1, spent + seconds, time.monotonic()
        left = (now - started) * (cost - spent) / max(spent, 1e-9)
        text = f"{title}: {done}/{count}, about {duration(left)} left"
        bar.update(row, completed=spent, description=text)
        if not live and now - logged > _WORTH_SAYING_SECONDS and done < count:
            logged = now
            print(text, file=sys.stderr, flush=True)

    with bar:
        yield advance
