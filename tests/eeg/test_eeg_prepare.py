"""From EDF files to prepared signals, and what becomes of the files that cannot be used."""

import edfio
import mne
import numpy as np
import pytest
from eeg_helpers import SHORT, channels, stored_signal
from scipy import signal, stats

from neurotrait import eeg
from neurotrait.eeg.preparing import band, clean
from neurotrait.eeg.reading.channels import SCALP, electrode
from neurotrait.notes import without_names

pytestmark = pytest.mark.usefixtures("no_figures")


def edf_bytes(edf_signals):
    return edfio.Edf(list(edf_signals)).to_bytes()


def prepare(folder, contents, **options):
    """Prepare EDF files with these contents, as those of sub-0, sub-1 and so on."""
    (folder / "raw").mkdir(parents=True)
    ids = [f"sub-{number}" for number in range(len(contents))]
    for id_, content in zip(ids, contents, strict=True):
        (folder / "raw" / f"{id_}.edf").write_bytes(content)
    table = folder / "people.tsv"
    table.write_text("\n".join(["participant_id", *ids, ""]))
    return eeg.prepare(folder / "raw", participants=table, out=folder / "out", **SHORT | options)


def prepared_signal(folder, edf_signals):
    """Prepare one recording, and return its (channels, samples)."""
    return stored_signal(prepare(folder, [edf_bytes(edf_signals)]))


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("EEG FP1-LE", "Fp1"),
        ("EEG T3-REF", "T7"),
        ("T7", "T7"),
        ("Cz..", "Cz"),
        ("EEG A1-Ref", "A1"),
        ("FP1-F7", None),
        ("EEG C3P-REF", None),
        ("POL $A1", None),
        ("EEG A2-A1", None),
    ],
)
def test_electrode_names(label, name):
    assert electrode(label) == name


def test_recipe_equals_mne_on_a_real_recording(tmp_path, data):
    path = data / "eeg/originals/Subject31_1.edf"
    prepared = stored_signal(prepare(tmp_path, [path.read_bytes()], crop=(10, 70), window=60))

    raw = mne.io.read_raw_edf(path, preload=True, verbose="error")
    label_of_electrode = {electrode(label): label for label in raw.ch_names}
    raw.pick([label_of_electrode[name] for name in SCALP])
    raw.crop(10, 70, include_tmax=False).resample(100, npad=500, verbose="error")
    raw.filter(None, 43, h_trans_bandwidth=4, verbose="error")  # half amplitude at 45 Hz
    raw.filter(1, None, method="iir", verbose="error").set_eeg_reference(verbose="error")
    expected = stats.zscore(raw.get_data(), axis=1)

    assert prepared.shape == (19, 6000)
    away_from_the_ends = slice(300, -300)
    assert np.abs(prepared - expected)[:, away_from_the_ends].mean() < 0.02


def test_labels_order_units_and_extra_channels_change_nothing(tmp_path):
    odd = channels()
    millivolts = odd["C3"].data / 1000
    odd["C3"] = edfio.EdfSignal(millivolts, 200, label="EEG C3-REF", physical_dimension="mV")
    odd["C4"].physical_dimension = "UV"
    odd["T7"].label = "EEG T3-REF"
    ecg = edfio.EdfSignal(np.random.default_rng(0).normal(0, 1e4, 20 * 512), 512, label="ECG")

    expected = prepared_signal(tmp_path / "usual", channels().values())
    prepared = prepared_signal(tmp_path / "odd", [ecg, *reversed(odd.values())])
    np.testing.assert_allclose(prepared, expected, atol=2e-3)
    np.testing.assert_allclose(expected.std(1), 1, atol=1e-5)


@pytest.mark.parametrize("rate", [95, 100, 128, 250, 487.5])
def test_resampling_keeps_a_rhythm_and_ignores_an_offset(rate):
    def rhythm_sampled_at(hertz):
        seconds = np.arange(int(20 * hertz)) / hertz
        return np.sin(2 * np.pi * 10 * seconds)

    shifted = rhythm_sampled_at(rate) + 2e5
    for resampled in (clean.resample(shifted, rate), band.resample_below(shifted, rate, 45)):
        np.testing.assert_allclose(resampled[50:-50], rhythm_sampled_at(100)[50:-50], atol=0.01)


def test_channels_at_different_rates_line_up(tmp_path):
    mixed = channels()
    twice_as_fast = signal.resample(mixed["C4"].data, 8000)
    mixed["C4"] = edfio.EdfSignal(twice_as_fast, 400, label="C4", physical_dimension="uV")
    expected = prepared_signal(tmp_path / "usual", channels().values())
    prepared = prepared_signal(tmp_path / "mixed", mixed.values())
    np.testing.assert_allclose(prepared[:, 100:-100], expected[:, 100:-100], atol=0.02)


def test_no_window_spans_a_gap(tmp_path):
    annotations = [edfio.EdfAnnotation(0, None, "x")]  # which give each record its time
    content = edfio.Edf(list(channels().values()), annotations=annotations).to_bytes()
    # Mark the file as discontinuous, and move its second half 50 seconds later.
    content = content.replace(b"EDF+C", b"EDF+D")
    for second in range(10, 20):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 50))

    recording = prepare(tmp_path, [content], crop=(2, 67)).table("recordings").iloc[0]
    assert recording["seconds"] == 8 + 7
    assert recording["windows"] == 2
    assert clean.window_starts([800, 700, 950], 600) == [0, 800, 1500, 1850]


def test_bad_recordings_are_listed_and_the_others_prepared(tmp_path):
    whole = edf_bytes(channels(1).values())
    partly_flat = channels(2)
    for name in SCALP[:4]:
        partly_flat[name] = edfio.EdfSignal(
            np.zeros(4000), 200, label=name, physical_dimension="uV"
        )
    mixed_units = channels(3)
    mixed_units["Cz"].physical_dimension = "counts"
    without_fp1 = channels(5)
    del without_fp1["Fp1"]
    content_by_reason = {
        "promises 20 records": whole[:-9000],
        "not an EDF": b"hello" * 300,
        "damaged": whole[:700],
        "too short": edf_bytes(channels(4, seconds=5).values()),
        "lacks the electrodes Fp1": edf_bytes(without_fp1.values()),
        "two channels for Cz": edf_bytes([*channels(6).values(), channels(7)["Cz"]]),
        "4 bad channels (flat: Fp1, Fp2, F7, F3)": edf_bytes(partly_flat.values()),
        "'counts' is not known": edf_bytes(mixed_units.values()),
        "same data as sub-9": whole,
        "same data as sub-8": whole,
    }
    sound = edf_bytes(channels().values())

    cohort = prepare(tmp_path, [*content_by_reason.values(), sound])
    reasons = cohort.excluded.set_index("participant_id")["reason"]
    for number, expected in enumerate(content_by_reason):
        assert expected in reasons[f"sub-{number}"]
    assert cohort.participants["participant_id"].tolist() == ["sub-10"]


def test_real_files_with_and_without_ears(tmp_path, data):
    with_ears = (data / "eeg/formats/MB0400FU.EDF").read_bytes()
    without_ears = (data / "eeg/caps/S001R02.edf").read_bytes()
    assert stored_signal(prepare(tmp_path / "ears", [with_ears])).shape == (21, 2900)

    mixed = prepare(tmp_path / "mixed", [with_ears, without_ears])
    assert stored_signal(mixed, 0).shape == (19, 2900)
    assert stored_signal(mixed, 1).shape == (19, 6100)
    note = mixed.summary["notes"][0]
    assert "sub-1.edf" in note
    assert "sub-1.edf" not in without_names(note)
