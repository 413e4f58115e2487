"""The options of `fmri prepare`. `--help` imports this module, so it must stay quick to import."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from neurotrait.cohorts.options import PrepareOptions
from neurotrait.errors import InputError
from neurotrait.options import Between, Scans

NAMES_NEED_ATLAS = "--atlas-names needs the --atlas whose labels it names."

_Share = Annotated[float, Between(0, 1)]
_Millimetres = Annotated[float, Between(0.001, 100)]
_HIGHEST_HERTZ = 100


@dataclass(frozen=True, kw_only=True)
class FmriPrepareOptions(PrepareOptions):
    """The checked arguments of `neurotrait.fmri.prepare`, which describes each of them."""

    input: Scans

    run: str | None
    space: str | None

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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.band is not None:
            low, high = self.band
            if not 0 <= low < high <= _HIGHEST_HERTZ:
                raise InputError(f"--band {low} {high}: give the lower, then the higher, in Hz.")
        if self.atlas_names and not self.atlas:
            raise InputError(NAMES_NEED_ATLAS)

    def entity_options(self) -> dict[str, str | None]:
        return super().entity_options() | {"run": self.run, "space": self.space}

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
            "codes": self.code_meanings() or None,
            "select": self.wanted_entities(),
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
