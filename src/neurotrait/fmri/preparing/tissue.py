"""Masks of white matter and cerebrospinal fluid, for runs whose confounds table lacks them."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from neurotrait.fmri import images
from neurotrait.fmri.atlas.parcellation import resample

# FreeSurfer's labels: the lateral ventricles, and cerebral white matter in all its spellings.
_SEGMENTS = {"csf": [4, 43], "white_matter": [2, 41, *range(251, 256), *range(3000, 5003)]}


def tissue_mask(
    name: str, path: Path | None, shape: tuple[int, ...], affine: np.ndarray
) -> np.ndarray:
    """Return the tissue's core on a scan's grid: from `path`, or else from the MNI template."""
    if path is None:
        masks, own_affine = _template_masks()
        mask = masks[name]
    else:
        values, own_affine = images.read_volume(path)
        if path.name.startswith("wmparc"):
            mask = ndimage.binary_erosion(np.isin(values, _SEGMENTS[name]))
        else:
            mask = values > 0.9 * values.max()
            if "prob" in path.name:  # a map of the whole tissue touches grey matter everywhere
                core = ndimage.binary_erosion(mask)
                mask = core if core.any() else mask
    return resample(mask.astype(np.uint8), own_affine, shape, affine) > 0


@cache
def templates() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the grey- and white-matter maps that nilearn ships, at 2 mm, and their affine."""
    from nilearn import datasets

    grey, white = datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    maps = (np.asarray(image.dataobj)[::2, ::2, ::2].copy() for image in (grey, white))
    return next(maps), next(maps), grey.affine @ np.diag([2, 2, 2, 1])


@cache
def _template_masks() -> tuple[dict[str, np.ndarray], np.ndarray]:
    grey, white, affine = templates()
    x, y, z = (
        np.tensordot(affine[:3, :3], np.indices(grey.shape), 1) + affine[:3, 3, None, None, None]
    )
    # Fluid inside this box is the lateral ventricles; the midline fissure is left out.
    central = (np.abs(x) > 3) & (np.abs(x) < 32) & (y > -48) & (y < 30) & (z > 8) & (z < 30)
    masks = {
        "white_matter": ndimage.binary_erosion(white > 0.9, iterations=2),
        "csf": central & (grey + white < 0.1),
    }
    return masks, affine
