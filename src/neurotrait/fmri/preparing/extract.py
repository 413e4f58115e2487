"""From one preprocessed scan to its parcels' time series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np

from neurotrait.cohorts.in_memory import Source
from neurotrait.errors import InputError, listing
from neurotrait.fmri import images
from neurotrait.fmri.atlas.parcellation import Parcellation, Placement, resample
from neurotrait.fmri.preparing import confounds
from neurotrait.fmri.preparing.tissue import tissue_mask
from neurotrait.fmri.reading.sources import Run
from neurotrait.storage.parts import Result

# Below these shares of the atlas a scan is misplaced, not merely cut short.
_LEAST_SEEN = 0.5
_LEAST_ON_BRAIN = 0.85


@dataclass(frozen=True)
class Extraction:
    parcellation: Parcellation
    denoising: confounds.Denoising
    summary: str
    min_coverage: float
    adult_template: bool = True
    """Whether the masks of the MNI template fit the scans."""


def extract(run: Run, settings: Extraction) -> Result:
    """Return `values` (volumes by parcels, NaN where too little is covered) and `coverage`."""
    table = confounds.read_table(run)
    confounds.motion(table, confounds.Denoising())  # a bad table should fail before the long read
    tissues = [name for name in settings.denoising.tissues if name not in table]
    unmapped = [name for name in tissues if name not in run.tissue]
    if unmapped and not settings.adult_template:
        raise InputError(
            f"has no signal or map for {listing(unmapped)}, and the adult template's masks do not "
            "fit its space. Give --wm-mask and --csf-mask, or choose other --confounds"
        )
    read = _read_cifti if images.is_cifti(run.path) else _read_volume
    values, placement, measured, tr = read(run, settings.parcellation, tissues)
    on_brain = None if images.is_cifti(run.path) else _share_on_brain(values)
    plan = confounds.plan(run, table, settings.denoising, np.ones(len(values), bool), tr, measured)

    n_parcels = len(placement.share_each)
    series = np.full((plan.keep.sum(), n_parcels), np.nan)
    coverage = np.zeros(n_parcels)
    members = np.argsort(placement.rows, kind="stable")
    ends = np.searchsorted(placement.rows[members], np.arange(n_parcels + 1), side="right")
    summarise = getattr(plan.denoiser, settings.summary)
    for parcel in range(n_parcels):
        columns = members[ends[parcel] : ends[parcel + 1]]
        if not len(columns):
            continue
        together = columns[-1] - columns[0] < len(columns)
        own = (values[:, columns[0] : columns[-1] + 1] if together else values[:, columns])[
            plan.keep
        ]
        live = _live(own)
        coverage[parcel] = live.sum() * placement.share_each[parcel]
        if live.any() and coverage[parcel] >= settings.min_coverage - 1e-9:
            series[:, parcel] = summarise(own if live.all() else own[:, live])
    _check_seen(coverage.mean())
    sources = {name: "masks" if name in run.tissue else "template" for name in measured}
    sources |= {name: "empty" for name, signal in measured.items() if not signal.any()}
    record = {
        "shape": series.shape,
        "labels": [None, None],
        "matrix": False,
        "tissue": sources,
        "on_brain": on_brain,
    }
    return Result({**record, **plan.record}, {"values": series, "coverage": coverage})


def _live(values: np.ndarray) -> np.ndarray:
    """Mark the columns that vary and have no gap."""
    with np.errstate(invalid="ignore"):
        span = np.ptp(values, axis=0)
    return np.isfinite(span) & (span > 0)


Read = tuple[np.ndarray, Placement, dict[str, np.ndarray], float | None]


def _read_cifti(run: Run, parcellation: Parcellation, tissues: Sequence[str]) -> Read:
    values, time, brain = images.open_cifti(run.path)
    if not isinstance(brain, nib.cifti2.BrainModelAxis):
        raise InputError("holds no vertices or voxels")
    tr = float(time.step) if getattr(time, "unit", None) == "SECOND" else None
    measured = _tissues_in_volume(run, tissues, len(values)) if tissues else {}
    return values, parcellation.on_brain(brain), measured, tr


def _tissues_in_volume(run: Run, tissues: Sequence[str], n_volumes: int) -> dict[str, np.ndarray]:
    """Measure a CIFTI run's tissue signals in the volume that was cleaned with it."""
    if run.volume is None:
        raise InputError(
            f"holds only grey matter, and no table or cleaned volume beside it gives "
            f"{listing(tissues)}. Choose other --confounds, or give --confounds none if the data "
            "are already clean"
        )
    image = images.open_nifti(run.volume)
    if image.shape[3:] != (n_volumes,):
        raise InputError(f"has {n_volumes} volumes, but {run.volume.name} has shape {image.shape}")
    masks = [
        tissue_mask(name, run.tissue.get(name), image.shape[:3], image.affine) for name in tissues
    ]
    groups = _read_groups(run.volume, [np.flatnonzero(mask.ravel("F")) for mask in masks])
    return dict(zip(tissues, map(_mean_signal, groups), strict=True))


def _read_volume(run: Run, parcellation: Parcellation, tissues: Sequence[str]) -> Read:
    image = images.open_nifti(run.path)
    shape, affine = image.shape[:3], image.affine
    if len(image.shape) < 4 or max(image.shape[4:], default=1) > 1:
        raise InputError(f"has shape {image.shape}, but a run has four axes")
    _check_orientation(image, parcellation)
    rows, share_each = parcellation.on_grid(shape, affine)
    _check_seen(float(np.mean(np.bincount(rows, minlength=len(share_each) + 1)[1:] * share_each)))

    in_brain = np.ones(len(rows), bool)
    if run.mask:
        in_brain = resample(*images.read_volume(run.mask), shape, affine).ravel("F") > 0
    voxels = np.flatnonzero((rows > 0) & in_brain)
    groups = [voxels[np.argsort(rows[voxels], kind="stable")]]
    for name in tissues:
        mask = tissue_mask(name, run.tissue.get(name), shape, affine).ravel("F")
        # A parcel's own voxels would carry its signal into the regressor.
        groups.append(np.flatnonzero(mask & in_brain & (rows == 0)))
    values, *others = _read_groups(run.path, groups)
    measured = dict(zip(tissues, map(_mean_signal, others), strict=True))
    return values, Placement(rows[groups[0]], share_each), measured, images.repetition_time(image)


def _read_groups(path: Source, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Read several sets of voxels in one pass over the file."""
    everything = images.read_voxels(path, np.concatenate(groups))
    return np.split(everything, np.cumsum([len(group) for group in groups])[:-1], axis=1)


def _mean_signal(values: np.ndarray) -> np.ndarray:
    """Return the mean of the voxels that vary, or zeros if none does."""
    live = _live(values)
    return values[:, live].mean(1, dtype=float) if live.any() else np.zeros(len(values))


def _check_orientation(image: Any, parcellation: Parcellation) -> None:
    """Normalisation leaves an image's axes along the template's; a scanner's slices are tilted."""
    if any(np.allclose(image.affine, layer.affine, atol=1e-3) for layer in parcellation.layers):
        return
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("is not in the atlas's space: its header gives no orientation")
    tilt = np.degrees(nib.affines.obliquity(image.affine).max())
    if tilt > 0.5:
        raise InputError(
            f"is not in the atlas's space: it is tilted by {tilt:.1f} degrees, as a scan is before "
            "normalisation"
        )


def _check_seen(share: float) -> None:
    if share < _LEAST_SEEN:
        raise InputError(
            f"is not in the atlas's space, or shows only part of the brain: it covers {share:.0%} "
            "of the atlas. Normalise it, or use an atlas that fits"
        )


def _share_on_brain(values: np.ndarray) -> float | None:
    """Return the share of the atlas that is not on dark background, and refuse a low one."""
    sample = values[:, :: max(1, values.shape[1] // 5000)]
    sample = sample[:, _live(sample)]
    if not sample.size:
        return None
    level = sample.mean(0)
    bright = np.percentile(level, 90)
    share = float(np.mean(level > 0.2 * bright))
    # Data whose mean was removed have no brightness to judge by.
    if bright <= 5 * np.median(sample.std(0)):
        return None
    if share < _LEAST_ON_BRAIN:
        raise InputError(
            f"is not in the atlas's space: only {share:.0%} of the atlas falls on the brain. "
            "Normalise it, or use an atlas that fits"
        )
    return share
