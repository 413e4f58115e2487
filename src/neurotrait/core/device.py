"""Where tensors live, and how many threads they get."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from neurotrait.core.errors import InputError
from neurotrait.core.tasks import count_jobs


def choose_device(name: str | None, jobs: int | None) -> tuple[str, int]:
    """Return the device and the number of workers. A GPU is fed by one."""
    workers = count_jobs(jobs)
    name = (name or ("cuda" if torch.cuda.is_available() else "cpu")).lower()
    if name == "cpu":
        return name, workers
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise InputError(f"--device {name} is not available here. Use {' or '.join(known)}.")
    return name, 1


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
