"""Artifact subspace reconstruction, against other implementations and planted bursts."""

import numpy as np
import pytest
from mne_denoise.asr import ASR
from scipy import io, signal
from threadpoolctl import threadpool_limits

from neurotrait import InputError
from neurotrait.eeg import asr
from neurotrait.eeg.preparing import artifacts
from neurotrait.simulation.signals import eeg_with_artefacts


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The matrices here are so small that threads only slow them down."""
    with threadpool_limits(1):
        yield


def simulated(rate=100):
    """Return two minutes of 21 channels with bursts in a tenth of the seconds, and without."""
    return eeg_with_artefacts(21, 120, rate, 0.1, np.random.default_rng(0))


def by_mne_denoise(data, rate, cutoff):
    # Given little memory, it returns the same values in half the time.
    return ASR(sfreq=rate, cutoff=cutoff, max_mem_mb=8, verbose=False).fit_transform(data)


def likeness(repaired, expected):
    """Return the mean correlation between the same channels of two recordings."""
    return np.mean([np.corrcoef(x, y)[0, 1] for x, y in zip(repaired, expected, strict=True)])


def test_the_matlab_reference_and_mne_denoise_on_real_data(data):
    raw = np.fromfile(data / "eeg/asr/test_raw.fdt", "<f4").reshape(-1, 32).T.astype(float)
    matlab = io.loadmat(data / "eeg/asr/matlab_asr_data.mat", simplify_cells=True)["data"]["clean"]
    repaired = asr(raw, 128, cutoff=5)
    matlab_delay = 32
    assert likeness(repaired[:, :-matlab_delay], matlab[:, matlab_delay:]) >= 0.90
    assert likeness(repaired, by_mne_denoise(raw, 128, cutoff=5)) >= 0.97

    filtered = signal.sosfiltfilt(signal.butter(4, 1, "highpass", fs=128, output="sos"), raw)
    assert likeness(asr(filtered, 128), by_mne_denoise(filtered, 128, cutoff=20)) >= 0.97


@pytest.mark.parametrize(("rate", "cutoff"), [(100, 20), (100, 5), (250, 10)])
def test_equals_mne_denoise(rate, cutoff):
    data, _ = simulated(rate=rate)
    assert likeness(asr(data, rate, cutoff), by_mne_denoise(data, rate, cutoff)) >= 0.97


@pytest.mark.parametrize("rate", [64, 81, 100])
def test_bursts_go_and_clean_data_stay(rate):
    data, clean = simulated(rate=rate)
    repair = artifacts.repair([data], rate, 20)
    assert np.std(repair.stretches[0] - clean) < 0.1 * np.std(data - clean)
    assert 0.08 < repair.share < 0.3
    assert repair.rank == 21
    assert np.mean(asr(clean, rate) == clean) > 0.95


@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_scale_changes_nothing(scale):
    data, _ = simulated()
    np.testing.assert_allclose(asr(data * scale, 100) / scale, asr(data, 100), atol=1e-6)


@pytest.mark.parametrize("mixing", ["flat", "equal", "average"])
def test_lost_rank_is_survived_and_reported(mixing):
    mix = np.eye(21)
    if mixing == "flat":
        mix[3] = 0
    elif mixing == "equal":
        mix[3] = mix[4]
    else:
        mix -= 1 / 21
    data, clean = simulated()
    data = mix @ data
    clean = mix @ clean
    data[:, 3000:3600] = clean[:, 3000:3600] = 0  # and the amplifier drops out
    repair = artifacts.repair([data], 100, 20)
    (repaired,) = repair.stretches
    assert repair.rank == 20
    assert np.std(repaired - clean) < 0.1 * np.std(data - clean)
    assert np.linalg.matrix_rank(repaired, tol=1e-6) == 20


@pytest.mark.parametrize(
    ("change", "rate", "message"),
    [
        (lambda x: x[:, :40], 100, "0.4 s of data.*needs 15"),
        (lambda x: np.where(np.arange(12_000) == 7, np.nan, x), 100, "sample 7"),
        (lambda x: x * 0, 100, "0 s of clean data"),
        (lambda x: x.T, 100, "channels by samples"),
        (lambda x: x, 30, "40 Hz or more"),
    ],
)
def test_bad_input(change, rate, message):
    data, _ = simulated()
    with pytest.raises(InputError, match=message):
        asr(change(data), rate)
