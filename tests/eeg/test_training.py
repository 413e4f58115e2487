"""Networks trained together, resumed, short of memory, and in bfloat16."""

from concurrent.futures import CancelledError
from contextvars import copy_context
from dataclasses import replace

import numpy as np
import pytest
import torch
from eeg_helpers import ANY_TARGET

from neurotrait import InputError
from neurotrait.eeg import ShallowNet
from neurotrait.eeg.features.windows import ArrayWindows
from neurotrait.eeg.networks import scoring, training
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Epoch, Start, train
from neurotrait.eeg.options import Training
from neurotrait.execution.tasks import LIFELINE
from neurotrait.study.design.records import Split

SETTINGS = Training(epochs=4, batch_size=16, learning_rate=0.002, weight_decay=0.01, dropout=0.5)
PEOPLE = np.arange(60)
LABELS = PEOPLE % 2 == 0


def new_feed(device="cpu", most=64):
    """Give each person one window, whose first channel is louder in the positive class."""
    windows = np.random.default_rng(0).standard_normal((len(PEOPLE), 3, 700), np.float32)
    windows[LABELS, 0] *= 1.5
    return Feed(ArrayWindows(PEOPLE, PEOPLE, 3, 700, windows), device, most)


def start_with(n_training):
    """Train on the first people, and validate on the last ten."""
    copies = np.zeros(len(PEOPLE), int)
    copies[:n_training] = 1
    split = Split(train=copies, validation=PEOPLE >= 50, test=np.zeros(len(PEOPLE), bool))
    return Start(split, seed=n_training)


def train_one(feed, settings=SETTINGS, n_training=50, checkpoint=None):
    (trained,) = train(feed, ANY_TARGET, LABELS, [start_with(n_training)], settings, checkpoint)
    return trained


def losses_of(trained):
    """Return the losses in training and in validation: (2, epochs)."""
    curves = Epoch(*trained.curves.T)
    return np.array([curves.train_loss, curves.validation_loss])


def limit_memory(monkeypatch, most_windows):
    """Have training run out of memory on more windows at once than this."""
    outputs_of = training.outputs_of

    def outputs_if_few(modules, name, n_outputs, windows):
        n_networks, batch_size, _, _ = windows.shape
        if n_networks * batch_size > most_windows:
            raise torch.OutOfMemoryError
        return outputs_of(modules, name, n_outputs, windows)

    monkeypatch.setattr(training, "outputs_of", outputs_if_few)


@pytest.mark.parametrize("most_windows", [64, 20])
def test_networks_together_learn_as_they_would_alone(device, monkeypatch, most_windows):
    settings = replace(SETTINGS, dropout=0)
    sizes = (50, 48, 31, 50)  # so that the batches differ in size and in number
    each_alone = [train_one(new_feed(device), settings, size) for size in sizes]

    limit_memory(monkeypatch, most_windows)
    monkeypatch.setattr(scoring, "room", lambda device: 10**9)  # the windows stay on the device
    starts = [start_with(size) for size in sizes]
    team = train(new_feed(device), ANY_TARGET, LABELS, starts, settings)
    for in_team, alone in zip(team, each_alone, strict=True):
        np.testing.assert_allclose(losses_of(in_team), losses_of(alone), atol=5e-3)
        assert in_team.best_epoch == alone.best_epoch


def test_batches_shrink_to_fit(monkeypatch):
    feed = new_feed(most=16)
    limit_memory(monkeypatch, 5)
    curves = Epoch(*train_one(feed).curves.T)
    assert feed.most == 4
    assert curves.validation_measure.max() == 1

    limit_memory(monkeypatch, 0)
    with pytest.raises(InputError, match="too little free memory"):
        train_one(feed)


@pytest.mark.parametrize(("model", "augment"), [("shallow", True), ("eegnet", False)])
def test_training_resumes_from_its_last_epoch(tmp_path, monkeypatch, model, augment):
    settings = replace(SETTINGS, model=model, augment=augment)
    unbroken = train_one(new_feed(), settings)
    run_epoch = training._Team.run_epoch
    epochs = []

    def stop_in_the_third(team, epoch):
        epochs.append(epoch)
        run_epoch(team, epoch)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training._Team, "run_epoch", stop_in_the_third)
    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        train_one(new_feed(), settings, checkpoint=checkpoint)
    resumed = train_one(new_feed(), settings, checkpoint=checkpoint)
    assert epochs == [0, 1, 2, 2, 3]
    assert np.array_equal(resumed.curves, unbroken.curves)
    assert np.array_equal(resumed.network.score(new_feed()), unbroken.network.score(new_feed()))


def test_a_step_in_bfloat16_is_near_float32_but_not_the_same(device):
    torch.manual_seed(0)
    network = ShallowNet(5, 2, 600, drop_prob=0).to(device)
    windows = torch.randn(4, 5, 900, device=device)

    def outputs_and_gradient(in_bfloat16):
        with torch.autocast(device, torch.bfloat16, enabled=in_bfloat16):
            outputs = network.cropped(windows)
        weight = network.conv_time_spat.conv_spat.weight
        (gradient,) = torch.autograd.grad(outputs.sin().sum(), weight)
        return outputs, gradient

    in_float32 = outputs_and_gradient(in_bfloat16=False)
    in_bfloat16 = outputs_and_gradient(in_bfloat16=True)
    for fine, coarse in zip(in_float32, in_bfloat16, strict=True):
        assert 0 < (fine - coarse).norm() < 0.03 * fine.norm()


def test_training_in_bfloat16_is_near_float32_but_not_the_same(device):
    fine = losses_of(train_one(new_feed(device), replace(SETTINGS, precision="float32")))
    coarse = losses_of(train_one(new_feed(device), replace(SETTINGS, precision="bfloat16")))
    assert 0 < np.abs(fine - coarse).max() < 0.05 * fine.max()


def test_training_stops_once_its_command_is_gone(tmp_path):
    def in_a_worker():
        LIFELINE.set(tmp_path / "gone")
        train_one(new_feed())

    with pytest.raises(CancelledError):
        copy_context().run(in_a_worker)
