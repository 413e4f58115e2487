"""Scans, time series and matrices that a Python caller holds in memory."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from neurotrait.cohorts.in_memory import ROOT, InMemory, hold
from neurotrait.errors import InputError
from neurotrait.fmri import images
from neurotrait.fmri.reading.sources import Kind, Sources
from neurotrait.storage.files import digest

_KINDS = (np.ndarray, pd.DataFrame, nib.Nifti1Pair, nib.Cifti2Image)


def hold_scans(people: Mapping[Any, Any]) -> Sources:
    held = hold(people, _KINDS, "an array, a data frame, or a NIfTI or CIFTI image", _state)
    dense = {_is_dense(own.value): own for own in held.values()}
    if len(dense) > 1:
        raise InputError(
            f"input holds a scan for {dense[True]}, but parcels for {dense[False]}. "
            "Give one kind for everyone."
        )
    kind: Kind = "images" if True in dense else "arrays"
    return Sources(ROOT, kind, {name: {} for name in held}, {}, list(held), held)


def _is_dense(value: Any) -> bool:
    if isinstance(value, nib.Cifti2Image):
        return any(list(one.brain_models) for one in value.header.matrix)
    return isinstance(value, nib.Nifti1Pair)


def _state(held: InMemory) -> tuple[int, str]:
    value = held.value
    about: Any
    if isinstance(value, pd.DataFrame):
        values, about = pd.util.hash_pandas_object(value).to_numpy(), list(value.columns)
    elif isinstance(value, np.ndarray):
        values, about = np.asarray(value), digest(np.ma.getmaskarray(value))
    elif isinstance(value, nib.Cifti2Image):
        values, about = images.held_values(held), value.header.to_xml()
    else:
        values, about = images.held_values(held), (value.header.binaryblock, value.affine.tolist())
    if values.dtype.kind not in "fiu":
        raise InputError(f"holds values of type {values.dtype}, but must hold real numbers")
    return values.nbytes, digest(values, values.shape, values.dtype, about)
