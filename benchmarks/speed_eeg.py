"""The EEG features. Each takes a size, a folder and a device, and yields rows."""

import os
import shutil
import warnings
from dataclasses import replace
from functools import partial

import edfio
import mne
import numpy as np
import torch
from common import Row, both, command, fastest
from mne_denoise.asr import ASR
from neurotrait.eeg.design import own_test_set, plan_fits

import neurotrait
from neurotrait.eeg import ShallowNet, asr
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.networks.architectures import TITLES, braindecode, build
from neurotrait.eeg.networks.scoring import Feed, Network, batches
from neurotrait.eeg.networks.training import Training, train
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.simulation import signals
from neurotrait.study.people.arms import select_part

CHANNELS = SCALP + EARS
# Recordings, their seconds, and a window's. The paper's size is a sample of its corpora's epochs.
SHAPES = {"small": (24, 120, 6), "paper": (24, 480, 60), "large": (360, 1140, 60)}
RECIPE = Training("shallow", 1, 64, 0.000625, 0, 0.5, False)


def simulate(size, folder):
    (count, seconds, window), rng, raw = (
        SHAPES[size],
        np.random.default_rng(),
        folder / "recordings",
    )
    raw.mkdir()
    table = signals.people(count, rng).sort_values("group")
    table["split"] = np.resize(["eval", *["train"] * 5], count)
    table.to_csv(raw / "participants.tsv", sep="\t", index=False)
    data = signals.eeg_with_artefacts(21, seconds, 250, 0.1, rng)[0]
    for id_ in table["participant_id"]:
        # Drawing each recording anew would take longer than the benchmark.
        own = np.roll(data, rng.integers(data.shape[1]), axis=1)[rng.permutation(21)]
        channels = [
            edfio.EdfSignal(row, 250, label=name, physical_dimension="uV")
            for name, row in zip(CHANNELS, own, strict=True)
        ]
        edfio.Edf(channels).write(raw / f"{id_}.edf")
    return {"out": folder / "eeg", "crop": (0, seconds), "window": window}


def prepare(size, folder, device):
    options, (count, seconds, _), raw = simulate(size, folder), SHAPES[size], folder / "recordings"
    work = f"`eeg prepare`: {count} recordings of {seconds // 60} min"
    row = both(work, "eeg prepare", raw, api=size != "large", jobs=1, **options)

    def peer():
        own = mne.io.read_raw_edf(raw / "sub-001.edf", preload=True).resample(100)
        own.filter(1, 43, h_trans_bandwidth=4)  # half amplitude at 45 Hz, as ours
        # No channel is bad here. The peer is not charged for finding that out.
        data = ASR(sfreq=100, cutoff=20, verbose=False).fit_transform(own.get_data())
        data -= data.mean(0)
        np.save(folder / "peer.npy", np.float32(data / data.std(1, keepdims=True)))

    with mne.use_log_level("error"):
        row.peers["MNE and mne-denoise"] = count * fastest(peer, 2)
    shutil.rmtree(raw)
    yield row


def repair(size, folder, device):
    cases = {
        "small": [(19, 2, 0.1, 20)],
        "paper": [(21, 19, 0.1, 20), (21, 19, 0.3, 5)],
        "large": [(21, 190, 0.1, 20), (64, 19, 0.1, 20)],
    }
    for channels, minutes, share, cutoff in cases[size]:
        data = signals.eeg_with_artefacts(
            channels, 60 * minutes, 100, share, np.random.default_rng()
        )[0]
        found, peer = [], ASR(sfreq=100, cutoff=cutoff, verbose=False)
        row = Row(
            f"ASR: {channels} channels, {minutes} min, {share:.0%} artefacts, cutoff {cutoff}"
        )
        row.api = fastest(partial(keep, found, asr, data, 100, cutoff), 1 + (size != "large"))
        row.peers["mne-denoise"] = fastest(
            partial(keep, found, peer.fit_transform, data), 1 + (size != "large")
        )
        r = np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(found[0], found[-1], strict=True)])
        row.remark = f"r = {r:.3f}"
        yield row


def keep(results, function, *arguments):
    results.append(function(*arguments))


class Cropped(torch.nn.Module):
    """One of braindecode's networks, averaged along the window."""

    def __init__(self, name, n_chans=21):
        super().__init__()
        plain = braindecode("models").ShallowFBCSPNet
        self.net = plain(n_chans, 2, 600) if name == "shallow" else build(name, n_chans, 0.5)

    def forward(self, x):
        return self.net(x).reshape(len(x), 2, -1).mean(2)


def step(size, folder, device):
    def once(forward, optimiser, x, y):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(x), y)
        loss.backward()
        optimiser.step()
        return loss.item()  # also waits for a GPU

    for shape in {"small": [(8, 19, 2000), (64, 21, 600)], "paper": [(64, 21, 6000)], "large": []}[
        size
    ]:
        x, y = torch.randn(shape, device=device), torch.randint(2, shape[:1], device=device)
        ours, theirs = (
            ShallowNet(shape[1], 2, 600).to(device),
            Cropped("shallow", shape[1]).to(device),
        )
        api, peer = (
            fastest(partial(once, forward, torch.optim.AdamW(model.parameters()), x, y))
            for model, forward in ((ours, ours.cropped), (theirs, theirs))
        )
        yield Row(
            "ShallowNet step: {} x {} x {:,}".format(*shape), api=api, peers={"braindecode": peer}
        )


def stored(size, folder, seeds=1):
    """Return the prepared cohort's windows, labels and splits."""
    if not (folder / "eeg").exists():
        neurotrait.eeg.prepare(folder / "recordings", no_asr=True, **simulate(size, folder))
    part = select_part(folder / "eeg", "EEG cohort", None, target="group")
    test = own_test_set(part.sample)
    splits = [plan_fits(part.sample, test, 1, None, seed)[0].split for seed in range(seeds)]
    return StoredWindows.of(part, CHANNELS), part.sample.labels, splits


class Windows(torch.utils.data.Dataset):
    """The same files, read as braindecode reads them: a window at a time."""

    def __init__(self, windows, chosen, labels):
        self.windows, self.chosen, self.labels = (
            windows,
            chosen,
            labels[windows.cases[windows.recordings]],
        )

    def __len__(self):
        return len(self.chosen)

    def __getitem__(self, index):
        own = self.chosen[index : index + 1]
        return self.windows.load(own)[0], int(self.labels[own[0]])


def peer_epoch(name, windows, labels, split, device, share=1.0):
    """Time `EEGClassifier` on a share of one epoch with its validation, and scale to the whole."""
    sets = [windows.select(own) for own in split[:2]]
    training, validation = (
        Windows(windows, own[: round(share * len(own))], labels) for own in sets
    )
    model = braindecode("classifier").EEGClassifier(
        Cropped(name),
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.AdamW,
        train_split=lambda *_, **__: (training, validation),
        iterator_train__drop_last=False,
        batch_size=64,
        max_epochs=1,
        classes=[0, 1],
        device=device,
        verbose=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return fastest(partial(model.fit, training, None), 1) / share


def networks(size, folder, device):
    """The API's time is one epoch's. The command also scores, maps and writes a report."""
    windows, labels, (split,) = stored(size, folder)
    gigabytes = 4 * np.prod(windows.shape) / 1e9
    for name in ["shallow"] if size == "large" else TITLES:
        count = len(windows.select(split.train))
        work = f"{TITLES[name]}, an epoch: {count:,} windows of {windows.length // 100} s"
        options = {
            "target": "group",
            "model": name,
            "seeds": 1,
            "epochs": 1,
            "jobs": 1,
            "device": device,
        }
        row = Row(work, *command("eeg study", folder / "eeg", out=folder / name, **options))
        settings = replace(RECIPE, model=name)
        build(name, 21, 0.5)  # imports braindecode
        row.api = fastest(
            partial(train, Feed(windows, device, 64), labels, [(split, 0)], settings), 1
        )
        row.peers["`EEGClassifier`"] = peer_epoch(
            name, windows, labels, split, device, 0.05 if size == "large" else 1
        )
        if size == "large":
            warm, cold = (loading(windows, split, evict) / row.api for evict in (False, True))
            row.work += f", in a {gigabytes:.1f} GB cohort"
            row.remark = f"loading takes {warm:.0%} of our time, or {cold:.0%} from a cold disk"
        yield row
    if device != "cpu":
        starts = [(own, seed) for seed, own in enumerate(stored(size, folder, 10)[2])]
        api = fastest(partial(train, Feed(windows, device, 640), labels, starts, RECIPE))
        peer = 10 * min(peer_epoch("shallow", windows, labels, split, device) for _ in range(2))
        yield Row("Ten ShallowNets together, an epoch", api=api, peers={"`EEGClassifier`": peer})


def loading(windows, split, evict):
    for path in windows.parts.path.glob("*.signal.npy") if evict else ():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    chosen = np.random.default_rng().permutation(windows.select(split.train + split.validation))
    return fastest(lambda: [len(windows.load(own)) for own in batches(chosen, 64)], 1)


def search(size, folder, device):
    """The peer trains the same number of epochs, and is not charged for Optuna or a report."""
    windows, labels, (split,) = stored(size, folder)
    trials, epochs = (1, 1) if size == "large" else (4, 3)
    options = {
        "target": "group",
        "model": "shallow",
        "trials": trials,
        "epochs": epochs,
        "jobs": 1,
        "device": device,
    }
    work = f"`eeg search`: {trials} x {epochs} epochs, {len(windows.select(split.train)):,} windows"
    row = both(
        work, "eeg search", folder / "eeg", out=folder / "search", api=size != "large", **options
    )
    share = 0.05 if size == "large" else 1
    row.peers["`EEGClassifier`"] = (
        trials * epochs * peer_epoch("shallow", windows, labels, split, device, share)
    )
    yield row


def gradients(size, folder, device):
    windows, _, (split,) = stored(size, folder)
    network, chosen = Network("shallow", 21, 0.5, device), windows.select(split.test)
    row = Row(f"Amplitude gradients: {len(chosen):,} windows of {windows.length // 100} s")
    row.api = fastest(partial(network.gradients, Feed(windows, device, 64), split.test), 1)
    trials = [(x, 0, 0) for x in windows.load(chosen[:32])]
    peer = partial(
        braindecode("visualization").amplitude_gradients_per_trial,
        Cropped("shallow").to(device),
        trials,
        32,
    )
    row.peers["braindecode"] = fastest(peer, 1) * len(chosen) / len(trials)
    yield row


FEATURES = {
    "eeg": prepare,
    "asr": repair,
    "step": step,
    "networks": networks,
    "search": search,
    "gradients": gradients,
}
