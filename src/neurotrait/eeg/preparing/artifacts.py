"""Artifact subspace reconstruction (ASR), from the published method, with all windows in a batch.

Clean stretches show how large each spatial component normally gets. Wherever a short window's
principal components exceed that, they are rebuilt from the others. There are three steps:

1. `_clean_samples` chooses the samples to calibrate on.
2. `_calibrate` finds their principal components, and a limit for the size of each.
3. `_repair_stretch` slides a window along the data, and rebuilds what exceeds those limits.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, signal, special

from neurotrait.errors import InputError

LEAST_CLEAN_SECONDS = 15
_LOWEST_RATE = 40
_MOST_CHANNELS = 512

_OVERLAP = 0.66
"""The share by which the windows overlap in which RMS is measured."""
_LARGE_DEVIATIONS = 5.5
_MOST_LARGE_SHARE = 0.075
"""A second is not clean if more of its channels than this lie `_LARGE_DEVIATIONS` too high."""

_FITTED_QUANTILES = np.array([0.022, 0.6])
"""The part of the clean values' distribution that is fitted. Artefacts spoil what lies above."""
_SHAPES = np.arange(1.7, 3.51, 0.15)
"""The generalised Gaussian's exponents that are tried. A Gaussian's is 2."""

_SHORTEST_BLOCK = 10
_MOST_COVARIANCE_VALUES = 2**25
_MOST_ITERATIONS = 500

_WINDOW_SECONDS = 0.5
_MOST_REMOVED_SHARE = 0.66
"""No larger share of a window's components is rebuilt."""
_VALUES_PER_BATCH = 2**19


class Repair(NamedTuple):
    """A repaired recording, and what was measured on the way."""

    stretches: list[np.ndarray]
    """Each is (channels, samples)."""
    share: float
    """The share of samples that changed."""
    rank: int
    """The number of dimensions that the channels span."""
    clean_seconds: float
    """How much signal the limits were calibrated on."""


class _Calibration(NamedTuple):
    """The principal components of clean data, after the shaping filter."""

    axes: np.ndarray
    """(channels, components), orthonormal. There are as many components as the data's rank."""
    spreads: np.ndarray
    """(components,): the standard deviation of each."""
    limits: np.ndarray
    """(components,): the RMS above which a window holds an artefact."""


def asr(data: np.ndarray, sfreq: float, cutoff: float = 20.0) -> np.ndarray:
    """Repair large, brief artefacts in EEG by artifact subspace reconstruction (ASR).

    The recording's own clean parts show how large each spatial component normally gets. In every
    half-second window, the principal components that are far larger are rebuilt from the others.
    Samples far from any such window are returned unchanged, and the output is not delayed.

    Parameters
    ----------
    data : ndarray of shape (n_channels, n_samples)
        Finite, high-passed signals of 2 to 512 channels, in any unit. They need 15 s that are not
        flat; a minute or more is better. Flat, equal or re-referenced channels are harmless.
    sfreq : float
        The sampling rate in Hz, 40 or more.
    cutoff : float, default 20.0
        A component is rebuilt where its RMS lies more than this many standard deviations above
        its mean in clean data. A lower cutoff repairs more.

    Returns
    -------
    ndarray of shape (n_channels, n_samples)
        The repaired signals, as a new array of float64.

    Raises
    ------
    InputError
        If an argument is outside the limits above.

    Notes
    -----
    With more channels than a third of `sfreq`, a window lasts 1.5 samples per channel instead. If
    under 15 s are clean, the limits come from all of the recording that is not flat. The windows at
    both ends reach past the data, so the first and last half second may change even if clean.

    References
    ----------
    Mullen et al. (2015). Real-time neuroimaging and cognitive monitoring using wearable dry EEG.
    IEEE Transactions on Biomedical Engineering 62:2553-2567. doi:10.1109/TBME.2015.2481482

    Examples
    --------
    Add a one-second burst to 30 s of noise in eight channels, and remove it again.

    >>> import numpy as np
    >>> from neurotrait.eeg import asr
    >>> rng = np.random.default_rng(0)
    >>> data = rng.standard_normal((8, 3000))
    >>> data[:, 1000:1100] += 50 * np.outer(rng.standard_normal(8), rng.standard_normal(100))
    >>> repaired = asr(data, sfreq=100)
    >>> repaired.shape
    (8, 3000)
    >>> print(np.abs(data).max() > 100, np.abs(repaired).max() < 5)
    True True
    >>> np.array_equal(repaired[:, 1500:2500], data[:, 1500:2500])
    True
    """
    return repair([np.asarray(data, float)], sfreq, cutoff).stretches[0]


def repair(stretches: Sequence[np.ndarray], sfreq: float, cutoff: float) -> Repair:
    """Calibrate once on the (channels, samples) stretches of one recording, and repair each."""
    _check_input(stretches, sfreq, cutoff)
    data = np.hstack(stretches)
    is_clean = _clean_samples(data, sfreq)
    clean_seconds = is_clean.sum() / sfreq
    _check_length(clean_seconds, "clean data")
    calibration = _calibrate(data, is_clean, sfreq, cutoff)

    repaired_stretches = []
    total_changed = 0
    for stretch in stretches:
        repaired, n_changed = _repair_stretch(stretch, calibration, sfreq)
        repaired_stretches.append(repaired)
        total_changed += n_changed
    return Repair(
        stretches=repaired_stretches,
        share=total_changed / data.shape[1],
        rank=len(calibration.limits),
        clean_seconds=clean_seconds,
    )


def _check_input(stretches: Sequence[np.ndarray], sfreq: float, cutoff: float) -> None:
    if not (sfreq >= _LOWEST_RATE and cutoff > 0):
        raise InputError(
            f"ASR needs {_LOWEST_RATE} Hz or more and a cutoff above 0, not {sfreq} and {cutoff}."
        )
    for data in stretches:
        if data.ndim != 2 or not 2 <= len(data) <= _MOST_CHANNELS:
            raise InputError(
                f"ASR needs 2 to {_MOST_CHANNELS} channels by samples, but got shape {data.shape}."
            )
        if not np.isfinite(data).all():
            channel, sample = np.argwhere(~np.isfinite(data))[0]
            raise InputError(
                f"ASR needs finite data, but channel {channel} has none at sample {sample}."
            )
    _check_length(sum(data.shape[1] for data in stretches) / sfreq, "data")


def _check_length(seconds: float, what: str) -> None:
    if seconds < LEAST_CLEAN_SECONDS:
        raise InputError(
            f"ASR found {seconds:.3g} s of {what} to calibrate on; it needs {LEAST_CLEAN_SECONDS}."
        )


# Step 1: choosing the clean samples.


def _clean_samples(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Return a (samples,) mask of what to calibrate on.

    It leaves out every one-second window in which several channels are too large, or most are flat.
    """
    n_channels, n_samples = data.shape
    window = round(sfreq)
    starts, rms = _window_rms(data, window)

    def samples_outside(rejected_windows: np.ndarray) -> np.ndarray:
        is_outside = np.ones(n_samples, bool)
        is_outside[(starts[rejected_windows, None] + np.arange(window)).ravel()] = False
        return is_outside

    is_live = rms > 1e-6 * np.median(rms)  # (channels, windows)
    n_ever_live = is_live.any(axis=1).sum()
    flat_windows = is_live.sum(axis=0) <= n_ever_live / 2
    if flat_windows.all():
        return np.zeros(n_samples, bool)

    mean, deviation = _fit_clean(rms[:, ~flat_windows])
    is_large = rms > (mean + _LARGE_DEVIATIONS * deviation)[:, None]
    large_windows = is_large.sum(axis=0) > round(_MOST_LARGE_SHARE * n_channels)
    is_clean = samples_outside(flat_windows | large_windows)
    if is_clean.sum() >= LEAST_CLEAN_SECONDS * sfreq:
        return is_clean
    # The choice is noisy in short recordings. Calibration is robust by itself, and losing the
    # recording instead would bias the cohort.
    return samples_outside(flat_windows)


def _window_rms(data: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts of overlapping windows, and the (channels, windows) RMS in them."""
    n_samples = data.shape[1]
    starts = np.round(np.arange(0, n_samples - window, window * (1 - _OVERLAP))).astype(int)
    edges = np.column_stack([starts, starts + window]).ravel().clip(max=n_samples - 1)
    # reduceat sums from each edge to the next. Every second sum is from a stop to the next start.
    sums = np.add.reduceat(np.square(data), edges, axis=1)[:, ::2]
    return starts, np.sqrt(sums / window)


def _fit_clean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD that each row of (rows, windows) would have without artefacts.

    The clean values are taken to follow a generalised Gaussian, with a density proportional to
    exp(-|(x - mean) / alpha| ** beta), of which only the part between `_FITTED_QUANTILES` is
    fitted. A grid search tries each first value, number of values and shape beta, and takes the
    candidate whose histogram has the least Kullback-Leibler divergence.
    """
    values = np.sort(values)
    n_rows, n_values = values.shape
    # Up to a tenth of the values may be dropouts below the clean ones, and as few as a quarter
    # may be clean.
    lower_quantiles = _FITTED_QUANTILES[0] + np.arange(0, 0.101, 0.01)
    widest = np.ptp(_FITTED_QUANTILES)
    widths = np.arange(widest, 0.25 * widest, -0.01)
    firsts = np.round(n_values * lower_quantiles).astype(int)
    sizes = np.round(n_values * widths).astype(int).clip(min=1)
    bounds = _standard_bounds()

    divergences = _divergences(values, firsts, sizes, bounds)
    best = divergences.reshape(n_rows, -1).argmin(axis=1)
    best_first, best_size, best_shape = np.unravel_index(best, divergences.shape[1:])

    rows = np.arange(n_rows)
    low = values[rows, firsts[best_first]]
    high = values[rows, firsts[best_first] + sizes[best_size] - 1]
    standard_low, standard_high = bounds[best_shape].T
    beta = _SHAPES[best_shape]
    alpha = (high - low) / (standard_high - standard_low)
    mean = low - standard_low * alpha
    deviation = alpha * np.sqrt(special.gamma(3 / beta) / special.gamma(1 / beta))
    return mean, deviation


def _standard_bounds() -> np.ndarray:
    """Return (shapes, 2): where `_FITTED_QUANTILES` lie if the mean is 0 and alpha is 1."""
    beta = _SHAPES[:, None]
    distances = special.gammaincinv(1 / beta, np.abs(2 * _FITTED_QUANTILES - 1)) ** (1 / beta)
    return np.sign(_FITTED_QUANTILES - 0.5) * distances


def _divergences(
    values: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Return sum(p log(p / q)) for every candidate, as (rows, firsts, sizes, shapes).

    Here q is the histogram of `size` sorted values from `first` on, and p is that of the shape's
    density between its `bounds`.
    """
    lows = values[:, firsts, None]  # (rows, firsts, 1)
    highs = values[:, firsts[:, None] + sizes - 1]  # (rows, firsts, sizes)
    divergences = np.empty((*highs.shape, len(_SHAPES)))
    bins_by_size = np.round(3 * np.log2(1 + sizes / 2)).astype(int)
    # The sizes that have one number of bins are handled together.
    for n_bins in np.unique(bins_by_size):
        chosen = bins_by_size == n_bins
        ranges = highs[..., chosen] - lows
        # (rows, firsts, chosen sizes, bins + 1)
        edges = lows[..., None] + ranges[..., None] * np.arange(n_bins + 1) / n_bins
        n_below = np.array([np.searchsorted(values[i], edges[i]) for i in range(len(values))])
        n_below[..., -1] = firsts[:, None] + sizes[chosen]  # the last bin includes its upper edge
        counts = np.diff(n_below) + 0.01  # an empty bin would have no logarithm
        log_q = np.log(counts / counts.sum(axis=-1, keepdims=True))

        # (shapes, bins)
        centres = bounds[:, :1] + np.diff(bounds) * (np.arange(n_bins) + 0.5) / n_bins
        p = np.exp(-(np.abs(centres) ** _SHAPES[:, None]))
        p /= p.sum(axis=1, keepdims=True)
        divergences[:, :, chosen] = (p * np.log(p)).sum(axis=1) - log_q @ p.T
    return divergences


# Step 2: calibrating.


def _calibrate(data: np.ndarray, is_clean: np.ndarray, sfreq: float, cutoff: float) -> _Calibration:
    """Find the clean samples' principal components, and limit each to mean + cutoff * SD.

    The mean and SD are those of the component's RMS in short windows.
    """
    # Working in the space that the data span makes flat, equal or re-referenced channels harmless.
    powers, directions = linalg.eigh(data @ data.T)  # in ascending order
    basis = directions[:, powers > 1e-12 * powers[-1]]  # (channels, rank)
    shaped = _apply_shaping_filter(basis.T @ data[:, is_clean], sfreq)

    variances, axes = linalg.eigh(_median_covariance(shaped))
    spreads = np.sqrt(np.maximum(variances, 1e-14 * variances[-1]))
    _, rms = _window_rms(axes.T @ shaped, round(_WINDOW_SECONDS * sfreq))
    mean, deviation = _fit_clean(rms)
    limits = np.maximum(mean + cutoff * deviation, spreads * 1e-3)
    return _Calibration(basis @ axes, spreads, limits)


def _median_covariance(data: np.ndarray) -> np.ndarray:
    """Return the geometric median of short blocks' covariances, as (channels, channels).

    That is the matrix M with the least sum of distances |C - M| to the blocks' matrices C.
    Weiszfeld's iteration finds it: M becomes the mean of the C, weighted by 1 / |C - M|.
    """
    n_channels, n_samples = data.shape
    # Longer blocks bound the memory.
    block_length = max(_SHORTEST_BLOCK, n_samples * n_channels**2 // _MOST_COVARIANCE_VALUES)
    n_blocks = n_samples // block_length
    blocks = data[:, : n_blocks * block_length].reshape(n_channels, n_blocks, block_length)
    blocks = blocks.transpose(1, 0, 2).copy()  # (blocks, channels, samples)
    points = (blocks @ blocks.mT).reshape(n_blocks, -1)  # (blocks, channels * channels)

    squared_norms = np.einsum("ij,ij->i", points, points)
    median = points.mean(axis=0)
    for _ in range(_MOST_ITERATIONS):
        squared_distances = squared_norms - 2 * (points @ median) + median @ median
        weights = 1 / np.sqrt(np.maximum(squared_distances, 1e-14 * (median @ median)))
        previous = median
        median = weights @ points / weights.sum()
        if np.linalg.norm(median - previous) < 1e-5 * np.linalg.norm(median):
            break
    return median.reshape(n_channels, n_channels) / block_length


def _apply_shaping_filter(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Stress the frequencies of artefacts over those of the brain. Only detection sees this."""
    numerator, denominator = _shaping_filter(sfreq)
    return signal.lfilter(numerator, denominator, data)


@cache
def _shaping_filter(sfreq: float, order: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Return the filter's numerator and denominator, by the modified Yule-Walker method."""
    n_fft = 1024
    lags = np.arange(4 * order)
    power = _wanted_gains(sfreq, n_frequencies=n_fft // 2 + 1) ** 2
    half_hamming = 0.54 + 0.46 * np.cos(np.pi * lags / lags[-1])
    autocovariance = np.fft.irfft(power)[lags] * half_hamming

    # Past the numerator's reach, the autocovariance follows the denominator's recursion.
    earlier = linalg.toeplitz(autocovariance[order:-1], autocovariance[order:0:-1])
    recursion = linalg.lstsq(earlier, -autocovariance[order + 1 :])[0]
    poles = np.roots([1, *recursion])
    stable_poles = np.where(np.abs(poles) > 1, 1 / poles.conj(), poles)
    denominator = np.poly(stable_poles).real
    # (lags, order + 1): the map from a numerator to the filter's impulse response.
    responses = linalg.toeplitz(signal.lfilter([1], denominator, lags == 0), np.zeros(order + 1))

    # Fit the spectrum's causal half, then its minimum-phase factor, over that denominator.
    causal_numerator = linalg.lstsq(responses, _halve_lag_zero(autocovariance))[0]
    spectrum = 2 * (np.fft.fft(causal_numerator, n_fft) / np.fft.fft(denominator, n_fft)).real
    cepstrum = _halve_lag_zero(np.fft.ifft(np.log(spectrum + 0j))[: n_fft // 2])
    impulse_response = np.fft.ifft(np.exp(np.fft.fft(cepstrum, n_fft))).real[lags]
    numerator = linalg.lstsq(responses, impulse_response)[0]
    return numerator, denominator


def _wanted_gains(sfreq: float, n_frequencies: int) -> np.ndarray:
    """Return the shaping filter's ideal gain at even steps from 0 Hz to half of `sfreq`."""
    nyquist = sfreq / 2
    gain_by_hertz: dict[float, float] = {0: 3, 2: 0.75, 3: 0.33, 13: 0.33, 16: 1}
    if nyquist > 41:
        gain_by_hertz[40] = 1
    gain_by_hertz[min(80, nyquist - 1)] = 3
    gain_by_hertz[nyquist] = 3
    hertz = np.linspace(0, nyquist, n_frequencies)
    return np.interp(hertz, list(gain_by_hertz), list(gain_by_hertz.values()))


def _halve_lag_zero(sequence: np.ndarray) -> np.ndarray:
    """Return the causal half of a symmetric sequence that is given from lag 0 on."""
    halved = sequence.copy()
    halved[0] *= 0.5
    return halved


# Step 3: repairing.


def _repair_stretch(
    data: np.ndarray, calibration: _Calibration, sfreq: float
) -> tuple[np.ndarray, int]:
    """Return one (channels, samples) stretch repaired, and the number of samples that changed.

    Window k is centred on sample k * step. If it holds an artefact, its reconstruction R adds
    (R x - x) * taper to the components x in its segment: the step before its centre and the step
    after. The tapers of neighbouring segments sum to 1, so one reconstruction fades into the next.
    """
    n_channels, n_samples = data.shape
    rank = len(calibration.limits)
    window = round(max(_WINDOW_SECONDS * sfreq, 1.5 * n_channels))
    step = window // 2
    n_steps = math.ceil(n_samples / step)
    n_windows = n_steps + 1

    components = calibration.axes.T @ data  # (rank, samples)
    windows = _scaled_windows(components, calibration.limits, sfreq, window, step, n_steps)
    padded = np.pad(components, ((0, 0), (step, n_windows * step - n_samples)))
    segments = _sliding(padded, 2 * step, step)  # (windows, rank, 2 * step)
    ramp = (1 - np.cos(np.pi * np.arange(step) / step)) / 2
    taper = np.concatenate([ramp, 1 - ramp])

    # Segment k covers the rows k and k + 1 of these. Row 0 lies before the data.
    changes = np.zeros((n_windows + 1, rank, step))
    is_changed = np.zeros(n_windows + 1, bool)
    batch_size = max(1, _VALUES_PER_BATCH // rank**2)
    for first in range(0, n_windows, batch_size):
        batch = np.ascontiguousarray(windows[first : first + batch_size])
        spoiled, reconstructions = _reconstructions(batch @ batch.mT, calibration)
        spoiled += first
        corrections = (reconstructions @ segments[spoiled] - segments[spoiled]) * taper
        changes[spoiled] += corrections[..., :step]
        changes[spoiled + 1] += corrections[..., step:]
        is_changed[spoiled] = True
        is_changed[spoiled + 1] = True

    changes = changes[1:].transpose(1, 0, 2).reshape(rank, -1)[:, :n_samples]  # (rank, samples)
    n_changed = int(is_changed[1:].repeat(step)[:n_samples].sum())
    return data + calibration.axes @ changes, n_changed


def _scaled_windows(
    components: np.ndarray, limits: np.ndarray, sfreq: float, window: int, step: int, n_steps: int
) -> np.ndarray:
    """Return the shaped components in windows that are centred on every step's start and end.

    The result is (n_steps + 1, rank, window). It is scaled so that a window times its transpose is
    its covariance, in units of the components' limits.
    """
    # One more window in front lets the filter settle.
    n_before = window + step
    n_after = n_steps * step - components.shape[1] + window - step
    padded = np.pad(components, ((0, 0), (n_before, n_after)), "reflect", reflect_type="odd")
    shaped = _apply_shaping_filter(padded, sfreq)[:, window:]
    return _sliding(shaped / (limits[:, None] * np.sqrt(window)), window, step)


def _sliding(data: np.ndarray, length: int, step: int) -> np.ndarray:
    """View (rows, samples) as (windows, rows, length), with a window starting at every step."""
    return sliding_window_view(data, length, axis=1)[:, ::step].transpose(1, 0, 2)


def _reconstructions(
    scaled_covariances: np.ndarray, calibration: _Calibration
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the windows that need repair, and a (rank, rank) matrix for each.

    A window's principal component v is kept if its variance is under sum((limits * v) ** 2). With
    the kept ones as the columns of V, and S the clean covariance, the matrix is
    R = S V (V' S V)^-1 V': the clean data's best guess of everything, given what is kept.

    `scaled_covariances` is (windows, rank, rank), in units of the limits.
    """
    limits = calibration.limits
    rank = len(limits)
    suspects = _suspect_windows(scaled_covariances)
    # (suspects, rank) in ascending order, and (suspects, rank, rank) with a component per column.
    variances, vectors = np.linalg.eigh(scaled_covariances[suspects] * np.outer(limits, limits))
    within_limits = variances < limits**2 @ vectors**2
    among_smallest = np.arange(1, rank + 1) < rank - round(_MOST_REMOVED_SHARE * rank)
    keep = within_limits | among_smallest
    is_spoiled = ~keep.all(axis=1)
    keep = keep[is_spoiled, None]  # (spoiled, 1, rank)

    # So that all windows have one shape, a dropped column of V is zero and gets a 1 in V' S V.
    kept_vectors = np.where(keep, vectors[is_spoiled], 0.0)
    weighted = calibration.spreads[:, None] ** 2 * kept_vectors
    gram = kept_vectors.mT @ weighted + np.where(keep, 0.0, np.eye(rank))
    return suspects[is_spoiled], weighted @ np.linalg.solve(gram, kept_vectors.mT)


def _suspect_windows(scaled_covariances: np.ndarray) -> np.ndarray:
    """Return the indices of the windows that are not shown to be clean by a cheap test.

    A window is clean if all eigenvalues of its matrix are below 1, as they are if some power of it
    has a norm below 1. The powers 1, 2, 4 and 8 show that for nearly all clean windows, at a
    fraction of a decomposition's cost.
    """
    suspects = np.arange(len(scaled_covariances))
    powers = scaled_covariances
    for _ in range(4):
        is_clean = np.einsum("bij,bij->b", powers, powers) < 1  # not so if a power overflowed
        suspects = suspects[~is_clean]
        powers = powers[~is_clean]
        with np.errstate(over="ignore", invalid="ignore"):
            powers = powers @ powers
    return suspects
