"""The options of `audit`. Its docstring explains them."""

from dataclasses import dataclass
from pathlib import Path

from neurotrait.options import Table
from neurotrait.study.options import CheckOptions


@dataclass(frozen=True, kw_only=True)
class AuditOptions(CheckOptions):
    """The options of `audit`."""

    predictions: Table
    out: Path
    truth: str | None
    predicted: str | None
    score: str | None
    score_for: str | None
    threshold: float | None
    repeats: tuple[str, ...]
    positive: str | None
    where: tuple[str, ...]
    participants: Table | None
    groups: str | None
    blocks: str | None
    leave_out: str | None
    independent: bool
    id_column: str | None
    overwrite: bool
