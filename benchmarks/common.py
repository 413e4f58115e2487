"""What the benchmarks share: one thread, timing, and running a command in a new process."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

# Set before NumPy or torch loads: every ratio is one thread against one thread.
os.environ.update(
    dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
)

SIZES = ("small", "paper", "large")
MEMORY_CAP = 2_000_000_000
"""The bytes of address space within which input at the documented limits must fit."""

# A child's peak memory would include this process's, so a small one in between measures it.
_MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    """The time that a process took, and its peak memory."""

    seconds: float
    gigabytes: float


@dataclass
class Row:
    """A row of a table of speeds. A peer is compared with the API's time, or else the command's."""

    work: str
    command: Cost | None = None
    api_seconds: float | None = None
    peer_seconds: dict[str, float] = field(default_factory=dict)
    remark: str = ""

    def cells(self):
        """Return the texts of its five columns."""
        seconds, gigabytes = self.command or (None, None)
        compared = self.api_seconds or seconds
        remarks = [
            f"{peer} {figure(peer_seconds)} ({figure(peer_seconds / compared)}x)"
            for peer, peer_seconds in self.peer_seconds.items()
        ]
        if self.remark:
            remarks.append(self.remark)
        figures = [figure(seconds), figure(gigabytes), figure(self.api_seconds)]
        return [self.work, *figures, "; ".join(remarks)]


def figure(value):
    """Write a number with two significant digits, or whole if it has more. None is left blank."""
    if value is None:
        return ""
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:#.2g}"


def print_row(cells):
    """Print a row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(titles):
    """Print the head of a Markdown table."""
    print_row(titles)
    print("|---" * len(titles) + "|")


def timed(work, repeats):
    """Call `work` several times. Return the least time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def fastest(work, repeats=3):
    """Return the least time of several calls, in seconds."""
    seconds, _ = timed(work, repeats)
    return seconds


def gigabytes_of(max_rss):
    """Convert `ru_maxrss`, which macOS gives in bytes and Linux in kibibytes."""
    n_bytes = max_rss if sys.platform == "darwin" else 1024 * max_rss
    return n_bytes / 1e9


def run_python(*arguments):
    """Run Python in a new process, and return its `Cost`."""
    line = [sys.executable, "-c", _MEASURE_PEAK, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    max_rss = int(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    return Cost(time.perf_counter() - start, gigabytes_of(max_rss))


def run_command(name, source, **options):
    """Run a command such as `fmri study`, with options given as in Python. Return its `Cost`."""
    words = []
    for option, value in options.items():
        words.append("--" + option.replace("_", "-"))
        if isinstance(value, tuple):
            words += value
        elif value is not True:
            words.append(value)
    return run_python("-m", "neurotrait", *name.split(), source, *words)


def command_row(work, name, source, *, with_api=True, **options):
    """Time a command, and then its function with the libraries already loaded."""
    import neurotrait

    row = Row(work, run_command(name, source, **options))
    if with_api:
        if "out" in options and options["out"].is_dir():
            shutil.rmtree(options["out"])  # or the function would find its work done
        function = attrgetter(name.replace(" ", "."))(neurotrait)
        row.api_seconds = fastest(lambda: function(source, **options), repeats=1)
    return row
