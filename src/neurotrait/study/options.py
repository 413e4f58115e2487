"""The options that studies of both kinds of data share. The commands' docstrings explain them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from neurotrait.options import Between, Jobs, Options, Seed, Table


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """Where a command's work is done."""

    jobs: Jobs = None
    cluster: str | None = None
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """Who is analysed, and which columns play a part. Not every command offers them all."""

    cohort: Path
    target: str
    positive: str | None = None
    where: tuple[str, ...] = ()
    participants: Table | None = None
    groups: str | None = None
    blocks: str | None = None
    adjust: tuple[str, ...] = ()
    harmonise: str | None = None
    leave_out: str | None = None
    ignore: tuple[str, ...] = ()
    test: tuple[Path, ...] = ()
    test_where: tuple[str, ...] = ()
    drop_shared: Literal["training", "test"] | None = None


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Options):
    """What held-out predictions are checked for."""

    by: tuple[str, ...]
    confound: tuple[str, ...]
    ignore: tuple[str, ...] = ()
    margin: Annotated[float, Between(0.001, 0.5)]
    seed: Seed

    @property
    def checked_columns(self) -> list[str]:
        """The columns that the user named for the checks, as typed."""
        return [*self.by, *self.confound]


@dataclass(frozen=True, kw_only=True)
class StudyOptions(SampleOptions, CheckOptions, RunOptions):
    """All that the driver of a study needs to know."""

    folds: Annotated[int, Between(2, 10_000)]
    learning_curve: bool
    out: Path
    overwrite: bool


@dataclass(frozen=True, kw_only=True)
class PredictOptions(RunOptions):
    """The options of `predict`."""

    study: Path
    cohort: Path
    out: Path
    where: tuple[str, ...]
    drop_shared: bool
    model: str | None
    overwrite: bool
