"""`eeg.study` on people with two recordings each: what it finds, and that its tables agree."""

import shutil

import edfio
import numpy as np
import pandas as pd
import pytest
import torch
from eeg_helpers import SHORT, blank_figures, channels, stored_signal
from safetensors.torch import load_file
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from neurotrait import eeg
from neurotrait.simulation import signals

QUICK = {"seeds": 2, "folds": 3, "epochs": 6, "batch_size": 16, "jobs": 1}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """30 people with recordings of 12 and 18 s. `noise` has nothing to do with the signal."""
    folder = tmp_path_factory.mktemp("eeg")
    table = signals.people(30, np.random.default_rng(0))
    table["noise"] = np.resize(["a", "b"], 30)
    (folder / "raw").mkdir()
    for person in table.itertuples():
        rhythm = 1.5 if person.group == "planted" else 0.0
        whole = edfio.Edf(list(channels(person.Index, 30, 100, rhythm).values()))
        for number, (start, stop) in enumerate([(0, 12), (12, 30)]):
            recording = whole.copy()
            recording.slice_between_seconds(start, stop)
            recording.write(folder / "raw" / f"{person.participant_id}_run-{number}.edf")
    return eeg.prepare(folder / "raw", participants=table, out=folder / "cohort", jobs=1, **SHORT)


def score_by_saved_network(weights, recordings):
    """Return the mean log-odds over each recording's windows, and then over the recordings."""
    network = eeg.ShallowNet(19, 2, 600).eval()
    network.load_state_dict(load_file(weights))
    means = []
    for recording in recordings:
        windows = torch.stack(torch.tensor(recording).split(600, dim=1))
        negative, positive = network(windows).unbind(1)
        means.append((positive - negative).mean().item())
    return np.mean(means)


def test_a_planted_rhythm_is_found_and_the_tables_agree(cohort, tmp_path, device):
    study = eeg.study(cohort, target="group", out=tmp_path, device=device, **QUICK)
    assert study.summary["balanced_accuracy"] > 0.85
    assert study.summary["ci_low"] > 0.5
    assert study.summary["training_score"] > 0.9
    assert study.summary["has_learned"] is True
    assert study.summary["n_participants"] == 30
    assert study.summary["n_recordings"] == 60
    assert study.predictions.groupby("seed").size().tolist() == [30, 30]

    splits = study.table("splits")
    assert not splits.duplicated(["participant_id", "seed", "fold"]).any()
    n_validating = splits[splits["role"] == "validation"].groupby(["seed", "fold"]).size()
    assert n_validating.tolist() == [4, 4, 4, 4, 4, 4]
    for _, curve in study.table("learning_curves").groupby(["seed", "fold"]):
        accuracy = curve["validation_balanced_accuracy"]
        assert accuracy[curve["kept"]].item() == accuracy.max()

    first = study.predictions.iloc[0]
    expected = score_by_saved_network(
        tmp_path / f"models/seed-0_fold-{first['fold']}.safetensors",
        [stored_signal(cohort, 0), stored_signal(cohort, 1)],
    )
    assert first["score"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.usefixtures("no_figures")
def test_noise_is_not_detected_with_several_recordings_each(cohort, tmp_path):
    study = eeg.study(cohort, target="noise", out=tmp_path, **QUICK)
    accuracies = [
        balanced_accuracy_score(of_seed["truth"], of_seed["predicted"])
        for _, of_seed in study.predictions.groupby("seed")
    ]
    assert study.summary["balanced_accuracy"] == pytest.approx(np.mean(accuracies))
    assert study.summary["standard_error"] == pytest.approx(stats.sem(accuracies))
    assert study.summary["ci_low"] < 0.5 < study.summary["ci_high"]
    assert study.summary["has_learned"] is True  # it knows its training people by heart
    assert "show nothing established" in study.report.read_text("utf-8")
    assert "was not detected" in study.report.read_text("utf-8")


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("too_little", [{"epochs": 1, "batch_size": 64}, {"learning_rate": 1e-8}])
def test_a_network_that_was_barely_trained_has_not_learned(cohort, tmp_path, too_little):
    options = QUICK | {"seeds": 1, "epochs": 2} | too_little
    study = eeg.study(cohort, target="group", out=tmp_path, **options)
    assert study.summary["training_score"] < 0.65
    assert study.summary["has_learned"] is False


def test_a_predefined_test_set_is_used_and_seeds_repeat(cohort, tmp_path):
    table = cohort.participants[["participant_id"]].drop_duplicates()
    table["split"] = np.repeat(["train", "eval"], [20, 10])
    table.to_csv(tmp_path / "split.csv", index=False)
    options = {
        "target": "group",
        "participants": tmp_path / "split.csv",
        "seeds": 1,
        "epochs": 1,
        "device": "cpu",
    }
    study = eeg.study(cohort, out=tmp_path / "first", **options)
    set_aside = table["participant_id"][table["split"] == "eval"]
    assert study.predictions["participant_id"].tolist() == set_aside.tolist()

    moved = shutil.copytree(cohort.path, tmp_path / "moved" / cohort.name)
    with blank_figures():
        again = eeg.study(moved, out=tmp_path / "again", **options)
    pd.testing.assert_frame_equal(again.predictions, study.predictions)
