"""Recordings that a Python caller holds in memory, standing where files otherwise do."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurotrait.errors import InputError

ROOT = Path("input")
"""What messages call the folder that such recordings lack: the argument's name."""


@dataclass(frozen=True)
class InMemory:
    """One scan or recording that was given as a Python object."""

    name: str
    """What messages and tables call it, in place of a file's name."""
    owner: str
    """The person's id, as the caller wrote it."""
    value: Any
    state: Callable[["InMemory"], tuple[int, str]]
    """Gives its size in bytes and a digest, which stand for a file's size and times."""

    def __str__(self) -> str:
        return self.name


Source = Path | InMemory


def name_each(
    people: Mapping[Any, Any],
    kinds: tuple[type, ...],
    what: str,
    state: Callable[[InMemory], tuple[int, str]],
) -> dict[str, InMemory]:
    """Name each recording in a mapping from id to one of `kinds`, or to a list of them.

    `what` describes the `kinds` in messages.
    """
    by_name: dict[str, InMemory] = {}
    for key, given in people.items():
        owner = str(key).strip()
        runs = given if isinstance(given, list | tuple) else [given]
        for name, value in zip(_run_names(owner, len(runs)), runs, strict=True):
            if not isinstance(value, kinds):
                raise InputError(
                    f"input[{key!r}] holds a {type(value).__name__}. "
                    f"Give {what}, or a list of them."
                )
            if name in by_name:
                raise InputError(
                    f"input has the id {owner} twice. Put a person's runs in one list."
                )
            by_name[name] = InMemory(name, owner, value, state)
    if not by_name:
        raise InputError(f"input is empty. Map each person's id to {what}.")
    # Sorted as files are, so that the mapping's order changes nothing.
    return dict(sorted(by_name.items()))


def _run_names(owner: str, n_runs: int) -> list[str]:
    """Name a person's runs. The numbers are padded, as runs are taken in the order of names."""
    if n_runs == 1:
        return [owner]
    digits = len(str(n_runs))
    return [f"{owner} run {number:0{digits}}" for number in range(1, n_runs + 1)]


def folder_of(source: Any) -> Path:
    """Return the folder that an input names, and refuse an input that is no path."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"input is a {type(source).__name__}. Give a folder, or a mapping from each person's "
            "id to their data: nothing is paired by position."
        )
    return Path(source)


def recorded_input(source: Any, out: Path) -> str:
    """Return what a cohort's manifest calls its input.

    Equal ids of one input are taken for one person, so no two inputs in memory share a name.
    """
    if isinstance(source, Mapping):
        return f"memory, for {out.resolve()}"
    return str(Path(source).resolve())
