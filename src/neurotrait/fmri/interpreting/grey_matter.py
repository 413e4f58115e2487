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
_PREFIX = re.compile(r"^s?\d*m0?wr?[pc]1")
_OTHER_MAP = re.compile(r"s?(m0?wr?[pc][2-6]|wr?[pc][1-6])")
_MOST = 20.0


def measure_volumes(source: Path, cohort: Cohort, jobs: int, notes: Notes) -> pd.DataFrame:
    """Return millilitres for each person of the cohort who has a map: in all, and by parcel."""
    atlas = volume_atlas(cohort.path)
    files = find_files(source, images.SUFFIXES)
    for pattern in (r"m0?wr?[pc]1", _PREFIX):  # unsmoothed maps first
        if own := [file for file in files if re.match(pattern, file.name)]:
            files = own
            break
    if other := [file for file in files if _OTHER_MAP.match(file.name)]:
        raise InputError(
            f"By its name, {source / other[0]} is unmodulated, or is not grey matter. "
            "Give maps named mwp1 or mwc1."
        )
    names = [PurePosixPath(file.with_name(_PREFIX.sub("", file.name)).as_posix()) for file in files]
    people = list(cohort.people[ID])
    ids, joins = match_files(names, people)
    found = pd.Series(files, ids)[[id_ is not None for id_ in ids]].sort_index()
    if found.empty:
        raise InputError(f"No map in {source} ({listing(files, 3)}) has an id of the cohort.")
    if found.index.has_duplicates:
        twice = found[found.index[found.index.duplicated()][0]]
        raise InputError(f"{source} has several maps for one person: {listing(twice)}. Keep one.")
    notes.extend(joins)
    if absent := [id_ for id_ in people if id_ not in found]:
        notes.add(f"No grey-matter map for {listing(absent)}.")
    labels = cohort.parcels["parcel"].to_numpy()
    grids: dict[bytes, np.ndarray] = {}
    with ThreadPoolExecutor(jobs) as pool:  # inflating releases the interpreter's lock
        rows = list(pool.map(lambda file: _measure(source / file, atlas, labels, grids), found))
    columns = [TOTAL, *(f"parcel_{label}" for label in labels)]
    return pd.DataFrame(rows, found.index.rename(ID), columns).reset_index()


def volume_atlas(folder: Path) -> Layer:
    atlases = read_atlas(folder)
    if not atlases or atlases[0].surfaces:
        raise InputError(
            f"{folder} has no atlas as a volume. Prepare the cohort with a NIfTI --atlas."
        )
    return atlases[0]


def read_volumes(
    source: Table, people: pd.DataFrame, parcels: pd.DataFrame, notes: Notes
) -> np.ndarray:
    """Return people by parcels, NaN where unknown. Columns go by `parcel_7`, `7` or the name."""
    table, path = read_participants(source), origin_of(source)
    joined = add_columns(people[[ID]], table, path, notes)[0]
    columns = {name.casefold(): name for name in joined}
    if "0" in columns:
        raise InputError(f"{path} has a column 0, but labels start at 1. Name columns by label.")
    values = np.full((len(people), len(parcels)), np.nan)
    for index, (label, name) in enumerate(parcels[["parcel", "name"]].to_numpy()):
        if keys := [
            key for key in (f"parcel_{label}", name.casefold(), str(label)) if key in columns
        ]:
            known = joined[columns[keys[0]]].notna().to_numpy()
            values[known, index] = numbers(joined[known], columns[keys[0]], f"{path}, column")
    if np.isnan(values).all():
        raise InputError(
            f"{path} has no parcel's column. Name them like parcel_{parcels['parcel'].iloc[0]}."
        )
    if (absent := np.isnan(values).all(0)).any():
        notes.add(f"The table has no volumes for parcel {listing(parcels['parcel'][absent])}.")
    if (lacking := np.isnan(values).all(1)).any():
        note = f"The table has no volumes for {counted(int(lacking.sum()), 'person')}."
        notes.add(note, about=people[ID][lacking])
    return values


def _measure(
    path: Path, atlas: Layer, labels: np.ndarray, grids: dict[bytes, np.ndarray]
) -> np.ndarray:
    values, affine = images.read_volume(path)
    if values.max() == 255 and not (values % 1).any():  # a share stored as a byte
        values = values / 255
    if values.max() > _MOST or values.min() < -0.5:
        raise InputError(
            f"{path} is no grey-matter map: it holds {values.min():g} to {values.max():g}."
        )
    key = affine.tobytes() + str(values.shape).encode()
    if key not in grids:
        assert atlas.volume is not None
        on_grid = resample(atlas.volume, atlas.affine, values.shape, affine)
        grids[key] = pd.Index(labels).get_indexer(on_grid.ravel("F")) + 1
    sums = np.bincount(grids[key], values.ravel("F"), len(labels) + 1)
    if np.mean(sums[1:] > 0) < 0.75:
        raise InputError(f"{path} is not in the atlas's space: most parcels have no grey matter.")
    return np.append(sums.sum(), sums[1:]) * abs(np.linalg.det(affine[:3, :3])) / 1000
