"""A run's confounds and motion, and from them which volumes stay and what is regressed out."""

import csv
import fnmatch
import io
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing, raise_if_passing, shorten
from neurotrait.fmri.preparing import signals
from neurotrait.fmri.preparing.connectome import MIN_VOLUMES
from neurotrait.fmri.reading import hcp
from neurotrait.fmri.reading.sources import Run
from neurotrait.tables.delimited import (
    HEADER_WITHIN,
    MISSING,
    NUMBER,
    read_text,
    separator_of,
    split_rows,
)

TISSUES = ("white_matter", "csf")
_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
_FD = "framewise_displacement"
_OLD_NAMES = {
    **{axis: f"trans_{axis}" for axis in "xyz"},
    **{f"rot{axis}": f"rot_{axis}" for axis in "xyz"},
    "whitematter": "white_matter",
    "globalsignal": "global_signal",
    "framewisedisplacement": _FD,
}
# These are differences between volumes, so their first row is empty.
_DIFFERENCES = re.compile(r"derivative1|dvars|displacement|rmsd")
_NO_TABLE = pd.DataFrame()
_LEAST_FREEDOM = 5


@dataclass(frozen=True)
class Denoising:
    """The user's choices."""

    confounds: tuple[str, ...] = ()
    band: tuple[float, float] | None = None
    drop_volumes: int = 0
    censor: float | None = None
    max_fd: float | None = None
    tr: float | None = None

    @property
    def tissues(self) -> list[str]:
        """The tissues whose mean signal is among the confounds."""
        return [name for name in TISSUES if {"wm-csf", name} & set(self.confounds)]

    def without_tissue(self, tissue: str) -> "Denoising":
        """Return the same choices, but with one tissue's signal left in."""
        others = [name for name in self.confounds if name not in ("wm-csf", *TISSUES)]
        kept = [name for name in self.tissues if name != tissue]
        return replace(self, confounds=(*kept, *others))


class Plan(NamedTuple):
    keep: np.ndarray
    denoiser: signals.Denoiser
    record: dict[str, Any]


def read_table(run: Run) -> pd.DataFrame:
    """Return the run's confounds under fMRIPrep's present names; empty if it has none."""
    table = _NO_TABLE
    if run.confounds:
        table = _read(run.confounds, header=0).rename(columns=_modern)
        table = table.loc[:, ~table.columns.duplicated()]
    if run.movement and not set(_MOTION) <= set(table):
        movement = _read_movement(run.movement)
        if run.confounds and len(movement) != len(table):
            raise InputError(
                f"its {run.confounds.name} has {len(table)} rows, but {run.movement.name} has "
                f"{len(movement)}"
            )
        table = table.combine_first(movement) if run.confounds else movement
    return table


def _read_movement(path: Path) -> pd.DataFrame:
    table = _read(path, header=None)
    if path.name == hcp.RELATIVE_RMS:
        return table.iloc[:, :1].set_axis([_FD], axis=1)
    if table.shape[1] < 6:
        raise InputError(f"{path.name} has {table.shape[1]} columns, but needs 6")
    table = table.iloc[:, :6].set_axis(_MOTION, axis=1)
    if path.name == hcp.PARAMETERS:  # HCP gives degrees, SPM radians
        table[_MOTION[3:]] = np.radians(_columns(table, _MOTION[3:]))
    return table


def motion(table: pd.DataFrame, settings: Denoising, dropped: int = 0) -> tuple[np.ndarray, Any]:
    """Return each volume's displacement and their mean, and apply the limit on that mean."""
    if _FD in table:
        displacement = _columns(table, [_FD])[:, 0]
    elif set(_MOTION) <= set(table):
        displacement = signals.framewise_displacement(_columns(table, _MOTION))
    elif settings.censor is None and settings.max_fd is None:
        return np.zeros(0), None
    else:
        raise InputError("has no record of head motion, which --censor and --max-fd need")
    counted = displacement[max(1, dropped) :]
    mean = float(counted.mean()) if len(counted) else None
    if mean and settings.max_fd is not None and mean > settings.max_fd:
        raise InputError(f"moved {mean:.3g} mm a volume on average (--max-fd {settings.max_fd:g})")
    return displacement, mean


def _motion_of_joined(run: Run, settings: Denoising, n_volumes: int) -> tuple[np.ndarray, Any]:
    """Return `motion` for runs end to end. The mean needs no order, and skips the joins."""
    if settings.censor is not None or settings.drop_volumes:
        raise InputError(
            "is several runs end to end, but --censor and --drop-volumes need the single runs"
        )
    each = [motion(_read_movement(path), Denoising())[0] for path in run.joined_movements]
    if sum(map(len, each)) != n_volumes:  # these are not, or not all of, the runs that it joins
        return motion(_NO_TABLE, settings)
    steps = np.concatenate([[0], *(displacement[1:] for displacement in each)])
    return motion(pd.DataFrame({_FD: steps}), settings)


def plan(
    run: Run,
    table: pd.DataFrame,
    settings: Denoising,
    usable: np.ndarray,
    header_tr: float | None = None,
    measured: Mapping[str, np.ndarray] | None = None,
) -> Plan:
    """Settle one run's denoising. `measured` holds tissue signals taken from the image."""
    n_volumes = len(usable)
    if len(table.columns) and len(table) != n_volumes:
        source = run.confounds or run.movement
        assert source is not None
        raise InputError(f"has {n_volumes} volumes, but {source.name} has {len(table)} rows")
    table = table.reindex(range(n_volumes)).assign(**(measured or {}))
    flags = [name for name in table if name.replace("_", "").startswith("nonsteadystate")]
    keep = ~_columns(table, flags).any(1) & (np.arange(n_volumes) >= settings.drop_volumes)
    first = int(keep.argmax())
    if run.joined:
        displacement, mean_fd = _motion_of_joined(run, settings, n_volumes)
    else:
        displacement, mean_fd = motion(table, settings, first)
    steady = int(keep.sum())
    keep &= usable
    if settings.censor is not None:
        keep &= ~(displacement > settings.censor)
    if keep.sum() < MIN_VOLUMES:
        raise InputError(f"has {keep.sum()} usable volumes of {n_volumes}, but needs {MIN_VOLUMES}")

    def cosines(low: float, high: float) -> np.ndarray:
        tr = _repetition_time(run, settings, header_tr)
        if low >= 1 / (2 * tr):
            raise InputError(f"has nothing above {1 / (2 * tr):g} Hz, as its TR is {tr:g} s")
        return np.pad(signals.cosines(n_volumes - first, tr, low, high), ((first, 0), (0, 0)))

    regressors = [cosines(*settings.band)] if settings.band else [np.empty((n_volumes, 0))]
    for name in settings.confounds:
        if name == "drift" and not fnmatch.filter(table, "cosine*"):
            regressors.append(cosines(1 / signals.DRIFT_SECONDS, np.inf))
        else:
            regressors.append(_regressors(run, table, name))
    denoiser = signals.Denoiser(np.hstack(regressors)[keep])
    if denoiser.freedom < _LEAST_FREEDOM:
        raise InputError(
            f"keeps {denoiser.freedom} degrees of freedom of {keep.sum()} volumes after denoising. "
            "Use fewer --confounds or a wider --band"
        )
    record = {
        "mean_fd": mean_fd,
        "n_volumes": int(keep.sum()),
        "n_dropped": n_volumes - steady,
        "n_censored": steady - int(keep.sum()),
        "degrees_of_freedom": denoiser.freedom,
    }
    return Plan(keep, denoiser, record)


def clean_series(
    run: Run, series: np.ndarray | None, settings: Denoising
) -> tuple[np.ndarray | None, dict[str, Any]]:
    """Treat parcel series, or for a matrix (None) only measure the motion."""
    table, denoise = read_table(run), replace(settings, max_fd=None, tr=None) != Denoising()
    if series is None:
        if denoise:
            raise InputError("is a matrix, whose volumes cannot be dropped, filtered or denoised")
        return None, {"mean_fd": motion(table, settings)[1]}
    usable = np.isfinite(series).any(1)
    if run.outliers:
        # XCP-D can interpolate the volumes that it flags, and leaves them out of its own matrices.
        flags = _read(run.outliers, header=0)
        steady = _columns(flags, list(flags)[:1])[:, 0] == 0
        if len(steady) == len(series):
            usable &= steady
        elif denoise and steady.sum() == len(series):  # it removed them: put the gaps back
            spread = np.full((len(steady), series.shape[1]), np.nan)
            spread[steady], series, usable = series, spread, steady
    if denoise:
        keep, denoiser, record = plan(run, table, settings, usable)
        kept = series[keep]
        return denoiser.residuals(kept - kept[0]) + kept.mean(0), record
    record = {"n_volumes": int(usable.sum()), "n_censored": int((~usable).sum())}
    return series if usable.all() else series[usable], record | {
        "mean_fd": motion(table, settings)[1]
    }


def _modern(name: str) -> str:
    name = "_".join(name.casefold().split())
    return _OLD_NAMES.get(name, name)


def _read(path: Path, header: int | None) -> pd.DataFrame:
    try:
        lines = [line for line in read_text(path).splitlines() if line.strip()]
        # HCP and SPM write no header, and blanks between their numbers.
        separator = " " if header is None else separator_of(lines)
        text = "\n".join(lines if header is None else _from_header(lines, separator))
        # pandas would only warn, drop the last cells, and leave the others under wrong names.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                io.StringIO(text if separator == "," else text.replace(",", ".")),
                sep=r"\s+" if separator == " " else separator,
                header=header,
                index_col=False,
                na_values=MISSING,
            )
    except pd.errors.ParserWarning:
        raise InputError(
            f"{path.name} has rows with more cells than its header has names"
        ) from None
    except (OSError, ValueError, csv.Error) as error:
        raise_if_passing(error)
        raise InputError(f"{path.name} cannot be read ({shorten(str(error).strip())})") from None
    return table.loc[: table.last_valid_index()]


def _from_header(lines: list[str], separator: str) -> list[str]:
    """Drop what stands above the header, which is the row of text with the most names."""
    rows = [next(split_rows([line.rstrip()], separator)) for line in lines[:HEADER_WITHIN]]
    text = [i for i, row in enumerate(rows) if not any(re.fullmatch(NUMBER, cell) for cell in row)]
    start = max(text, key=lambda i: (lines[i][0] != "#", len(set(rows[i]) - MISSING)), default=0)
    return lines[start:]


def _columns(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    values = np.empty((len(table), len(names)))
    for column, name in zip(values.T, names, strict=True):
        column[:] = pd.to_numeric(table[name], errors="coerce")
        if _DIFFERENCES.search(str(name)):
            column[:1] = np.nan_to_num(column[:1])
        if not np.isfinite(column).all():
            row = np.isfinite(column).argmin() + 1
            raise InputError(f"its confound {name} has no number in row {row}")
    return values


def _regressors(run: Run, table: pd.DataFrame, name: str) -> np.ndarray:
    groups = {"wm-csf": list(TISSUES), "drift": ["cosine*"]}
    groups |= dict.fromkeys(["motion", "motion6", "motion24"], _MOTION)
    found = []
    for pattern in groups.get(name, [_modern(name)]):
        if not (matches := fnmatch.filter(table, pattern)):
            where = f"{run.confounds.name} ({listing(table, 4)})" if run.confounds else "any file"
            raise InputError(
                f"the confound {pattern} is not in {where}. Choose others with --confounds, or "
                "give --confounds none if the data are already clean"
            )
        found += matches
    values = _columns(table, found)
    if name in ("motion", "motion24"):
        values = np.hstack([values, np.diff(values, axis=0, prepend=values[:1])])
    return np.hstack([values, values**2]) if name == "motion24" else values


def _repetition_time(run: Run, settings: Denoising, header_tr: float | None) -> float:
    tr = settings.tr
    if tr is None and run.sidecar:
        try:
            tr = float(json.loads(run.sidecar.read_bytes()).get("RepetitionTime", 0))
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"{run.sidecar.name} is damaged") from None
    tr = tr or header_tr
    if not tr or not 0.05 <= tr <= 20:
        raise InputError(
            f"gives no plausible repetition time ({tr}), which filtering needs: use --tr"
        )
    return tr
