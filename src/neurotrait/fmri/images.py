"""Opening NIfTI and CIFTI files, and streaming chosen voxels out of a long scan."""

import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib

from neurotrait.cohorts.in_memory import InMemory, Source
from neurotrait.errors import InputError, raise_if_passing, shorten

SUFFIXES = (".nii", ".nii.gz")
CIFTI_SUFFIXES = (".dtseries.nii", ".ptseries.nii", ".pconn.nii", ".dlabel.nii")
MAX_VOXELS = 100_000_000
MAX_VOLUMES = 20_000
MAX_VALUES = 2_000_000_000
MAX_HEADER_BYTES = 100_000_000

_BEST_GZIP_RATIO = 1_040
_SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_REAL_KINDS = "iuf"  # NumPy's letters for integers, unsigned integers and floats
_EXTENSION_FLAG_BYTES = 4
_CIFTI_EXTENSION_CODE = 32
_SIGNS_OF_DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    OverflowError,
    ExpatError,
    zlib.error,
    isal_zlib.error,
    nib.filebasedimages.ImageFileError,
    nib.spatialimages.HeaderDataError,
    nib.wrapstruct.WrapStructError,
    nib.cifti2.Cifti2HeaderError,
    # nibabel trusts a header's sizes and parts, so a bad one can raise these too.
    IndexError,
    TypeError,
    AttributeError,
)


class Cifti(NamedTuple):
    """The table in a CIFTI file, and nibabel's axes that describe its rows and its columns."""

    values: np.ndarray
    """(rows, columns), memory-mapped."""
    rows: Any
    columns: Any


@contextmanager
def _reporting_damage(path: Source) -> Iterator[None]:
    """Turn whatever a damaged image makes a library raise into an `InputError`."""
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise_if_passing(error)
        cause = shorten(str(error).replace(str(path), path.name), 100) or type(error).__name__
        raise InputError(f"{path} is damaged, or is not an image ({cause}).") from None


def is_cifti(path: Source) -> bool:
    """Whether a file's name, or the class of an image in memory, says that it is CIFTI."""
    if isinstance(path, InMemory):
        return isinstance(path.value, nib.Cifti2Image)
    return path.name.lower().endswith(CIFTI_SUFFIXES)


def open_nifti(path: Source) -> Any:
    """Return a NIfTI image without reading its values. Refuse a header that no scan has."""
    is_one_file = isinstance(path, Path) and path.name.lower().endswith(SUFFIXES)
    with _reporting_damage(path):
        if isinstance(path, InMemory):
            image = path.value
        else:
            if is_one_file:
                _read_header(path)  # refuses a huge extension before nibabel reads it
            image = nib.load(path)
    _check_header(path, image)
    if isinstance(path, Path) and is_one_file:
        _check_file_size(path, image)
    return image


def _check_header(path: Source, image: Any) -> None:
    shape = image.shape
    if not isinstance(image, nib.Nifti1Pair) or len(shape) < 3:
        raise InputError(f"{path} is not a NIfTI volume; its shape is {shape}.")
    if _size(shape[:3]) > MAX_VOXELS or _size(shape[3:]) > MAX_VOLUMES:
        raise InputError(
            f"{path} has shape {shape}; the limits are {MAX_VOXELS:,} voxels and "
            f"{MAX_VOLUMES:,} volumes."
        )
    if image.get_data_dtype().kind not in _REAL_KINDS or min(shape) < 1:
        raise InputError(f"{path} holds no real numbers ({shape}, {image.get_data_dtype()}).")
    affine = image.affine
    if affine is None or not np.isfinite(affine).all() or np.linalg.det(affine) == 0:
        raise InputError(f"{path} is damaged: its header gives no position in space.")


def _check_file_size(path: Path, image: Any) -> None:
    """Refuse a file that cannot hold as many values as its header claims."""
    most_bytes = path.stat().st_size
    if path.suffix.lower() == ".gz":
        most_bytes *= _BEST_GZIP_RATIO
    data_bytes = _size(image.shape) * image.get_data_dtype().itemsize
    if image.dataobj.offset + data_bytes > most_bytes:
        raise InputError(f"{path} is damaged: it is too small for its shape, {image.shape}.")


def _size(shape: tuple[int, ...]) -> float:
    """Count the values of a shape, as a float: a damaged header's would overflow an integer."""
    return float(np.prod(shape, dtype=float))


def _read_header(path: Path) -> Any:
    """Parse the header apart from the data, since nibabel reads all that an extension claims."""
    with nib.openers.ImageOpener(str(path)) as file:
        start = file.read(nib.Nifti2Header.sizeof_hdr + _EXTENSION_FLAG_BYTES)
        is_nifti2 = nib.Nifti2Header.may_contain_header(start)
        header_class = nib.Nifti2Header if is_nifti2 else nib.Nifti1Header
        header_bytes = header_class.sizeof_hdr
        header = header_class(start[:header_bytes], check=False)
        has_extensions = len(start) > header_bytes and start[header_bytes] != 0
        if not has_extensions:
            return header
        data_offset = header.get_data_offset()
        if not header_bytes < data_offset <= MAX_HEADER_BYTES:
            raise ValueError(f"its header claims to end at byte {data_offset:,}")
        rest = file.read(max(0, data_offset - len(start)))
        return header_class.from_fileobj(io.BytesIO(start + rest), check=False)


def values_in_memory(source: InMemory) -> np.ndarray:
    """Return all values of an image in memory, which nibabel may yet have to read."""
    image = source.value if is_cifti(source) else open_nifti(source)
    if _size(image.shape) > MAX_VALUES:
        raise InputError(f"{source} has shape {image.shape}; the limit is {MAX_VALUES:,} values.")
    with _reporting_damage(source):
        return np.asarray(image.dataobj)


def read_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a 3-D image's values and affine. Trailing axes of length one are dropped."""
    image = open_nifti(path)
    if max(image.shape[3:], default=1) > 1:
        raise InputError(f"{path} has shape {image.shape}, but must be one 3-D volume.")
    with _reporting_damage(path):
        values = np.asarray(image.dataobj).reshape(image.shape[:3])
        return np.nan_to_num(values), image.affine


def repetition_time(image: Any) -> float | None:
    """Return the header's seconds per volume, if it names a unit: without one it is a default."""
    _, time_unit = image.header.get_xyzt_units()
    if time_unit not in _SECONDS_PER_UNIT:
        return None
    return float(image.header.get_zooms()[3]) * _SECONDS_PER_UNIT[time_unit]


def read_voxels(path: Source, voxels: np.ndarray) -> np.ndarray:
    """Return (volumes, voxels) for flat indices in Fortran order. A file is never held whole."""
    if isinstance(path, InMemory):
        scan = values_in_memory(path)
        chosen = scan[np.unravel_index(voxels, scan.shape[:3], order="F")]
        return np.ascontiguousarray(chosen.reshape(len(voxels), scan.shape[3]).T, np.float32)
    return _stream_voxels(path, voxels)


def _stream_voxels(path: Path, voxels: np.ndarray) -> np.ndarray:
    """Read a file one volume at a time, and keep only `voxels` of each."""
    proxy = open_nifti(path).dataobj
    n_volumes = proxy.shape[3]
    if n_volumes * len(voxels) > MAX_VALUES:
        raise InputError(
            f"{path} has {n_volumes:,} volumes of {len(voxels):,} voxels in the atlas; the limit "
            f"is {MAX_VALUES:,} values. Use a coarser grid."
        )
    volume = np.empty(np.prod(proxy.shape[:3]), proxy.dtype)
    values = np.empty((n_volumes, len(voxels)), np.float32)
    opener: Any = igzip.open if path.name.lower().endswith(".gz") else open
    with _reporting_damage(path), opener(path, "rb") as file:
        file.seek(proxy.offset)
        for row in values:
            if file.readinto(volume.view(np.uint8)) < volume.nbytes:
                raise EOFError("it ends before its last volume")
            row[:] = volume.take(voxels)
        file.read(1)  # gzip checks its checksum at the end
    if (proxy.slope, proxy.inter) != (1, 0):
        values *= proxy.slope
        values += proxy.inter
    return values


def open_cifti(path: Source) -> Cifti:
    """Open a CIFTI file, or image in memory, and check its header.

    The NIfTI-2 container is read directly, as `nibabel.load` refuses files whose pixdim is zero.
    """
    if isinstance(path, InMemory):
        with _reporting_damage(path):
            values = values_in_memory(path)
            rows, columns = _checked_axes(path.value.header, path.value.shape)
        return Cifti(values, rows, columns)

    with _reporting_damage(path):
        header = _read_header(path)
        cifti_extensions = [
            extension
            for extension in header.extensions
            if extension.get_code() == _CIFTI_EXTENSION_CODE
        ]
        # CIFTI leaves NIfTI's four axes of space and time unused, and takes the next two.
        shape = (int(header["dim"][5]), int(header["dim"][6]))
        if not cifti_extensions or _size(shape) > MAX_VALUES:
            raise ValueError(f"no CIFTI-2 header, or over {MAX_VALUES:,} values")
        dtype = header.get_data_dtype()
        if dtype.kind not in _REAL_KINDS:
            raise ValueError("it holds no real numbers")
        rows, columns = _checked_axes(cifti_extensions[0].get_content(), shape)
        values = np.memmap(path, dtype, "r", header.get_data_offset(), shape, order="F")
        slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        values = values * np.float32(slope) + np.float32(intercept)
    return Cifti(values, rows, columns)


def _checked_axes(header: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Return the axes of a CIFTI header's rows and columns, if they fit data of this shape."""
    for index_map in header.matrix:
        _check_claimed_sizes(index_map)
    rows, columns = header.get_axis(0), header.get_axis(1)
    if shape != (len(rows), len(columns)):
        raise ValueError("its header and its data differ in size")
    for axis in (rows, columns):
        if isinstance(axis, nib.cifti2.BrainModelAxis) and _points_outside(axis):
            raise ValueError("it names vertices or voxels outside its own space")
    return rows, columns


def _check_claimed_sizes(index_map: Any) -> None:
    """Check the sizes that a CIFTI header gives an axis, before anything so large is made."""
    brain_models = list(index_map.brain_models)
    structures = [*brain_models, *index_map.surfaces]
    n_vertices = sum(abs(structure.surface_number_of_vertices or 0) for structure in structures)
    n_voxels = _size(index_map.volume.volume_dimensions) if index_map.volume else 0
    if n_vertices + n_voxels > MAX_VOXELS:
        raise ValueError(f"it claims over {MAX_VOXELS:,} vertices and voxels")
    for model in brain_models:
        places = model.vertex_indices or model.voxel_indices_ijk or ()
        if model.index_count != len(places):
            raise ValueError("its header and its data differ in size")


def _points_outside(axis: Any) -> bool:
    """Whether an axis lists a vertex beyond its surface, or a voxel beyond its volume."""
    for structure, n_vertices in axis.nvertices.items():
        if (axis.vertex[axis.name == structure] >= n_vertices).any():
            return True
    if not axis.volume_shape:
        return False
    return bool((axis.voxel >= axis.volume_shape).any())
