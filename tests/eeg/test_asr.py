import numpy as np
import pytest
from mne_denoise.asr import ASR
from scipy import io, signal

from neurotrait import InputError
from neurotrait.eeg import asr
from neurotrait.eeg.preparing import artifacts
from neurotrait.simulation.signals import eeg_with_artefacts


def simulated(n_channels=21, rate=100, share=0.1):
    return eeg_with_artefacts(n_channels, 120, rate, share, np.random.default_rng(0))


def likeness(a, b):
    return np.mean([np.corrcoef(x, y)[0, 1] for x, y in zip(a, b, strict=True)])


def test_the_matlab_reference_and_mne_denoise_on_real_data(data):
    raw = np.fromfile(data / "eeg/asr/test_raw.fdt", "<f4").reshape(-1, 32).T.astype(float)
    matlab = io.loadmat(data / "eeg/asr/matlab_asr_data.mat", simplify_cells=True)["data"]["clean"]
    ours = asr(raw, 128, cutoff=5)
    assert likeness(ours[:, :-32], matlab[:, 32:]) >= 0.90  # MATLAB's output is delayed
    assert likeness(ours, ASR(sfreq=128, cutoff=5, verbose=False).fit_transform(raw)) >= 0.97
    filtered = signal.sosfiltfilt(signal.butter(4, 1, "highpass", fs=128, output="sos"), raw)
    assert (
        likeness(asr(filtered, 128), ASR(sfreq=128, verbose=False).fit_transform(filtered)) >= 0.97
    )


@pytest.mark.parametrize(("rate", "cutoff"), [(100, 20), (100, 5), (250, 10)])
def test_equals_mne_denoise(rate, cutoff):
    data, _ = simulated(rate=rate)
    theirs = ASR(sfreq=rate, cutoff=cutoff, verbose=False).fit_transform(data)
    assert likeness(asr(data, rate, cutoff), theirs) >= 0.97


@pytest.mark.parametrize("rate", [64, 81, 100])
def test_bursts_go_and_clean_data_stay(rate):
    data, clean = simulated(rate=rate)
    (repaired,), share, rank, _ = artifacts.repair([data], rate, 20)
    assert np.std(repaired - clean) < 0.1 * np.std(data - clean)
    assert (0.08 < share < 0.3, rank) == (True, 21)
    assert np.mean(asr(clean, rate) == clean) > 0.95


@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_scale_changes_nothing(scale):
    data, _ = simulated()
    np.testing.assert_allclose(asr(data * scale, 100) / scale, asr(data, 100), atol=1e-6)


@pytest.mark.parametrize("mixing", ["flat", "equal", "average"])
def test_lost_rank_is_survived_and_reported(mixing):
    mix = np.eye(21) - (mixing == "average") / 21
    mix[3] = {"flat": 0, "equal": mix[4], "average": mix[3]}[mixing]
    data, clean = (mix @ own for own in simulated())
    data[:, 3000:3600] = clean[:, 3000:3600] = 0  # and the amplifier drops out
    (repaired,), _, rank, _ = artifacts.repair([data], 100, 20)
    assert rank == 20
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
    with pytest.raises(InputError, match=message):
        asr(change(simulated()[0]), rate)
