"""The shipped plan on small simulated corpora in the three real layouts, and its parts."""

import re
import sys
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import neurotrait
from neurotrait import InputError, eeg
from neurotrait.eeg import search as tuning
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.networks import augmentation
from neurotrait.eeg.networks.architectures import braindecode
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.simulation import signals
from neurotrait.study.checks.fairness import levels_of
from neurotrait.study.people.arms import select_part
from neurotrait.study.people.sample import Sample

PLAN = Path(__file__).parents[2] / "examples/eeg_paper.toml"
ELECTRODES = ["O1", "O2", "P3"]
QUICK = {"target": "sex", "seeds": 1, "batch_size": 16, "jobs": 1}


def write(path, rng, female, names, label="{}"):
    """Women have a 10 Hz rhythm. Nothing goes with pathology."""
    data = signals.eeg_signals(30, 100, ELECTRODES, 1.5 * female, rng)
    data = np.vstack([data, rng.normal(0, 15, (2, 3000))])
    edf = edfio.Edf(
        [
            edfio.EdfSignal(row, 100, label=label.format(name.upper()))
            for name, row in zip(names, data, strict=False)
        ]
    )
    edf.local_patient_identification = (
        f"id {'F' if female else 'M'} 01-JAN-0000 id Age:{rng.integers(20, 80)}"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    edf.write(path)


def simulate_corpora(root):
    rng, labels = np.random.default_rng(0), []
    for row in range(64):
        female, state, split = (
            row % 2,
            ("normal", "abnormal")[row // 2 % 2],
            "train" if row < 40 else "eval",
        )
        id_ = f"aaaaaa{chr(97 + row // 26)}{chr(97 + row % 26)}"
        for visit in range(1 + (row % 3 == 0)):
            path = f"tuh_eeg_abnormal/edf/{split}/{state}/01_tcp_ar/{id_}_s00{visit}_t000.edf"
            write(root / path, rng, female, SCALP + EARS, "EEG {}-REF")
        if 34 <= row < 58:  # six of these are in TUAB's training set
            id_ = id_ if row < 40 else f"b{id_[1:]}"
            for visit in range(2):
                path = (
                    f"tuh_eeg/edf/000/{id_}/s00{visit}_2003/04_tcp_le_a/{id_}_s00{visit}_t000.edf"
                )
                write(root / path, rng, female, SCALP, "EEG {}-LE")
        name = f"{row + 1:07}.edf"
        write(root / "nmt_scalp_eeg_dataset" / state / split / name, rng, female, SCALP + EARS)
        labels.append((name, state, 30, ("male", "female")[female], split))
    table = pd.DataFrame(labels, columns=["recordname", "label", "age", "gender", "loc"])
    table[::-1].to_csv(root / "nmt_scalp_eeg_dataset/Labels.csv", index=False)

    # Only sizes differ from the shipped plan.
    text = re.sub(r"train_size = \d+", "train_size = 36", PLAN.read_text())
    for command, sizes in (
        ("prepare", "crop = [0, 30]\nwindow = 6"),
        ("study", "seeds = 2\nepochs = 4\nfolds = 2\nbatch_size = 16"),
        ("search", 'trials = 5\nepochs = 2\nmodel = ["shallow", "tcn"]'),
    ):
        text = text.replace(f'"eeg {command}"', f'"eeg {command}"\n{sizes}')
    (root / "plan.toml").write_text(text)
    return root / "plan.toml"


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    return neurotrait.run(simulate_corpora(root), out=root / "out")


def test_the_rhythm_is_detected_transfers_and_shows_in_the_maps(paper):
    studies = {name: own for name, own in paper.items() if name.startswith("sex-")}
    assert len(studies) == 7
    for name, study in studies.items():
        assert (
            min(own["balanced_accuracy"] for own in [study.summary, *study.summary["tests"]]) > 0.8
        ), name
        maps = study.table("gradients").query("by == 'everyone'").nlargest(3, "gradient")
        assert (set(maps["band"]), set(maps["channel"])) == ({"alpha"}, set(ELECTRODES)), name
    assert len(studies["sex-nmt-all"].summary["channels"]) == 19
    assert [own["n_tested"] for own in studies["sex-nmt-all"].summary["tests"]] == [24, 24]
    page = paper["report.html"].read_text("utf-8")
    assert all(f'href="{name}/report.html"' in page for name in studies)


def test_resampling_never_crosses_the_validation_split(paper):
    for name in ("sex-tuab-normal", "sex-tuab-all"):
        for _, own in paper[name].table("splits").groupby("seed"):
            assert own["copies"].sum() == 36
            assert own["participant_id"].is_unique
            assert (own["copies"][own["role"] != "train"] == 0).all()


def test_pathology_is_at_chance_and_its_subgroups_equal_scipy(paper):
    study = paper["pathology-nmt"]
    assert study.summary["ci_low"] < 0.5 < study.summary["ci_high"]
    rows = study.predictions.merge(study.participants)
    cells = (
        (rows["truth"] == rows["predicted"])
        .groupby([rows["sex"], rows["seed"], rows["truth"]])
        .mean()
    )
    gap, test = (
        study.table("subgroup_gaps").iloc[0],
        stats.ttest_ind(cells["female"], cells["male"]),
    )
    assert gap[["seed_t", "seed_p", "seed_df"]].tolist() == pytest.approx([*test, 6])
    assert (
        gap["ci_low"] < gap["gap"] == pytest.approx(cells["female"].mean() - cells["male"].mean())
    )
    assert (
        study.table("subgroup_classes")[["n", "n_in_sample"]].to_numpy().tolist() == [[6, 16]] * 4
    )
    maps = study.table("gradients").set_index(["level", "channel", "band"])["gradient"]
    np.testing.assert_allclose(maps["female minus male"], maps["female"] - maps["male"], atol=1e-6)


def test_shared_patients_are_refused_or_removed(paper, tmp_path):
    options = {"test": [paper["tueg"]], "epochs": 1, **QUICK}
    with pytest.raises(InputError, match="6 people.*--drop-shared"):
        eeg.study(paper["tuab"], out=tmp_path, **options)
    for side, sizes in (("training", (58, 24)), ("test", (64, 18))):
        summary = eeg.study(paper["tuab"], out=tmp_path / side, drop_shared=side, **options).summary
        assert (summary["n_participants"], summary["tests"][0]["n_tested"]) == sizes


@pytest.mark.parametrize("model", ["shallow", "eegnet", "deep4", "tcn", "own_network:Net"])
def test_every_network_finds_the_rhythm_and_predicts_from_its_file(
    paper, tmp_path, monkeypatch, model, device
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_network.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, n_chans, n_outputs, n_times):\n"
        "        super().__init__(n_chans, n_outputs)\n"
        "    def forward(self, x):\n"
        "        power = torch.fft.rfft(x, norm='ortho')[:, :, 54:66].abs().square().mean(2)\n"
        "        return super().forward(power.log() - 1)\n"
    )
    rate = 0.03 if ":" in model else 0.003
    options = {"model": model, "epochs": 8, "learning_rate": rate, "device": device, **QUICK}
    study = eeg.study(paper["tuab"], out=tmp_path / "s", test=[paper["nmt"]], **options)
    assert study.summary["balanced_accuracy"] > 0.85
    table = neurotrait.predict(
        study, paper["nmt"], where="split=eval", out=tmp_path / "p.tsv", model=model, device=device
    )
    np.testing.assert_allclose(
        table["score"], study.predictions.query("cohort == 'nmt'")["score"], atol=1e-3
    )


def test_gradients_equal_braindecodes_at_any_batch_size(paper, device):
    windows = StoredWindows.of(
        select_part(paper["nmt"], "EEG cohort", None, target="sex"), SCALP + EARS
    )
    cases, results = np.arange(64) < 3, []
    for size in (1, 64):
        torch.manual_seed(0)
        network = Network("shallow", 21, 0.5, device)
        results.append(network.gradients(Feed(windows, device, size), cases))
    np.testing.assert_allclose(*results, atol=1e-5)

    # braindecode differentiates the batch's mean, by the DFT's unscaled amplitude.
    x = windows.load(windows.select(cases))
    theirs = braindecode("visualization").amplitude_gradients_per_trial
    slopes = (
        np.diff(theirs(network.module.cpu(), [(row, 0, 0) for row in x], batch_size=1), axis=0)[0]
        * 300
    )
    np.testing.assert_allclose(results[0][0, :, 2], slopes[:5, :, 48:72].mean((0, 2)), atol=1e-4)


def test_augmentation_draws_two_of_six_and_hits_two_windows_in_five():
    rng, x = np.random.default_rng(0), torch.randn(100, 19, 1200)
    shares = {}
    for _ in range(12):
        transforms = augmentation.draw_transforms(1200, rng)
        assert len({type(own) for own in transforms}) == 2
        for own in (own for own in transforms if type(own) not in shares):
            shares[type(own)] = ((own(x) - x).abs().amax((1, 2)) > 1e-3).float().mean()
    assert len(shares) == 6
    assert all(0.25 < share < 0.55 for share in shares.values())


def test_search_resumes_and_never_reads_the_test_people(paper, tmp_path, monkeypatch):
    options = {"target": "sex", "model": "shallow", "trials": 6, "epochs": 1, "jobs": 1}
    whole = eeg.search(paper["tueg"], out=tmp_path / "a", **options)
    split = whole.table("split")
    untouched = split["participant_id"][split["split"] == "eval"]
    recordings = paper["tueg"].table("recordings")
    forbidden = set(recordings["part"][recordings["participant_id"].isin(untouched)])
    calls, load, train = [], StoredWindows.load, tuning.train

    def watched_load(self, windows):
        assert not forbidden & {self.keys[row] for row in self.recordings[windows]}
        return load(self, windows)

    def stop_once(*arguments):
        calls.append(arguments)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(StoredWindows, "load", watched_load)
    monkeypatch.setattr(tuning, "train", stop_once)
    with pytest.raises(KeyboardInterrupt):
        eeg.search(paper["tueg"], out=tmp_path / "b", **options)
    again = eeg.search(paper["tueg"], out=tmp_path / "b", **options)
    assert (len(calls), len(untouched)) == (7, 4)
    pd.testing.assert_frame_equal(again.table("trials"), whole.table("trials"))


def test_a_person_with_a_mixed_or_other_level_is_in_no_subgroup():
    table = pd.DataFrame(
        {"participant_id": list("aabcd"), "sex": ["female", "male", "female", "male", "O"]}
    )
    sample = Sample(table, "pathology")
    levels = levels_of(sample, "sex", False, np.array([0, 0, 1, 2, 3]))
    assert levels.fillna("?").tolist() == ["?", "female", "male", "?"]
    assert next(iter(sample.notes)).endswith("a, d.")


def test_predict_accepts_the_studys_own_test_people_only(paper, tmp_path):
    study = paper["sex-tuab-all"]
    with pytest.raises(InputError, match="40 people.*--drop-shared"):
        neurotrait.predict(study, paper["tuab"], out=tmp_path / "p.tsv")
    table = neurotrait.predict(study, paper["tuab"], out=tmp_path / "p.tsv", drop_shared=True)
    np.testing.assert_allclose(
        table["score"], study.predictions.query("cohort == 'tuab'")["score"], atol=1e-3
    )
