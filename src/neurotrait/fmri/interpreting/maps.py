"""A study's parcels in space: images of their scores, and the table of top parcels."""

import math
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neurotrait.fmri.atlas.loading import brain_models, read_layer
from neurotrait.fmri.atlas.parcellation import Layer, resample
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import Cohort

_LEAST_SHARE = 0.1
_ATLASES = ("atlas.nii.gz", "atlas.dlabel.nii")


def read_atlas(folder: Path) -> list[Layer]:
    """Return the atlases that a cohort or study holds; a volume comes first."""
    return [read_layer(folder / name)[0] for name in _ATLASES if (folder / name).exists()]


def copy_atlas(cohort: Cohort, draft: Draft) -> None:
    for name in set(_ATLASES).intersection(cohort.manifest["files"]):
        shutil.copyfile(cohort.path / name, draft.file(name))


def write_maps(draft: Draft, parcels: pd.DataFrame, atlases: list[Layer]) -> None:
    """Write an image of every balanced accuracy and corrected p, with NaN outside the parcels."""
    for layer in atlases:
        axis, labels = brain_models(layer) if layer.surfaces else (None, layer.arrays[0])
        rows = pd.Index(parcels["parcel"]).get_indexer(labels.ravel()).reshape(labels.shape)
        for column in parcels.filter(regex="^(balanced_accuracy|p_fwe)").dropna(axis=1, how="all"):
            values = np.append(parcels[column].to_numpy(), np.nan).astype(np.float32)[rows]
            if axis is None:
                nib.Nifti1Image(values, layer.affine).to_filename(
                    draft.file(f"maps/{column}.nii.gz")
                )
            else:
                image = nib.Cifti2Image(values[None], (nib.cifti2.ScalarAxis([column]), axis))
                image.nifti_header.set_intent("ConnDenseScalar")
                image.to_filename(draft.file(f"maps/{column}.dscalar.nii"))


def top_parcels(
    parcels: pd.DataFrame, percent: float, atlases: list[Layer]
) -> tuple[pd.DataFrame, bool]:
    """Return the parcels in the top of every analysis, and whether there are any.

    If there are none, return as many as one top holds, by their mean over the analyses.
    """
    scores = parcels.filter(regex="^balanced_accuracy").dropna()
    count = math.ceil(len(scores) * percent / 100 - 1e-9)
    table = parcels[["parcel", "name"]].join(scores, how="right").assign(mean=scores.mean(axis=1))
    in_all = (scores.rank(ascending=False, method="min") <= count).all(axis=1)
    table = table[in_all] if in_all.any() else table.nlargest(count, "mean")
    table = table.sort_values("mean", ascending=False, kind="stable")
    if atlases:
        layer = atlases[0]
        table["size"] = [sum((a == label).sum() for a in layer.arrays) for label in table["parcel"]]
        if not layer.surfaces:
            voxels = [np.argwhere(layer.volume == label) for label in table["parcel"]]
            centres = [own.mean(0) if len(own) else [np.nan] * 3 for own in voxels]
            table[["x", "y", "z"]] = nib.affines.apply_affine(layer.affine, centres).round()
    return table, bool(in_all.any())


def regions(
    labels: pd.Series, atlas: Layer, anatomy: Layer, names: dict[int, str]
) -> list[str | None]:
    """Name the anatomical regions that cover over a tenth of each parcel, the largest first."""
    assert atlas.volume is not None and anatomy.volume is not None
    on_grid = resample(anatomy.volume, anatomy.affine, atlas.volume.shape, atlas.affine)
    found = []
    for label in labels:
        shares = pd.Series(on_grid[atlas.volume == label]).value_counts(normalize=True)
        shares = shares[shares > _LEAST_SHARE].drop(0, errors="ignore")
        found.append("; ".join(f"{names[k]} ({v:.1%})" for k, v in shares.items()) or None)
    return found
