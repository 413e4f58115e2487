"""Finding the CUDA cards that torch can use, and sharing them out among worker processes."""

import itertools
import re
import socket
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import filelock
import torch

from neurotrait.errors import shorten
from neurotrait.execution.tasks import LIFELINE, stop_if_abandoned
from neurotrait.storage.parts import Result

NO_CARD = "PyTorch finds no GPU"
CROWDED: ContextVar[bool] = ContextVar("crowded", default=False)
"""Whether this task shares its card with other workers of the command.

Such a task must not cut its work smaller when memory runs out. That changes its numbers, which
would then depend on the number of workers.
"""

# Outside its own allocator, torch reports a full or busy card as a plain RuntimeError.
_FROM_A_CARD = re.compile("cuda|cublas|cudnn|cufft|cusolver", re.IGNORECASE)
_last_card: int | None = None


class CardFailed(Exception):
    """A worker process could not use a card, or could not go on using it."""


class Cards(NamedTuple):
    """The outcome of trying cards."""

    usable: list[int]
    passed_over: dict[int, str]
    """Why each of the others that were tried is not used."""


def probe(card: int) -> str | None:
    """Compute one small product on a card. Return why that failed, or None if it worked.

    Nothing less will do. `device_count` counts cards whose driver is too old, and `is_available`
    accepts those for which this build of torch has no kernels.
    """
    try:
        # Torch warns at length of what the error then says in a line.
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=f"cuda:{card}")
            (ones @ ones).cpu()  # kernels run in the background, and the copy waits for them
    except Exception as error:  # RuntimeError, AssertionError or torch's DeferredCudaCallError
        return _first_sentence(error)
    return None


def usable_cards(most: int | None) -> Cards:
    """Find up to `most` cards that work.

    All are of the first one's model. Models round differently, and it is a matter of chance which
    card gets a task.
    """
    usable: list[int] = []
    passed_over: dict[int, str] = {}
    cards = range(torch.cuda.device_count())
    for card in _starting_with(current_card(), cards):
        if len(usable) == most:
            break
        if usable and torch.cuda.get_device_name(card) != torch.cuda.get_device_name(usable[0]):
            passed_over[card] = f"it is another model than cuda:{usable[0]}"
        elif reason := probe(card):
            passed_over[card] = reason
        else:
            usable.append(card)
    return Cards(usable, passed_over)


def only_card(card: int) -> Cards:
    """Try the one card that the user named."""
    reason = probe(card)
    return Cards([], {card: reason}) if reason else Cards([card], {})


def current_card() -> int:
    """Return the card that the name "cuda" means, without starting CUDA."""
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0


def run_on_card(work: Callable[[], Result], cards: Sequence[int], crowded: bool) -> Result:
    """Do a task's work, with the name "cuda" meaning the least busy of `cards`.

    With no `cards`, a worker chooses among all that it can see.
    """
    shared_folder = LIFELINE.get()
    if shared_folder is None:  # this is the command's process, and it has no workers
        with torch.cuda.device(cards[0]):
            return work()

    cards = cards or range(torch.cuda.device_count())
    with _least_busy(cards, shared_folder) as card, torch.cuda.device(card):
        token = CROWDED.set(crowded)
        try:
            result = work()
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or _FROM_A_CARD.search(str(error)):
                raise CardFailed(_on_this_machine(_first_sentence(error))) from None
            raise
        finally:
            CROWDED.reset(token)
        torch.cuda.empty_cache()  # an idle worker must not hold memory that a busy one needs
    return result


@contextmanager
def _least_busy(cards: Sequence[int], shared_folder: Path) -> Iterator[int]:
    """Hold a place on a card that works. Every card gets one worker before any gets a second.

    A place is a file lock, so a worker that is killed gives its place up.
    """
    global _last_card
    stop_if_abandoned()
    # A process keeps some memory on every card that it has used, so it returns to its last one.
    candidates = _starting_with(_last_card, cards)
    reason = NO_CARD
    for place in itertools.count():
        if not candidates:
            raise CardFailed(_on_this_machine(reason))
        for card in list(candidates):
            try:
                lock = filelock.FileLock(shared_folder / f"{_identity(card)}.{place}.lock")
                acquired = lock.acquire(blocking=False)
            except filelock.Timeout:
                continue
            with acquired:
                failure = probe(card)
                if failure is None:
                    _last_card = card
                    yield card
                    return
            candidates.remove(card)
            reason = failure


def _identity(card: int) -> str:
    """Name a card alike in every process. Its number depends on CUDA_VISIBLE_DEVICES."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(torch.cuda.get_device_properties(card).uuid)
    except Exception as error:  # CUDA cannot start, so no other card would work either
        raise CardFailed(_on_this_machine(_first_sentence(error))) from None


def _starting_with(first: int | None, cards: Sequence[int]) -> list[int]:
    """Move one card to the front, and leave the others in their order."""
    return sorted(cards, key=lambda card: card != first)


def _on_this_machine(reason: str) -> str:
    return f"on {socket.gethostname()}: {reason}"


def _first_sentence(error: Exception) -> str:
    sentence = re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
    return shorten(sentence or type(error).__name__, 120)
