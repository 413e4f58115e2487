"""Simulated BOLD images, and an atlas for them."""

from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2

from neurotrait.fmri.preparing.tissue import templates

TR = 2.0
"""Seconds between volumes."""

_LEAST_GREY = 0.4
_MOTION_STEPS = {
    "trans_x": 0.03,
    "trans_y": 0.03,
    "trans_z": 0.03,
    "rot_x": 0.0003,
    "rot_y": 0.0003,
    "rot_z": 0.0003,
}
"""The standard deviation of the head's movement between volumes, in mm or radians."""

# In the scanner's units.
_GREY_MEAN = 1000
_SIGNAL_SCALE = 10
_NOISE_SD = 10
_TISSUE_MEAN = 600
_TISSUE_SD = 5
_CHANGE_PER_MM = 30


def template_atlas(n_parcels: int, step: int = 4) -> Any:
    """Cut the grey matter of nilearn's template into compact parcels, numbered from the back.

    Returns a NIfTI image that keeps every `step`th of the template's 2 mm voxels.
    """
    grey, _, affine = templates()
    mask = grey[::step, ::step, ::step] > _LEAST_GREY
    voxels = np.argwhere(mask).astype(float)
    centres, cluster_of_voxel = kmeans2(voxels, n_parcels, minit="++", seed=0)
    _, centre_y, _ = centres.T
    label_of_cluster = np.empty(n_parcels, int)
    label_of_cluster[np.argsort(centre_y)] = np.arange(1, n_parcels + 1)
    labels = np.zeros(mask.shape, np.int16)
    labels[mask] = label_of_cluster[cluster_of_voxel]
    return nib.Nifti1Image(labels, affine @ np.diag([step, step, step, 1]))


def bold(atlas: Any, series: np.ndarray, rng: np.random.Generator) -> tuple[Any, pd.DataFrame]:
    """Return an image whose parcels carry `series` under noise and confounds, and the confounds.

    `series` is (volumes, parcels), with the parcels in the order of the atlas's labels.
    """
    n_volumes = len(series)
    confounds = _confounds(n_volumes, rng)
    nuisance = confounds["white_matter"] + confounds["csf"] - 2 * _TISSUE_MEAN
    nuisance += _CHANGE_PER_MM * confounds["trans_z"]
    parcel_signals = _GREY_MEAN + _SIGNAL_SCALE * series.T + nuisance.to_numpy()

    labels = np.asarray(atlas.dataobj).astype(int)
    in_parcel = labels > 0
    _, parcel_of_voxel = np.unique(labels[in_parcel], return_inverse=True)
    voxels = _NOISE_SD * rng.standard_normal((len(parcel_of_voxel), n_volumes), np.float32)
    voxels += parcel_signals.astype(np.float32)[parcel_of_voxel]
    data = np.zeros((*labels.shape, n_volumes), np.int16, order="F")
    data[in_parcel] = voxels

    image = nib.Nifti1Image(data, atlas.affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms((*atlas.header.get_zooms()[:3], TR))
    return image, confounds


def _confounds(n_volumes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the head's random walk and two tissues' signals, under fMRIPrep's names."""
    steps = rng.normal(0, list(_MOTION_STEPS.values()), (n_volumes, len(_MOTION_STEPS)))
    restlessness = rng.uniform(0.5, 2)
    confounds = pd.DataFrame(steps.cumsum(0) * restlessness, columns=list(_MOTION_STEPS))
    for tissue in ("white_matter", "csf"):
        confounds[tissue] = rng.normal(_TISSUE_MEAN, _TISSUE_SD, n_volumes)
    return confounds
