"""The options of `demo`. Its docstring explains them."""

from dataclasses import dataclass
from pathlib import Path

from neurotrait.options import Jobs, Options, Seed


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Options):
    """The options of `demo`."""

    out: Path
    seed: Seed
    jobs: Jobs
    device: str | None
    overwrite: bool
