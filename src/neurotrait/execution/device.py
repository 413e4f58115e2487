"""Where tensors live, and how many threads they get."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from neurotrait.errors import InputError, shorten
from neurotrait.execution.cards import (
    NO_CARD,
    CardFailed,
    current_card,
    only_card,
    run_on_card,
    usable_cards,
)
from neurotrait.execution.precision import true_float32
from neurotrait.execution.progress import say
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.storage.parts import Parts

_DEVICE = re.compile(r"cpu|cuda(?::(0|[1-9][0-9]?))?")


@dataclass(frozen=True)
class GpuWorkers(Workers):
    """Workers that each take the least busy card for their task."""

    cards: tuple[int, ...] = ()
    """The cards to use. If this is empty, each of a cluster's workers uses those that it sees."""

    def run(self, stages: Sequence[Sequence[Task]], parts: Parts, **options: Any) -> None:
        """Run tasks as `Workers.run` does, and go on with fewer workers if a card fails."""
        try:
            super().run([self._on_cards(stage) for stage in stages], parts, **options)
            return
        except CardFailed as failure:
            reason = str(failure)
        if self.cluster:
            raise InputError(
                f"--device {self.device} failed for a cluster worker ({reason}). Start one worker "
                "for each GPU that works, or use --device cpu."
            )
        # The card may be full, or may admit one process only. One job runs in this process.
        fewer = len(self.cards) if self._crowded else 1
        say(
            f"A GPU failed with --jobs {self.jobs} ({reason}). The command continues with --jobs "
            f"{fewer}."
        )
        replace(self, jobs=fewer).run(stages, parts, **options)

    @property
    def _crowded(self) -> bool:
        """Whether some workers must share a card."""
        return not self.cluster and self.jobs > len(self.cards)

    def _on_cards(self, tasks: Sequence[Task]) -> list[Task]:
        return [
            task._replace(work=partial(run_on_card, task.work, self.cards, self._crowded))
            for task in tasks
        ]


def choose_workers(jobs: int | None, cluster: str | None, device: str | None) -> Workers:
    """Settle where tensors are computed, and by how many workers.

    By default that is on the GPUs that work, with a worker each, or else on the CPU. `jobs` sets
    the number of workers and never the kind of device, as that would change the results.
    """
    on_cpu = Workers.of(jobs, cluster)
    name = None if device is None else str(device).lower()
    if name == "cpu":
        return on_cpu
    if not cluster:
        return _local_gpu_workers(jobs, name) or on_cpu
    if name is None:
        return on_cpu
    # The cluster's workers have the cards, and they try them.
    named_card = _card_in(name)
    cards = () if named_card is None else (named_card,)
    return GpuWorkers(on_cpu.jobs, cluster, name, cards)


def _local_gpu_workers(jobs: int | None, name: str | None) -> GpuWorkers | None:
    """Return workers for the cards that work. If none does, that is an error only with a `name`."""
    named_card = None if name is None else _card_in(name)
    cards, passed_over = usable_cards(jobs) if named_card is None else only_card(named_card)
    if not cards:
        reason = next(iter(passed_over.values()), NO_CARD)
        if name:
            raise InputError(f"--device {name} cannot be used here ({reason}). Use --device cpu.")
        if passed_over:
            say(f"PyTorch cannot use the GPU ({reason}), so this runs on the CPU.")
        return None
    for card, reason in passed_over.items():
        say(f"The GPU cuda:{card} is not used ({reason}).")
    # Outside a task, "cuda" means torch's current card, which may be one that was passed over.
    if len(cards) == 1 and cards[0] != current_card():
        name = f"cuda:{cards[0]}"
    return GpuWorkers(jobs or len(cards), device=name or "cuda", cards=tuple(cards))


def _card_in(name: str) -> int | None:
    """Check a device's name, and return its card's number if it gives one."""
    match = _DEVICE.fullmatch(name)
    if not match:
        raise InputError(f"--device {shorten(name)}: give cpu, cuda, or one GPU such as cuda:0.")
    return int(match[1]) if match[1] else None


def lacks_bfloat16(workers: Workers) -> bool:
    """Whether it is certain that torch would only imitate bfloat16."""
    on_this_cpu = workers.device == "cpu" and not workers.cluster
    return on_this_cpu and torch.backends.cpu.get_cpu_capability() == "AVX2"


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on the CPU as a fresh worker would: on one thread, and in true float32."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with true_float32("cpu"):
            yield
    finally:
        torch.set_num_threads(before)
