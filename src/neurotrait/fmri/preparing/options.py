"""The options of `fmri prepare`. `--help` imports this module, so it must stay quick to import."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from neurotrait.errors import InputError
from neurotrait.options import Between, Codes, Jobs, Options, Scans, Table

NAMES_NEED_ATLAS = "--atlas-names needs the --atlas whose labels it names."

_Share = Annotated[float, Between(0, 1)]
_Millimetres = Annotated[float, Between(0.001, 100)]
_HIGHEST_HERTZ = 100


@dataclass(frozen=True, kw_only=True)
class FmriPrepareOptions(Options):
    """The checked arguments of `neurotrait.fmri.prepare`, which describes each of them."""

    input: Scans
    participants: tuple[Table, ...]
    out: Path
    id_column: str | None
    codes: Codes

    task: str | None
    session: str | None
    run: str | None
    space: str | None
    select: tuple[str, ...]

    atlas: tuple[str, ...]
    atlas_names: tuple[str, ...]
    overlap: Literal["first", "last", "drop"]

    confounds: tuple[str, ...] | None
    """None asks for the default, which depends on the kind of input."""
    wm_mask: Path | None
    csf_mask: Path | None
    band: tuple[float, float] | None
    tr: Annotated[float, Between(0.05, 20)] | None
    drop_volumes: Annotated[int, Between(0, 10_000)]
    censor: _Millimetres | None
    max_fd: _Millimetres | None

    summary: Literal["eigenvariate", "mean"]
    min_coverage: _Share
    max_dead: _Share

    values: Literal["r", "z"] | None
    time_axis: Literal["rows", "columns"] | None
    variable: str | None

    save_timeseries: bool
    cite: str | None
    jobs: Jobs
    cluster: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.band is not None:
            low, high = self.band
            if not 0 <= low < high <= _HIGHEST_HERTZ:
                raise InputError(f"--band {low} {high}: give the lower, then the higher, in Hz.")
        if self.atlas_names and not self.atlas:
            raise InputError(NAMES_NEED_ATLAS)
        # Parsing these now refuses a badly written --codes or --select before any file is read.
        _ = self.code_meanings
        _ = self.wanted_entities

    @cached_property
    def code_meanings(self) -> dict[str, dict[str, str]]:
        """For each column that `codes` names, what each of its codes stands for."""
        from neurotrait.tables.codes import parse_codes

        return parse_codes(self.codes)

    @cached_property
    def wanted_entities(self) -> dict[str, str]:
        """The BIDS entities that choose the files, from `select`, `task` and their kin."""
        from neurotrait.cohorts import bids

        return bids.wanted_entities(
            self.select, task=self.task, ses=self.session, run=self.run, space=self.space
        )

    @property
    def confound_names(self) -> tuple[str, ...] | None:
        """Each confound that the user named, in lower case, or None for the default."""
        if self.confounds is None:
            return None
        parts = ",".join(self.confounds).casefold().split(",")
        names = tuple(part.strip() for part in parts if part.strip())
        return () if names == ("none",) else names

    @property
    def tissue_masks(self) -> dict[str, Path]:
        """The masks that were given, by the name of their confound."""
        masks = {"white_matter": self.wm_mask, "csf": self.csf_mask}
        return {tissue: path.absolute() for tissue, path in masks.items() if path is not None}

    def recorded(self) -> dict[str, Any]:
        """Return what the manifest records: the options that decide the result.

        These tell whether an existing cohort is this command's, so their names and forms must stay
        as earlier releases wrote them.
        """
        from neurotrait.cohorts.in_memory import recorded_input
        from neurotrait.tables.participants import recorded_tables

        return {
            "input": recorded_input(self.input, self.out),
            "participants": recorded_tables(self.participants),
            "id_column": self.id_column,
            "codes": self.code_meanings or None,  # as a manifest without this option reads
            "select": self.wanted_entities,
            "atlas": self.atlas,
            "atlas_names": self.atlas_names,
            "overlap": self.overlap,
            "confounds": None if self.confounds is None else ",".join(self.confounds),
            "tissue_masks": self.tissue_masks,
            "summary": self.summary,
            "min_coverage": self.min_coverage,
            "max_dead": self.max_dead,
            "values": self.values,
            "time_axis": self.time_axis,
            "variable": self.variable,
            "save_timeseries": self.save_timeseries,
            "band": self.band,
            "drop_volumes": self.drop_volumes,
            "censor": self.censor,
            "max_fd": self.max_fd,
            "tr": self.tr,
        }
