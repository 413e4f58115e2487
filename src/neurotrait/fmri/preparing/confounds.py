"""A run's confounds and motion, and from them which volumes stay and what is regressed out."""

import fnmatch
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing, raise_if_passing, shorten
from neurotrait.fmri.preparing import signals
from neurotrait.fmri.preparing.connectome import MIN_VOLUMES
from neurotrait.fmri.reading import hcp
from neurotrait.fmri.reading.confound_tables import parse_with_header, parse_without_header
from neurotrait.fmri.reading.sources import Run
from neurotrait.tables.delimited import MalformedTable, read_text

TISSUES = ("white_matter", "csf")
_ROTATIONS = ["rot_x", "rot_y", "rot_z"]
_MOTION = ["trans_x", "trans_y", "trans_z", *_ROTATIONS]
_FD = "framewise_displacement"
_DRIFT = "cosine*"
# The words of --confounds that stand for several columns.
_GROUPS = {
    "wm-csf": list(TISSUES),
    "drift": [_DRIFT],
    "motion": _MOTION,
    "motion6": _MOTION,
    "motion24": _MOTION,
}
# From the names that fMRIPrep once gave its columns, in lower case, to its present ones.
_OLD_NAMES = {
    "x": "trans_x",
    "y": "trans_y",
    "z": "trans_z",
    "rotx": "rot_x",
    "roty": "rot_y",
    "rotz": "rot_z",
    "whitematter": "white_matter",
    "globalsignal": "global_signal",
    "framewisedisplacement": _FD,
}
# These are differences between volumes, so their first row is empty.
_DIFFERENCES = re.compile(r"derivative1|dvars|displacement|rmsd")
_NO_TABLE = pd.DataFrame()
_LEAST_FREEDOM = 5
_SHORTEST_TR, _LONGEST_TR = 0.05, 20


@dataclass(frozen=True)
class Denoising:
    """The user's choices of how to denoise a run. Each is the option of the same name."""

    confounds: tuple[str, ...] = ()
    band: tuple[float, float] | None = None
    drop_volumes: int = 0
    censor: float | None = None
    max_fd: float | None = None
    tr: float | None = None

    @property
    def tissues(self) -> list[str]:
        """The tissues whose mean signal is among the confounds."""
        return [name for name in TISSUES if name in self.confounds or "wm-csf" in self.confounds]

    @property
    def changes_series(self) -> bool:
        """Whether any volume is to be dropped, filtered or denoised."""
        return replace(self, max_fd=None, tr=None) != Denoising()

    def without_tissue(self, tissue: str) -> "Denoising":
        """Return the same choices, but with one tissue's signal left in."""
        other_tissues = [name for name in self.tissues if name != tissue]
        not_tissues = [name for name in self.confounds if name not in ("wm-csf", *TISSUES)]
        return replace(self, confounds=(*other_tissues, *not_tissues))


class Motion(NamedTuple):
    """A run's head motion, in mm."""

    displacement: np.ndarray
    """Each volume's framewise displacement (volumes,). It is empty if motion was not recorded."""
    mean: float | None


class Plan(NamedTuple):
    """How one run is denoised."""

    keep: np.ndarray
    """Marks the volumes that stay (volumes,)."""
    denoiser: signals.Denoiser
    record: dict[str, Any]
    """The mean motion and the counts of volumes, to be saved with the run."""


def read_table(run: Run) -> pd.DataFrame:
    """Return the run's confounds under fMRIPrep's present names; empty if it has none."""
    if not run.confounds:
        return _read_movement(run.movement) if run.movement else _NO_TABLE
    table = _read(run.confounds, parse_with_header).rename(columns=_present_name)
    table = table.loc[:, ~table.columns.duplicated()]
    if not run.movement or _has_motion_parameters(table):
        return table
    movement = _read_movement(run.movement)
    if len(movement) != len(table):
        raise InputError(
            f"its {run.confounds.name} has {len(table)} rows, but {run.movement.name} has "
            f"{len(movement)}"
        )
    return table.combine_first(movement)


def motion(table: pd.DataFrame, settings: Denoising, dropped: int = 0) -> Motion:
    """Measure a run's motion, and refuse a run whose mean is over the user's limit.

    The mean leaves out the first volume, which has no displacement, and all `dropped` at the start.
    """
    if _FD in table:
        displacement = _values(table, [_FD])[:, 0]
    elif _has_motion_parameters(table):
        displacement = signals.framewise_displacement(_values(table, _MOTION))
    elif settings.censor is None:  # for --max-fd, the participants table may stand in
        return Motion(np.zeros(0), None)
    else:
        raise InputError("has no record of head motion, which --censor needs")
    counted = displacement[max(1, dropped) :]
    mean = float(counted.mean()) if len(counted) else None
    if mean and settings.max_fd is not None and mean > settings.max_fd:
        raise InputError(too_much_motion(mean, settings.max_fd))
    return Motion(displacement, mean)


def too_much_motion(mean_fd: float, max_fd: float) -> str:
    """Word the reason for leaving out a run whose mean framewise displacement is over the limit."""
    return f"moved {mean_fd:.3g} mm per volume on average (--max-fd {max_fd:g})"


def plan(
    run: Run,
    table: pd.DataFrame,
    settings: Denoising,
    usable: np.ndarray,
    header_tr: float | None = None,
    measured: Mapping[str, np.ndarray] | None = None,
) -> Plan:
    """Choose the volumes of a run that stay, and the signals to regress out of them.

    `usable` marks the volumes that have data (volumes,). `measured` holds tissue signals that were
    taken from the image.
    """
    n_volumes = len(usable)
    table = _row_for_each_volume(run, table, n_volumes).assign(**(measured or {}))
    steady = _steady_volumes(table, settings.drop_volumes)
    first_steady = int(steady.argmax())
    if run.joined:
        head_motion = _motion_of_joined(run, settings, n_volumes)
    else:
        head_motion = motion(table, settings, first_steady)

    keep = steady & usable
    if settings.censor is not None:
        keep &= ~(head_motion.displacement > settings.censor)
    n_steady = int(steady.sum())
    n_kept = int(keep.sum())
    if n_kept < MIN_VOLUMES:
        raise InputError(
            f"has {n_kept} usable volumes of {n_volumes}, but needs at least {MIN_VOLUMES}"
        )

    denoiser = signals.Denoiser(_regressors(run, table, settings, first_steady, header_tr)[keep])
    if denoiser.freedom < _LEAST_FREEDOM:
        raise InputError(
            f"keeps {denoiser.freedom} degrees of freedom of {n_kept} volumes after denoising, but "
            f"needs at least {_LEAST_FREEDOM}. Use fewer --confounds or a wider --band"
        )
    record = {
        "mean_fd": head_motion.mean,
        "n_volumes": n_kept,
        "n_dropped": n_volumes - n_steady,
        "n_censored": n_steady - n_kept,
        "degrees_of_freedom": denoiser.freedom,
    }
    return Plan(keep, denoiser, record)


def clean_series(
    run: Run, series: np.ndarray | None, settings: Denoising
) -> tuple[np.ndarray | None, dict[str, Any]]:
    """Denoise parcel series (volumes, parcels), and return them with a record of what was done.

    For a matrix, `series` is None and only the motion is measured.
    """
    table = read_table(run)
    if series is None:
        if settings.changes_series:
            raise InputError("is a matrix, whose volumes cannot be dropped, filtered or denoised")
        return None, {"mean_fd": motion(table, settings).mean}

    usable = np.isfinite(series).any(axis=1)
    if run.outliers:
        # XCP-D can interpolate the volumes that it flags, and leaves them out of its own matrices.
        unflagged = _unflagged_volumes(run.outliers)
        if len(unflagged) == len(series):
            usable &= unflagged
        elif settings.changes_series and unflagged.sum() == len(series):  # it removed them
            series = _with_gaps(series, unflagged)
            usable = unflagged

    if settings.changes_series:
        keep, denoiser, record = plan(run, table, settings, usable)
        kept = series[keep]
        return denoiser.residuals(kept - kept[0]) + kept.mean(axis=0), record
    record = {
        "n_volumes": int(usable.sum()),
        "n_censored": int((~usable).sum()),
        "mean_fd": motion(table, settings).mean,
    }
    if not usable.all():
        series = series[usable]
    return series, record


def _read(path: Path, parse: Callable[[str, str], pd.DataFrame]) -> pd.DataFrame:
    """Read a file of confounds with one of the two parsers of `confound_tables`."""
    try:
        content = read_text(path)
    except (OSError, InputError) as error:
        raise_if_passing(error)
        raise _unreadable(path, error) from None
    try:
        return parse(content, path.name)
    except MalformedTable as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, cause: Exception) -> InputError:
    return InputError(f"{path.name} cannot be read ({shorten(str(cause))})")


def _read_movement(path: Path) -> pd.DataFrame:
    """Read HCP's or SPM's record of head movement, under fMRIPrep's names and in its units."""
    table = _read(path, parse_without_header)
    if path.name == hcp.RELATIVE_RMS:
        return table.iloc[:, :1].set_axis([_FD], axis=1)
    if table.shape[1] < len(_MOTION):
        raise InputError(f"{path.name} has {table.shape[1]} columns, but needs {len(_MOTION)}")
    table = table.iloc[:, : len(_MOTION)].set_axis(_MOTION, axis=1)
    if path.name == hcp.PARAMETERS:  # HCP gives degrees, SPM radians
        table[_ROTATIONS] = np.radians(_values(table, _ROTATIONS))
    return table


def _present_name(name: str) -> str:
    """Spell a column's name as fMRIPrep now does."""
    name = "_".join(name.casefold().split())
    return _OLD_NAMES.get(name, name)


def _has_motion_parameters(table: pd.DataFrame) -> bool:
    return all(name in table for name in _MOTION)


def _values(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Return the named columns (volumes, names), and refuse one that lacks a number."""
    values = np.empty((len(table), len(names)))
    for column, name in zip(values.T, names, strict=True):
        column[:] = pd.to_numeric(table[name], errors="coerce")
        if _DIFFERENCES.search(name):
            column[:1] = np.nan_to_num(column[:1])
        if not np.isfinite(column).all():
            row = np.isfinite(column).argmin() + 1
            raise InputError(f"its confound {name} has no number in row {row}")
    return values


def _row_for_each_volume(run: Run, table: pd.DataFrame, n_volumes: int) -> pd.DataFrame:
    """Refuse a table of another length than the run. One without columns is given that length."""
    if len(table.columns) and len(table) != n_volumes:
        source = run.confounds or run.movement
        assert source is not None
        raise InputError(f"has {n_volumes} volumes, but {source.name} has {len(table)} rows")
    return table.reindex(range(n_volumes))


def _steady_volumes(table: pd.DataFrame, drop_volumes: int) -> np.ndarray:
    """Mark the volumes that are neither flagged as not steady nor dropped by the user."""
    flags = [name for name in table if name.replace("_", "").startswith("nonsteadystate")]
    flagged = _values(table, flags).any(axis=1)
    return ~flagged & (np.arange(len(table)) >= drop_volumes)


def _unflagged_volumes(outliers: Path) -> np.ndarray:
    """Mark the volumes that the first column of XCP-D's table of outliers does not flag."""
    flags = _read(outliers, parse_with_header)
    return _values(flags, [flags.columns[0]])[:, 0] == 0


def _with_gaps(series: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Spread series over the volumes that `present` marks, with NaN in the others."""
    spread = np.full((len(present), series.shape[1]), np.nan)
    spread[present] = series
    return spread


def _motion_of_joined(run: Run, settings: Denoising, n_volumes: int) -> Motion:
    """Return `motion` for runs end to end. The mean needs no order, and skips the joins."""
    if settings.censor is not None or settings.drop_volumes:
        raise InputError(
            "is several runs end to end, but --censor and --drop-volumes need the single runs"
        )
    displacements = [
        motion(_read_movement(path), Denoising()).displacement for path in run.joined_movements
    ]
    if sum(map(len, displacements)) != n_volumes:
        # These are not, or not all of, the runs that it joins.
        return motion(_NO_TABLE, settings)
    within_runs = [displacement[1:] for displacement in displacements]
    # `motion` skips the first value, which a 0 therefore takes.
    return motion(pd.DataFrame({_FD: np.concatenate([[0], *within_runs])}), settings)


def _regressors(
    run: Run, table: pd.DataFrame, settings: Denoising, first_steady: int, header_tr: float | None
) -> np.ndarray:
    """Return all that is regressed out (volumes, regressors): the filter, then the confounds."""
    n_volumes = len(table)

    def cosines_outside(low: float, high: float) -> np.ndarray:
        tr = _repetition_time(run, settings, header_tr)
        nyquist = 1 / (2 * tr)
        if low >= nyquist:
            raise InputError(f"has nothing above {nyquist:g} Hz, as its TR is {tr:g} s")
        cosines = signals.cosines(n_volumes - first_steady, tr, low, high)
        return np.pad(cosines, ((first_steady, 0), (0, 0)))

    if settings.band:
        low, high = settings.band
        blocks = [cosines_outside(low, high)]
    else:
        blocks = [np.empty((n_volumes, 0))]
    for name in settings.confounds:
        if name == "drift" and not fnmatch.filter(table, _DRIFT):
            blocks.append(cosines_outside(1 / signals.DRIFT_SECONDS, np.inf))
        else:
            blocks.append(_confound(run, table, name))
    return np.hstack(blocks)


def _confound(run: Run, table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the regressors (volumes, regressors) that one word of --confounds stands for."""
    columns = []
    for pattern in _GROUPS.get(name, [_present_name(name)]):
        matches = fnmatch.filter(table, pattern)
        if not matches:
            where = f"{run.confounds.name} ({listing(table, 4)})" if run.confounds else "any file"
            raise InputError(
                f"the confound {pattern} is not in {where}. Choose others with --confounds, or "
                "give --confounds none if the data are already clean"
            )
        columns += matches
    values = _values(table, columns)
    if name in ("motion", "motion24"):
        derivatives = np.diff(values, axis=0, prepend=values[:1])
        values = np.hstack([values, derivatives])
    if name == "motion24":
        values = np.hstack([values, values**2])
    return values


def _repetition_time(run: Run, settings: Denoising, header_tr: float | None) -> float:
    """Return the seconds between volumes: the user's, else the sidecar's, else the header's."""
    tr = settings.tr
    if tr is None and run.sidecar:
        try:
            tr = float(json.loads(run.sidecar.read_bytes()).get("RepetitionTime", 0))
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"{run.sidecar.name} is damaged") from None
    tr = tr or header_tr
    if not tr or not _SHORTEST_TR <= tr <= _LONGEST_TR:
        raise InputError(
            f"gives no plausible repetition time ({tr}), which filtering needs: use --tr"
        )
    return tr
