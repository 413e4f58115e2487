"""From places in the head to voxels."""

import nibabel as nib
import numpy as np


def values_at(volume: np.ndarray, affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the nearest voxel's value at each of `points` (..., 3) in mm; 0 outside the volume."""
    voxels = np.rint(nib.affines.apply_affine(np.linalg.inv(affine), points))
    inside = ((voxels >= 0) & (voxels < volume.shape)).all(-1)
    values = np.zeros(inside.shape, volume.dtype)
    values[inside] = volume[tuple(voxels[inside].astype(int).T)]
    return values
