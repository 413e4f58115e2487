"""Networks trained together, resumed, short of memory, and in bfloat16."""

from concurrent.futures import CancelledError
from contextvars import copy_context
from dataclasses import replace

import numpy as np
import pytest
import torch

from neurotrait import InputError
from neurotrait.eeg import ShallowNet
from neurotrait.eeg.features.windows import ArrayWindows
from neurotrait.eeg.networks import scoring, training
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Split, Training, train
from neurotrait.execution.tasks import LIFELINE
from neurotrait.fmri.models import svm

SETTINGS = Training("shallow", 4, 16, 0.002, 0.01, 0.5, augment=False)
ROWS = np.arange(60)
LABELS = ROWS % 2 == 0
# Training sets of different sizes, so that batches and their number differ.
STARTS = [(Split(1 * (size > ROWS), ROWS >= 50, ROWS < 0), size) for size in (50, 48, 31, 50)]


def feed(device="cpu", most=64):
    data = np.random.default_rng(0).standard_normal((60, 3, 700), np.float32)
    data[LABELS, 0] *= 1.5
    return Feed(ArrayWindows(ROWS, ROWS, 3, 700, data), device, most)


def curves(trained):
    return np.array([own.curves[:, :2] for own in trained])


def short_of_memory(monkeypatch, most):
    real = training.logits_of

    def logits_of(models, name, x):
        if x.shape[0] * x.shape[1] > most:
            raise torch.OutOfMemoryError
        return real(models, name, x)

    monkeypatch.setattr(training, "logits_of", logits_of)


@pytest.mark.parametrize("most", [64, 20])
def test_networks_together_learn_as_they_would_alone(device, monkeypatch, most):
    settings = replace(SETTINGS, dropout=0)
    alone = [train(feed(device), LABELS, [start], settings)[0] for start in STARTS]
    short_of_memory(monkeypatch, most)
    monkeypatch.setattr(scoring, "room", lambda device: 10**9)  # the windows stay on the device
    together = train(feed(device), LABELS, STARTS, settings)
    np.testing.assert_allclose(curves(together), curves(alone), atol=5e-3)
    assert [own.best_epoch for own in together] == [own.best_epoch for own in alone]


def test_batches_shrink_to_fit(monkeypatch):
    short_of_memory(monkeypatch, 5)
    own = feed(most=16)
    (trained,) = train(own, LABELS, STARTS[:1], SETTINGS)
    assert (own.most, trained.curves[:, 2].max()) == (4, 1)
    short_of_memory(monkeypatch, 0)
    with pytest.raises(InputError, match="too little free memory"):
        train(own, LABELS, STARTS[:1], SETTINGS)


def test_blocks_of_labellings_shrink_to_fit(monkeypatch):
    torch.manual_seed(0)
    points, labels = torch.randn(40, 9), torch.rand(50, 30) < 0.5
    kernel = (torch.cdist(points, points[:30]).square() / -9).expm1()
    whole, solve = svm.decision_values(kernel[:30], kernel[30:], labels, 1), svm._Solver.solve

    def cramped(self, rows, rounds):
        if len(rows) > 7:
            raise torch.OutOfMemoryError
        return solve(self, rows, rounds)

    monkeypatch.setattr(svm._Solver, "solve", cramped)
    assert torch.allclose(
        svm.decision_values(kernel[:30], kernel[30:], labels, 1), whole, atol=2e-3
    )


@pytest.mark.parametrize(("model", "augment"), [("shallow", True), ("eegnet", False)])
def test_training_resumes_from_its_last_epoch(tmp_path, monkeypatch, model, augment):
    settings, path = replace(SETTINGS, model=model, augment=augment), tmp_path / "checkpoint"
    (whole,) = train(feed(), LABELS, STARTS[:1], settings)
    epochs, run = [], training._Group.run_epoch

    def stop_once(self, epoch):
        epochs.append(epoch)
        run(self, epoch)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training._Group, "run_epoch", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(feed(), LABELS, STARTS[:1], settings, path)
    (resumed,) = train(feed(), LABELS, STARTS[:1], settings, path)
    assert epochs == [0, 1, 2, 2, 3]
    assert np.array_equal(resumed.curves, whole.curves)
    assert np.array_equal(resumed.network.score(feed()), whole.network.score(feed()))


def test_bfloat16_is_near_float32_but_not_the_same(device):
    torch.manual_seed(0)
    net, x = ShallowNet(5, 2, 600, drop_prob=0).to(device), torch.randn(4, 5, 900, device=device)
    found = []
    for coarse in (False, True):
        with torch.autocast(device, torch.bfloat16, coarse):
            logits = net.cropped(x)
        weight = net.conv_time_spat.conv_spat.weight
        found.append((logits, *torch.autograd.grad(logits.sin().sum(), weight)))
    for fine, rough in zip(*found, strict=True):
        assert 0 < (fine - rough).norm() < 0.03 * fine.norm()
    fine, rough = (
        curves(train(feed(device), LABELS, STARTS[:1], replace(SETTINGS, precision=name)))
        for name in ("float32", "bfloat16")
    )
    assert 0 < np.abs(fine - rough).max() < 0.05 * fine.max()


def test_training_stops_once_its_command_is_gone(tmp_path):
    def in_a_worker():
        LIFELINE.set(tmp_path / "gone")
        train(feed(), LABELS, STARTS[:1], SETTINGS)

    with pytest.raises(CancelledError):
        copy_context().run(in_a_worker)
