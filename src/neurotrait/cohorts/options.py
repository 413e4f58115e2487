"""The options of the commands that write cohorts. Their docstrings explain them."""

from dataclasses import dataclass
from pathlib import Path

from neurotrait.errors import InputError
from neurotrait.options import Codes, Jobs, Options, Table


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(Options):
    """The options that `fmri prepare` and `eeg prepare` share."""

    participants: tuple[Table, ...]
    out: Path
    id_column: str | None
    codes: Codes
    task: str | None
    session: str | None
    select: tuple[str, ...]
    cite: str | None
    jobs: Jobs
    cluster: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        # Parsing these now refuses a badly written --codes or --select before any file is read.
        self.code_meanings()
        self.wanted_entities()

    def code_meanings(self) -> dict[str, dict[str, str]]:
        """Return what `codes` says that each code stands for, by column."""
        from neurotrait.tables.codes import parse_codes

        return parse_codes(self.codes)

    def wanted_entities(self) -> dict[str, str]:
        """Return the BIDS entities that choose the files, from `select` and the options below."""
        from neurotrait.cohorts import bids

        return bids.wanted_entities(self.select, **self.entity_options())

    def entity_options(self) -> dict[str, str | None]:
        """Return the options that each stand for one BIDS entity, by that entity's key."""
        return {"task": self.task, "ses": self.session}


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
