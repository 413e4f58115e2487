"""The EEG features. Each takes a size, a folder and a device, and yields rows."""

import os
import shutil
import warnings
from functools import partial
from typing import NamedTuple

import edfio
import mne
import numpy as np
import torch
from common import Row, command_row, fastest, run_command, timed
from mne_denoise.asr import ASR

import neurotrait
from neurotrait.eeg import ShallowNet, asr
from neurotrait.eeg.features.windows import StoredWindows, batches
from neurotrait.eeg.networks.architectures import ARCHITECTURES, CROP_SAMPLES, braindecode, build
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.eeg.networks.training import Start, train
from neurotrait.eeg.options import BATCH_SIZE, DROPOUT, VALIDATION_SHARE, Training
from neurotrait.eeg.preparing.clean import RATE
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.notes import Notes
from neurotrait.simulation import signals
from neurotrait.study.design.planner import plan_design
from neurotrait.study.design.records import Scheme
from neurotrait.study.people.arms import Arm, Role
from neurotrait.study.people.choosing import Choice, choose_sample, with_given_split

CHANNELS = SCALP + EARS
N_CLASSES = 2
RECORDED_RATE = 250
PEER = "`EEGClassifier`"
PEERS_SHARE_OF_EPOCH = {"small": 1, "paper": 1, "large": 0.05}


class Shape(NamedTuple):
    """The size of a simulated cohort."""

    n_recordings: int
    seconds: int
    window_seconds: int


# The paper's size is a sample of its corpora's epochs.
SHAPES = {"small": Shape(24, 120, 6), "paper": Shape(24, 480, 60), "large": Shape(360, 1140, 60)}


class Noise(NamedTuple):
    """A simulated recording with artefacts, and the cutoff to repair it with."""

    n_channels: int
    minutes: int
    artefact_share: float
    cutoff: int


NOISES = {
    "small": [Noise(19, 2, 0.1, 20)],
    "paper": [Noise(21, 19, 0.1, 20), Noise(21, 19, 0.3, 5)],
    "large": [Noise(21, 190, 0.1, 20), Noise(64, 19, 0.1, 20)],
}
# Windows, channels and samples.
BATCH_SHAPES = {"small": [(8, 19, 2000), (64, 21, 600)], "paper": [(64, 21, 6000)], "large": []}


# Preparing


def write_recordings(size, folder):
    """Fill the folder `recordings`, and return the options that prepare it."""
    shape = SHAPES[size]
    rng = np.random.default_rng()
    recordings = folder / "recordings"
    recordings.mkdir()
    table = signals.people(shape.n_recordings, rng).sort_values("group")
    table["split"] = np.where(np.arange(len(table)) % 6 == 0, "eval", "train")
    table.to_csv(recordings / "participants.tsv", sep="\t", index=False)
    first, _ = signals.eeg_with_artefacts(len(CHANNELS), shape.seconds, RECORDED_RATE, 0.1, rng)
    for person in table["participant_id"]:
        # Drawing each recording anew would take longer than the benchmark.
        shifted = np.roll(first, rng.integers(first.shape[1]), axis=1)
        channels = [
            edfio.EdfSignal(signal, RECORDED_RATE, label=name, physical_dimension="uV")
            for name, signal in zip(CHANNELS, rng.permutation(shifted), strict=True)
        ]
        edfio.Edf(channels).write(recordings / f"{person}.edf")
    return {"out": folder / "eeg", "crop": (0, shape.seconds), "window": shape.window_seconds}


def prepare(size, folder, device):
    """Prepare a cohort. The peer is timed on one recording."""
    shape = SHAPES[size]
    recordings = folder / "recordings"
    options = write_recordings(size, folder)
    work = f"`eeg prepare`: {shape.n_recordings} recordings of {shape.seconds // 60} min"
    row = command_row(work, "eeg prepare", recordings, with_api=size != "large", jobs=1, **options)

    def peer():
        raw = mne.io.read_raw_edf(recordings / "sub-001.edf", preload=True).resample(RATE)
        raw.filter(1, 43, h_trans_bandwidth=4)  # half amplitude at 45 Hz, as in the product
        # No channel is bad here. The peer is not charged for finding that out.
        data = ASR(sfreq=RATE, cutoff=20, verbose=False).fit_transform(raw.get_data())
        data -= data.mean(0)
        np.save(folder / "peer.npy", np.float32(data / data.std(1, keepdims=True)))

    with mne.use_log_level("error"):
        row.peer_seconds["MNE and mne-denoise"] = shape.n_recordings * fastest(peer, repeats=2)
    shutil.rmtree(recordings)
    yield row


def repair(size, folder, device):
    """Remove artefacts, and correlate each channel's result with the peer's."""
    repeats = 1 if size == "large" else 2
    for n_channels, minutes, share, cutoff in NOISES[size]:
        rng = np.random.default_rng()
        data, _ = signals.eeg_with_artefacts(n_channels, 60 * minutes, RATE, share, rng)
        peer = ASR(sfreq=RATE, cutoff=cutoff, verbose=False)
        seconds, repaired = timed(partial(asr, data, RATE, cutoff), repeats)
        peer_seconds, by_peer = timed(partial(peer.fit_transform, data), repeats)
        r = np.mean([np.corrcoef(repaired[i], by_peer[i])[0, 1] for i in range(n_channels)])
        yield Row(
            f"ASR: {n_channels} channels, {minutes} min, {share:.0%} artefacts, cutoff {cutoff}",
            api_seconds=seconds,
            peer_seconds={"mne-denoise": peer_seconds},
            remark=f"r = {r:.3f}",
        )


# The peer's training


class PeerNetwork(torch.nn.Module):
    """One of braindecode's networks, averaged along the window."""

    def __init__(self, name, n_channels):
        super().__init__()
        if name == "shallow":
            self.net = braindecode("models").ShallowFBCSPNet(n_channels, N_CLASSES, CROP_SAMPLES)
        else:
            self.net = build(name, n_channels, N_CLASSES, DROPOUT)

    def forward(self, windows):
        return self.net(windows).reshape(len(windows), N_CLASSES, -1).mean(2)


class PeerDataset(torch.utils.data.Dataset):
    """Some of a cohort's windows, read as braindecode reads them: one at a time."""

    def __init__(self, windows, chosen, labels):
        self.windows = windows
        self.chosen = chosen
        self.label_of_window = labels[windows.case_of_window]

    def __len__(self):
        return len(self.chosen)

    def __getitem__(self, index):
        window = self.chosen[index]
        return self.windows.load([window])[0], int(self.label_of_window[window])


def peer_epoch(name, windows, design, device, share=1.0):
    """Time `EEGClassifier` on a share of one epoch with its validation, and scale to the whole."""

    def dataset_of(cases):
        chosen = windows.select(cases)
        return PeerDataset(windows, chosen[: round(share * len(chosen))], design.labels)

    split = design.fits[0].split
    training = dataset_of(split.train)
    validation = dataset_of(split.validation)
    model = braindecode("classifier").EEGClassifier(
        PeerNetwork(name, windows.n_channels),
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.AdamW,
        train_split=lambda *_, **__: (training, validation),
        iterator_train__drop_last=False,
        batch_size=BATCH_SIZE,
        max_epochs=1,
        classes=[0, 1],
        device=device,
        verbose=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return fastest(partial(model.fit, training, None), repeats=1) / share


# Training


def time_step(module, forward, batch, labels):
    """Time one step of training a module, whose outputs come from `forward`."""
    optimiser = torch.optim.AdamW(module.parameters())

    def take_step():
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(batch), labels)
        loss.backward()
        optimiser.step()
        return loss.item()  # also waits for a GPU

    return fastest(take_step)


def step(size, folder, device):
    """One step of ShallowNet, on a batch that is already on the device."""
    for n_windows, n_channels, n_samples in BATCH_SHAPES[size]:
        batch = torch.randn(n_windows, n_channels, n_samples, device=device)
        labels = torch.randint(N_CLASSES, [n_windows], device=device)
        network = ShallowNet(n_channels, N_CLASSES, CROP_SAMPLES).to(device)
        peer = PeerNetwork("shallow", n_channels).to(device)
        yield Row(
            f"ShallowNet step: {n_windows} x {n_channels} x {n_samples:,}",
            api_seconds=time_step(network, network.cropped, batch, labels),
            peer_seconds={"braindecode": time_step(peer, peer, batch, labels)},
        )


def windows_and_design(size, folder, n_seeds=1):
    """Open the cohort, prepared if need be. Its `split` column gives one fit for each seed."""
    if not (folder / "eeg").exists():
        options = write_recordings(size, folder)
        neurotrait.eeg.prepare(folder / "recordings", no_asr=True, **options)
    cohort = neurotrait.Cohort.open(folder / "eeg")
    sample = with_given_split(choose_sample(cohort.people, Choice(target="group"), Notes()))
    windows = StoredWindows.of(Arm(Role.TRAINING, cohort, sample), CHANNELS)
    scheme = Scheme(n_folds=1, seed=0, n_seeds=n_seeds, validation_share=VALIDATION_SHARE)
    return windows, plan_design(sample.cases(), scheme, Notes())


def time_epoch(name, windows, design, device, repeats):
    """Time one epoch, with its validation, of all the design's fits in step."""
    starts = [Start(fit.split, fit.seed) for fit in design.fits]
    feed = Feed(windows, device, BATCH_SIZE * len(starts))
    settings = Training(model=name, epochs=1)
    return fastest(partial(train, feed, design.target, design.labels, starts, settings), repeats)


def networks(size, folder, device):
    """The API's time is one epoch's. The command also scores, maps and writes a report."""
    windows, design = windows_and_design(size, folder)
    split = design.fits[0].split
    n_windows = len(windows.select(split.train))
    options = {"target": "group", "seeds": 1, "epochs": 1, "jobs": 1, "device": device}
    names = ["shallow"] if size == "large" else list(ARCHITECTURES)
    for name in names:
        title = ARCHITECTURES[name].title
        row = Row(f"{title}, an epoch: {n_windows:,} windows of {windows.length // RATE} s")
        row.command = run_command(
            "eeg study", folder / "eeg", model=name, out=folder / name, **options
        )
        build(name, windows.n_channels, N_CLASSES, DROPOUT)  # imports braindecode
        row.api_seconds = time_epoch(name, windows, design, device, repeats=1)
        share = PEERS_SHARE_OF_EPOCH[size]
        row.peer_seconds[PEER] = peer_epoch(name, windows, design, device, share)
        if size == "large":
            warm = time_loading(windows, split) / row.api_seconds
            evict_from_page_cache(windows)
            cold = time_loading(windows, split) / row.api_seconds
            gigabytes = np.float32().nbytes * np.prod(windows.shape) / 1e9
            row.work += f", in a {gigabytes:.1f} GB cohort"
            row.remark = f"loading takes {warm:.0%} of our time, or {cold:.0%} from a cold disk"
        yield row
    if device != "cpu":
        yield ten_together(size, folder, device)


def ten_together(size, folder, device):
    """Return the row of ten networks that share a GPU. The peer trains one after another."""
    windows, design = windows_and_design(size, folder, n_seeds=10)
    seconds = time_epoch("shallow", windows, design, device, repeats=3)
    one_by_peer = min(peer_epoch("shallow", windows, design, device) for _ in range(2))
    work = "Ten ShallowNets together, an epoch"
    return Row(work, api_seconds=seconds, peer_seconds={PEER: 10 * one_by_peer})


def evict_from_page_cache(windows):
    """Make the next reading of the signals come from the disk."""
    for path in windows.parts.path.glob("*.signal.npy"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_loading(windows, split):
    """Time the reading of one epoch's windows, in random order."""
    chosen = np.random.default_rng().permutation(windows.select(split.seen))

    def load_all():
        for batch in batches(chosen, BATCH_SIZE):
            windows.load(batch)

    return fastest(load_all, repeats=1)


def search(size, folder, device):
    """The peer trains the same number of epochs, and is not charged for Optuna or a report."""
    windows, design = windows_and_design(size, folder)
    n_windows = len(windows.select(design.fits[0].split.train))
    n_trials = 1 if size == "large" else 4
    n_epochs = 1 if size == "large" else 3
    row = command_row(
        f"`eeg search`: {n_trials} x {n_epochs} epochs, {n_windows:,} windows",
        "eeg search",
        folder / "eeg",
        with_api=size != "large",
        out=folder / "search",
        target="group",
        model="shallow",
        trials=n_trials,
        epochs=n_epochs,
        jobs=1,
        device=device,
    )
    epoch_seconds = peer_epoch("shallow", windows, design, device, PEERS_SHARE_OF_EPOCH[size])
    row.peer_seconds[PEER] = n_trials * n_epochs * epoch_seconds
    yield row


def gradients(size, folder, device):
    """The gradients behind the head maps, of the test set. The peer is timed on one batch."""
    windows, design = windows_and_design(size, folder)
    test = design.fits[0].split.test
    chosen = windows.select(test)
    network = Network("shallow", design.target, windows.n_channels, DROPOUT, device)
    feed = Feed(windows, device, BATCH_SIZE)
    row = Row(f"Amplitude gradients: {len(chosen):,} windows of {windows.length // RATE} s")
    row.api_seconds = fastest(partial(network.gradients, feed, test), repeats=1)

    batch_size = 32
    # The peer's datasets also give a label and a position, which its gradients do not use.
    trials = [(window, 0, 0) for window in windows.load(chosen[:batch_size])]
    peer_gradients = braindecode("visualization").amplitude_gradients_per_trial
    peer_network = PeerNetwork("shallow", windows.n_channels).to(device)
    batch_seconds = fastest(partial(peer_gradients, peer_network, trials, batch_size), repeats=1)
    row.peer_seconds["braindecode"] = batch_seconds * len(chosen) / len(trials)
    yield row


FEATURES = {
    "eeg": prepare,
    "asr": repair,
    "step": step,
    "networks": networks,
    "search": search,
    "gradients": gradients,
}
