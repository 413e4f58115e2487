"""What the benchmarks share: one thread, timing, and running the command line."""

import os
import subprocess
import sys
import time

# Set before NumPy or torch loads: every ratio is one thread against one thread.
os.environ.update(
    dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
)


def fastest(work, repeats=3):
    """Return the least time of several calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments):
    """Run neurotrait in a new process; return its seconds and its peak memory in GB."""
    # A child's own peak would include this process's, so a small one in between measures it.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", measure, sys.executable, "-m", "neurotrait", *map(str, arguments)]
    start = time.perf_counter()
    peak = int(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    return time.perf_counter() - start, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
