"""Artifact subspace reconstruction (ASR), from the published method, with all windows in a batch.

Clean stretches show how large each spatial component normally gets. Wherever a short window's
principal components exceed that, they are rebuilt from the others.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, signal, special

from neurotrait.errors import InputError

LEAST_CLEAN_SECONDS = 15
_LOWEST_RATE = 40
_OVERLAP = 0.66
_MOST_REMOVED = 0.66
_BLOCK = 10
_BATCH_VALUES = 2**19


class Repair(NamedTuple):
    stretches: list[np.ndarray]
    share: float
    """The share of samples that changed."""
    rank: int
    clean_seconds: float


def asr(data: np.ndarray, sfreq: float, cutoff: float = 20.0) -> np.ndarray:
    """Return (channels, samples) with artefacts repaired, calibrated on its own clean parts.

    High-pass the data first. A component is rebuilt where its RMS lies more than `cutoff` standard
    deviations above its clean mean. The output is not delayed.
    """
    return repair([np.asarray(data, float)], sfreq, cutoff).stretches[0]


def repair(stretches: Sequence[np.ndarray], sfreq: float, cutoff: float) -> Repair:
    """Calibrate once on the stretches of one recording, and repair each."""
    _check(stretches, sfreq, cutoff)
    data = np.hstack(stretches)
    clean = _clean_samples(data, sfreq)
    _check_length(clean.sum() / sfreq, "clean data")

    # Working in the space that the data span makes flat, equal or re-referenced channels harmless.
    powers, axes = linalg.eigh(data @ data.T)
    basis = axes[:, powers > 1e-12 * powers[-1]]
    reference = signal.lfilter(*_shaping_filter(sfreq), basis.T @ data[:, clean])
    powers, axes = linalg.eigh(_median_covariance(reference))
    spreads = np.sqrt(np.maximum(powers, 1e-14 * powers[-1]))
    mean, deviation = _fit_clean(_window_rms(axes.T @ reference, 0.5 * sfreq)[1])
    limits = np.maximum(mean + cutoff * deviation, spreads * 1e-3)

    repaired, changed = [], 0
    for stretch in stretches:
        own, count = _process(stretch, basis @ axes, spreads, limits, sfreq)
        repaired.append(own)
        changed += count
    return Repair(repaired, changed / data.shape[1], basis.shape[1], clean.sum() / sfreq)


def _check(stretches: Sequence[np.ndarray], sfreq: float, cutoff: float) -> None:
    if not (sfreq >= _LOWEST_RATE and cutoff > 0):
        raise InputError(
            f"ASR needs {_LOWEST_RATE} Hz or more and a cutoff above 0, not {sfreq} and {cutoff}."
        )
    for data in stretches:
        if data.ndim != 2 or not 2 <= len(data) <= 512:
            raise InputError(f"ASR needs 2 to 512 channels by samples, but got shape {data.shape}.")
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


def _window_rms(data: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows' starts, and each channel's RMS in them."""
    length = round(length)
    starts = np.round(np.arange(0, data.shape[1] - length, length * (1 - _OVERLAP))).astype(int)
    edges = np.column_stack([starts, starts + length]).ravel().clip(max=data.shape[1] - 1)
    return starts, np.sqrt(np.add.reduceat(np.square(data), edges, axis=1)[:, ::2] / length)


def _clean_samples(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Mark the samples in no window where several channels are too large, or most are flat."""
    starts, rms = _window_rms(data, sfreq)

    def outside(windows: np.ndarray) -> np.ndarray:
        marked = np.ones(data.shape[1], bool)
        marked[(starts[windows, None] + np.arange(round(sfreq))).ravel()] = False
        return marked

    live = rms > 1e-6 * np.median(rms)
    flat = live.sum(0) <= live.any(1).sum() / 2
    if flat.all():
        return np.zeros(data.shape[1], bool)
    mean, deviation = _fit_clean(rms[:, ~flat])
    large = (rms > (mean + 5.5 * deviation)[:, None]).sum(0) > round(0.075 * len(data))
    clean = outside(flat | large)
    # The choice is noisy in short recordings. Calibration is robust by itself, and losing the
    # recording instead would bias the cohort.
    return clean if clean.sum() >= LEAST_CLEAN_SECONDS * sfreq else outside(flat)


def _fit_clean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a truncated generalised Gaussian to each row's clean part; return its mean and SD.

    The fit is a grid search, over where that part starts and ends and over the shape, for the
    histogram with the least Kullback-Leibler divergence.
    """
    values, n = np.sort(values), values.shape[1]
    quantiles, shapes = np.array([0.022, 0.6]), np.arange(1.7, 3.51, 0.15)[:, None]
    bounds = np.sign(quantiles - 0.5) * special.gammaincinv(
        1 / shapes, np.abs(2 * quantiles - 1)
    ) ** (1 / shapes)
    firsts = np.round(n * (quantiles[0] + np.arange(0, 0.101, 0.01))).astype(int)
    sizes = (
        np.round(n * np.arange(np.ptp(quantiles), 0.25 * np.ptp(quantiles), -0.01))
        .astype(int)
        .clip(1)
    )
    lows, highs = values[:, firsts, None], values[:, firsts[:, None] + sizes - 1]

    divergence = np.empty((*highs.shape, len(shapes)))
    n_bins = np.round(3 * np.log2(1 + sizes / 2)).astype(int)
    for count in np.unique(n_bins):
        own = n_bins == count
        edges = lows[..., None] + (highs[..., own] - lows)[..., None] * np.arange(count + 1) / count
        below = np.array([np.searchsorted(*pair) for pair in zip(values, edges, strict=True)])
        below[..., -1] = firsts[:, None] + sizes[own]  # the last bin includes its upper edge
        centres = bounds[:, :1] + np.diff(bounds) * (np.arange(count) + 0.5) / count
        model = np.exp(-(np.abs(centres) ** shapes))
        model /= model.sum(1, keepdims=True)
        counts = np.diff(below) + 0.01
        observed = np.log(counts / counts.sum(-1, keepdims=True))
        divergence[:, :, own] = (model * np.log(model)).sum(1) - observed @ model.T

    first, size, shape = np.unravel_index(
        divergence.reshape(len(values), -1).argmin(1), divergence.shape[1:]
    )
    rows, beta = np.arange(len(values)), shapes[shape, 0]
    low = lows[rows, first, 0]
    alpha = (highs[rows, first, size] - low) / np.diff(bounds)[shape, 0]
    return low - bounds[shape, 0] * alpha, alpha * np.sqrt(
        special.gamma(3 / beta) / special.gamma(1 / beta)
    )


def _median_covariance(data: np.ndarray) -> np.ndarray:
    """Return the geometric median of short blocks' covariances, by Weiszfeld's iteration."""
    n_channels, n_samples = data.shape
    size = max(_BLOCK, n_samples * n_channels**2 // 2**25)  # longer blocks bound the memory
    blocks = (
        data[:, : n_samples // size * size].reshape(n_channels, -1, size).transpose(1, 0, 2).copy()
    )
    points = (blocks @ blocks.transpose(0, 2, 1)).reshape(len(blocks), -1)
    norms, median = np.einsum("ij,ij->i", points, points), points.mean(0)
    for _ in range(500):
        distances = np.sqrt(
            np.maximum(norms - 2 * (points @ median) + median @ median, 1e-14 * (median @ median))
        )
        previous, median = median, (1 / distances) @ points / (1 / distances).sum()
        if np.linalg.norm(median - previous) < 1e-5 * np.linalg.norm(median):
            break
    return median.reshape(n_channels, n_channels) / size


@cache
def _shaping_filter(sfreq: float, order: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Design the filter that stresses artefacts' bands, by the modified Yule-Walker method."""
    nyquist = sfreq / 2
    gains = {0: 3, 2: 0.75, 3: 0.33, 13: 0.33, 16: 1, **({40: 1} if nyquist > 41 else {})}
    hertz = [*gains, min(80, nyquist - 1), nyquist]
    power = np.interp(np.linspace(0, nyquist, 513), hertz, [*gains.values(), 3, 3]) ** 2
    lags = np.arange(4 * order)
    covariance = np.fft.irfft(power)[lags] * (0.54 + 0.46 * np.cos(np.pi * lags / lags[-1]))

    # Past the numerator's reach, the autocovariance follows the denominator's recursion.
    earlier = linalg.toeplitz(covariance[order:-1], covariance[order:0:-1])
    poles = np.roots([1, *linalg.lstsq(earlier, -covariance[order + 1 :])[0]])
    a = np.poly(np.where(np.abs(poles) > 1, 1 / poles.conj(), poles)).real
    responses = linalg.toeplitz(signal.lfilter([1], a, lags == 0), np.zeros(order + 1))

    # Fit the spectrum's causal half, then its minimum-phase factor, over that denominator.
    half = linalg.lstsq(responses, covariance * np.where(lags, 1, 0.5))[0]
    spectrum = 2 * (np.fft.fft(half, 1024) / np.fft.fft(a, 1024)).real
    cepstrum = np.fft.ifft(np.log(spectrum + 0j))[:512] * np.where(np.arange(512), 1, 0.5)
    impulse = np.fft.ifft(np.exp(np.fft.fft(cepstrum, 1024))).real[lags]
    return linalg.lstsq(responses, impulse)[0], a


def _process(
    data: np.ndarray, axes: np.ndarray, spreads: np.ndarray, limits: np.ndarray, sfreq: float
) -> tuple[np.ndarray, int]:
    """Repair one stretch, and count the samples changed. `axes` are the clean components."""
    n_channels, n_samples = data.shape
    window = round(max(0.5 * sfreq, 1.5 * n_channels))
    step, rank = window // 2, len(limits)
    n_steps = -(-n_samples // step)
    components = axes.T @ data
    # Window k is centred on sample k * step. One more window in front lets the filter settle.
    before, after = window + step, n_steps * step - n_samples + window - step
    padded = np.pad(components, ((0, 0), (before, after)), "reflect", reflect_type="odd")
    shaped = signal.lfilter(*_shaping_filter(sfreq), padded)[:, window:] / (
        limits[:, None] * np.sqrt(window)
    )
    windows = sliding_window_view(shaped, window, axis=1)[:, ::step].transpose(1, 0, 2)

    ramp = (1 - np.cos(np.pi * np.arange(step) / step)) / 2
    taper = np.concatenate([ramp, 1 - ramp])
    source = np.pad(components, ((0, 0), (step, (n_steps + 1) * step - n_samples)))
    segments = sliding_window_view(source, 2 * step, axis=1)[:, ::step].transpose(1, 0, 2)
    change, touched = np.zeros((n_steps + 2, rank, step)), np.zeros(n_steps + 2, bool)
    size = max(1, _BATCH_VALUES // rank**2)
    for start in range(0, n_steps + 1, size):
        batch = np.ascontiguousarray(windows[start : start + size])
        found, maps = _reconstructions(batch @ batch.transpose(0, 2, 1), spreads, limits)
        found += start
        steps = (maps @ segments[found] - segments[found]) * taper
        for offset, half in enumerate((steps[..., :step], steps[..., step:])):
            change[found + offset] += half
            touched[found + offset] = True
    change = change[1:].transpose(1, 0, 2).reshape(rank, -1)[:, :n_samples]
    return data + axes @ change, int(touched[1:].repeat(step)[:n_samples].sum())


def _reconstructions(
    scaled: np.ndarray, spreads: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows that need repair, and their maps. `scaled` is covariance over limits."""
    # A window is clean if all eigenvalues of `scaled` are below 1. The norm of a high power shows
    # that for nearly all of them, at a fraction of a decomposition's cost.
    suspects, power = np.arange(len(scaled)), scaled
    for _ in range(4):
        large = ~(np.einsum("bij,bij->b", power, power) < 1)
        suspects, power = suspects[large], power[large]
        with np.errstate(over="ignore", invalid="ignore"):
            power = power @ power
    rank = len(limits)
    powers, vectors = np.linalg.eigh(scaled[suspects] * np.outer(limits, limits))
    keep = (powers < limits**2 @ vectors**2) | (
        np.arange(1, rank + 1) < rank - round(_MOST_REMOVED * rank)
    )
    needed = ~keep.all(1)
    kept = vectors[needed] * keep[needed, None]
    # The clean data's best guess of everything, given the components that are kept.
    weighted = spreads[:, None] ** 2 * kept
    gram = kept.transpose(0, 2, 1) @ weighted + ~keep[needed, None] * np.eye(rank)
    return suspects[needed], weighted @ np.linalg.solve(gram, kept.transpose(0, 2, 1))
