"""Making a folder of arrays agree: which axis holds the parcels, in which order, as r or z."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import Intake
from neurotrait.errors import InputError, listing
from neurotrait.fmri.atlas.loading import MAX_PARCELS
from neurotrait.fmri.preparing import confounds, connectome
from neurotrait.fmri.reading import matrices
from neurotrait.fmri.reading.sources import Run
from neurotrait.storage.parts import Parts

_KEPT_BYTES = 500_000_000


@dataclass
class Layout:
    """How to turn each file of an intake into the same parcels."""

    intake: Intake
    parts: Parts
    n_parcels: int
    time_axis: int
    """For files whose shape leaves it open."""
    values: str | None
    names: list[str] | None = None
    denoise: tuple[dict[str, Run], confounds.Denoising] | None = None
    """For parcel series, which are denoised only once their orientation is known."""
    _kept: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def named(self) -> bool:
        """Whether the files' header says more than a number for each parcel."""
        return _labelled_time_axis([self.names]) is not None

    def series(self, name: str) -> np.ndarray | None:
        """Return the usable volumes by parcels, or None for a matrix."""
        record = self.intake.records[name]
        series = None
        if not record["matrix"]:
            array = self._array(name)
            series = (array if self._parcel_axis(name) else array.T)[:, self._order(name)]
        if self.denoise:
            runs, settings = self.denoise
            series, facts = confounds.clean_series(runs[name], series, settings)
            record |= facts
        return series

    def connectome(self, name: str, keep: bool = False) -> np.ndarray:
        """Return a file's Fisher z. `keep` holds it for the next call, while memory allows."""
        z = self._kept.pop(name) if name in self._kept else self._build(name)
        if keep and (len(self._kept) + 1) * z.nbytes <= _KEPT_BYTES:
            self._kept[name] = z
        return z

    def _build(self, name: str) -> np.ndarray:
        series = self.series(name)
        if series is not None:
            return connectome.from_timeseries(series)
        matrix, order = self._array(name), self._order(name)
        values = self.values or connectome.matrix_values(matrix)
        assert values is not None
        return connectome.from_matrix(matrix[order][:, order], values)

    def labels(self, name: str) -> list[str] | None:
        record = self.intake.records[name]
        rows, columns = record["labels"]
        labels = (columns or rows) if record["matrix"] else (rows, columns)[self._parcel_axis(name)]
        return None if labels == [str(i) for i in range(self.n_parcels)] else labels

    def _array(self, name: str) -> np.ndarray:
        return np.asarray(self.parts.array(self.intake.keys[name], "values"))

    def _parcel_axis(self, name: str) -> int:
        shape = self.intake.records[name]["shape"]
        return 1 - self.time_axis if shape[0] == shape[1] else shape.index(self.n_parcels)

    def _order(self, name: str) -> list[int] | slice:
        labels = self.labels(name)
        if labels is None or self.names is None or labels == self.names:
            return slice(None)
        if sorted(labels) != sorted(self.names) or len(set(labels)) < len(labels):
            other = [label for label in labels if label not in self.names] or labels
            raise InputError(f"names its parcels unlike the other files ({listing(other, 3)})")
        return [labels.index(label) for label in self.names]


def find_layout(
    intake: Intake,
    parts: Parts,
    values: str | None,
    time_axis: str | None,
    atlas: pd.DataFrame | None,
) -> Layout:
    """Settle the layout that most files share, and exclude those that cannot have it."""
    shapes = {name: tuple(intake.records[name]["shape"]) for name in intake.files}
    series = {name: shape for name, shape in shapes.items() if not intake.records[name]["matrix"]}
    sides = Counter(shape[0] for name, shape in shapes.items() if name not in series)
    axis = ("rows", "columns").index(time_axis) if time_axis else None
    if axis is None or values is not None:  # --time-axis alone says that they are series
        _refuse_connectivity(intake, parts, series)
    if values is not None and not sides:
        n_rows, n_columns = Counter(series.values()).most_common(1)[0][0]
        raise InputError(
            f"--values {values} is for connectivity matrices, but no file in {intake.root} holds a "
            f"symmetric one (the usual size is {n_rows} by {n_columns}). Save one symmetric matrix "
            "for each run. If they are time series, leave --values out."
        )
    if axis is not None:
        n_parcels = (sides + Counter(s[1 - axis] for s in series.values())).most_common(1)[0][0]
    elif sides.total() > len(series):
        n_parcels, axis = sides.most_common(1)[0][0], 0
    elif atlas is not None and (holders := [s for s in series.values() if len(atlas) in s]):
        n_parcels, axis = (
            len(atlas),
            int(sum(s[1] != len(atlas) for s in holders) > len(holders) / 2),
        )
    else:
        n_parcels, axis = _infer(intake, parts, series)
    if atlas is not None and n_parcels != len(atlas):
        raise InputError(
            f"The files in {intake.root} have {n_parcels} parcels, but the atlas has {len(atlas)}. "
            "If they hold only some, list their labels in the files' order in --atlas-names."
        )
    if n_parcels > MAX_PARCELS:
        raise InputError(
            f"The files in {intake.root} have {n_parcels:,} parcels; the limit is {MAX_PARCELS:,}."
        )
    for name, shape in shapes.items():
        if n_parcels not in (shape[1 - axis : 2 - axis] if time_axis else shape):
            intake.exclude(
                name, f"is {shape[0]} by {shape[1]}, but others have {n_parcels} parcels"
            )

    layout = Layout(intake, parts, n_parcels, axis, values)
    named = Counter(tuple(labels) for name in intake.files if (labels := layout.labels(name)))
    layout.names = list(named.most_common(1)[0][0]) if named else None
    if atlas is not None and layout.names:
        _follow_atlas(layout, atlas)
    if values is None:
        for name in sorted(set(intake.files).difference(series)):
            if connectome.matrix_values(parts.array(intake.keys[name], "values")) is None:
                raise InputError(
                    f"{intake.root / name} could hold correlations or Fisher z: its diagonal and "
                    "its range do not settle it. Give --values r or --values z."
                )
    if any("n_targets" in intake.records[name] for name in intake.files):
        intake.notes.add(
            f"The matrices are sources by targets, as CONN writes them. The connections among the "
            f"{n_parcels} sources were read, and those to the further targets were left out."
        )
    return layout


def _refuse_connectivity(intake: Intake, parts: Parts, shapes: dict[str, tuple[int, ...]]) -> None:
    """Ask about tables that have no diagonal, but are too alike to be people's time series."""
    if not shapes:
        return
    shape = Counter(shapes.values()).most_common(1)[0][0]
    alike = [name for name in shapes if shapes[name] == shape]
    some = alike[:: max(1, len(alike) // 12)]
    if matrices.look_like_connectivity(parts.array(intake.keys[name], "values") for name in some):
        raise InputError(
            f"The files in {intake.root} are {shape[0]} by {shape[1]}, and look like correlations "
            "of some parcels with others: their values are much alike from person to person. Save "
            "one symmetric matrix for each run. If they are time series, give --time-axis and no "
            "--values."
        )


def _follow_atlas(layout: Layout, atlas: pd.DataFrame) -> None:
    """A header that spells the atlas's names or labels orders the columns; another is refused."""
    header = layout.names or []
    names, labels = (list(atlas[column].astype(str)) for column in ("name", "parcel"))
    for own in (names, labels):
        if sorted(own) == sorted(header):
            layout.names = own
            return
    numbers = [re.sub(r"\D", "", name).lstrip("0") or "0" for name in header]
    counters = (list(map(str, range(first, first + len(header)))) for first in (0, 1))
    if layout.named and names == labels:
        return  # the atlas has no names to contradict
    if layout.named or numbers not in (labels, *counters):
        other = [name for name in header if name not in names]
        raise InputError(
            f"The files name parcels that the atlas lacks ({listing(other, 3)}); it has "
            f"{listing(names, 3)}. Give the atlas, and the names, that they were made with."
        )


def _infer(intake: Intake, parts: Parts, shapes: dict[str, tuple[int, ...]]) -> tuple[int, int]:
    """Return the number of parcels, and the axis of time in most files."""
    sizes = Counter(size for shape in shapes.values() for size in set(shape)).most_common(2)
    (size, count), (other, other_count) = sizes[0], sizes[-1]
    holders = [shape for shape in shapes.values() if size in shape]
    oblong = [shape for shape in holders if shape[0] != shape[1]]
    by_shape = size, int(sum(shape[0] == size for shape in oblong) > len(oblong) / 2)
    # Scans differ in length, and atlases do not. A few odd files prove nothing.
    if size != other and other_count <= count / 2 and oblong:
        return by_shape

    shape = Counter(holders).most_common(1)[0][0]
    alike = [name for name in shapes if shapes[name] == shape]
    axis = _labelled_time_axis(intake.records[alike[0]]["labels"])
    if axis is None:
        some = alike[:: max(1, len(alike) // 24)]
        axis = connectome.time_axis(parts.array(intake.keys[name], "values") for name in some)
    if axis is None and other_count < count and oblong:
        return by_shape
    if axis is None and (shape[0] > shape[1] or shape[0] < connectome.MIN_VOLUMES):
        axis = int(shape[0] < shape[1])
    if axis is None:
        raise InputError(
            f"The files in {intake.root} are {shape[0]} by {shape[1]}, and nothing shows which "
            "way time runs. Give --time-axis rows (one row per volume) or --time-axis columns."
        )
    intake.notes.add(
        f"Files of {shape[0]} by {shape[1]} were read as {shape[axis]} volumes of "
        f"{shape[1 - axis]} parcels. If that is wrong, give --time-axis."
    )
    return shape[1 - axis], axis


def _labelled_time_axis(labels: list[list[str] | None]) -> int | None:
    """Names that are more than a counter (`V1`, `V2`) belong to parcels."""
    for axis, names in enumerate(labels):
        if names and len({name.rstrip("0123456789.") for name in names}) > 1:
            return 1 - axis
    return None
