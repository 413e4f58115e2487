"""The shipped plan on small simulated corpora in the three real layouts, and its parts."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from eeg_helpers import ANY_TARGET, blank_figures, windows_of
from scipy import stats
from simulated_corpora import ELECTRODES, SECONDS, write_corpora

import neurotrait
from neurotrait import InputError, eeg
from neurotrait.eeg import tuning
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.networks.architectures import braindecode
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.reporting import write_report

PLAN = Path(__file__).parents[2] / "examples/eeg_paper.toml"
TRAIN_SIZE = 36
SMALLER = {
    "eeg prepare": f"crop = [0, {SECONDS}]\nwindow = 6",
    "eeg study": "seeds = 2\nepochs = 4\nfolds = 2\nbatch_size = 8",
    "eeg search": 'trials = 5\nepochs = 2\nmodel = ["shallow", "tcn"]',
}
QUICK = {"target": "sex", "seeds": 1, "batch_size": 16, "jobs": 1}
USERS_NETWORK = '''
import torch


class Net(torch.nn.Linear):
    """A linear model of each channel's log power from 9 to 11 Hz."""

    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__(n_chans, n_outputs)

    def forward(self, windows):
        power = torch.fft.rfft(windows, norm="ortho")[:, :, 54:66].abs().square().mean(2)
        return super().forward(power.log() - 1)
'''


def small_plan():
    """Return the text of the shipped plan, in which only sizes are changed."""
    text = re.sub(r"train_size = \d+", f"train_size = {TRAIN_SIZE}", PLAN.read_text())
    for command, sizes in SMALLER.items():
        text = text.replace(f'"{command}"', f'"{command}"\njobs = 1\n{sizes}')
    return text


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """The result of each step, by name. The figures are left blank, as drawing is slow."""
    root = tmp_path_factory.mktemp("paper")
    write_corpora(root)
    (root / "plan.toml").write_text(small_plan())
    with blank_figures():
        return neurotrait.run(root / "plan.toml", out=root / "out")


def scores_in(study, cohort):
    return study.predictions["score"][study.predictions["cohort"] == cohort]


def test_the_rhythm_is_detected_transfers_and_shows_in_the_maps(paper):
    studies = {name: result for name, result in paper.items() if name.startswith("sex-")}
    assert len(studies) == 7
    overview = paper["report.html"].read_text("utf-8")
    for name, study in studies.items():
        assert study.summary["balanced_accuracy"] > 0.8, name
        assert study.summary["tests"], name
        for test_cohort in study.summary["tests"]:
            assert test_cohort["balanced_accuracy"] > 0.8, name
        steepest = study.table("gradients").query("by == 'everyone'").nlargest(3, "gradient")
        assert set(steepest["band"]) == {"alpha"}, name
        assert set(steepest["channel"]) == set(ELECTRODES), name
        assert f'href="{name}/report.html"' in overview

    tested_on_both = studies["sex-nmt-all"].summary
    assert len(tested_on_both["channels"]) == 19  # TUEG's recordings have no ears
    assert [test_cohort["n_tested"] for test_cohort in tested_on_both["tests"]] == [24, 24]


@pytest.mark.parametrize("name", ["tuab", "sex-nmt-all", "pathology-nmt", "search-nmt"])
def test_each_kind_of_page_has_its_figures_drawn(paper, tmp_path, name):
    original = paper[name]
    copy = type(original).open(shutil.copytree(original.path, tmp_path / name))
    assert write_report(copy).stat().st_size > original.report.stat().st_size + 10_000


@pytest.mark.parametrize("name", ["sex-tuab-normal", "sex-tuab-all"])
def test_resampling_never_crosses_the_validation_split(paper, name):
    splits = paper[name].table("splits")
    assert splits.groupby("seed")["copies"].sum().tolist() == [TRAIN_SIZE, TRAIN_SIZE]
    assert not splits.duplicated(["seed", "participant_id"]).any()
    others = splits[splits["role"] != "train"]
    assert {"validation", "test"} <= set(others["role"])
    assert (others["copies"] == 0).all()


def checked_gap(study, column, first, second):
    """Compare the gap between two subgroups with SciPy's t-test, and return its row."""
    rows = study.predictions.merge(study.participants)
    rows["is_right"] = rows["truth"] == rows["predicted"]
    accuracies = rows.groupby([column, "seed", "truth"])["is_right"].mean()
    expected = stats.ttest_ind(accuracies[first], accuracies[second])
    gap = study.table("subgroup_gaps").iloc[0]
    assert gap["seed_t"] == pytest.approx(expected.statistic)
    assert gap["seed_p"] == pytest.approx(expected.pvalue)
    assert gap["seed_df"] == 6
    assert gap["gap"] == pytest.approx(accuracies[first].mean() - accuracies[second].mean())
    assert gap["ci_low"] < gap["gap"] < gap["ci_high"]
    return gap


@pytest.mark.usefixtures("no_figures")
def test_a_planted_gap_between_subgroups_equals_scipy(paper, tmp_path):
    """At one site, three of the test people have the wrong label."""
    people = paper["nmt"].participants
    table = people[["participant_id"]].assign(
        label=people["sex"], site=np.resize(["careful", "careful", "sloppy", "sloppy"], len(people))
    )
    mislabelled = table.index[(table["site"] == "sloppy") & (people["split"] == "eval")][:3]
    table.loc[mislabelled, "label"] = people["sex"].map({"female": "male", "male": "female"})
    options = QUICK | {"target": "label", "by": "site", "seeds": 2, "epochs": 4, "batch_size": 8}
    study = eeg.study(paper["nmt"], participants=table, out=tmp_path, **options)
    assert checked_gap(study, "site", "careful", "sloppy")["gap"] > 0.1


def test_pathology_is_at_chance_and_its_subgroups_equal_scipy(paper):
    study = paper["pathology-nmt"]
    assert study.summary["ci_low"] < 0.5 < study.summary["ci_high"]
    checked_gap(study, "sex", "female", "male")

    classes = study.table("subgroup_classes")
    assert classes["n"].tolist() == [6, 6, 6, 6]
    assert classes["n_in_sample"].tolist() == [16, 16, 16, 16]
    maps = study.table("gradients").set_index(["level", "channel", "band"])["gradient"]
    np.testing.assert_allclose(maps["female minus male"], maps["female"] - maps["male"], atol=1e-6)


@pytest.mark.usefixtures("no_figures")
def test_shared_patients_are_refused_or_removed(paper, tmp_path):
    def study(name, **options):
        return eeg.study(
            paper["tuab"], test=[paper["tueg"]], epochs=1, out=tmp_path / name, **QUICK, **options
        )

    with pytest.raises(InputError, match="6 people.*drop_shared='training'"):
        study("refused")
    for side, n_in_tuab, n_in_tueg in [("training", 64 - 6, 24), ("test", 64, 24 - 6)]:
        summary = study(side, drop_shared=side).summary
        assert summary["n_participants"] == n_in_tuab
        assert summary["tests"][0]["n_tested"] == n_in_tueg


def test_predict_accepts_only_the_people_whom_the_study_tested(paper, tmp_path):
    study = paper["sex-tuab-all"]
    with pytest.raises(InputError, match="40 people.*drop_shared=True"):
        neurotrait.predict(study, paper["tuab"], out=tmp_path / "p.tsv")
    table = neurotrait.predict(study, paper["tuab"], out=tmp_path / "p.tsv", drop_shared=True)
    np.testing.assert_allclose(table["score"], scores_in(study, "tuab"), atol=1e-3)


@pytest.mark.usefixtures("no_figures", "in_tmp_path")
@pytest.mark.parametrize(
    ("model", "learning_rate"),
    [
        ("shallow", 0.003),
        ("eegnet", 0.003),
        ("deep4", 0.003),
        ("tcn", 0.003),
        ("users_network:Net", 0.03),
    ],
)
def test_every_network_finds_the_rhythm_and_predicts_from_its_file(
    paper, tmp_path, monkeypatch, model, learning_rate, device
):
    monkeypatch.setattr(sys, "path", list(sys.path))  # to which the study adds the current folder
    (tmp_path / "users_network.py").write_text(USERS_NETWORK)
    study = eeg.study(
        paper["tuab"],
        test=[paper["nmt"]],
        model=model,
        epochs=8,
        learning_rate=learning_rate,
        device=device,
        out=tmp_path / "study",
        **QUICK,
    )
    assert study.summary["balanced_accuracy"] > 0.85
    table = neurotrait.predict(
        study, paper["nmt"], where="split=eval", out=tmp_path / "p.tsv", model=model, device=device
    )
    np.testing.assert_allclose(table["score"], scores_in(study, "nmt"), atol=1e-3)


def test_gradients_equal_braindecodes_at_any_batch_size(paper, device):
    windows = windows_of(paper["nmt"], SCALP + EARS)
    first_three = np.arange(64) < 3
    torch.manual_seed(0)
    network = Network("shallow", ANY_TARGET, 21, dropout=0.5, device=device)
    gradients = network.gradients(Feed(windows, device, most=1), first_three)
    in_batches = network.gradients(Feed(windows, device, most=64), first_three)
    np.testing.assert_allclose(in_batches, gradients, atol=1e-5)

    first_persons = windows.load(np.flatnonzero(windows.case_of_window == 0))
    trials = [(window, 0, 0) for window in first_persons]
    # braindecode differentiates the batch's mean, by the DFT's unscaled amplitude.
    negative, positive = braindecode("visualization").amplitude_gradients_per_trial(
        network.module.cpu(), trials, batch_size=1
    )
    slopes = (positive - negative) * windows.length / 2  # (windows, channels, frequencies)
    from_8_to_12_hz = slopes[:, :, 48:72].mean((0, 2))
    alpha = list(windows.bands).index("alpha")
    assert np.abs(from_8_to_12_hz).max() > 0.01  # so that the tolerance is a small part of it
    np.testing.assert_allclose(gradients[0, :, alpha], from_8_to_12_hz, atol=1e-4)


@pytest.mark.usefixtures("no_figures")
def test_search_resumes_and_never_reads_the_test_people(paper, tmp_path, monkeypatch):
    def search(name):
        options = {"target": "sex", "model": "shallow", "trials": 6, "epochs": 1, "jobs": 1}
        return eeg.search(paper["tueg"], out=tmp_path / name, **options)

    unbroken = search("unbroken")
    load = StoredWindows.load
    train = tuning.train
    recordings_read = set()
    trainings = []

    def watched_load(windows, batch):
        recordings_read.update(windows.keys[windows.recordings[batch]])
        return load(windows, batch)

    def stop_in_the_fifth(*arguments):
        trainings.append(arguments)
        if len(trainings) == 5:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(StoredWindows, "load", watched_load)
    monkeypatch.setattr(tuning, "train", stop_in_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        search("stopped")
    resumed = search("stopped")
    assert len(trainings) == 6 + 1
    pd.testing.assert_frame_equal(resumed.table("trials"), unbroken.table("trials"))

    set_aside = unbroken.table("split").query("split == 'eval'")["participant_id"]
    assert len(set_aside) == 4
    recordings = paper["tueg"].table("recordings")
    assert recordings_read == set(recordings["part"][~recordings["participant_id"].isin(set_aside)])
