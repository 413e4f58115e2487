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
from typing import Any, NamedTuple, Self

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
"""What it costs to start a worker. None is started for less work than this."""
_IDLE_SECONDS = 60
_MOST_JOBS = 1024
_ATTEMPTS = 3
# Importing torch must not pass for a memory leak, for which loky restarts a worker.
_ENVIRONMENT = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9"}
_LARGE_BYTES = 16_384
# Torch's random state belongs to the process, so a worker's threads must take turns.
_TURN = threading.Lock()


class _Pool(NamedTuple):
    """Workers that are ready for tasks."""

    size: int
    run: Callable[[Sequence[Task]], Generator[Task]]
    """Runs tasks, and yields each when it has finished."""


@dataclass(frozen=True)
class Workers:
    """Where tasks run. Each gets one thread, so the number of workers changes no result."""

    jobs: int
    cluster: str | None = None
    """The address of a Dask scheduler."""
    device: str = "cpu"

    @classmethod
    def of(cls, jobs: int | None, cluster: str | None = None) -> Self:
        """Return workers on the CPU: by default, one for each core."""
        if jobs is not None:
            check_range("--jobs", jobs, 1, _MOST_JOBS)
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
        unfinished = [_unfinished(stage, parts) for stage in stages]
        costs = [task.seconds for stage in unfinished for task in stage]
        if not costs:
            return
        total_cost = sum(costs)
        n_tasks = sum(len(stage) for stage in stages)
        n_useful_workers = min(len(costs), math.ceil(total_cost / _START_SECONDS))
        with self._pool(parts, n_useful_workers) as pool:
            n_busy = min(pool.size, len(costs))
            seconds = max(total_cost / n_busy, max(costs)) + later / n_busy
            announce(title, seconds, n_busy, self.device, shorter)
            with progress(title, n_tasks - len(costs), n_tasks, total_cost) as advance:
                for stage in unfinished:
                    with closing(pool.run(stage)) as finished:
                        for task in finished:
                            advance(task.seconds)

    @contextmanager
    def _pool(self, parts: Parts, n_useful_workers: int) -> Iterator[_Pool]:
        """Provide the cluster, worker processes, or for a single worker this very process."""
        size = min(self.jobs, n_useful_workers)
        if size <= 1 and not self.cluster:
            yield _Pool(1, partial(_in_this_process, parts))
            return
        with TemporaryDirectory(prefix=SHARED, dir=parts.path, ignore_cleanup_errors=True) as name:
            shared_folder = Path(name)
            pack = _Packer(parts, shared_folder).pack
            if self.cluster:
                from neurotrait.execution.cluster import connect

                with connect(self.cluster, shared_folder) as cluster:
                    yield _Pool(cluster.size, partial(cluster.run, _unpack_and_run, pack))
            else:
                yield _Pool(size, partial(_in_processes, pack, size))


def _unfinished(tasks: Sequence[Task], parts: Parts) -> list[Task]:
    """Return the tasks without a result. The longest come first, so none is left to run alone."""
    unfinished = [task for task in tasks if not parts.has(task.key)]
    return sorted(unfinished, key=lambda task: task.seconds, reverse=True)


def _in_this_process(parts: Parts, tasks: Sequence[Task]) -> Generator[Task]:
    for task in tasks:
        parts.save(task.key, task.work())
        yield task


class _Packer:
    """Serialises tasks for workers. Each large array goes once to a folder, to be mapped there."""

    def __init__(self, parts: Parts, shared_folder: Path) -> None:
        self._parts = parts
        self._shared_folder = shared_folder
        self._files: dict[int, Path] = {}
        # These are held so that no other array gets the `id` of one.
        self._saved: list[np.ndarray] = []

    def pack(self, task: Task) -> bytes:
        """Return what `_unpack_and_run` takes."""
        file = io.BytesIO()
        _Pickler(file, self._file_of).dump((Path.cwd(), self._shared_folder, self._parts, task))
        return file.getvalue()

    def _file_of(self, array: np.ndarray) -> Path:
        if id(array) not in self._files:
            path = self._shared_folder / f"{len(self._files)}.npy"
            write_array(path, array)
            self._files[id(array)] = path
            self._saved.append(array)
        return self._files[id(array)]


class _Pickler(pickle.Pickler):
    """Pickles a large array as the path that `file_of` gives for it."""

    def __init__(self, file: io.BytesIO, file_of: Callable[[np.ndarray], Path]) -> None:
        super().__init__(file)
        self._file_of = file_of

    def reducer_override(self, item: Any) -> Any:
        if type(item) is not np.ndarray or item.nbytes < _LARGE_BYTES or item.dtype.hasobject:
            return NotImplemented
        return _mapped, (self._file_of(item),)


def _mapped(path: Path) -> np.ndarray:
    """Map an array's file. A task that writes to the array changes only a copy."""
    return np.asarray(np.load(path, mmap_mode="c"))


def _unpack_and_run(packed: bytes) -> None:
    """Do one task in a worker, and save its result."""
    with _TURN:
        command_folder, shared_folder, parts, task = pickle.loads(packed)
        LIFELINE.set(shared_folder)
        # A user's own network is imported from the command's folder.
        working_folder = command_folder if command_folder.is_dir() else Path()
        with chdir(working_folder), threadpool_limits(1):
            parts.save(task.key, task.work())


def _in_processes(
    pack: Callable[[Task], bytes], n_workers: int, tasks: Sequence[Task]
) -> Generator[Task]:
    """Yield tasks as they finish. If a worker dies, new ones take over."""
    unfinished = {task.key: task for task in tasks}
    deaths_in_a_row = 0
    while unfinished:
        executor = loky.get_reusable_executor(
            n_workers,
            timeout=_IDLE_SECONDS,
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_ENVIRONMENT,
        )
        try:
            keys_by_future = {
                executor.submit(_unpack_and_run, pack(task)): key
                for key, task in unfinished.items()
            }
            for future in as_completed(keys_by_future):
                future.result()
                deaths_in_a_row = 0
                yield unfinished.pop(keys_by_future[future])
        except BrokenExecutor:
            deaths_in_a_row += 1
            if deaths_in_a_row == _ATTEMPTS:
                raise InputError(
                    "Workers keep being killed, most likely for lack of memory. Finished work is "
                    "kept: run the command again with fewer --jobs."
                ) from None
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise


def _start_worker(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
