"""Running tasks on Dask. The scheduler carries only paths and settings; data stay on disk."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import distributed

from neurotrait.errors import InputError, shorten
from neurotrait.execution.progress import say
from neurotrait.execution.tasks import Task

_CONNECT_SECONDS = 10
# Enough waiting tasks for an adaptive cluster to grow, but not a whole corpus at once.
_QUEUED = 2_000
# Another version of one of these could give other numbers.
_LIBRARIES = ("neurotrait", "numpy", "scipy", "torch")


@dataclass
class Cluster:
    """A connection to a Dask scheduler."""

    client: distributed.Client
    size: int
    """The number of workers at the time of connecting, but at least 1."""
    shared_folder: Path
    """A folder in the command's output, which each worker must see."""
    versions: dict[str, str]
    """The libraries' versions, which each worker must have too."""

    def run(
        self, call: Callable[[bytes], None], pack: Callable[[Task], bytes], tasks: Sequence[Task]
    ) -> Generator[Task]:
        """Have workers `call` each packed task, and yield the tasks as they finish.

        Dask gives a dead worker's tasks to the others.
        """
        waiting = iter(tasks)
        sent = {}
        futures = distributed.as_completed(loop=self.client.loop)

        def send(count: int) -> None:
            for task in islice(waiting, count):
                future = self.client.submit(
                    _check_and_call, call, pack(task), self.shared_folder, self.versions, pure=False
                )
                sent[future.key] = task
                futures.add(future)

        send(_QUEUED)
        for future in futures:
            try:
                future.result()
            except distributed.KilledWorker:
                raise InputError(
                    "The cluster's workers keep being killed, most likely for lack of memory. "
                    "Finished work is kept: give each more, and run the command again."
                ) from None
            except distributed.CancelledError:
                raise InputError(
                    "The scheduler was lost. Finished work is kept: run the command again."
                ) from None
            yield sent.pop(future.key)
            send(1)


@contextmanager
def connect(address: str, shared_folder: Path) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"--cluster {shorten(address)}: no Dask scheduler answers there. Give the address "
            "that it printed, such as tcp://node1:8786."
        ) from None
    with client:
        threads_per_worker = list(client.nthreads().values())
        if not threads_per_worker:
            say("The cluster has no worker yet. The command is waiting for one.")
        elif max(threads_per_worker) > 1:
            say("Each Dask worker runs one task at a time: use --nthreads 1.")
        yield Cluster(client, max(len(threads_per_worker), 1), shared_folder, _versions())


def _versions() -> dict[str, str]:
    """Return the libraries' versions, without the name of a build such as `+cu128`."""
    return {name: version(name).partition("+")[0] for name in _LIBRARIES}


def _check_and_call(
    call: Callable[[bytes], None], packed: bytes, shared_folder: Path, versions: dict[str, str]
) -> None:
    """Run a task on a worker. Each task checks its worker, which may have joined at any time."""
    if not shared_folder.is_dir():
        out = shared_folder.parents[1]
        raise InputError(
            f"A cluster worker cannot see {out}. Put the data and --out on a file "
            "system that all machines mount at the same path."
        )
    for name, worker_version in _versions().items():
        if worker_version != versions[name]:
            raise InputError(
                f"A cluster worker has {name} {worker_version}, but this machine "
                f"{versions[name]}. Run both in the same environment."
            )
    call(packed)
