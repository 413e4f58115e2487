"""Recordings that a Python caller holds in memory, standing where files otherwise do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurotrait.errors import InputError

ROOT = Path("input")
"""What messages call the folder that such recordings lack: the argument's name."""


@dataclass(frozen=True)
class InMemory:
    name: str
    owner: str
    """The person's id, as the caller wrote it."""
    value: Any
    state: Callable[["InMemory"], tuple[int, str]]
    """Gives its size in bytes and a digest, which stand for a file's size and times."""

    def __str__(self) -> str:
        return self.name


Source = Path | InMemory


def hold(
    people: Mapping[Any, Any],
    kinds: tuple[type, ...],
    what: str,
    state: Callable[[InMemory], tuple[int, str]],
) -> dict[str, InMemory]:
    """Name each recording in a mapping from id to one of `kinds`, or to a list of them."""
    held: dict[str, InMemory] = {}
    for key, given in people.items():
        owner, runs = str(key).strip(), given if isinstance(given, list | tuple) else [given]
        for number, value in enumerate(runs, 1):
            if not isinstance(value, kinds):
                raise InputError(
                    f"input[{key!r}] holds a {type(value).__name__}. "
                    f"Give {what}, or a list of them."
                )
            # Padded, since a person's runs are taken in the order of their names.
            name = f"{owner} run {number:0{len(str(len(runs)))}}" if len(runs) > 1 else owner
            if name in held:
                raise InputError(
                    f"input has the id {owner} twice. Put a person's runs in one list."
                )
            held[name] = InMemory(name, owner, value, state)
    if not held:
        raise InputError(f"input is empty. Map each person's id to {what}.")
    return dict(sorted(held.items()))  # as files are, so that the mapping's order changes nothing


def folder_of(source: Any) -> Path:
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(
            f"input is a {type(source).__name__}. Give a folder, or a mapping from each person's "
            "id to their data: nothing is paired by position."
        )
    return Path(source)


def recorded_input(source: Any, out: Path) -> str:
    """Name a cohort's input. Equal ids of one input are one person, so no two share `memory`."""
    held = isinstance(source, Mapping)
    return f"memory, for {out.resolve()}" if held else str(Path(source).resolve())
