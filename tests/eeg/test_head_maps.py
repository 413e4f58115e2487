"""Removing bands from held-out recordings, and what a page may then say of the head maps."""

import re
import shutil

import edfio
import numpy as np
import pandas as pd
import pytest
import torch
from eeg_helpers import ANY_TARGET, SHORT, blank_figures, channels
from null_head_maps import DESIGNS
from scipy import fft

import neurotrait
from neurotrait import eeg
from neurotrait.eeg.features.windows import ArrayWindows, whole_hertz_of
from neurotrait.eeg.interpreting.band_removal import on_scale_of
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.reporting.eeg import head_maps

ONE_SITE = np.zeros(6, int)
INTACT = np.array([3.0, 2, 1, -1, -2, -3])


def test_a_shift_that_gives_everyone_one_class_costs_nothing():
    altered = np.column_stack([INTACT + 10, np.exp(INTACT) - 100])
    assert (on_scale_of(INTACT, altered, ONE_SITE) == INTACT[:, None]).all()


def test_a_shift_that_differs_by_site_costs_nothing():
    sites = np.arange(6) % 2
    assert (on_scale_of(INTACT, (INTACT + 10 * sites)[:, None], sites)[:, 0] == INTACT).all()


def test_a_lost_order_is_not_restored():
    reversed_order, constant = on_scale_of(INTACT, np.outer(INTACT, [-1, 0]), ONE_SITE).T
    assert (reversed_order == -INTACT).all()
    assert (constant == 0).all()


@pytest.fixture
def signals():
    return np.random.default_rng(0).standard_normal((3, 2, 600), np.float32)


def feed_of(signals, device="cpu"):
    return Feed(ArrayWindows(np.arange(3), np.arange(3), 2, 600, signals), device, most=2)


def test_scores_without_a_band_equal_those_of_filtered_recordings(signals, device):
    torch.manual_seed(0)
    network = Network("shallow", ANY_TARGET, 2, dropout=0.5, device=device)
    spectra = fft.rfft(signals)
    spectra[:, :, 48:72] = 0  # 8 to 12 Hz
    filtered = fft.irfft(spectra)
    filtered *= np.sqrt((signals**2).sum(2) / (filtered**2).sum(2))[..., None]
    expected = network.score(feed_of(filtered, device))
    scores = network.scores_without_bands(feed_of(signals, device), np.ones(3, bool))
    np.testing.assert_allclose(scores[:, 2], expected, atol=1e-4)
    assert np.abs(expected - network.score(feed_of(signals, device))).max() > 1e-2


@pytest.mark.parametrize("length", [600, 655, 6000])
def test_every_frequency_counts_towards_one_whole_hertz(length):
    marks = whole_hertz_of(length)
    assert (marks.sum(1) == 1).all()
    assert marks.any(0).all()
    assert np.abs(marks.argmax(1) - fft.rfftfreq(length, 1 / 100)).max() <= 0.5


@pytest.mark.parametrize("design", ["Head maps: noise", "Head maps: 50 Hz planted"])
def test_only_the_planted_band_is_needed_though_alpha_has_most_power(design):
    for finding in DESIGNS[design](np.random.default_rng(0)).values():
        assert finding.is_made == finding.is_true


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A study of 60 people, half of whom have a 10 Hz rhythm at O1 and O2."""
    folder = tmp_path_factory.mktemp("planted")
    table = pd.DataFrame({"participant_id": [f"sub-{number}" for number in range(60)]})
    table["group"] = np.resize(["planted", "control"], len(table))
    (folder / "raw").mkdir()
    for person in table.itertuples():
        rhythm = 1.0 if person.group == "planted" else 0.0
        recording = edfio.Edf(list(channels(person.Index, 18, 100, rhythm).values()))
        recording.write(folder / "raw" / f"{person.participant_id}.edf")
    with blank_figures():
        cohort = eeg.prepare(folder / "raw", participants=table, out=folder / "c", jobs=1, **SHORT)
    quick = {"seeds": 1, "folds": 3, "epochs": 8, "batch_size": 16, "jobs": 1, "device": "cpu"}
    return eeg.study(cohort, target="group", out=folder / "study", **quick)


def test_the_planted_band_is_named_with_its_electrodes(planted):
    removal = planted.table("band_removal").set_index("band")
    assert removal.index[removal["is_needed"]].tolist() == ["alpha"]
    np.testing.assert_allclose(
        removal["balanced_accuracy"] + removal["loss"],
        planted.summary["balanced_accuracy"],
        atol=1e-4,
    )
    page = planted.report.read_text("utf-8")
    assert page.count("The network needs the") == 1
    assert "needs the alpha band" in page
    assert "responds most at 10 Hz." in page
    assert re.search("at (O1 and O2|O2 and O1), where more amplitude .* towards planted", page)


def test_the_gradients_by_frequency_average_to_those_by_band(planted):
    by_frequency = planted.table("gradients_by_frequency").query("channel == 'O1'")
    assert by_frequency["frequency"].tolist() == list(range(51))
    alpha = np.average(by_frequency["gradient"].iloc[8:13], weights=[1, 2, 2, 2, 1])
    by_band = planted.table("gradients").query("channel == 'O1' and band == 'alpha'")
    assert alpha == pytest.approx(by_band["gradient"].item(), rel=0.1)


@pytest.mark.usefixtures("no_figures")
def test_no_band_is_named_unless_it_is_needed_and_the_trait_detected(
    planted, tmp_path, monkeypatch
):
    copy = shutil.copytree(planted.path, tmp_path / "copy")
    with monkeypatch.context() as patch:
        patch.setattr(head_maps, "was_detected", lambda summary: False)
        page = neurotrait.report(copy).read_text("utf-8")
    assert "show nothing established" in page
    assert "The network needs the" not in page
    assert "Needed?" not in page

    removal = planted.table("band_removal").assign(is_needed=False)
    removal.to_csv(copy / "band_removal.tsv", sep="\t", index=False)
    page = neurotrait.report(copy).read_text("utf-8")
    assert "No single frequency band was shown to be needed" in page
    assert "The network needs the" not in page
