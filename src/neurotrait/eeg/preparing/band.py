"""Bringing a channel to 100 Hz with nothing left above the band, whatever its own rate.

The filter is applied to the channel's spectrum, so its response is the same at every source rate,
and whatever lies above the band is dropped before it can fold into it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from neurotrait.eeg.preparing.clean import RATE, resampling_ratio
from neurotrait.errors import InputError

ROLL_OFF_HZ = 2
"""The gain falls from 1 to 0 between this far below the band's upper edge and this far above."""
_MAINS_HZ = (50, 60)
_FIT_SECONDS = 0.3
"""How much of a channel's end its continuation is fitted to."""
_FADE_SECONDS = 2
"""How long that continuation lasts."""
_THINNED_RATE = 500
"""A fast channel is first thinned by a whole factor, to no less than this rate."""


class _Mains(NamedTuple):
    """The frequencies, in Hz, at which a channel's samples may hold hum."""

    above_band: list[float]
    in_band: list[float]
    """Only those at which the channel does have a peak."""
    harmonics: list[float]


def highest_edge(rate: float) -> int:
    """Return the highest upper edge, in whole hertz, of a band that a source can fill."""
    return math.floor(rate / 2 - ROLL_OFF_HZ)


def check_fills_band(rate: float, band: tuple[float, float]) -> None:
    """Refuse a recording that is too slow for the band.

    With the top of its band empty, it could be told from the others by that alone.
    """
    low, high = band
    if high + ROLL_OFF_HZ > rate / 2:
        raise InputError(
            f"is sampled at {rate:g} Hz, too slowly for a band up to {high:g} Hz "
            f"(--band {low:g} {highest_edge(rate)} would keep it)"
        )


def resample_below(samples: np.ndarray, rate: float, high: float) -> np.ndarray:
    """Return one channel at 100 Hz, low-passed without delay to half its amplitude at `high`."""
    mains = _find_mains(samples, rate, high)
    ratio = resampling_ratio(rate)
    thinning = max(1, int(rate // _THINNED_RATE))

    # The loop must hold a whole number of samples at the source's rate, thinned, and at 100 Hz.
    unit = math.lcm(ratio.denominator, thinning)
    least_length = len(samples) + 2 * math.ceil(_FADE_SECONDS * rate)
    length = unit * fft.next_fast_len(math.ceil(least_length / unit), real=True)
    hum = (*mains.above_band, *mains.in_band, *mains.harmonics)
    loop = _closed_loop(samples, rate, length, hum)
    if thinning > 1:  # a transform of millions of samples would take several times their memory
        loop = signal.resample_poly(loop, 1, thinning, window=("kaiser", 12), padtype="wrap")
    spectrum = fft.rfft(loop, norm="forward")

    n_resampled = int(length * ratio)
    hertz = fft.rfftfreq(n_resampled, 1 / RATE)[: len(spectrum)]
    for line in mains.in_band:
        _level_line(spectrum[: len(hertz)], hertz, line)
    start, stop = np.searchsorted(hertz, [high - ROLL_OFF_HZ, high + ROLL_OFF_HZ])
    spectrum[start:stop] *= _fade((hertz[start:stop] - high + ROLL_OFF_HZ) / (2 * ROLL_OFF_HZ))
    resampled = fft.irfft(spectrum[:stop], n_resampled, norm="forward")
    return resampled[: math.ceil(len(samples) * ratio)]


def _find_mains(samples: np.ndarray, rate: float, high: float) -> _Mains:
    """Sort the frequencies of mains by where they lie beside a band that ends at `high`.

    A slow source can have mains folded into the band already: at 100 Hz, 60 Hz lies at 40 Hz.
    A notch in every such recording would show its rate, so only a peak that is there is removed.
    """
    lines = [_folded(mains, rate) for mains in _MAINS_HZ]
    above_band = [line for line in lines if line >= high + ROLL_OFF_HZ]
    in_band = [line for line in lines if line not in above_band]
    harmonics = [multiple * mains for multiple in (2, 3) for mains in _MAINS_HZ]
    return _Mains(
        above_band=above_band,
        in_band=_peaks_among(in_band, samples, rate),
        harmonics=[hertz for hertz in harmonics if hertz < rate / 2],
    )


def _fade(progress: np.ndarray) -> np.ndarray:
    """Fall from 1 to 0 along half a cosine, as `progress` goes from 0 to 1."""
    return (1 + np.cos(np.pi * progress)) / 2


def _closed_loop(
    samples: np.ndarray, rate: float, length: int, hum: tuple[float, ...]
) -> np.ndarray:
    """Lengthen a channel so that its end leads smoothly round to its start, as the DFT assumes."""
    loop = np.zeros(length)
    centred = np.subtract(samples, samples.mean(), out=loop[: len(samples)])
    after = _continuation(centred, rate, hum)
    before = np.flip(_continuation(np.flip(centred), rate, hum))
    loop[len(samples) : len(samples) + len(after)] = after
    loop[-len(before) :] = before
    return loop


def _continuation(samples: np.ndarray, rate: float, hum: tuple[float, ...]) -> np.ndarray:
    """Carry on a channel's last level and its waves at the frequencies `hum`, and fade them out.

    Hum that stopped abruptly would leave a click inside the band, as large as the hum was.
    """
    fit, extend = _continuation_maps(rate, hum)
    n_fitted = fit.shape[1]
    weights = fit @ samples[-n_fitted:]
    return extend @ weights


@lru_cache(maxsize=8)
def _continuation_maps(rate: float, hum: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices from the last samples to the waves' weights, and from those onwards.

    They are (terms, fitted samples) and (added samples, terms).
    """
    n_fitted = round(_FIT_SECONDS * rate)
    n_added = math.ceil(_FADE_SECONDS * rate)
    time = np.arange(-n_fitted, n_added) / rate
    waves = [np.ones(len(time))]
    for hertz in hum:
        waves += [np.cos(2 * np.pi * hertz * time), np.sin(2 * np.pi * hertz * time)]
    # Each wave may grow, which allows for drift and for mains that is a little off. Past the end,
    # the growth levels out.
    growth = np.where(time < 0, time, _FIT_SECONDS * np.tanh(time / _FIT_SECONDS))
    terms = np.column_stack(waves + [wave * growth for wave in waves])
    fit = np.linalg.pinv(terms[:n_fitted], rtol=1e-3)
    extend = terms[n_fitted:] * _fade(np.arange(n_added) / n_added)[:, None]
    return fit, extend


def _folded(hertz: float, rate: float) -> float:
    """Return where a frequency appears in samples taken at `rate`."""
    return abs(hertz - rate * round(hertz / rate))


def _peaks_among(lines: list[float], samples: np.ndarray, rate: float) -> list[float]:
    """Return those frequencies at which the channel's spectrum has a sharp peak."""
    if not lines:
        return []
    length = fft.next_fast_len(len(samples), real=True)
    tapered = (samples - samples.mean()) * _hann(len(samples))
    hertz = fft.rfftfreq(length, 1 / rate)
    power = np.abs(fft.rfft(tapered, length)) ** 2
    peaks = []
    for line in lines:
        at_line = power[np.abs(hertz - line) < 0.3]
        # The second term allows for chance, which is larger in a short recording.
        least_ratio = 1.5 + 12 / np.sqrt(len(at_line))
        if at_line.mean() > _background(power, hertz, line) * least_ratio:
            peaks.append(line)
    return peaks


@lru_cache(maxsize=1)
def _hann(length: int) -> np.ndarray:
    """Return a Hann window. A recording's channels all need the same one."""
    return np.hanning(length)


def _level_line(spectrum: np.ndarray, hertz: np.ndarray, line: float) -> None:
    """Cut a peak down, in place, to the level of its surroundings."""
    power = np.abs(spectrum) ** 2
    background = _background(power, hertz, line)
    raised = (np.abs(hertz - line) < 1) & (power > background)
    spectrum[raised] *= np.sqrt(background / power[raised])


def _background(power: np.ndarray, hertz: np.ndarray, line: float) -> float:
    """Return the mean power 1 to 2 Hz from `line`, on the side where that is higher."""
    flanks = [power[np.abs(hertz - centre) < 0.5] for centre in (line - 1.5, line + 1.5)]
    return max(flank.mean() for flank in flanks if len(flank))
