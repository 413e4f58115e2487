"""Masks of white matter and cerebrospinal fluid, for runs whose confounds table lacks them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from neurotrait.fmri import images
from neurotrait.fmri.atlas.parcellation import resample

# FreeSurfer's labels: the lateral ventricles, and cerebral white matter in all its spellings.
_SEGMENTS = {"csf": [4, 43], "white_matter": [2, 41, *range(251, 256), *range(3000, 5003)]}
_LIKELY = 0.9
_UNLIKELY = 0.1


class Templates(NamedTuple):
    """The MNI template's probability maps of grey and white matter, at 2 mm."""

    grey: np.ndarray
    white: np.ndarray
    affine: np.ndarray


def tissue_mask(
    tissue: str, path: Path | None, shape: tuple[int, ...], affine: np.ndarray
) -> np.ndarray:
    """Return the core of `white_matter` or `csf` on a scan's grid.

    It comes from `path`, or else from the MNI template.
    """
    if path is None:
        mask, mask_affine = _template_masks()[tissue], templates().affine
    else:
        values, mask_affine = images.read_volume(path)
        mask = _core_of(tissue, values, path.name)
    return resample(mask.astype(np.uint8), mask_affine, shape, affine) > 0


def _core_of(tissue: str, values: np.ndarray, file_name: str) -> np.ndarray:
    """Find a tissue in a segmentation, a probability map or a mask. The name tells which it is."""
    if file_name.startswith("wmparc"):
        return ndimage.binary_erosion(np.isin(values, _SEGMENTS[tissue]))
    mask = values > _LIKELY * values.max()
    if "prob" in file_name:  # a map of the whole tissue touches grey matter everywhere
        core = ndimage.binary_erosion(mask)
        if core.any():
            return core
    return mask


@cache
def templates() -> Templates:
    """Return every second voxel of the 1 mm maps that nilearn ships."""
    from nilearn import datasets

    grey = datasets.load_mni152_gm_template()
    white = datasets.load_mni152_wm_template()
    return Templates(
        np.asarray(grey.dataobj)[::2, ::2, ::2].copy(),
        np.asarray(white.dataobj)[::2, ::2, ::2].copy(),
        grey.affine @ np.diag([2, 2, 2, 1]),
    )


@cache
def _template_masks() -> dict[str, np.ndarray]:
    grey, white, affine = templates()
    # The template's axes are those of MNI space, so each coordinate depends on one index alone.
    i, j, k = np.indices(grey.shape)
    x = affine[0, 0] * i + affine[0, 3]
    y = affine[1, 1] * j + affine[1, 3]
    z = affine[2, 2] * k + affine[2, 3]
    # Fluid inside this box, in mm, is the lateral ventricles; the midline fissure is left out.
    central = (np.abs(x) > 3) & (np.abs(x) < 32) & (y > -48) & (y < 30) & (z > 8) & (z < 30)
    return {
        "white_matter": ndimage.binary_erosion(white > _LIKELY, iterations=2),
        "csf": central & (grey + white < _UNLIKELY),
    }
