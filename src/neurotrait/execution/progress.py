"""Telling the user how long work will take, and how far it has come."""

import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from neurotrait.errors import counted

_WORTH_SAYING_SECONDS = 30.0
_WORTH_SHORTENING_SECONDS = 3600.0
_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60}
# One thread's float32 matrix products on the machine on which tasks' costs were measured.
_REFERENCE_FLOPS = 9e10
# Only this share of a task goes at the rate of matrix products.
_MATRIX_SHARE = 0.6


def duration(seconds: float) -> str:
    """Word a rough length of time, such as `40 seconds`, `2.5 hours` or `12 days`."""
    for unit, unit_seconds in _UNITS.items():
        if seconds >= 1.5 * unit_seconds:
            decimals = 1 if seconds < 10 * unit_seconds else 0
            return f"{round(seconds / unit_seconds, decimals):g} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def announce(title: str, seconds: float, workers: int, device: str, shorter: Sequence[str]) -> None:
    """Say how long the work will take here, if that is long.

    `seconds` is its length on the reference machine, and `shorter` lists ways to save time.
    """
    if seconds < 1:  # too little to be worth timing this machine for
        return
    seconds *= _slowness()
    if seconds < _WORTH_SAYING_SECONDS:
        return
    if device != "cpu":
        cores = counted(workers, "CPU core")
        say(f"{title} would take about {duration(seconds)} on {cores}, and less on a GPU.")
        return
    noun = "workers" if workers > 1 else "worker"
    text = f"{title} will take about {duration(seconds)} on {workers} {noun}."
    if seconds >= _WORTH_SHORTENING_SECONDS:
        ways = "; ".join([*shorter, "more cores, with --jobs or --cluster"])
        text += (
            f" To shorten it, use any of these: {ways}. If you stop the command, run it again to "
            "resume."
        )
    say(text)


def say(text: str) -> None:
    """Tell the user something at once, apart from the command's output."""
    print(text, file=sys.stderr, flush=True)


@cache
def _slowness() -> float:
    """Return how many times longer a task takes on this machine than on the reference."""
    matrix = np.ones((500, 500), np.float32)
    fastest = min(timeit.repeat(lambda: matrix @ matrix, repeat=5, number=1))
    reference_seconds = 2 * len(matrix) ** 3 / _REFERENCE_FLOPS
    return (1 - _MATRIX_SHARE) + _MATRIX_SHARE * fastest / reference_seconds


@contextmanager
def progress(
    title: str, n_done: int, n_tasks: int, total_cost: float
) -> Iterator[Callable[[float], None]]:
    """Show a bar in a terminal, or an occasional line in a log.

    `total_cost` is that of the tasks still to do. Call back with each one's cost as it finishes.
    """
    console = Console(stderr=True)
    is_live = console.is_terminal or console.is_jupyter
    bar = Progress(
        "{task.description}",
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        refresh_per_second=1,
        transient=True,
        disable=not is_live,
    )
    row = bar.add_task(f"{title}: {n_done}/{n_tasks} tasks done", total=total_cost)
    started = time.monotonic()
    last_logged = started
    cost_done = 0.0

    def advance(cost: float) -> None:
        nonlocal n_done, cost_done, last_logged
        n_done += 1
        cost_done += cost
        now = time.monotonic()
        seconds_left = (now - started) * (total_cost - cost_done) / max(cost_done, 1e-9)
        text = f"{title}: {n_done}/{n_tasks} tasks done, about {duration(seconds_left)} left"
        bar.update(row, completed=cost_done, description=text)
        if not is_live and now - last_logged > _WORTH_SAYING_SECONDS and n_done < n_tasks:
            last_logged = now
            say(text)

    with bar:
        yield advance
