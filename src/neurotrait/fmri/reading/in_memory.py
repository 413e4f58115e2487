"""Scans, time series and matrices that a Python caller holds in memory."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities
from neurotrait.cohorts.in_memory import ROOT, InMemory, name_each
from neurotrait.errors import InputError
from neurotrait.fmri import images
from neurotrait.fmri.reading.companions import Companions
from neurotrait.fmri.reading.sources import Kind, Sources
from neurotrait.notes import Notes
from neurotrait.storage.files import digest

_TYPES = (np.ndarray, pd.DataFrame, nib.Nifti1Pair, nib.Cifti2Image)
_TYPES_IN_WORDS = "an array, a data frame, or a NIfTI or CIFTI image"


def hold_scans(people: Mapping[Any, Any], wanted: Entities, notes: Notes) -> Sources:
    """Present a mapping from each person's id to their runs as if it were a folder of files."""
    runs = name_each(people, _TYPES, _TYPES_IN_WORDS, _size_and_digest)
    scans = [run for run in runs.values() if _is_dense(run.value)]
    tables = [run for run in runs.values() if not _is_dense(run.value)]
    if scans and tables:
        raise InputError(
            f"input holds a scan for {scans[-1]}, but parcels for {tables[-1]}. "
            "Give one kind for everyone."
        )
    # Data in memory have no entities to choose by, so --space only says which space they are in.
    files = bids.narrow({name: {} for name in runs}, wanted | {"space": bids.ALL}, notes)
    kind: Kind = "images" if scans else "arrays"
    return Sources(ROOT, kind, files, Companions(ROOT, folders={}, runs=list(runs)), in_memory=runs)


def _is_dense(value: Any) -> bool:
    """Whether it holds voxels or vertices, rather than parcels."""
    if isinstance(value, nib.Cifti2Image):
        return any(list(index_map.brain_models) for index_map in value.header.matrix)
    return isinstance(value, nib.Nifti1Pair)


def _size_and_digest(run: InMemory) -> tuple[int, str]:
    """Return a run's size in bytes, and a digest of its values and of what describes them."""
    value = run.value
    description: Any
    if isinstance(value, pd.DataFrame):
        values = pd.util.hash_pandas_object(value).to_numpy()
        description = list(value.columns)
    elif isinstance(value, np.ndarray):
        values = np.asarray(value)
        description = digest(np.ma.getmaskarray(value))
    elif isinstance(value, nib.Cifti2Image):
        values = images.values_in_memory(run)
        description = value.header.to_xml()
    else:
        values = images.values_in_memory(run)
        description = (value.header.binaryblock, value.affine.tolist())
    if values.dtype.kind not in "fiu":
        raise InputError(f"holds values of type {values.dtype}, but must hold real numbers")
    return values.nbytes, digest(values, values.shape, values.dtype, description)
