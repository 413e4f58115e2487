"""Finding dead and noisy channels, and interpolating them, on arrays of (channels, samples).

The measures are those of the PREP pipeline (Bigdely-Shamlo et al. 2015): amplitude beside the other
channels', and correlation with them, second by second. PREP rejects on either, because a dense cap
can spare a channel. Among 19, one is given up only on stronger evidence.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from neurotrait.eeg.preparing.clean import RATE
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.errors import InputError, listing

_MOST_BAD_SHARE = 0.2
_MOST_SECONDS_JUDGED = 120
# These five are multiples of the median scalp channel's amplitude, or of its spectrum.
_FLAT_AMPLITUDE = 0.05
_NOISY_AMPLITUDE = 5
_HUGE_AMPLITUDE = 10
_NOISY_SPECTRUM = 2
_LEAST_SHARED_AMPLITUDE = 0.4

_LEAST_CORRELATION = 0.4
_MOST_MISFIT = 1.4
# The midline electrodes that amplifiers use as their reference, each with those around it.
_AROUND = {
    "Cz": ("Fz", "C3", "C4", "Pz"),
    "Fz": ("Fp1", "Fp2", "F3", "F4", "Cz"),
    "Pz": ("Cz", "P3", "P4", "O1", "O2"),
}

_Channels = dict[str, np.ndarray]
"""Each electrode's signal, as (seconds, samples of a second)."""


class Findings(NamedTuple):
    """Electrodes by what is wrong with them. No electrode is in two lists."""

    marked: list[str]
    flat: list[str]
    noisy: list[str]
    reference: list[str]
    """Flat because the others were measured against it, and so not bad."""

    @property
    def bad(self) -> list[str]:
        """The electrodes to interpolate."""
        return self.marked + self.flat + self.noisy


def check_enough_good(findings: Findings, n_channels: int) -> None:
    """Refuse a recording in which too many channels would have to be interpolated."""
    most = int(_MOST_BAD_SHARE * n_channels)
    if len(findings.bad) > most:
        faults = {"marked bad": findings.marked, "flat": findings.flat, "noisy": findings.noisy}
        listed = "; ".join(f"{fault}: {listing(names)}" for fault, names in faults.items() if names)
        raise InputError(
            f"has {len(findings.bad)} bad channels ({listed}), and at most {most} are interpolated"
        )


def find_bad(
    stretches: Sequence[np.ndarray],
    names: Sequence[str],
    band: tuple[float, float],
    marked: Collection[str],
    constant: Collection[str],
) -> Findings:
    """Judge the channels of a recording, which has been filtered to `band`.

    `names` are the electrodes of the stretches' rows. Those in `marked` are known to be bad. Those
    in `constant` never changed before they were filtered.
    """
    seconds = _spread_seconds(stretches)
    unmarked = {name: seconds[row] for row, name in enumerate(names) if name not in marked}
    flat = _find_flat(unmarked, constant)
    live = {name: channel for name, channel in unmarked.items() if name not in flat}

    noisy = []
    reference = []
    if len(live) > len(names) / 2:  # otherwise there is no standard, and too many are bad
        noisy = _find_noisy(live, band)
        good_scalp = {name: live[name] for name in live if name in SCALP and name not in noisy}
        reference = _find_stored_reference(flat, good_scalp)
    return Findings(
        marked=[name for name in names if name in marked],
        flat=[name for name in flat if name not in reference],
        noisy=noisy,
        reference=reference,
    )


def typical_amplitude(stretches: Sequence[np.ndarray], rows: Sequence[int]) -> float:
    """Return the median amplitude of these channels. A rhythm in a few of them hardly moves it."""
    seconds = _spread_seconds(stretches)
    return float(np.median([_amplitude(seconds[row]) for row in rows]))


def _spread_seconds(stretches: Sequence[np.ndarray]) -> np.ndarray:
    """Return centred seconds from all over the recording, as (channels, seconds, samples)."""
    every_second = []
    for stretch in stretches:
        for start in range(0, stretch.shape[1] - RATE + 1, RATE):
            every_second.append(stretch[:, start : start + RATE])
    n_chosen = min(len(every_second), _MOST_SECONDS_JUDGED)
    chosen = np.linspace(0, len(every_second) - 1, n_chosen).round().astype(int)
    seconds = np.stack([every_second[index] for index in chosen], axis=1)
    return seconds - seconds.mean(axis=2, keepdims=True)


def _amplitude(channel: np.ndarray) -> float:
    """Return the standard deviation of the median second of (seconds, samples)."""
    return float(np.median(channel.std(axis=1)))


def _find_flat(channels: _Channels, constant: Collection[str]) -> list[str]:
    """Return the electrodes that are constant, or far smaller than the others."""
    amplitudes = {name: _amplitude(channel) for name, channel in channels.items()}
    # Only the scalp sets the standard, so that it is judged alike with and without the ears.
    standard = [amplitudes[name] for name in channels if name in SCALP and name not in constant]
    least = _FLAT_AMPLITUDE * np.median(standard) if standard else np.inf
    return [name for name in channels if name in constant or amplitudes[name] <= least]


def _find_noisy(channels: _Channels, band: tuple[float, float]) -> list[str]:
    """Return the electrodes that are far larger than the others, in a way that no brain is."""
    names = list(channels)
    seconds = np.array(list(channels.values()))  # (channels, seconds, samples)
    on_scalp = np.isin(names, SCALP)
    # The reference's own signal is in every channel, and would hide the differences between them.
    seconds -= np.median(seconds[on_scalp], axis=0)
    seconds -= seconds.mean(axis=2, keepdims=True)
    deviations = seconds.std(axis=2)
    amplitudes = np.median(deviations, axis=1)
    typical = np.median(amplitudes[on_scalp])
    large = amplitudes > _NOISY_AMPLITUDE * typical
    if not large.any():
        return []

    # Blinks and alpha are large too, but they reach several electrodes.
    alone = _is_uncorrelated(seconds, deviations, on_scalp)
    # A rhythm at a single electrode is large and alone, but only at a few frequencies.
    broad = _is_large_at_most_frequencies(seconds, on_scalp, band)
    # A huge channel swamps the others through the average reference, so one sign is enough:
    # interference can be narrow, and loose electrodes that share theirs vouch for each other.
    huge = amplitudes > _HUGE_AMPLITUDE * typical
    noisy = (large & broad & alone) | (huge & (broad | alone))
    return [names[row] for row in np.flatnonzero(noisy)]


def _is_uncorrelated(
    seconds: np.ndarray, deviations: np.ndarray, on_scalp: np.ndarray
) -> np.ndarray:
    """Return, for each channel, whether it resembles no other. An ear never vouches for the scalp.

    `seconds` is (channels, seconds, samples), and `deviations` holds each of those seconds' SD.
    """
    scaled = (seconds / np.maximum(deviations, 1e-30)[..., None]).reshape(len(seconds), -1)
    correlations = np.abs(scaled @ scaled.T) / scaled.shape[1]
    np.fill_diagonal(correlations, 0)
    correlations[np.ix_(on_scalp, ~on_scalp)] = 0
    return correlations.max(axis=1) < _LEAST_CORRELATION


def _is_large_at_most_frequencies(
    seconds: np.ndarray, on_scalp: np.ndarray, band: tuple[float, float]
) -> np.ndarray:
    """Return, for each channel, whether it is large in over half of the band."""
    low, high = band
    hertz = fft.rfftfreq(RATE, 1 / RATE)
    spectra = np.median(np.abs(fft.rfft(seconds * np.hanning(RATE))), axis=1)
    spectra = spectra[:, (low <= hertz) & (hertz <= high)]  # (channels, frequencies)
    large = spectra > _NOISY_SPECTRUM * np.median(spectra[on_scalp], axis=0)
    return large.mean(axis=1) > 0.5


def _find_stored_reference(flat: Sequence[str], good: _Channels) -> list[str]:
    """Return the flat electrodes whose zeros are their true potential against the reference."""
    if not flat:
        return []
    # A reference electrode leaves its signal in all channels. An average reference leaves none.
    shared = _amplitude(np.mean(list(good.values()), axis=0))
    typical = np.median([_amplitude(channel) for channel in good.values()])
    if shared < _LEAST_SHARED_AMPLITUDE * typical:
        return []
    misfits = {name: _misfit(name, good) for name in flat if name in _AROUND}
    if misfits and min(misfits.values()) < _MOST_MISFIT:
        return [min(misfits, key=lambda name: misfits[name])]
    return [name for name in flat if name in EARS]


def _misfit(name: str, good: _Channels) -> float:
    """Return how far zero lies from the electrodes around `name`, over how far they lie apart.

    Potentials change smoothly over the scalp, so they are small near the true reference.
    """
    around = np.array([good[neighbour] for neighbour in _AROUND[name] if neighbour in good])
    if len(around) < 2:
        return np.inf
    centre = around.mean(axis=0)
    spread = np.mean([_amplitude(channel - centre) for channel in around])
    return _amplitude(centre) / spread if spread else np.inf


def interpolate(stretches: Sequence[np.ndarray], names: Sequence[str], bad: Sequence[str]) -> None:
    """Replace the bad channels, in place, by spherical splines through the good scalp ones."""
    if not bad:
        return
    sources = tuple(name for name in names if name in SCALP and name not in bad)
    weights = _spline_weights(sources, tuple(bad))
    source_rows = [names.index(name) for name in sources]
    bad_rows = [names.index(name) for name in bad]
    for stretch in stretches:
        stretch[bad_rows] = weights @ stretch[source_rows]


@cache
def _spline_weights(sources: tuple[str, ...], targets: tuple[str, ...]) -> np.ndarray:
    """Return the (targets, sources) weights of MNE's interpolation.

    It is linear, so interpolating an identity matrix shows them.
    """
    import mne

    names = list(SCALP + EARS)
    # MNE 1.13 renamed this montage.
    renamed = "colin27_1020" in mne.channels.get_builtin_montages()
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(np.eye(len(names)), mne.create_info(names, RATE, "eeg"))
        raw.set_montage("colin27_1020" if renamed else "standard_1020")
        raw.info["bads"] = [name for name in names if name not in sources]
        raw.interpolate_bads(origin="auto", method={"eeg": "spline"})
    source_columns = [names.index(name) for name in sources]
    return raw.get_data(list(targets))[:, source_columns]
