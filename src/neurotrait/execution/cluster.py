"""Running tasks on Dask. The scheduler carries only paths and settings; data stay on disk."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import distributed

from neurotrait.errors import InputError, shorten
from neurotrait.execution.tasks import Task

_CONNECT_SECONDS = 10
# Enough waiting tasks for an adaptive cluster to grow, but not a whole corpus at once.
_QUEUED = 2_000
_DECISIVE = ("neurotrait", "numpy", "scipy", "torch")


@dataclass
class Cluster:
    client: distributed.Client
    size: int
    needs: tuple[Path, dict[str, str]]
    """What each worker must have: the shared folder and the libraries' versions."""

    def run(
        self, call: Callable[[bytes], None], pack: Callable[[Task], bytes], tasks: Sequence[Task]
    ) -> Generator[Task]:
        """Yield tasks as they finish. Dask gives a dead worker's tasks to the others."""
        waiting, sent = iter(tasks), {}
        futures = distributed.as_completed(loop=self.client.loop)

        def send(count: int) -> None:
            for task in islice(waiting, count):
                future = self.client.submit(_checked, call, pack(task), *self.needs, pure=False)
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
def connect(address: str, shared: Path) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"--cluster {shorten(address)}: no Dask scheduler answers there. Give the address "
            "that it printed, such as tcp://node1:8786."
        ) from None
    with client:
        threads = list(client.nthreads().values())
        if not threads:
            print("The cluster has no worker yet; waiting for one.", file=sys.stderr)
        elif max(threads) > 1:
            print("Each Dask worker runs one task at a time: use --nthreads 1.", file=sys.stderr)
        yield Cluster(client, max(len(threads), 1), (shared, _versions()))


def _versions() -> dict[str, str]:
    return {name: version(name).partition("+")[0] for name in _DECISIVE}


def _checked(
    call: Callable[[bytes], None], packed: bytes, shared: Path, ours: dict[str, str]
) -> None:
    """Run on a worker, which may have joined at any time."""
    if not shared.is_dir():
        raise InputError(
            f"A cluster worker cannot see {shared.parents[1]}. Put the data and --out on a file "
            "system that all machines mount at the same path."
        )
    for name, theirs in _versions().items():
        if theirs != ours[name]:
            raise InputError(
                f"A cluster worker has {name} {theirs}, but this machine {ours[name]}. "
                "Run both in the same environment."
            )
    call(packed)
