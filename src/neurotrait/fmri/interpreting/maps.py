"""A study's parcels in space: images of their scores, and the table of top parcels."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neurotrait.fmri.atlas.files import brain_models, read_layer
from neurotrait.fmri.atlas.parcellation import Layer, resample
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import Folder

_LEAST_SHARE = 0.1
"""An anatomical region is named if it covers more of a parcel than this."""
_ATLAS_FILES = ("atlas.nii.gz", "atlas.dlabel.nii")


def read_atlas(folder: Path) -> list[Layer]:
    """Return the atlases that a cohort or study holds; a volume comes first."""
    return [read_layer(folder / name)[0] for name in _ATLAS_FILES if (folder / name).exists()]


def copy_atlas(cohort: Folder, draft: Draft) -> None:
    """Copy a cohort's atlases, if it has any, into the folder that is being written."""
    for name in _ATLAS_FILES:
        if name in cohort.manifest["files"]:
            shutil.copyfile(cohort.path / name, draft.file(name))


def write_maps(draft: Draft, parcels: pd.DataFrame, measure: str, atlases: list[Layer]) -> None:
    """Write an image of each arm's `measure` and corrected p, with NaN outside the parcels."""
    results = parcels.set_index("parcel").filter(regex=f"^({measure}|p_fwe)")
    results = results.dropna(axis=1, how="all")
    for atlas in atlases:
        if atlas.surfaces:
            _write_cifti_maps(draft, results, atlas)
        else:
            _write_nifti_maps(draft, results, atlas)


def _write_nifti_maps(draft: Draft, results: pd.DataFrame, atlas: Layer) -> None:
    assert atlas.volume is not None
    for name, values in _paint(results, atlas.volume):
        nib.Nifti1Image(values, atlas.affine).to_filename(draft.file(f"maps/{name}.nii.gz"))


def _write_cifti_maps(draft: Draft, results: pd.DataFrame, atlas: Layer) -> None:
    brain_axis, labels = brain_models(atlas)
    for name, values in _paint(results, labels):
        image = nib.Cifti2Image(values[None], (nib.cifti2.ScalarAxis([name]), brain_axis))
        image.nifti_header.set_intent("ConnDenseScalar")
        image.to_filename(draft.file(f"maps/{name}.dscalar.nii"))


def _paint(results: pd.DataFrame, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each column's name, and `labels` with that column's value in place of each label."""
    rows = results.index.get_indexer(labels.ravel()).reshape(labels.shape)
    for name, column in results.items():
        # A label that has no result has the row -1, which takes the NaN at the end.
        values = np.append(column.to_numpy(), np.nan).astype(np.float32)
        yield name, values[rows]


def top_parcels(
    parcels: pd.DataFrame, measure: str, percent: float, atlases: list[Layer]
) -> tuple[pd.DataFrame, bool]:
    """Return the parcels in the top `percent` of every analysis, and whether there are any.

    If there are none, return as many as one top holds, by their mean over the analyses.
    """
    scores = parcels.filter(regex=f"^{measure}").dropna()
    n_top = math.ceil(len(scores) * percent / 100 - 1e-9)  # rounding must not add a parcel
    in_every_top = (scores.rank(ascending=False, method="min") <= n_top).all(axis=1)
    any_in_every_top = bool(in_every_top.any())

    table = parcels[["parcel", "name"]].join(scores, how="right").assign(mean=scores.mean(axis=1))
    table = table[in_every_top] if any_in_every_top else table.nlargest(n_top, "mean")
    table = table.sort_values("mean", ascending=False, kind="stable")
    if atlases:
        atlas = atlases[0]
        table["size"] = [_size(atlas, label) for label in table["parcel"]]
        if not atlas.surfaces:
            centres = [_centre_voxel(atlas, label) for label in table["parcel"]]
            table[["x", "y", "z"]] = nib.affines.apply_affine(atlas.affine, centres).round()
    return table, any_in_every_top


def _size(atlas: Layer, label: int) -> int:
    """Count a parcel's voxels and vertices."""
    return sum((labels == label).sum() for labels in atlas.arrays)


def _centre_voxel(atlas: Layer, label: int) -> np.ndarray:
    """Return the mean of a parcel's voxel indices, or NaN if it has no voxel."""
    voxels = np.argwhere(atlas.volume == label)
    return voxels.mean(0) if len(voxels) else np.full(3, np.nan)


def regions(
    labels: pd.Series, atlas: Layer, anatomy: Layer, names: dict[int, str]
) -> list[str | None]:
    """Name the anatomical regions that cover over a tenth of each parcel, the largest first."""
    assert atlas.volume is not None and anatomy.volume is not None
    on_grid = resample(anatomy.volume, anatomy.affine, atlas.volume.shape, atlas.affine)
    return [_describe_regions(on_grid[atlas.volume == label], names) for label in labels]


def _describe_regions(region_of_voxel: np.ndarray, names: dict[int, str]) -> str | None:
    """List the main regions of one parcel's voxels, with their shares. 0 is no region."""
    shares = pd.Series(region_of_voxel).value_counts(normalize=True)
    shares = shares[shares > _LEAST_SHARE].drop(0, errors="ignore")
    if shares.empty:
        return None
    return "; ".join(f"{names[region]} ({share:.1%})" for region, share in shares.items())
