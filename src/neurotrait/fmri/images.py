"""Opening NIfTI and CIFTI files, and streaming chosen voxels out of a long run."""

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
CIFTI_SUFFIXES = tuple(f".{kind}.nii" for kind in ("dtseries", "ptseries", "pconn", "dlabel"))
MAX_VOXELS = 100_000_000
MAX_VOLUMES = 20_000
MAX_VALUES = 2_000_000_000
MAX_HEADER_BYTES = 100_000_000
_BEST_COMPRESSION = 1_040  # deflate's
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_FAULTS: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, KeyError, OverflowError, ExpatError),
    *(IndexError, TypeError, AttributeError),  # nibabel trusts a header's sizes and parts
    *(zlib.error, isal_zlib.error, nib.filebasedimages.ImageFileError),
    *(nib.spatialimages.HeaderDataError, nib.wrapstruct.WrapStructError),
    nib.cifti2.Cifti2HeaderError,
)


class Cifti(NamedTuple):
    values: np.ndarray
    """Memory-mapped, rows by columns."""
    rows: Any
    columns: Any
    """nibabel's axes."""


@contextmanager
def _reading(path: Source) -> Iterator[None]:
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    try:
        yield
    except InputError:
        raise
    except _FAULTS as error:
        raise_if_passing(error)
        cause = shorten(str(error).replace(str(path), path.name), 100) or type(error).__name__
        raise InputError(f"{path} is damaged, or is not an image ({cause}).") from None


def is_cifti(path: Source) -> bool:
    if isinstance(path, InMemory):
        return isinstance(path.value, nib.Cifti2Image)
    return path.name.lower().endswith(CIFTI_SUFFIXES)


def open_nifti(path: Source) -> Any:
    """Read a volume's header, and refuse sizes that no scan has."""
    with _reading(path):
        if isinstance(path, Path) and path.name.lower().endswith(SUFFIXES):
            _read_header(path)
        image: Any = path.value if isinstance(path, InMemory) else nib.load(path)
    shape = image.shape
    if not isinstance(image, nib.Nifti1Pair) or len(shape) < 3:
        raise InputError(f"{path} is not a NIfTI volume; its shape is {shape}.")
    if (
        np.prod(shape[:3], dtype=float) > MAX_VOXELS
        or np.prod(shape[3:], dtype=float) > MAX_VOLUMES
    ):
        raise InputError(
            f"{path} has shape {shape}; the limits are {MAX_VOXELS:,} voxels and "
            f"{MAX_VOLUMES:,} volumes."
        )
    if image.get_data_dtype().kind not in "iuf" or min(shape) < 1:
        raise InputError(f"{path} holds no real numbers ({shape}, {image.get_data_dtype()}).")
    if image.affine is None or not (
        np.isfinite(image.affine).all() and np.linalg.det(image.affine)
    ):
        raise InputError(f"{path} is damaged: its header gives no position in space.")
    if isinstance(path, Path):
        proxy: Any = image.dataobj
        room = path.stat().st_size * (_BEST_COMPRESSION if path.suffix.lower() == ".gz" else 1)
        needed = np.prod(shape, dtype=float) * image.get_data_dtype().itemsize
        if path.name.lower().endswith(SUFFIXES) and proxy.offset + needed > room:
            raise InputError(f"{path} is damaged: it is too small for its shape, {shape}.")
    return image


def _read_header(path: Path) -> Any:
    """Parse the header apart from the data, since nibabel reads all that an extension claims."""
    with nib.openers.ImageOpener(str(path)) as file:
        start = file.read(nib.Nifti2Header.sizeof_hdr + 4)
        kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
        header = kind(start[: kind.sizeof_hdr], check=False)
        if not any(start[kind.sizeof_hdr :][:1]):  # it has no extensions
            return header
        offset = header.get_data_offset()
        if not kind.sizeof_hdr < offset <= MAX_HEADER_BYTES:
            raise ValueError(f"its header claims to end at byte {offset:,}")
        whole = start + file.read(max(0, offset - len(start)))
        return kind.from_fileobj(io.BytesIO(whole), check=False)


def held_values(held: InMemory) -> np.ndarray:
    """Return all values of an image in memory, which nibabel may yet have to read."""
    image = held.value if is_cifti(held) else open_nifti(held)
    if np.prod(image.shape, dtype=float) > MAX_VALUES:
        raise InputError(f"{held} has shape {image.shape}; the limit is {MAX_VALUES:,} values.")
    with _reading(held):
        return np.asarray(image.dataobj)


def read_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a 3-D image's values and affine. Trailing axes of length one are dropped."""
    image = open_nifti(path)
    if max(image.shape[3:], default=1) > 1:
        raise InputError(f"{path} has shape {image.shape}, but must be one 3-D volume.")
    with _reading(path):
        return np.nan_to_num(np.asarray(image.dataobj).reshape(image.shape[:3])), image.affine


def repetition_time(image: Any) -> float | None:
    """Return the header's seconds per volume, if it names a unit: without one it is a default."""
    unit = _SECONDS.get(image.header.get_xyzt_units()[1])
    return float(image.header.get_zooms()[3]) * unit if unit else None


def read_voxels(path: Source, voxels: np.ndarray) -> np.ndarray:
    """Return (volumes, voxels) for flat indices in Fortran order. The image is never held whole."""
    if isinstance(path, InMemory):
        whole = held_values(path)
        chosen = whole[np.unravel_index(voxels, whole.shape[:3], order="F")]
        return np.ascontiguousarray(chosen.reshape(len(voxels), whole.shape[3]).T, np.float32)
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
    with _reading(path), opener(path, "rb") as file:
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
    """Read the NIfTI-2 container directly: `nibabel.load` refuses files whose pixdim is zero."""
    if isinstance(path, InMemory):
        with _reading(path):
            return Cifti(held_values(path), *_axes(path.value.header, path.value.shape))
    with _reading(path):
        header = _read_header(path)
        found = [one for one in header.extensions if one.get_code() == 32]
        shape = tuple(int(size) for size in header["dim"][5:7])
        if not found or np.prod(shape, dtype=float) > MAX_VALUES:
            raise ValueError(f"no CIFTI-2 header, or over {MAX_VALUES:,} values")
        if header.get_data_dtype().kind not in "iuf":
            raise ValueError("it holds no real numbers")
        axes = _axes(found[0].get_content(), shape)
        values = np.memmap(path, header.get_data_dtype(), "r", header.get_data_offset(), shape, "F")
        slope, intercept = header.get_slope_inter()
    scaled = slope is not None and (slope, intercept) != (1, 0)
    return Cifti(values * np.float32(slope) + np.float32(intercept) if scaled else values, *axes)


def _axes(header: Any, shape: tuple[int, ...]) -> list[Any]:
    """Check the sizes that a CIFTI header claims, before anything of those sizes is made."""
    for one in header.matrix:
        models = list(one.brain_models)
        sizes = [own.surface_number_of_vertices or 0 for own in (*models, *one.surfaces)]
        grid = np.prod(one.volume.volume_dimensions, dtype=float) if one.volume else 0
        if sum(map(abs, sizes)) + grid > MAX_VOXELS:
            raise ValueError(f"it claims over {MAX_VOXELS:,} vertices and voxels")
        for own in models:
            listed = own.vertex_indices or own.voxel_indices_ijk or ()
            if own.index_count != len(listed):
                raise ValueError("its header and its data differ in size")
    axes = [header.get_axis(index) for index in (0, 1)]
    if shape != tuple(map(len, axes)):
        raise ValueError("its header and its data differ in size")
    for axis in axes:
        if isinstance(axis, nib.cifti2.BrainModelAxis) and (
            any((axis.vertex[axis.name == name] >= n).any() for name, n in axis.nvertices.items())
            or (axis.volume_shape and (axis.voxel >= axis.volume_shape).any())
        ):
            raise ValueError("it names vertices or voxels outside its own space")
    return axes
