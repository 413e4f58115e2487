"""The options of the commands that study an fMRI cohort. Their docstrings explain them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from neurotrait.errors import InputError, listing
from neurotrait.fmri.models import MODELS
from neurotrait.options import Between, Table
from neurotrait.study.options import RunOptions, StudyOptions

_RELATIVE = re.compile(r"\s*scale\s*(?:(?P<operator>[*/])(?P<factor>.+))?")


@dataclass(frozen=True, kw_only=True)
class FmriStudyOptions(StudyOptions):
    """The options of `fmri study`."""

    permutations: Annotated[int, Between(0, 100_000)]
    C: tuple[str, ...]
    gamma: tuple[str, ...]
    parcels: str | None
    models: tuple[str, ...]
    networks: Table | None
    reliability: Annotated[int, Between(0, 100)]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "models", _model_names(self.models))
        parse_grid("--C", self.C, scale=None)
        parse_grid("--gamma", self.gamma, scale=1.0)  # its true scale depends on the cohort


@dataclass(frozen=True, kw_only=True)
class VolumesOptions(RunOptions):
    """The options of `fmri volumes`."""

    input: Path
    cohort: Path
    out: Path
    overwrite: bool


@dataclass(frozen=True, kw_only=True)
class InterpretOptions(RunOptions):
    """The options of `fmri interpret`."""

    study: Path
    top: Annotated[float, Between(0.01, 100)]
    anatomy: str | None
    anatomy_names: str | None
    decode: str
    volumes: Table | None
    matched: Path | None
    pool: Path | None
    subsamples: Annotated[int, Between(3, 1_000)]

    @property
    def decodes(self) -> bool:
        """Whether the parcels are to be decoded."""
        return self.decode.casefold() != "none"


def parse_grid(option: str, typed: Sequence[float | str], scale: float | None) -> list[float]:
    """Read values with commas between them. Given a `scale`, they may be like `scale/4`."""
    values = set()
    for item in ",".join(map(str, typed)).lower().split(","):
        value = _grid_value(item, scale)
        if not 1e-9 <= value <= 1e6:
            other = "" if scale is None else ", or scale, scale/4 or scale*2"
            raise InputError(f"{option} {item}: give a number between 1e-9 and 1e6{other}.")
        values.add(value)
    return sorted(values)


def _grid_value(item: str, scale: float | None) -> float:
    """Return NaN for what cannot be read."""
    relative = _RELATIVE.fullmatch(item)
    try:
        if scale is None or not relative:
            return float(item)
        factor = float(relative["factor"] or 1)
        return scale / factor if relative["operator"] == "/" else scale * factor
    except (ValueError, ZeroDivisionError):
        return math.nan


def _model_names(typed: Sequence[str]) -> tuple[str, ...]:
    """Read `--models`, and return the names in the order of the table."""
    names = {name.strip().replace("-", "_") for name in ",".join(typed).lower().split(",")}
    unknown = names.difference(MODELS, [""])
    if unknown and names != {"none"}:
        raise InputError(f"--models {listing(unknown)}: give {', '.join(MODELS)}, or only none.")
    return tuple(name for name in MODELS if name in names)
