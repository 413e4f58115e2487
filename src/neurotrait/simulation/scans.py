"""Simulated BOLD images, and an atlas for them."""

from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2

from neurotrait.fmri.preparing.tissue import templates

TR = 2.0


def template_atlas(n_parcels: int, step: int = 4) -> Any:
    """Cut the grey matter of nilearn's template into compact parcels, on a grid of 2 `step` mm."""
    grey, _, affine = templates()
    mask = grey[::step, ::step, ::step] > 0.4
    places = np.argwhere(mask).astype(float)
    centres, nearest = kmeans2(places, n_parcels, minit="++", seed=0)
    labels = np.zeros(mask.shape, np.int16)
    labels[mask] = 1 + np.argsort(np.argsort(centres[:, 1]))[nearest]  # from the back to the front
    return nib.Nifti1Image(labels, affine @ np.diag([step, step, step, 1]))


def bold(atlas: Any, series: np.ndarray, rng: np.random.Generator) -> tuple[Any, pd.DataFrame]:
    """Return an image whose parcels carry `series` under noise and confounds, and the confounds."""
    labels, n_volumes = np.asarray(atlas.dataobj).astype(int), len(series)
    confounds = pd.DataFrame(
        rng.normal(0, [0.03] * 3 + [0.0003] * 3, (n_volumes, 6)).cumsum(0) * rng.uniform(0.5, 2),
        columns=[f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"],
    )
    confounds["white_matter"], confounds["csf"] = rng.normal(600, 5, (2, n_volumes))
    nuisance = confounds["white_matter"] + confounds["csf"] - 1200 + 30 * confounds["trans_z"]
    columns = np.searchsorted(np.unique(labels[labels > 0]), labels[labels > 0])
    voxels = 10 * rng.standard_normal((len(columns), n_volumes), np.float32)
    voxels += (1000 + 10 * series.T + nuisance.to_numpy()).astype(np.float32)[columns]
    data = np.zeros((*labels.shape, n_volumes), np.int16, order="F")
    data[labels > 0] = voxels
    image = nib.Nifti1Image(data, atlas.affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms((*atlas.header.get_zooms()[:3], TR))
    return image, confounds
