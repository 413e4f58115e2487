import shutil

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from scipy import signal, stats
from sklearn.metrics import balanced_accuracy_score

from neurotrait import eeg
from neurotrait.eeg.preparing import band, clean
from neurotrait.eeg.reading.channels import SCALP, electrode
from neurotrait.notes import without_names
from neurotrait.simulation import signals

SHORT = {"crop": (0, 100), "window": 6, "no_asr": True}


def channels(seed=0, seconds=20, rate=200, strength=0.0):
    data = signals.eeg_signals(seconds, rate, ["O1", "O2"], strength, np.random.default_rng(seed))
    return {
        name: edfio.EdfSignal(row, rate, label=name, physical_dimension="uV")
        for name, row in zip(SCALP, data, strict=True)
    }


def prepare(folder, recordings, **options):
    """`recordings` holds, for each person, EDF signals or a file's bytes."""
    (folder / "raw").mkdir(parents=True)
    for row, content in enumerate(recordings):
        content = content if isinstance(content, bytes) else edfio.Edf(list(content)).to_bytes()
        (folder / "raw" / f"sub-{row}.edf").write_bytes(content)
    ids = "\n".join(f"sub-{row}" for row in range(len(recordings)))
    (folder / "people.tsv").write_text(f"participant_id\n{ids}\n")
    return eeg.prepare(
        folder / "raw", participants=folder / "people.tsv", out=folder / "out", **SHORT | options
    )


def stored(cohort, row=0):
    return cohort.array(f"parts/{cohort.table('recordings')['part'][row]}.signal")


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
    cohort = prepare(tmp_path, [path.read_bytes()], crop=(10, 70), window=60)
    raw = mne.io.read_raw_edf(path, preload=True, verbose="error")
    raw.pick([next(c for c in raw.ch_names if electrode(c) == name) for name in SCALP])
    raw.crop(10, 70, include_tmax=False).resample(100, npad=500, verbose="error")
    raw.filter(None, 43, h_trans_bandwidth=4, verbose="error")  # half amplitude at 45 Hz
    raw.filter(1, None, method="iir", verbose="error").set_eeg_reference(verbose="error")
    expected = stats.zscore(raw.get_data(), axis=1)
    assert stored(cohort).shape == (19, 6000)
    assert np.abs(stored(cohort) - expected)[:, 300:-300].mean() < 0.02


def test_labels_order_units_and_extra_channels_change_nothing(tmp_path):
    odd = channels()
    odd["C3"] = edfio.EdfSignal(
        odd["C3"].data / 1000, 200, label="EEG C3-REF", physical_dimension="mV"
    )
    odd["C4"].physical_dimension = "UV"
    odd["T7"].label = "EEG T3-REF"
    ecg = edfio.EdfSignal(np.random.default_rng(0).normal(0, 1e4, 20 * 512), 512, label="ECG")
    expected = stored(prepare(tmp_path / "a", [channels().values()]))
    np.testing.assert_allclose(
        stored(prepare(tmp_path / "b", [[ecg, *reversed(odd.values())]])), expected, atol=2e-3
    )
    np.testing.assert_allclose(expected.std(1), 1, atol=1e-5)


@pytest.mark.parametrize("rate", [95, 100, 128, 250, 487.5])
def test_resampling_keeps_a_rhythm_and_ignores_an_offset(rate):
    def wave(rate):
        return np.sin(2 * np.pi * 10 * np.arange(int(20 * rate)) / rate)

    shifted = wave(rate) + 2e5
    for resampled in (clean.resample(shifted, rate), band.resample_below(shifted, rate, 45)):
        np.testing.assert_allclose(resampled[50:-50], wave(100)[50:-50], atol=0.01)


def test_channels_at_different_rates_line_up(tmp_path):
    mixed = channels()
    mixed["C4"] = edfio.EdfSignal(
        signal.resample(mixed["C4"].data, 8000), 400, label="C4", physical_dimension="uV"
    )
    a, b = (
        stored(prepare(tmp_path / str(i), [c.values()])) for i, c in enumerate([channels(), mixed])
    )
    np.testing.assert_allclose(a[:, 100:-100], b[:, 100:-100], atol=0.02)


def test_no_window_spans_a_gap(tmp_path):
    content = edfio.Edf(
        list(channels().values()), annotations=[edfio.EdfAnnotation(0, None, "x")]
    ).to_bytes()
    content = content.replace(b"EDF+C", b"EDF+D")
    for second in range(10, 20):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 50))
    cohort = prepare(tmp_path, [content], crop=(2, 67))
    recording = cohort.table("recordings").iloc[0]
    assert (recording["seconds"], recording["windows"]) == (15, 2)
    assert clean.window_starts([800, 700, 950], 600) == [0, 800, 1500, 1850]


def test_bad_recordings_are_listed_and_the_run_goes_on(tmp_path):
    whole = edfio.Edf(list(channels(1).values())).to_bytes()
    flat, units = channels(2), channels(3)
    for name in SCALP[:4]:
        flat[name] = edfio.EdfSignal(np.zeros(4000), 200, label=name, physical_dimension="uV")
    units["Cz"].physical_dimension = "counts"
    cases = {
        "promises 20 records": whole[:-9000],
        "not an EDF": b"hello" * 300,
        "damaged": whole[:700],
        "too short": channels(4, seconds=5).values(),
        "lacks the electrodes Fp1": list(channels(5).values())[1:],
        "two channels for Cz": [*channels(6).values(), channels(7)["Cz"]],
        "4 bad channels (flat: Fp1, Fp2, F7, F3)": flat.values(),
        "'counts' is not known": units.values(),
        "same data as sub-9": whole,
        "same data as sub-8": whole,
    }
    cohort = prepare(tmp_path, [*cases.values(), channels().values()])
    reasons = dict(cohort.excluded.to_numpy())
    for row, text in enumerate(cases):
        assert text in reasons[f"sub-{row}"]
    assert cohort.participants["participant_id"].tolist() == ["sub-10"]


def test_real_files_with_and_without_ears(tmp_path, data):
    ears = (data / "eeg/formats/MB0400FU.EDF").read_bytes()
    scalp = (data / "eeg/caps/S001R02.edf").read_bytes()
    assert stored(prepare(tmp_path / "a", [ears])).shape == (21, 2900)
    mixed = prepare(tmp_path / "b", [ears, scalp])
    assert [stored(mixed, row).shape for row in range(2)] == [(19, 2900), (19, 6100)]
    assert "sub-1.edf" not in without_names(mixed.summary["notes"][0])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """30 people with two recordings each. `noise` has nothing to do with the signal."""
    folder = tmp_path_factory.mktemp("eeg")
    table = signals.people(30, np.random.default_rng(0))
    table["noise"] = np.resize(["a", "b"], 30)
    (folder / "raw").mkdir()
    for row, (id_, group) in enumerate(zip(table["participant_id"], table["group"], strict=True)):
        whole = edfio.Edf(list(channels(row, 30, 100, 1.5 * (group == "planted")).values()))
        for run, (start, stop) in enumerate([(0, 12), (12, 30)]):
            part = whole.copy()
            part.slice_between_seconds(start, stop)
            part.write(folder / "raw" / f"{id_}_run-{run}.edf")
    table.to_csv(folder / "people.tsv", sep="\t", index=False)
    return eeg.prepare(
        folder / "raw", participants=folder / "people.tsv", out=folder / "c", **SHORT
    )


QUICK = {"seeds": 2, "folds": 3, "epochs": 6, "batch_size": 16, "jobs": 1}


def test_a_planted_rhythm_is_found_and_the_tables_agree(cohort, tmp_path, device):
    study = eeg.study(cohort, target="group", out=tmp_path, device=device, **QUICK)
    summary, predictions = study.summary, study.predictions
    assert summary["balanced_accuracy"] > 0.85
    assert summary["ci_low"] > 0.5
    assert (summary["n_participants"], summary["n_recordings"], len(predictions)) == (30, 60, 60)
    splits = study.table("splits")
    assert not splits.duplicated(["participant_id", "seed", "fold"]).any()
    assert (splits["role"] == "validation").sum() == 2 * 3 * 4
    for _, curve in study.table("learning_curves").groupby(["seed", "fold"]):
        accuracy = curve["validation_balanced_accuracy"]
        assert accuracy[curve["kept"]].item() == accuracy.max()

    # A person's score, again from the saved model: the mean over windows, then over recordings.
    first = predictions.iloc[0]
    model = eeg.ShallowNet(19, 2, 600).eval()
    model.load_state_dict(load_file(tmp_path / f"models/seed-0_fold-{first['fold']}.safetensors"))
    logits = [
        model(torch.tensor(stored(cohort, row)).unfold(1, 600, 600).transpose(0, 1))
        for row in (0, 1)
    ]
    expected = np.mean([own.diff(dim=1).mean().item() for own in logits])
    assert first["score"] == pytest.approx(expected, abs=1e-3)


def test_noise_is_not_detected_with_several_recordings_each(cohort, tmp_path):
    study = eeg.study(cohort, target="noise", out=tmp_path, **QUICK)
    scores = [
        balanced_accuracy_score(t["truth"], t["predicted"])
        for _, t in study.predictions.groupby("seed")
    ]
    assert study.summary["balanced_accuracy"] == pytest.approx(np.mean(scores))
    assert study.summary["standard_error"] == pytest.approx(stats.sem(scores))
    assert study.summary["ci_low"] < 0.5 < study.summary["ci_high"]
    assert "was not detected" in study.report.read_text("utf-8")


def test_a_predefined_test_set_is_used_and_seeds_repeat(cohort, tmp_path):
    table = cohort.participants[["participant_id"]].drop_duplicates()
    table["split"] = ["train"] * 20 + ["eval"] * 10
    table.to_csv(tmp_path / "split.csv", index=False)
    options = {
        "target": "group",
        "participants": tmp_path / "split.csv",
        "seeds": 1,
        "epochs": 1,
        "device": "cpu",
    }
    one = eeg.study(cohort, out=tmp_path / "a", **options)
    moved = shutil.copytree(cohort.path, tmp_path / "moved" / "c")
    assert one.predictions["participant_id"].tolist() == table["participant_id"][-10:].tolist()
    pd.testing.assert_frame_equal(
        one.predictions, eeg.study(moved, out=tmp_path / "b", **options).predictions
    )
