"""What `eeg prepare` measures of each recording, against planted hum, gain and faults."""

from dataclasses import dataclass

import edfio
import numpy as np
import pandas as pd
import pytest
from eeg_helpers import SHORT

import neurotrait
from neurotrait.eeg.features.measured import measured
from neurotrait.eeg.preparing.mains import MainsMeter, mains_power_in_spectra
from neurotrait.eeg.preparing.recipe import Recipe, prepare_recording
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.simulation import signals

pytestmark = pytest.mark.usefixtures("no_figures")
RATE = 200


def eeg(seed, rhythm=0.0):
    return signals.eeg_signals(20, RATE, ["O1", "O2"], rhythm, np.random.default_rng(seed))


def hum(hertz):
    return 20 * np.sin(2 * np.pi * hertz * np.arange(20 * RATE) / RATE + 1)


def write(path, rows, unit="uV"):
    path.parent.mkdir(exist_ok=True)
    channels = [
        edfio.EdfSignal(row, RATE, label=name, physical_dimension=unit)
        for name, row in zip(SCALP, rows, strict=True)
    ]
    edfio.Edf(channels).write(path)
    return path


def cohort_of(folder, recordings):
    """Prepare a recording for each of the people s0, s1 and so on."""
    ids = [f"s{number}" for number in range(len(recordings))]
    for id_, rows in zip(ids, recordings, strict=True):
        write(folder / "raw" / f"{id_}.edf", rows)
    table = pd.DataFrame({"participant_id": ids})
    return neurotrait.eeg.prepare(
        folder / "raw", participants=table, out=folder / "cohort", jobs=1, **SHORT
    )


def test_planted_faults_are_measured_and_follow_an_edited_table(tmp_path):
    faulty = eeg(4)
    faulty[SCALP.index("T7")] = 0
    faulty[SCALP.index("F3")] = np.random.default_rng(0).normal(0, 2000, 20 * RATE)
    cohort = cohort_of(tmp_path, [eeg(0), eeg(1) + hum(50), eeg(2) + hum(59.9), 3 * eeg(3), faulty])
    table = measured(cohort)
    assert "repaired" not in table  # ASR did not run
    assert (table["mains_power"][[1, 2]] > 15).all()
    assert (table["mains_power"][[0, 3, 4]].abs() < 1.5).all()
    gains = table["amplitude"] / table["amplitude"][0]
    np.testing.assert_allclose(gains, [1, 1, 1, 3, 1], rtol=0.2)  # simulated people differ
    assert table["flat_channels"].tolist() == ["none"] * 4 + ["T7"]
    assert table["bad_channels"].tolist() == ["none"] * 4 + ["F3 T7"]
    assert table["n_bad_channels"].tolist() == [0, 0, 0, 0, 2]
    assert set(map(str, table.dtypes)) == {"float64", "str"}

    cohort.people.iloc[[4, 1]].to_csv(cohort.path / "participants.tsv", sep="\t", index=False)
    pd.testing.assert_frame_equal(measured(neurotrait.Cohort.open(cohort)), table.loc[[1, 4]])


def test_amplitude_is_in_microvolts_and_ignores_a_local_rhythm(tmp_path):
    def amplitude(rows, unit="uV"):
        path = write(tmp_path / "one.edf", rows, unit)
        return prepare_recording(path, Recipe(SCALP, (0, 20), 6, None)).record["amplitude"]

    plain = amplitude(eeg(0))
    assert plain == pytest.approx(eeg(0).std(), rel=0.2)
    assert amplitude(eeg(0) / 1000, "mV") == pytest.approx(plain, rel=1e-3)
    assert amplitude(eeg(0, rhythm=3)) == pytest.approx(plain, rel=0.01)


def test_a_slow_recording_has_no_mains_power():
    meter = MainsMeter()
    meter.add(np.random.default_rng(0).normal(size=950), 95)
    assert meter.decibels() is None


def test_without_a_band_the_stored_spectrum_shows_50_hz(tmp_path):
    recipe = Recipe(SCALP, (0, 20), 6, None, band=None, interpolate=False)
    uneven = np.linspace(0, 1, len(SCALP))[:, None]  # or the average reference would remove it
    spectra = [
        prepare_recording(write(tmp_path / "one.edf", rows), recipe).arrays["spectrum"]
        for rows in (eeg(0), eeg(0) + uneven * hum(50))
    ]
    quiet, humming = mains_power_in_spectra(np.log10(spectra))
    assert quiet < 1
    assert humming > 8


def test_white_noise_and_a_wild_electrode_are_flagged_without_a_cohort_to_compare(tmp_path):
    rng = np.random.default_rng(0)
    wild = eeg(1)
    wild[SCALP.index("T7"), : 5 * RATE] += rng.normal(0, 2000, 5 * RATE)  # too brief to interpolate
    noise = rng.normal(0, 20, (2, len(SCALP), 20 * RATE))
    cohort = cohort_of(tmp_path, [eeg(0, rhythm=3), wild, noise[0], noise[1] + hum(50)])
    flags = cohort.table("recordings")["outlier"].fillna("")
    assert flags[0] == ""
    assert "wild electrode (T7)" in flags[1]
    assert flags[2:].tolist() == ["white noise"] * 2
    assert "3 recordings were kept but flagged" in cohort.report.read_text("utf-8")


def test_real_recordings_full_of_muscle_activity_are_not_flagged(data, tmp_path):
    # These have the flattest spectra and the largest single channels of their study.
    table = pd.DataFrame({"participant_id": ["sub-021", "sub-045", "sub-067"]})
    cohort = neurotrait.eeg.prepare(
        data / "eeg/ds004504", participants=table, out=tmp_path / "c", jobs=1, **SHORT
    )
    assert cohort.table("recordings")["outlier"].isna().all()


def test_results_that_lack_a_measure_are_made_again(tmp_path, monkeypatch):
    @dataclass
    class FewerMeasures:
        seconds: float

    with monkeypatch.context() as patch:
        patch.setattr("neurotrait.eeg.preparing.cohort.Measures", FewerMeasures)
        before = cohort_of(tmp_path, [eeg(0)])
    (part,) = before.table("recordings")["part"]
    table = before.people
    after = neurotrait.eeg.prepare(tmp_path / "raw", participants=table, out=before, **SHORT)
    assert after.table("recordings")["part"][0] != part
    assert after.manifest["fingerprint"] == before.manifest["fingerprint"]


def test_temples_exclusions_are_counted_by_the_pathology_in_its_folders(tmp_path):
    for seed, letter in enumerate("abcd"):
        folder = tmp_path / "edf/train" / ("normal" if letter in "ab" else "abnormal")
        folder.mkdir(parents=True, exist_ok=True)
        samples = eeg(seed)[:, :RATE] if letter == "d" else eeg(seed)
        write(folder / f"aaaaaaa{letter}_s001_t000.edf", samples)
    cohort = neurotrait.eeg.prepare(tmp_path / "edf", out=tmp_path / "cohort", jobs=1, **SHORT)
    counts = cohort.table("exclusions_by_class").set_index("level")
    assert counts["n_excluded"].to_dict() == {"abnormal": 1, "normal": 0}
