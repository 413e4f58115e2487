"""What a plan is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from inspect import BoundArguments
from pathlib import Path
from typing import Any, NamedTuple

from neurotrait.options import Jobs, Options


class Output(Enum):
    """What a command writes to its `--out`."""

    FOLDER = auto()
    TABLE = auto()
    NOTHING_NEW = auto()


class Command(NamedTuple):
    """A command that a step can name."""

    function: Callable[..., Any]
    options_type: type[Options]
    output: Output


class Step(NamedTuple):
    """One call of a command, whose options have been checked."""

    name: str
    command: Command
    arguments: BoundArguments
    out: Path | None


@dataclass(frozen=True, kw_only=True)
class PlanOptions(Options):
    """The options of `run`."""

    plan: Path
    out: Path
    jobs: Jobs
    cluster: str | None
    device: str | None
    overwrite: bool

    @property
    def for_every_step(self) -> Mapping[str, Any]:
        """The options that go to every command that takes them, unless its step has its own."""
        shared = {"jobs": self.jobs, "cluster": self.cluster, "device": self.device}
        return {name: value for name, value in shared.items() if value is not None}
