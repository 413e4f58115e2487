"""The options of `pool`. Its docstring explains them."""

from dataclasses import dataclass
from pathlib import Path

from neurotrait.errors import InputError
from neurotrait.options import Jobs, Options


@dataclass(frozen=True, kw_only=True)
class PoolOptions(Options):
    """The options of `pool`."""

    cohorts: tuple[Path, ...]
    out: Path
    jobs: Jobs
    overwrite: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cohorts:
            raise InputError("Give two or more cohorts to pool.")
