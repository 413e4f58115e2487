"""Finding dead and noisy channels, and interpolating them, on arrays of channels by samples.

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
_MOST_SECONDS = 120
# Amplitudes are multiples of the median scalp channel's.
_FLAT_AMPLITUDE = 0.05
_NOISY_AMPLITUDE = 5
_HUGE_AMPLITUDE = 10
_NOISY_SPECTRUM = 2
_LEAST_CORRELATION = 0.4
_LEAST_SHARED = 0.4
_MOST_MISFIT = 1.4
# The midline electrodes that amplifiers use as their reference, each with those around it.
_AROUND = {
    "Cz": ("Fz", "C3", "C4", "Pz"),
    "Fz": ("Fp1", "Fp2", "F3", "F4", "Cz"),
    "Pz": ("Cz", "P3", "P4", "O1", "O2"),
}


class Findings(NamedTuple):
    """Electrodes by what is wrong with them. None is in two lists."""

    marked: list[str]
    flat: list[str]
    noisy: list[str]
    reference: list[str]
    """Flat because the others were measured against it, and so not bad."""

    @property
    def bad(self) -> list[str]:
        return self.marked + self.flat + self.noisy


def check_enough_good(findings: Findings, n_channels: int) -> None:
    most = int(_MOST_BAD_SHARE * n_channels)
    if len(findings.bad) > most:
        kinds = {"marked bad": findings.marked, "flat": findings.flat, "noisy": findings.noisy}
        found = "; ".join(f"{kind}: {listing(names)}" for kind, names in kinds.items() if names)
        raise InputError(
            f"has {len(findings.bad)} bad channels ({found}), and at most {most} are interpolated"
        )


def find_bad(
    stretches: Sequence[np.ndarray],
    names: Sequence[str],
    band: tuple[float, float],
    marked: Collection[str],
    constant: Collection[str],
) -> Findings:
    """Judge band-passed channels. Those in `constant` never changed before they were filtered."""
    seconds = _some_seconds(stretches)
    amplitude = dict(zip(names, np.median(seconds.std(2), axis=1), strict=True))
    unmarked = [name for name in names if name not in marked]
    # Only the scalp sets the standard, so that it is judged alike with and without the ears.
    live = [amplitude[name] for name in unmarked if name in SCALP and name not in constant]
    least = _FLAT_AMPLITUDE * np.median(live) if live else np.inf
    flat = [name for name in unmarked if name in constant or amplitude[name] <= least]

    channels = {name: seconds[names.index(name)] for name in unmarked if name not in flat}
    noisy, reference = [], []
    if len(channels) > len(names) / 2:  # otherwise there is no standard, and too many are bad
        noisy = _noisy(channels, band)
        good = {name: channels[name] for name in channels if name in SCALP and name not in noisy}
        reference = _stored_reference(flat, good)
    return Findings(
        marked=[name for name in names if name in marked],
        flat=[name for name in flat if name not in reference],
        noisy=noisy,
        reference=reference,
    )


def _some_seconds(stretches: Sequence[np.ndarray]) -> np.ndarray:
    """Return (channels, seconds, samples), spread evenly over the recording."""
    every = [
        stretch[:, start : start + RATE]
        for stretch in stretches
        for start in range(0, stretch.shape[1] - RATE + 1, RATE)
    ]
    chosen = np.linspace(0, len(every) - 1, min(len(every), _MOST_SECONDS)).round().astype(int)
    seconds = np.stack([every[index] for index in chosen], axis=1)
    return seconds - seconds.mean(2, keepdims=True)


def _noisy(channels: dict[str, np.ndarray], band: tuple[float, float]) -> list[str]:
    names, seconds = list(channels), np.array(list(channels.values()))
    on_scalp = np.isin(names, SCALP)
    # The reference's own signal is in every channel, and would hide the differences between them.
    seconds -= np.median(seconds[on_scalp], axis=0)
    seconds -= seconds.mean(2, keepdims=True)
    deviations = seconds.std(2)
    amplitude = np.median(deviations, axis=1)
    typical = np.median(amplitude[on_scalp])
    large = amplitude > _NOISY_AMPLITUDE * typical
    if not large.any():
        return []

    # Blinks and alpha are large too, but they reach several electrodes.
    scaled = (seconds / np.maximum(deviations, 1e-30)[..., None]).reshape(len(names), -1)
    correlation = np.abs(scaled @ scaled.T) / scaled.shape[1]
    np.fill_diagonal(correlation, 0)
    correlation[np.ix_(on_scalp, ~on_scalp)] = 0
    alone = correlation.max(1) < _LEAST_CORRELATION

    # A rhythm at a single electrode is large and alone, but only at a few frequencies.
    hertz = fft.rfftfreq(RATE, 1 / RATE)
    spectra = np.median(np.abs(fft.rfft(seconds * np.hanning(RATE))), axis=1)
    spectra = spectra[:, (band[0] <= hertz) & (hertz <= band[1])]
    broad = (spectra > _NOISY_SPECTRUM * np.median(spectra[on_scalp], axis=0)).mean(1) > 0.5

    # A huge channel swamps the others through the average reference, so one sign is enough:
    # interference can be narrow, and loose electrodes that share theirs vouch for each other.
    huge = amplitude > _HUGE_AMPLITUDE * typical
    noisy = (large & broad & alone) | (huge & (broad | alone))
    return [names[row] for row in np.flatnonzero(noisy)]


def _stored_reference(flat: Sequence[str], good: dict[str, np.ndarray]) -> list[str]:
    """Return the flat electrodes whose zeros are their true potential against the reference."""
    if not flat:
        return []
    # A reference electrode leaves its signal in all channels. An average reference leaves none.
    shared = _amplitude(np.mean(list(good.values()), axis=0))
    if shared < _LEAST_SHARED * np.median(list(map(_amplitude, good.values()))):
        return []
    misfits = {name: _misfit(name, good) for name in flat if name in _AROUND}
    if misfits and min(misfits.values()) < _MOST_MISFIT:
        return [min(misfits, key=misfits.__getitem__)]
    return [name for name in flat if name in EARS]


def _misfit(name: str, good: dict[str, np.ndarray]) -> float:
    """How far zero lies from the electrodes around `name`, beside how far they lie apart.

    Potentials change smoothly over the scalp, so they are small near the true reference.
    """
    around = np.array([good[other] for other in _AROUND[name] if other in good])
    if len(around) < 2:
        return np.inf
    centre = around.mean(0)
    spread = np.mean([_amplitude(channel - centre) for channel in around])
    return _amplitude(centre) / spread if spread else np.inf


def _amplitude(seconds: np.ndarray) -> float:
    return float(np.median(seconds.std(1)))


def interpolate(stretches: Sequence[np.ndarray], names: Sequence[str], bad: Sequence[str]) -> None:
    """Replace the bad channels, in place, by spherical splines through the good scalp ones."""
    if not bad:
        return
    sources = tuple(name for name in names if name in SCALP and name not in bad)
    weights = _spline_weights(sources, tuple(bad))
    source_rows, bad_rows = list(map(names.index, sources)), list(map(names.index, bad))
    for stretch in stretches:
        stretch[bad_rows] = weights @ stretch[source_rows]


@cache
def _spline_weights(sources: tuple[str, ...], targets: tuple[str, ...]) -> np.ndarray:
    """Return (targets, sources). MNE's interpolation is linear, so an identity matrix shows it."""
    import mne

    names = list(SCALP + EARS)
    # MNE 1.13 renamed this montage.
    renamed = "colin27_1020" in mne.channels.get_builtin_montages()
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(np.eye(len(names)), mne.create_info(names, RATE, "eeg"))
        raw.set_montage("colin27_1020" if renamed else "standard_1020")
        raw.info["bads"] = [name for name in names if name not in sources]
        raw.interpolate_bads(origin="auto", method={"eeg": "spline"})
    return raw.get_data(list(targets))[:, list(map(names.index, sources))]
