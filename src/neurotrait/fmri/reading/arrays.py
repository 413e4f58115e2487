"""Reading one file of numbers: parcel time series or a connectivity matrix."""

import csv
import re
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pandas as pd

from neurotrait.cohorts.in_memory import InMemory, Source
from neurotrait.errors import InputError, listing, raise_if_passing, shorten
from neurotrait.fmri import images
from neurotrait.fmri.reading import matrices
from neurotrait.storage.parts import Result
from neurotrait.tables.archives import check_matlab
from neurotrait.tables.delimited import MISSING, NUMBER, read_text, separator_of, split_rows

SUFFIXES = (".1d", ".csv", ".tsv", ".txt", ".npy", ".mat", ".ptseries.nii", ".pconn.nii")
MAX_VALUES = 50_000_000
MAX_FRAME_VALUES = 10_000_000
_CELL = re.compile(rf"{NUMBER}|[+-]?(?:inf|infinity|nan)", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # not a spreadsheet's error, such as #DIV/0!
_INDEX_NAMES = frozenset({"", "time", "t", "tr", "volume", "frame", "index", "timepoint"})

Names = list[str] | None


def read_array(path: Source, variable: str | None = None) -> Result:
    """Return a file's `values`, with its shape, its labels and whether it is a `matrix`."""
    columns: Names = None
    rows: Names = None
    if images.is_cifti(path):
        cifti = images.open_cifti(path)
        values, columns = _real(cifti.values), list(map(str, getattr(cifti.columns, "name", ())))
    elif isinstance(path, InMemory) and isinstance(path.value, pd.DataFrame):
        values, rows, columns = _read_frame(path.value)
    elif isinstance(path, InMemory):
        values = _real(path.value)
    elif path.suffix.lower() == ".npy":
        values = _read_npy(path)
    elif path.suffix.lower() == ".mat":
        values = _read_mat(path, variable)
    else:
        values, rows, columns = _read_delimited(read_text(path, "Save it as .npy"))
    if values.ndim != 2 or min(values.shape) < 2:
        raise InputError(f"has shape {values.shape}, but must be one person's table of parcels")
    matrix = matrices.as_matrix(values)
    record = {"shape": values.shape, "labels": [rows, columns], "matrix": matrix is not None}
    if matrix is not None and matrix.shape != values.shape:
        labels = [names and names[: len(matrix)] for names in (rows, columns)]
        record |= {"shape": matrix.shape, "labels": labels, "n_targets": max(values.shape)}
    return Result(record, {"values": values if matrix is None else matrix.astype(np.float32)})


def _read_frame(frame: pd.DataFrame) -> tuple[np.ndarray, Names, Names]:
    """Read a data frame as its file would be read."""
    if frame.size > MAX_FRAME_VALUES:
        raise InputError(
            f"has shape {frame.shape}; the limit is {MAX_FRAME_VALUES:,} values for a data frame. "
            "Give an array"
        )
    return _read_delimited(frame.to_csv(sep="\t", na_rep="n/a"))


def _read_mat(path: Path, variable: str | None) -> np.ndarray:
    import h5py
    from scipy.io import matlab

    def choose(shapes: dict[str, tuple[int, ...]]) -> str:
        tables = [name for name, shape in shapes.items() if sum(n > 1 for n in shape) > 1]
        names = tables if variable is None else [name for name in tables if name == variable]
        if len(names) != 1:
            raise InputError(
                f"holds the arrays {listing(tables) or '(none)'}: choose with --variable"
            )
        if np.prod(shapes[names[0]], dtype=float) > MAX_VALUES:
            raise InputError(f"has shape {shapes[names[0]]}; the limit is {MAX_VALUES:,} values")
        return names[0]

    try:
        if h5py.is_hdf5(path):  # saved with -v7.3, which stores the transpose
            with h5py.File(path) as file:
                found = {name: item for name, item in file.items() if hasattr(item, "dtype")}
                shapes = {
                    name: item.shape for name, item in found.items() if item.dtype.kind == "f"
                }
                return np.asarray(found[choose(shapes)], float).T.squeeze()
        check_matlab(path)
        listed = matlab.whosmat(path)
        name = choose({name: shape for name, shape, kind in listed if kind in ("double", "single")})
        return np.asarray(matlab.loadmat(path, variable_names=[name])[name], float).squeeze()
    except InputError:
        raise
    except Exception as error:  # SciPy, zlib and h5py each raise several kinds
        raise_if_passing(error)
        raise InputError(f"damaged, or not a MATLAB file ({shorten(str(error))})") from None


def _read_npy(path: Path) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise_if_passing(error)
        raise InputError(f"damaged, or not an array of numbers ({shorten(str(error))})") from None
    return _real(values)


def _real(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiu" or values.size > MAX_VALUES:
        raise InputError(
            f"holds {values.size:,} values of type {values.dtype}, "
            f"but must hold at most {MAX_VALUES:,} real numbers"
        )
    # A masked cell is a missing one.
    return np.asarray(np.ma.filled(values.squeeze().astype(float), np.nan))


def _read_delimited(text: str) -> tuple[np.ndarray, Names, Names]:
    lines = [line for line in text.splitlines() if line.strip(" \t,;")]
    if not lines:
        raise InputError("is empty")
    separator = separator_of(lines)
    if separator == " ":
        lines = [line.strip() for line in lines]
    elif all(line.rstrip(" ").endswith(separator) for line in lines if separator in line):
        lines = [line.rstrip(" ").removesuffix(separator) for line in lines]

    def split(line: str) -> list[str]:
        return next(split_rows([line], separator))

    try:
        # Whatever stands above the first row of numbers is a title, or the header.
        width = len(split(lines[len(lines) // 2]))
        if width * len(lines) > MAX_VALUES + width + len(lines):  # besides a header and labels
            raise InputError(f"is {len(lines):,} by {width:,}; the limit is {MAX_VALUES:,} values")
        start = next(i for i, line in enumerate(lines) if _is_data(line, split(line), width))
        body = [line for line in lines[start:] if not _COMMENT.match(line)]
        n_labels = next(i for i, cell in enumerate(split(body[-1])) if _is_number(cell))
        rows = [split(line)[0] for line in body] if n_labels == 1 else None
        if n_labels:
            body = [separator.join(split(line)[n_labels:]) for line in body]
        values = _numbers(body, separator)
    except InputError:
        raise
    except (StopIteration, csv.Error):
        raise InputError("holds no table of numbers, or has text after its numbers") from None
    except ValueError as error:
        raise_if_passing(error)
        raise InputError(f"damaged: {shorten(str(error).split(';')[0], 120)}") from None
    above = ([cell.lstrip("# ") for cell in split(line.lstrip("# "))] for line in lines[:start])
    headers = [row for row in above if values.shape[1] <= len(row) <= width and all(row[1:])]
    # Of two rows as wide as the data, the one with fewer distinct cells gives units.
    header = max(reversed(headers), key=lambda row: len(set(row)), default=None)
    return _without_counters(values, rows, header and header[-values.shape[1] :])


def _is_number(cell: str) -> bool:
    return bool(_CELL.fullmatch(cell.replace(",", "."))) or cell.casefold() in MISSING


def _is_data(line: str, cells: list[str], width: int) -> bool:
    """Whether a line is a row of numbers, perhaps after labels."""
    filled = [cell for cell in cells[min(2, width - 1) :] if cell]
    return not _COMMENT.match(line) and bool(filled) and all(map(_is_number, filled))


def _numbers(lines: list[str], separator: str) -> np.ndarray:
    if separator != ",":
        lines = [line.replace(",", ".") for line in lines]
    delimiter = None if separator == " " else separator
    parse = partial(np.loadtxt, delimiter=delimiter, quotechar='"', comments=None, ndmin=2)
    try:
        return parse(lines)
    except ValueError:
        # Missing cells are rare, and reading cell by cell takes several times longer.
        return parse(lines, converters=lambda c: "nan" if c.strip().casefold() in MISSING else c)


def _without_counters(
    values: np.ndarray, rows: Names, columns: Names
) -> tuple[np.ndarray, Names, Names]:
    """Drop a first row or column that only numbers the others, or gives their time."""
    if columns is None and len(values) > 2 and _counts(values[0, 1:], values[1:]):
        columns = [f"{label:.10g}" for label in values[0]]
        columns[0] = columns[0].replace("nan", "")
        values, rows = values[1:], rows and rows[1:]
    named_index = columns is not None and columns[0].casefold() in _INDEX_NAMES
    if named_index or _counts(values[:, 0], values[:, 1:]):
        first, values, columns = values[:, 0], values[:, 1:], columns and columns[1:]
        if (
            rows is None
            and len(first) > 2
            and np.isfinite(first).all()
            and np.ptp(np.diff(first)) > 0.5
        ):
            rows = [f"{label:.10g}" for label in first]  # uneven, so they label parcels
    return values, rows, columns


def _counts(line: np.ndarray, rest: np.ndarray) -> bool:
    """Whether `line` holds labels (distinct whole numbers) or even times, unlike `rest`."""
    if len(line) < 3 or not np.isfinite(line).all() or len(set(line)) < len(line):
        return False
    steps = np.diff(line)
    even = len(line) > 3 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6)
    return even or ((line % 1 == 0).all() and _share_of_fractions(rest) > 0.25)


def _share_of_fractions(values: np.ndarray) -> float:
    return float(np.mean(np.isfinite(values) & (values != np.rint(values))))
