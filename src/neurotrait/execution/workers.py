"""Running tasks: in this process, in worker processes, or on a Dask cluster."""

import io
import math
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import chdir, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import loky
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from neurotrait.errors import InputError, check_range
from neurotrait.execution.progress import announce, progress
from neurotrait.execution.tasks import LIFELINE, Task
from neurotrait.options import ONE_THREAD
from neurotrait.storage.files import write_array
from neurotrait.storage.parts import SHARED, Parts

_START_SECONDS = 2.0
_ATTEMPTS = 3
# Importing torch must not pass for a memory leak, for which loky restarts a worker.
_ENVIRONMENT = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9"}
_LARGE_BYTES = 16_384
# Torch's random state belongs to the process, so a worker's threads must take turns.
_TURN = threading.Lock()

Runner = Callable[[Sequence[Task]], Generator[Task]]


@dataclass(frozen=True)
class Workers:
    """Where tasks run. Each gets one thread, so the number of workers changes no result."""

    jobs: int
    cluster: str | None = None
    device: str = "cpu"

    @classmethod
    def of(cls, jobs: int | None, cluster: str | None = None) -> Self:
        if jobs is not None:
            check_range("--jobs", jobs, 1, 1024)
        return cls(jobs or loky.cpu_count(), cluster)

    def run(
        self,
        stages: Sequence[Sequence[Task]],
        parts: Parts,
        *,
        title: str,
        shorter: Sequence[str] = (),
        later: float = 0.0,
    ) -> None:
        """Run the tasks that have no result yet. A stage starts when the one before has ended.

        `shorter` lists options that would save time. `later` is the cost of tasks that will follow.
        """
        # The longest come first, so that none is left to run alone.
        todo = [
            sorted((task for task in own if not parts.has(task.key)), key=lambda t: -t.seconds)
            for own in stages
        ]
        costs, total = [task.seconds for own in todo for task in own], sum(map(len, stages))
        if not costs:
            return
        with self._pool(parts, min(len(costs), math.ceil(sum(costs) / _START_SECONDS))) as pool:
            count, run = min(pool[0], len(costs)), pool[1]
            seconds = max(sum(costs) / count, *costs) + later / count
            announce(title, seconds, count, self.device, shorter)
            with progress(title, total - len(costs), total, sum(costs)) as advance:
                for tasks in todo:
                    with closing(run(tasks)) as finished:
                        for task in finished:
                            advance(task.seconds)

    @contextmanager
    def _pool(self, parts: Parts, useful: int) -> Iterator[tuple[int, Runner]]:
        """Give the number of workers, and a function that yields tasks as they finish."""
        count = min(self.jobs, useful)
        if count <= 1 and not self.cluster:
            yield 1, lambda tasks: (_run(parts, task) for task in tasks)
            return
        with TemporaryDirectory(prefix=SHARED, dir=parts.path, ignore_cleanup_errors=True) as name:
            pack = partial(_pack, parts, Path(name), {})
            if self.cluster:
                from neurotrait.execution.cluster import connect

                with connect(self.cluster, Path(name)) as cluster:
                    yield cluster.size, partial(cluster.run, _unpack_and_run, pack)
            else:
                yield count, partial(_in_processes, pack, count)


def _run(parts: Parts, task: Task) -> Task:
    parts.save(task.key, task.work())
    return task


def _pack(parts: Parts, folder: Path, saved: dict[int, tuple[Path, Any]], task: Task) -> bytes:
    """Serialise a task for a worker. Each large array goes once to `folder`, to be mapped there."""

    class Packer(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if type(item) is not np.ndarray or item.nbytes < _LARGE_BYTES or item.dtype.hasobject:
                return NotImplemented
            if id(item) not in saved:
                saved[id(item)] = folder / f"{len(saved)}.npy", item  # which keeps the id taken
                write_array(*saved[id(item)])
            return _mapped, (saved[id(item)][0],)

    file = io.BytesIO()
    Packer(file).dump((Path.cwd(), folder, parts, task))
    return file.getvalue()


def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="c"))


def _unpack_and_run(packed: bytes) -> None:
    with _TURN:
        here, folder, parts, task = pickle.loads(packed)
        LIFELINE.set(folder)
        # A user's own network is imported from the command's folder.
        with chdir(here if here.is_dir() else "."), threadpool_limits(1):
            _run(parts, task)


def _in_processes(
    pack: Callable[[Task], bytes], count: int, tasks: Sequence[Task]
) -> Generator[Task]:
    """Yield tasks as they finish. If a worker dies, new ones take over."""
    left, deaths = {task.key: task for task in tasks}, 0
    while left:
        pool = loky.get_reusable_executor(
            count, timeout=60, initializer=_start_worker, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
        try:
            futures = {pool.submit(_unpack_and_run, pack(task)): key for key, task in left.items()}
            for future in as_completed(futures):
                future.result()
                deaths = 0
                yield left.pop(futures[future])
        except BrokenExecutor:
            if (deaths := deaths + 1) == _ATTEMPTS:
                raise InputError(
                    "Workers keep being killed, most likely for lack of memory. Finished work is "
                    "kept: run the command again with fewer --jobs."
                ) from None
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
