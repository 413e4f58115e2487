"""From one preprocessed scan to its parcels' time series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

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

# What a scan's record says of each tissue whose signal was measured in the image.
FROM_MASK = "masks"
FROM_TEMPLATE = "template"
NO_SIGNAL = "empty"

# Below these shares of the atlas a scan is misplaced, not merely cut short.
_LEAST_SEEN = 0.5
_LEAST_ON_BRAIN = 0.85
_MOST_TILT_DEGREES = 0.5
_COVERAGE_ROUNDING = 1e-9

# For telling brain from dark background.
_SAMPLED_VOXELS = 5000
_BRIGHT_PERCENTILE = 90
_DARK_SHARE_OF_BRIGHT = 0.2
_LEAST_BRIGHTNESS_IN_SDS = 5


@dataclass(frozen=True)
class Extraction:
    """How every scan of a cohort is turned into series."""

    parcellation: Parcellation
    denoising: confounds.Denoising
    summary: Literal["eigenvariate", "mean"]
    min_coverage: float
    adult_template: bool = True
    """Whether the masks of the MNI template fit the scans."""


class _Scan(NamedTuple):
    """What was read of a scan."""

    values: np.ndarray
    """(volumes, voxels or vertices)."""
    placement: Placement
    """Which parcel each of those columns is in."""
    tissue_signals: dict[str, np.ndarray]
    """(volumes,) for each tissue that was measured in the image."""
    tr: float | None
    """The header's seconds per volume."""


def extract(run: Run, settings: Extraction) -> Result:
    """Return a scan's `values` (volumes, parcels) and `coverage` (parcels,), with its record.

    A parcel of which too little is covered is NaN.
    """
    table = confounds.read_table(run)
    confounds.motion(table, confounds.Denoising())  # a bad table should fail before the long read
    tissues = [tissue for tissue in settings.denoising.tissues if tissue not in table]
    unmapped = [tissue for tissue in tissues if tissue not in run.tissue]
    if unmapped and not settings.adult_template:
        raise InputError(
            f"has no signal or map for {listing(unmapped)}, and the adult template's masks do not "
            "fit its space. Give --wm-mask and --csf-mask, or choose other --confounds"
        )

    if images.is_cifti(run.path):
        scan = _read_cifti(run, settings.parcellation, tissues)
        on_brain = None
    else:
        scan = _read_nifti(run, settings.parcellation, tissues)
        on_brain = _share_on_brain(scan.values)
    usable = np.ones(len(scan.values), bool)
    plan = confounds.plan(run, table, settings.denoising, usable, scan.tr, scan.tissue_signals)
    series, coverage = _summarise_parcels(scan, plan, settings)
    _check_seen(coverage.mean())

    record = {
        "shape": series.shape,
        "labels": [None, None],
        "matrix": False,
        "tissue": _tissue_origins(run, scan.tissue_signals),
        "on_brain": on_brain,
    }
    return Result(record | plan.record, {"values": series, "coverage": coverage})


def _summarise_parcels(
    scan: _Scan, plan: confounds.Plan, settings: Extraction
) -> tuple[np.ndarray, np.ndarray]:
    """Return the denoised series (kept volumes, parcels), and each parcel's share with signal."""
    numbers, share_each = scan.placement
    n_parcels = len(share_each)
    series = np.full((plan.keep.sum(), n_parcels), np.nan)
    coverage = np.zeros(n_parcels)
    summarise = plan.denoiser.mean if settings.summary == "mean" else plan.denoiser.eigenvariate

    columns_by_parcel = np.argsort(numbers, kind="stable")
    # The columns of no parcel come first, so the first of these is where parcel 1 starts.
    ends = np.searchsorted(numbers[columns_by_parcel], np.arange(n_parcels + 1), side="right")
    for parcel in range(n_parcels):
        columns = columns_by_parcel[ends[parcel] : ends[parcel + 1]]
        if not len(columns):
            continue
        voxels = _take_columns(scan.values, columns)[plan.keep]
        live = _live(voxels)
        coverage[parcel] = live.sum() * share_each[parcel]
        if live.any() and coverage[parcel] >= settings.min_coverage - _COVERAGE_ROUNDING:
            series[:, parcel] = summarise(voxels if live.all() else voxels[:, live])
    return series, coverage


def _take_columns(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the columns, given in rising order, without a copy if they are adjacent."""
    first, last = columns[0], columns[-1]
    if last - first < len(columns):
        return values[:, first : last + 1]
    return values[:, columns]


def _live(values: np.ndarray) -> np.ndarray:
    """Mark the columns that vary and have no gap."""
    with np.errstate(invalid="ignore"):
        span = np.ptp(values, axis=0)
    return np.isfinite(span) & (span > 0)


def _tissue_origins(run: Run, tissue_signals: dict[str, np.ndarray]) -> dict[str, str]:
    origins = {}
    for tissue, signal in tissue_signals.items():
        if not signal.any():
            origins[tissue] = NO_SIGNAL
        elif tissue in run.tissue:
            origins[tissue] = FROM_MASK
        else:
            origins[tissue] = FROM_TEMPLATE
    return origins


def _read_cifti(run: Run, parcellation: Parcellation, tissues: Sequence[str]) -> _Scan:
    values, time, brain = images.open_cifti(run.path)
    if not isinstance(brain, nib.cifti2.BrainModelAxis):
        raise InputError("holds no vertices or voxels")
    tr = float(time.step) if getattr(time, "unit", None) == "SECOND" else None
    tissue_signals = _tissues_in_volume(run, tissues, len(values)) if tissues else {}
    return _Scan(values, parcellation.on_brain(brain), tissue_signals, tr)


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
    tissue_voxels = [np.flatnonzero(_flat_tissue_mask(run, tissue, image)) for tissue in tissues]
    return _mean_signals(tissues, _read_voxel_sets(run.volume, tissue_voxels))


def _read_nifti(run: Run, parcellation: Parcellation, tissues: Sequence[str]) -> _Scan:
    """Read only the voxels that are needed: the parcels', in their order, and the tissues'."""
    image = images.open_nifti(run.path)
    shape, affine = image.shape[:3], image.affine
    if len(image.shape) < 4 or max(image.shape[4:], default=1) > 1:
        raise InputError(f"has shape {image.shape}, but a run has four axes")
    _check_orientation(image, parcellation)
    numbers, share_each = parcellation.on_grid(shape, affine)
    parcel_sizes = np.bincount(numbers, minlength=len(share_each) + 1)[1:]
    _check_seen(float(np.mean(parcel_sizes * share_each)))

    in_brain = np.ones(len(numbers), bool)
    if run.mask:
        mask, mask_affine = images.read_volume(run.mask)
        in_brain = resample(mask, mask_affine, shape, affine).ravel("F") > 0
    parcel_voxels = np.flatnonzero((numbers > 0) & in_brain)
    parcel_voxels = parcel_voxels[np.argsort(numbers[parcel_voxels], kind="stable")]
    # A voxel of a parcel would carry that parcel's signal into the regressor.
    outside_parcels = in_brain & (numbers == 0)
    tissue_voxels = [
        np.flatnonzero(_flat_tissue_mask(run, tissue, image) & outside_parcels)
        for tissue in tissues
    ]
    parcel_values, *tissue_values = _read_voxel_sets(run.path, [parcel_voxels, *tissue_voxels])
    return _Scan(
        parcel_values,
        Placement(numbers[parcel_voxels], share_each),
        _mean_signals(tissues, tissue_values),
        images.repetition_time(image),
    )


def _flat_tissue_mask(run: Run, tissue: str, image: Any) -> np.ndarray:
    return tissue_mask(tissue, run.tissue.get(tissue), image.shape[:3], image.affine).ravel("F")


def _read_voxel_sets(path: Source, voxel_sets: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return (volumes, voxels) for each set of voxels, in one pass over the file."""
    values = images.read_voxels(path, np.concatenate(voxel_sets))
    ends = np.cumsum([len(voxels) for voxels in voxel_sets])
    return np.split(values, ends[:-1], axis=1)


def _mean_signals(
    tissues: Sequence[str], tissue_values: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """Return each tissue's mean over the voxels that vary, or zeros if none does."""
    signals = {}
    for tissue, values in zip(tissues, tissue_values, strict=True):
        live = _live(values)
        if live.any():
            signals[tissue] = values[:, live].mean(1, dtype=float)
        else:
            signals[tissue] = np.zeros(len(values))
    return signals


def _check_orientation(image: Any, parcellation: Parcellation) -> None:
    """Refuse a tilted scan.

    Normalisation leaves an image's axes along the template's, whereas a scanner's are tilted.
    """
    if any(np.allclose(image.affine, layer.affine, atol=1e-3) for layer in parcellation.layers):
        return
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("is not in the atlas's space: its header gives no orientation")
    tilt = np.degrees(nib.affines.obliquity(image.affine).max())
    if tilt > _MOST_TILT_DEGREES:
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
    """Return the share of the atlas that is not on dark background, and refuse a low one.

    Return None if the values do not show it.
    """
    step = max(1, values.shape[1] // _SAMPLED_VOXELS)
    sample = values[:, ::step]
    sample = sample[:, _live(sample)]
    if not sample.size:
        return None
    brightness = sample.mean(0)
    bright = np.percentile(brightness, _BRIGHT_PERCENTILE)
    # Data whose mean was removed have no brightness to judge by.
    if bright <= _LEAST_BRIGHTNESS_IN_SDS * np.median(sample.std(0)):
        return None
    share = float(np.mean(brightness > _DARK_SHARE_OF_BRIGHT * bright))
    if share < _LEAST_ON_BRAIN:
        raise InputError(
            f"is not in the atlas's space: only {share:.0%} of the atlas falls on the brain. "
            "Normalise it, or use an atlas that fits"
        )
    return share
