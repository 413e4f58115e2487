"""Making a folder of arrays agree: which axis holds the parcels, in which order, as r or z."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import Intake
from neurotrait.errors import InputError, listing
from neurotrait.fmri.atlas.loading import MAX_PARCELS
from neurotrait.fmri.preparing import confounds, connectome
from neurotrait.fmri.reading import matrices, orientation
from neurotrait.fmri.reading.sources import Run
from neurotrait.storage.parts import Parts

_ROWS, _COLUMNS = 0, 1
_AXES = {"rows": _ROWS, "columns": _COLUMNS}
_KEPT_BYTES = 500_000_000
_FILES_TO_TELL_CONNECTIVITY = 12
_FILES_TO_TELL_TIME_AXIS = 24

_Item = TypeVar("_Item", bound=Hashable)


class _Shape(NamedTuple):
    n_rows: int
    n_columns: int

    def __str__(self) -> str:
        return f"{self.n_rows} by {self.n_columns}"

    @property
    def is_square(self) -> bool:
        return self.n_rows == self.n_columns

    def n_volumes(self, time_axis: int) -> int:
        return self.n_rows if time_axis == _ROWS else self.n_columns

    def n_parcels(self, time_axis: int) -> int:
        return self.n_columns if time_axis == _ROWS else self.n_rows


class _Axes(NamedTuple):
    """What most files have in common."""

    n_parcels: int
    time_axis: int


class SeriesCleaning(NamedTuple):
    """How to denoise files of series, which can be done only once their orientation is known."""

    runs: Mapping[str, Run]
    denoising: confounds.Denoising


@dataclass
class Layout:
    """How to turn each file of an intake into the same parcels."""

    intake: Intake
    parts: Parts
    n_parcels: int
    time_axis: int = _ROWS
    """For square files. In any other, the shape shows it."""
    values: str | None = None
    """Whether matrices hold `r` or `z`, if the user said so."""
    names: list[str] | None = None
    """The parcels' labels in the files' header, in the cohort's order."""
    cleaning: SeriesCleaning | None = None
    """None for series that came from scans, and so are clean already."""
    _kept: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def named(self) -> bool:
        """Whether the files' header says more than a number for each parcel."""
        return orientation.names_parcels(self.names)

    def series(self, name: str) -> np.ndarray | None:
        """Return a file's (usable volumes, parcels), or None for a matrix.

        What cleaning measures, such as head motion, is added to the file's record.
        """
        record = self.intake.records[name]
        series = None
        if not record["matrix"]:
            series = self._values(name)
            if self._time_axis_of(name) == _COLUMNS:
                series = series.T
            series = series[:, self._parcel_order(name)]
        if self.cleaning is not None:
            run = self.cleaning.runs[name]
            series, measures = confounds.clean_series(run, series, self.cleaning.denoising)
            record.update(measures)
        return series

    def connectome(self, name: str, keep: bool = False) -> np.ndarray:
        """Return a file's Fisher z. `keep` holds it for the next call, while memory allows."""
        z = self._kept.pop(name) if name in self._kept else self._build_connectome(name)
        if keep and (len(self._kept) + 1) * z.nbytes <= _KEPT_BYTES:
            self._kept[name] = z
        return z

    def labels(self, name: str) -> list[str] | None:
        """Return the labels that a file gives its parcels, unless they only count from 0."""
        record = self.intake.records[name]
        row_labels, column_labels = record["labels"]
        if record["matrix"]:
            labels = column_labels or row_labels
        elif self._time_axis_of(name) == _ROWS:
            labels = column_labels
        else:
            labels = row_labels
        return None if labels == _counter(0, self.n_parcels) else labels

    def _build_connectome(self, name: str) -> np.ndarray:
        series = self.series(name)
        if series is not None:
            return connectome.from_timeseries(series)
        matrix = self._values(name)
        order = self._parcel_order(name)
        values = self.values or connectome.matrix_values(matrix)
        assert values is not None
        return connectome.from_matrix(matrix[order][:, order], values)

    def _values(self, name: str) -> np.ndarray:
        return np.asarray(_stored_values(self.intake, self.parts, name))

    def _time_axis_of(self, name: str) -> int:
        shape = _shape_of(self.intake, name)
        if shape.is_square:
            return self.time_axis
        return _ROWS if shape.n_columns == self.n_parcels else _COLUMNS

    def _parcel_order(self, name: str) -> list[int] | slice:
        """Return the index that puts a file's parcels in the cohort's order."""
        labels = self.labels(name)
        if labels is None or self.names is None or labels == self.names:
            return slice(None)
        if sorted(labels) != sorted(self.names) or len(set(labels)) < len(labels):
            unknown = [label for label in labels if label not in self.names]
            raise InputError(
                f"names its parcels unlike the other files ({listing(unknown or labels, 3)})"
            )
        return [labels.index(label) for label in self.names]


def find_layout(
    intake: Intake,
    parts: Parts,
    values: str | None,
    time_axis: str | None,
    atlas: pd.DataFrame | None,
) -> Layout:
    """Settle the layout that most files share, and exclude those that cannot have it.

    `values` and `time_axis` are the user's options, and `atlas` is a table of parcels.
    """
    stated_axis = None if time_axis is None else _AXES[time_axis]
    series_shapes, matrix_shapes = {}, {}
    for name in intake.files:
        if intake.records[name]["matrix"]:
            matrix_shapes[name] = _shape_of(intake, name)
        else:
            series_shapes[name] = _shape_of(intake, name)

    said_to_be_series = stated_axis is not None and values is None
    if series_shapes and not said_to_be_series:
        _refuse_connectivity(intake, parts, series_shapes)
    if values is not None and not matrix_shapes:
        raise InputError(
            f"--values {values} is for connectivity matrices, but no file in {intake.root} holds a "
            f"symmetric one (the usual size is {_commonest(series_shapes.values())}). Save one "
            "symmetric matrix for each run. If they are time series, leave --values out."
        )

    axes = _usual_axes(intake, parts, series_shapes, matrix_shapes, stated_axis, atlas)
    _check_parcel_count(intake, axes.n_parcels, atlas)
    _exclude_other_sizes(intake, axes.n_parcels, stated_axis)
    layout = Layout(intake, parts, axes.n_parcels, axes.time_axis, values)
    layout.names = _commonest_header(layout)
    if atlas is not None and layout.names:
        layout.names = _header_in_atlas_order(layout.names, atlas)
    if values is None:
        _check_r_or_z(intake, parts, [name for name in matrix_shapes if name in intake.files])
    if any("n_targets" in intake.records[name] for name in intake.files):
        intake.notes.add(
            "The matrices are sources by targets, as CONN writes them. The connections among the "
            f"{axes.n_parcels} sources were read, and those to the further targets were left out."
        )
    return layout


def _refuse_connectivity(intake: Intake, parts: Parts, shapes: Mapping[str, _Shape]) -> None:
    """Ask about tables that have no diagonal, but are too alike to be people's time series."""
    usual_shape = _commonest(shapes.values())
    names = [name for name, shape in shapes.items() if shape == usual_shape]
    tables = _spaced_sample(intake, parts, names, _FILES_TO_TELL_CONNECTIVITY)
    if matrices.look_like_connectivity(tables):
        raise InputError(
            f"The files in {intake.root} are {usual_shape}, and look like correlations "
            "of some parcels with others: their values are much alike from person to person. Save "
            "one symmetric matrix for each run. If they are time series, give --time-axis and no "
            "--values."
        )


def _usual_axes(
    intake: Intake,
    parts: Parts,
    series_shapes: Mapping[str, _Shape],
    matrix_shapes: Mapping[str, _Shape],
    stated_axis: int | None,
    atlas: pd.DataFrame | None,
) -> _Axes:
    """Go by the best evidence there is: the user, the matrices, the atlas, or the series."""
    matrix_sizes = [shape.n_rows for shape in matrix_shapes.values()]
    if stated_axis is not None:
        series_sizes = [shape.n_parcels(stated_axis) for shape in series_shapes.values()]
        return _Axes(_commonest(matrix_sizes + series_sizes), stated_axis)
    if len(matrix_shapes) > len(series_shapes):
        return _Axes(_commonest(matrix_sizes), _ROWS)
    if atlas is not None:
        fitting = [shape for shape in series_shapes.values() if len(atlas) in shape]
        if fitting:
            return _Axes(len(atlas), _time_axis_of_most(fitting, len(atlas)))
    return _infer_axes(intake, parts, series_shapes)


def _infer_axes(intake: Intake, parts: Parts, shapes: Mapping[str, _Shape]) -> _Axes:
    """Tell the axes from the series alone: from their shapes, their labels or their values."""
    files_by_size: Counter[int] = Counter()
    for shape in shapes.values():
        files_by_size.update(set(shape))
    ranking = files_by_size.most_common()
    size, n_with_size = ranking[0]
    n_with_next_size = ranking[1][1] if len(ranking) > 1 else 0
    with_size = [shape for shape in shapes.values() if size in shape]
    oblong = [shape for shape in with_size if not shape.is_square]
    by_shape = _Axes(size, _time_axis_of_most(oblong, size))
    # Scans differ in length, and atlases do not. A few odd files prove nothing.
    if oblong and n_with_next_size <= n_with_size / 2:
        return by_shape

    usual_shape = _commonest(with_size)
    names = [name for name, shape in shapes.items() if shape == usual_shape]
    time_axis = _time_axis_by_content(intake, parts, names)
    if time_axis is None:
        if oblong and n_with_next_size < n_with_size:
            return by_shape
        time_axis = _likely_time_axis(intake, usual_shape)
    n_parcels = usual_shape.n_parcels(time_axis)
    intake.notes.add(
        f"Files of {usual_shape} values were read as {usual_shape.n_volumes(time_axis)} volumes of "
        f"{n_parcels} parcels. If that is wrong, give --time-axis."
    )
    return _Axes(n_parcels, time_axis)


def _time_axis_of_most(shapes: list[_Shape], n_parcels: int) -> int:
    n_transposed = sum(shape.n_columns != n_parcels for shape in shapes)
    return _COLUMNS if n_transposed > len(shapes) / 2 else _ROWS


def _time_axis_by_content(intake: Intake, parts: Parts, names: list[str]) -> int | None:
    """Tell the axis of time in files of one shape, or None if nothing in them shows it."""
    row_labels, column_labels = intake.records[names[0]]["labels"]
    by_labels = orientation.time_axis_by_labels(row_labels, column_labels)
    if by_labels is not None:
        return by_labels
    tables = _spaced_sample(intake, parts, names, _FILES_TO_TELL_TIME_AXIS)
    return orientation.time_axis_by_values(tables)


def _likely_time_axis(intake: Intake, shape: _Shape) -> int:
    """Take the longer axis for time if the table is tall, or has too few rows to be volumes."""
    if shape.n_rows > shape.n_columns or shape.n_rows < connectome.MIN_VOLUMES:
        return _COLUMNS if shape.n_columns > shape.n_rows else _ROWS
    raise InputError(
        f"The files in {intake.root} are {shape}, and nothing shows which "
        "way time runs. Give --time-axis rows (one row per volume) or --time-axis columns."
    )


def _check_parcel_count(intake: Intake, n_parcels: int, atlas: pd.DataFrame | None) -> None:
    if atlas is not None and n_parcels != len(atlas):
        raise InputError(
            f"The files in {intake.root} have {n_parcels} parcels, but the atlas has {len(atlas)}. "
            "If they hold only some, list their labels in the files' order in --atlas-names."
        )
    if n_parcels > MAX_PARCELS:
        raise InputError(
            f"The files in {intake.root} have {n_parcels:,} parcels; the limit is {MAX_PARCELS:,}."
        )


def _exclude_other_sizes(intake: Intake, n_parcels: int, stated_axis: int | None) -> None:
    """Exclude files without `n_parcels`. One may lie either way, unless the user gave the axis."""
    for name in list(intake.files):
        shape = _shape_of(intake, name)
        if stated_axis is None:
            fits = n_parcels in shape
        else:
            fits = shape.n_parcels(stated_axis) == n_parcels
        if not fits:
            intake.exclude(name, f"is {shape}, but the other files have {n_parcels} parcels")


def _commonest_header(layout: Layout) -> list[str] | None:
    labels_by_file = [layout.labels(name) for name in layout.intake.files]
    headers = [tuple(labels) for labels in labels_by_file if labels]
    return list(_commonest(headers)) if headers else None


def _header_in_atlas_order(header: list[str], atlas: pd.DataFrame) -> list[str]:
    """Order a header that spells the atlas's names or labels. Refuse one that contradicts them."""
    names = list(atlas["name"].astype(str))
    labels = list(atlas["parcel"].astype(str))
    if sorted(header) == sorted(names):
        return names
    if sorted(header) == sorted(labels):
        return labels

    if orientation.names_parcels(header):
        fits = names == labels  # the atlas has no names to contradict
    else:
        numbers = [re.sub(r"\D", "", label).lstrip("0") or "0" for label in header]
        fits = numbers in (labels, _counter(0, len(header)), _counter(1, len(header)))
    if not fits:
        unknown = [label for label in header if label not in names]
        raise InputError(
            f"The files name parcels that the atlas lacks ({listing(unknown, 3)}); it has "
            f"{listing(names, 3)}. Give the atlas, and the names, that they were made with."
        )
    return header


def _check_r_or_z(intake: Intake, parts: Parts, matrix_names: list[str]) -> None:
    for name in sorted(matrix_names):
        if connectome.matrix_values(_stored_values(intake, parts, name)) is None:
            raise InputError(
                f"{intake.root / name} could hold correlations or Fisher z: its diagonal and "
                "its range do not settle it. Give --values r or --values z."
            )


def _shape_of(intake: Intake, name: str) -> _Shape:
    n_rows, n_columns = intake.records[name]["shape"]
    return _Shape(n_rows, n_columns)


def _stored_values(intake: Intake, parts: Parts, name: str) -> np.ndarray:
    return parts.array(intake.keys[name], "values")


def _spaced_sample(
    intake: Intake, parts: Parts, names: list[str], fewest: int
) -> Iterator[np.ndarray]:
    """Yield the values of evenly spaced files: at least `fewest`, if there are so many."""
    step = max(1, len(names) // fewest)
    for name in names[::step]:
        yield _stored_values(intake, parts, name)


def _commonest(items: Iterable[_Item]) -> _Item:
    """Return the item that occurs most often, or of several such the first."""
    item, _count = Counter(items).most_common(1)[0]
    return item


def _counter(first: int, length: int) -> list[str]:
    return [str(number) for number in range(first, first + length)]
