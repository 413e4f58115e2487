"""Grey-matter volume by parcel: measured from modulated maps, or read from a table."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import find_files
from neurotrait.errors import InputError, counted, listing
from neurotrait.fmri import images
from neurotrait.fmri.atlas.parcellation import Layer, resample
from neurotrait.fmri.interpreting.maps import read_atlas
from neurotrait.notes import Notes
from neurotrait.options import Table
from neurotrait.storage.folders import Cohort
from neurotrait.tables.ids import ID, match_files
from neurotrait.tables.joining import add_columns
from neurotrait.tables.numbers import numbers
from neurotrait.tables.participants import origin_of, read_participants

TOTAL = "grey_matter_volume"

# CAT12 and SPM put these before the name of a modulated, warped grey-matter map.
_UNSMOOTHED_PREFIX = re.compile(r"^m0?wr?[pc]1")
_PREFIX = re.compile(r"^s?\d*m0?wr?[pc]1")
# And these before a map of another tissue, or one that is not modulated.
_OTHER_PREFIX = re.compile(r"s?(m0?wr?[pc][2-6]|wr?[pc][1-6])")

# An image with a value outside this range is not a share of grey matter, even a modulated one.
_LOWEST_VALUE = -0.5
_HIGHEST_VALUE = 20.0
_LEAST_COVERAGE = 0.75
"""The share of parcels that have grey matter in any map that is in the atlas's space."""
_CUBIC_MM_PER_ML = 1000


def measure_volumes(source: Path, cohort: Cohort, jobs: int, notes: Notes) -> pd.DataFrame:
    """Return millilitres for each person of the cohort who has a map: in all, and by parcel."""
    atlas = volume_atlas(cohort.path)
    file_by_id = _match_to_people(_find_maps(source), list(cohort.people[ID]), source, notes)
    labels = cohort.parcels["parcel"].to_numpy()
    meter = _VolumeMeter(atlas, labels)
    with ThreadPoolExecutor(jobs) as pool:  # inflating releases the interpreter's lock
        rows = list(pool.map(meter.measure, [source / file for file in file_by_id]))
    columns = [TOTAL, *(f"parcel_{label}" for label in labels)]
    return pd.DataFrame(rows, index=file_by_id.index.rename(ID), columns=columns).reset_index()


def volume_atlas(folder: Path) -> Layer:
    """Return the atlas of a cohort or study, which must be a volume and not a surface."""
    atlases = read_atlas(folder)
    if not atlases or atlases[0].surfaces:
        raise InputError(
            f"{folder} has no atlas as a volume. Prepare the cohort with a NIfTI --atlas."
        )
    return atlases[0]


def _find_maps(source: Path) -> list[Path]:
    """Find the images named as unsmoothed maps, or else as smoothed maps, or else all images."""
    files = find_files(source, images.SUFFIXES)
    for prefix in (_UNSMOOTHED_PREFIX, _PREFIX):
        maps = [file for file in files if prefix.match(file.name)]
        if maps:
            return maps
    for file in files:
        if _OTHER_PREFIX.match(file.name):
            raise InputError(
                f"By its name, {source / file} is unmodulated, or is not grey matter. "
                "Give maps named mwp1 or mwc1."
            )
    return files


def _match_to_people(files: list[Path], people: list[str], source: Path, notes: Notes) -> pd.Series:
    """Return the one file of each person who has any, in the order of the ids."""
    unprefixed = [file.with_name(_PREFIX.sub("", file.name)) for file in files]
    ids, id_notes = match_files([PurePosixPath(file.as_posix()) for file in unprefixed], people)
    file_by_id = pd.Series(files, index=ids)
    file_by_id = file_by_id[file_by_id.index.notna()].sort_index()
    if file_by_id.empty:
        raise InputError(f"No map in {source} ({listing(files, 3)}) has an id of the cohort.")
    repeated_ids = file_by_id.index[file_by_id.index.duplicated()]
    if len(repeated_ids):
        several = listing(file_by_id[repeated_ids[0]])
        raise InputError(f"{source} has several maps for one person: {several}. Keep one.")
    notes.extend(id_notes)
    without_map = [person for person in people if person not in file_by_id]
    if without_map:
        notes.add(f"No grey-matter map was found for {listing(without_map)}.")
    return file_by_id


class _VolumeMeter:
    """Sums grey-matter maps within parcels. The atlas is resampled once for each grid."""

    def __init__(self, atlas: Layer, labels: np.ndarray) -> None:
        self._atlas = atlas
        self._labels = labels
        self._bins_by_grid: dict[tuple[tuple[int, ...], bytes], np.ndarray] = {}

    def measure(self, path: Path) -> np.ndarray:
        """Return the millilitres in the whole map, and then in each parcel."""
        values, affine = _read_map(path)
        bins = self._bins(values.shape, affine)
        sums = np.bincount(bins, weights=values.ravel("F"), minlength=len(self._labels) + 1)
        parcel_sums = sums[1:]
        if np.mean(parcel_sums > 0) < _LEAST_COVERAGE:
            raise InputError(
                f"{path} is not in the atlas's space: most parcels have no grey matter."
            )
        voxel_cubic_mm = abs(np.linalg.det(affine[:3, :3]))
        return np.append(sums.sum(), parcel_sums) * voxel_cubic_mm / _CUBIC_MM_PER_ML

    def _bins(self, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
        """Number each voxel's parcel from 1, or 0 for none, in NIfTI's order of voxels."""
        grid = (shape, affine.tobytes())
        if grid not in self._bins_by_grid:
            assert self._atlas.volume is not None
            on_grid = resample(self._atlas.volume, self._atlas.affine, shape, affine)
            self._bins_by_grid[grid] = pd.Index(self._labels).get_indexer(on_grid.ravel("F")) + 1
        return self._bins_by_grid[grid]


def _read_map(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's share of grey matter, and the affine."""
    values, affine = images.read_volume(path)
    if values.max() == 255 and not (values % 1).any():  # a share stored as a byte
        values = values / 255
    if values.max() > _HIGHEST_VALUE or values.min() < _LOWEST_VALUE:
        raise InputError(
            f"{path} is no grey-matter map: it holds {values.min():g} to {values.max():g}."
        )
    return values, affine


def read_volumes(
    source: Table, people: pd.DataFrame, parcels: pd.DataFrame, notes: Notes
) -> np.ndarray:
    """Return (people, parcels), NaN where unknown. Columns go by `parcel_7`, the name or `7`."""
    table = read_participants(source)
    path = origin_of(source)
    joined = add_columns(people[[ID]], table, path, notes)[0]
    columns = {name.casefold(): name for name in joined}
    if "0" in columns:
        raise InputError(f"{path} has a column 0, but labels start at 1. Name columns by label.")

    volumes = np.full((len(people), len(parcels)), np.nan)
    for i, (label, name) in enumerate(zip(parcels["parcel"], parcels["name"], strict=True)):
        column = _column_of_parcel(label, name, columns)
        if column is not None:
            known = joined[column].notna().to_numpy()
            volumes[known, i] = numbers(joined[known], column, f"{path}, column")

    unknown = np.isnan(volumes)
    if unknown.all():
        raise InputError(
            f"{path} has no parcel's column. Name them like parcel_{parcels['parcel'].iloc[0]}."
        )
    absent_parcels = parcels["parcel"][unknown.all(0)]
    if len(absent_parcels):
        notes.add(f"The table of grey matter has no volumes for parcel {listing(absent_parcels)}.")
    absent_people = people[ID][unknown.all(1)]
    if len(absent_people):
        note = (
            f"The table of grey matter has no volumes for {counted(len(absent_people), 'person')}."
        )
        notes.add(note, about=absent_people)
    return volumes


def _column_of_parcel(label: int, name: str, columns: dict[str, str]) -> str | None:
    """Find a parcel's column. `columns` has each column's name under that name in lower case."""
    for key in (f"parcel_{label}", name.casefold(), str(label)):
        if key in columns:
            return columns[key]
    return None
