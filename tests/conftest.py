import os
import pkgutil
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest
import torch

import neurotrait
from neurotrait import reporting
from neurotrait.cli import run
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.reporting.drawing import Picture
from neurotrait.simulation import signals

DATA = Path(os.environ.get("NEUROTRAIT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

# Test files run side by side, so threads would only wait for each other.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("real data are absent: set NEUROTRAIT_TEST_DATA (see docs/development.md)")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def mirror(tmp_path_factory):
    """Send every download to a loopback server with the real reference files, if there are any."""
    files = {path.name: path for path in (DATA / "imaging").rglob("*")}

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(files.get(path.lstrip("/"), DATA / "absent"))

        def log_message(self, *arguments):
            self.server.requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("NEUROTRAIT_MIRROR", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("NEUROTRAIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    return request.param


@pytest.fixture
def cli(capsys):
    """Run a command; return its status, standard output and standard error."""

    def call(*arguments):
        return run([str(argument) for argument in arguments]), *capsys.readouterr()

    return call


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_figures(monkeypatch):
    """Draw every figure blank. In small studies, drawing takes most of the time."""
    for module in pkgutil.walk_packages(reporting.__path__, "neurotrait.reporting."):
        if hasattr(sys.modules.get(module.name), "picture"):
            monkeypatch.setattr(f"{module.name}.picture", lambda *_, **__: Picture(b"<svg/>"))


@pytest.fixture
def matrix_cohort(tmp_path):
    """Prepare noisy matrices around an `anatomy`, for patients and controls in turn."""

    def prepare(name, count=24, seed=0, anatomy=None, codes=(), overwrite=False, **columns):
        anatomy = np.zeros((8, 8)) if anatomy is None else anatomy
        z = anatomy + np.random.default_rng(seed).normal(0, 0.1, (count, *anatomy.shape))
        matrices = np.where(np.eye(len(anatomy)), 1, np.tanh((z + z.mT) / 2))
        ids = [f"{name.replace('/', '')}{number:02}" for number in range(count)]
        groups = np.resize(["patient", "control"], count)
        table = pd.DataFrame({"participant_id": ids, "group": groups} | columns)
        return neurotrait.fmri.prepare(
            dict(zip(table["participant_id"], matrices, strict=True)),
            participants=table,
            codes=codes,
            out=tmp_path / name,
            jobs=1,
            overwrite=overwrite,
        )

    return prepare


@pytest.fixture(scope="session")
def real_connectomes(data):
    def load(cohort):
        packed = np.load(data / "fmri" / cohort / "connectomes.npz")
        size = int(packed["n_parcels"])
        z = np.zeros((len(packed["participant_id"]), size, size), np.float32)
        i, j = np.triu_indices(size, 1)
        z[:, i, j] = z[:, j, i] = packed["triu"]
        return pd.Index(packed["participant_id"]), z

    return load


@pytest.fixture(scope="session")
def simulate_series():
    """Write a file of 12 parcels per person; parcels 2, 6 and 10 are coupled in `planted`."""

    def write(folder, count=40, strength=0.6, seed=0):
        rng = np.random.default_rng(seed)
        table = signals.people(count, rng)
        table["site"] = np.resize(["north", "south"], count)
        table["family"] = [f"f{row // 2}" for row in range(count)]
        (folder / "raw").mkdir(parents=True)
        for id_, group in zip(table["participant_id"], table["group"], strict=True):
            volumes = int(rng.integers(100, 140))
            coupling = strength if group == "planted" else 0.0
            np.save(
                folder / "raw" / f"{id_}.npy",
                signals.parcel_series(volumes, 12, [1, 5, 9], coupling, rng),
            )
        table.to_csv(folder / "people.tsv", sep="\t", index=False)
        return folder / "raw", folder / "people.tsv"

    return write


@pytest.fixture(scope="session")
def fmri_cohort(tmp_path_factory, simulate_series):
    folder = tmp_path_factory.mktemp("fmri")
    raw, table = simulate_series(folder)
    return neurotrait.fmri.prepare(raw, participants=table, out=folder / "cohort")


@pytest.fixture(scope="session")
def simulate_recordings():
    """Write 20 s of EEG per person and their table; `planted` has a 10 Hz rhythm at O1 and O2."""

    def write(folder, count=24, seed=0, ears=False):
        rng = np.random.default_rng(seed)
        table = signals.people(count, rng).assign(site=np.resize(list("abc"), count))
        folder.mkdir(exist_ok=True)
        table.to_csv(folder / "participants.tsv", sep="\t", index=False)
        for id_, group in zip(table["participant_id"], table["group"], strict=True):
            rhythm = 1.5 if group == "planted" else 0.0
            on_scalp = signals.eeg_signals(20, 100, ["O1", "O2"], rhythm, rng)
            at_ears = rng.normal(0, 15, (2, 2000))
            rows = list(zip(SCALP, on_scalp, strict=True))
            if ears:
                rows += zip(EARS, at_ears, strict=True)
            channels = [edfio.EdfSignal(row, 100, label=name) for name, row in rows]
            edfio.Edf(channels).write(folder / f"{id_}.edf")
        return folder

    return write


@pytest.fixture(scope="session")
def eeg_files(tmp_path_factory, simulate_recordings):
    return simulate_recordings(tmp_path_factory.mktemp("eeg"))
