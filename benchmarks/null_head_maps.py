"""Simulated EEG studies that test which frequency bands a page may name.

The outcomes are read from the table of band removal. A page also needs the trait to be detected,
so it names a band no more often than these designs count.
"""

from functools import partial

import numpy as np
from in_memory import UnalteredWindows, run_model
from null_samples import positives_first
from outcomes import Finding
from scipy import fft

from neurotrait.eeg.interpreting.band_removal import band_removal
from neurotrait.eeg.models.network import MainNetwork
from neurotrait.eeg.options import VALIDATION_SHARE, Training
from neurotrait.eeg.preparing.clean import RATE
from neurotrait.notes import Notes
from neurotrait.study.design.planner import plan_design
from neurotrait.study.design.records import Scheme

_N_PEOPLE, _WINDOWS_EACH, _N_CHANNELS, _N_SAMPLES = 80, 2, 4, 600
_HERTZ = fft.rfftfreq(_N_SAMPLES, 1 / RATE)


class _NetworkWithDetails(MainNetwork):
    """The network, which also scores people without each band in a job that is not a study's."""

    def keeps_details(self, job):
        return True


def _peak(hertz):
    """Return the spectrum of a rhythm, which is about 2 Hz wide and has a power of 1."""
    power = np.exp(-2 * (_HERTZ - hertz) ** 2)
    return power / power.sum()


def _windows(rng, labels, planted_hz, strength):
    """Give everyone a 1/f slope and an alpha rhythm of their own, and one class a further rhythm.

    That rhythm is at two of the channels. Each channel is then z-scored, as `eeg prepare` does.
    """
    slopes = rng.uniform(0.8, 1.4, (_N_PEOPLE, 1, 1))
    power = np.where(_HERTZ >= 1, np.maximum(_HERTZ, 1) ** -slopes, 0)
    power /= power.sum(2, keepdims=True)
    power = power + rng.uniform(0.1, 1, (_N_PEOPLE, _N_CHANNELS, 1)) * _peak(10)
    if planted_hz:
        power[labels, :2] += strength * _peak(planted_hz)
    noise = rng.standard_normal((_WINDOWS_EACH, _N_PEOPLE, _N_CHANNELS, _N_SAMPLES))
    signals = fft.irfft(fft.rfft(noise) * np.sqrt(power))
    signals /= signals.std((0, 3), keepdims=True)
    people = np.arange(_N_PEOPLE)
    signals = np.float32(signals.swapaxes(0, 1).reshape(-1, _N_CHANNELS, _N_SAMPLES))
    return UnalteredWindows(people, people.repeat(_WINDOWS_EACH), _N_CHANNELS, _N_SAMPLES, signals)


def head_maps(rng, planted_hz=None, band=None, strength=0.0):
    """Train ShallowNet in two folds. The classes differ only at `planted_hz`, within `band`."""
    sample = positives_first(_N_PEOPLE)
    windows = _windows(rng, sample.labels, planted_hz, strength)
    seed = rng.integers(2**32)
    scheme = Scheme(n_folds=2, seed=seed, n_seeds=1, validation_share=VALIDATION_SHARE)
    design = plan_design(sample, scheme, Notes())
    settings = Training(epochs=8, batch_size=16, learning_rate=0.002)
    job, held_out = run_model(_NetworkWithDetails("network"), sample, windows, design, settings)
    table = band_removal(job, held_out)
    named = set(table["band"][table["is_needed"]])
    outcomes = {"a band is named wrongly": Finding(bool(named - {band}))}
    if band:
        outcomes[f"{band} is named"] = Finding(band in named, is_true=True)
    return outcomes


# A design's name seeds its studies.
DESIGNS = {
    "Head maps: noise": head_maps,
    "Head maps: 10 Hz planted": partial(head_maps, planted_hz=10, band="alpha", strength=1.5),
    "Head maps: 20 Hz planted": partial(head_maps, planted_hz=20, band="beta", strength=0.2),
    "Head maps: 50 Hz planted": partial(head_maps, planted_hz=50, band="gamma", strength=1.0),
}
