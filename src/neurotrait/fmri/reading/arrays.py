"""Reading one file of numbers: parcel time series or a connectivity matrix."""

from pathlib import Path
from tokenize import TokenError

import numpy as np
import pandas as pd

from neurotrait.cohorts.in_memory import InMemory, Source
from neurotrait.errors import InputError, listing, raise_if_passing, shorten
from neurotrait.fmri import images
from neurotrait.fmri.reading import matrices
from neurotrait.fmri.reading.text_arrays import MAX_VALUES, LabelledArray, read_text_array
from neurotrait.storage.parts import Result
from neurotrait.tables.archives import check_matlab
from neurotrait.tables.delimited import DelimitedText, read_text

SUFFIXES = (".1d", ".csv", ".tsv", ".txt", ".npy", ".mat", ".ptseries.nii", ".pconn.nii")
MAX_FRAME_VALUES = 10_000_000


def read_array(path: Source, variable: str | None = None) -> Result:
    """Return a file's `values`: a matrix (parcels, parcels), or time series either way round.

    The record gives their `shape`, the `labels` of the rows and of the columns, and whether they
    are a `matrix`. If a matrix was cut from a longer table of sources by targets, `n_targets` is
    that table's length. `variable` names the array in a MATLAB file that has several.
    """
    values, row_labels, column_labels = _read(path, variable)
    if values.ndim != 2 or min(values.shape) < 2:
        raise InputError(f"has shape {values.shape}, but must be one person's table of parcels")
    matrix = matrices.as_matrix(values)
    record = {
        "shape": values.shape,
        "labels": [row_labels, column_labels],
        "matrix": matrix is not None,
    }
    if matrix is None:
        return Result(record, {"values": values})
    if matrix.shape != values.shape:
        record["shape"] = matrix.shape
        record["labels"] = [_first(row_labels, len(matrix)), _first(column_labels, len(matrix))]
        record["n_targets"] = max(values.shape)
    return Result(record, {"values": matrix.astype(np.float32)})


def _first(labels: list[str] | None, count: int) -> list[str] | None:
    return None if labels is None else labels[:count]


def _read(source: Source, variable: str | None) -> LabelledArray:
    """Read a source in whichever format it has."""
    if images.is_cifti(source):
        cifti = images.open_cifti(source)
        parcel_names = [str(name) for name in getattr(cifti.columns, "name", ())]
        return LabelledArray(_as_floats(cifti.values), column_labels=parcel_names)
    if isinstance(source, InMemory):
        if isinstance(source.value, pd.DataFrame):
            return _read_frame(source.value)
        return LabelledArray(_as_floats(source.value))
    if source.suffix.lower() == ".npy":
        return LabelledArray(_read_npy(source))
    if source.suffix.lower() == ".mat":
        return LabelledArray(_read_mat(source, variable))
    return read_text_array(DelimitedText(read_text(source, "Save it as .npy")))


def _read_frame(frame: pd.DataFrame) -> LabelledArray:
    """Read a data frame as its file would be read."""
    if frame.size > MAX_FRAME_VALUES:
        raise InputError(
            f"has shape {frame.shape}; the limit is {MAX_FRAME_VALUES:,} values for a data frame. "
            "Give an array"
        )
    return read_text_array(DelimitedText(frame.to_csv(sep="\t", na_rep="n/a")))


def _read_mat(path: Path, variable: str | None) -> np.ndarray:
    import h5py

    try:
        if h5py.is_hdf5(path):
            return _read_hdf5_mat(path, variable)
        return _read_older_mat(path, variable)
    except InputError:
        raise
    except Exception as error:  # SciPy, zlib and h5py each raise several kinds
        raise_if_passing(error)
        raise InputError(f"damaged, or not a MATLAB file ({shorten(str(error))})") from None


def _read_hdf5_mat(path: Path, variable: str | None) -> np.ndarray:
    """Read a MATLAB file that was saved with -v7.3, which stores the transpose."""
    import h5py

    with h5py.File(path) as file:
        shapes = {
            name: item.shape
            for name, item in file.items()
            if hasattr(item, "dtype") and item.dtype.kind == "f"
        }
        return np.asarray(file[_choose_variable(shapes, variable)], float).T.squeeze()


def _read_older_mat(path: Path, variable: str | None) -> np.ndarray:
    from scipy.io import matlab

    check_matlab(path)
    shapes = {
        name: shape for name, shape, kind in matlab.whosmat(path) if kind in ("double", "single")
    }
    name = _choose_variable(shapes, variable)
    return np.asarray(matlab.loadmat(path, variable_names=[name])[name], float).squeeze()


def _choose_variable(shapes: dict[str, tuple[int, ...]], variable: str | None) -> str:
    """Return the name of a MATLAB file's only table, or of the one that the user chose."""
    tables = [name for name, shape in shapes.items() if sum(length > 1 for length in shape) > 1]
    candidates = [name for name in tables if variable is None or name == variable]
    if len(candidates) != 1:
        raise InputError(f"holds the arrays {listing(tables) or '(none)'}: choose with --variable")
    name = candidates[0]
    if np.prod(shapes[name], dtype=float) > MAX_VALUES:
        raise InputError(f"has shape {shapes[name]}; the limit is {MAX_VALUES:,} values")
    return name


def _read_npy(path: Path) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise_if_passing(error)
        raise InputError(f"damaged, or not an array of numbers ({shorten(str(error))})") from None
    return _as_floats(values)


def _as_floats(values: np.ndarray) -> np.ndarray:
    """Copy real numbers as float64, without axes of length 1. A masked cell becomes NaN."""
    if values.dtype.kind not in "fiu" or values.size > MAX_VALUES:
        raise InputError(
            f"holds {values.size:,} values of type {values.dtype}, "
            f"but must hold at most {MAX_VALUES:,} real numbers"
        )
    return np.asarray(np.ma.filled(values.squeeze().astype(float), np.nan))
