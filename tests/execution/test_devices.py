"""Choosing a device, sharing cards among workers, and true float32. The cards are imitated."""

import os
import pickle
import time
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from types import SimpleNamespace

import distributed
import numpy as np
import pytest
import torch

from neurotrait import InputError
from neurotrait.eeg import ShallowClassifier
from neurotrait.eeg.features.windows import ArrayWindows
from neurotrait.eeg.networks import scoring, training
from neurotrait.eeg.networks.scoring import Feed, Network
from neurotrait.execution import workers as workers_module
from neurotrait.execution.cards import CROWDED, probe
from neurotrait.execution.device import choose_workers, one_thread
from neurotrait.execution.precision import true_float32, without_cudnn
from neurotrait.execution.tasks import Task
from neurotrait.fmri import ParcelClassifier
from neurotrait.fmri.models import svm
from neurotrait.fmri.models.classifier import (
    CrossValidation,
    GridPoint,
    cross_validate,
    fit_predict,
)
from neurotrait.stats.nuisance import Nuisance
from neurotrait.storage.parts import Parts, Result
from neurotrait.study.targets import TwoClasses

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)"
WINDOWS = np.random.default_rng(0).standard_normal((12, 2, 600), np.float32)
CLASSES = np.arange(12) % 2 == 0


def imitate_cards(*names, patch=setattr):
    """Make torch see a card for each name, such as A100-1: its model, then a serial number.

    No kernel runs on a V100. The card that is in use stands in `torch.cuda.imitated`.
    """
    in_use = []

    def ones(*size, device=None, **options):
        if str(device).startswith("cuda"):
            index = torch.device(device).index
            if index >= len(names):
                raise RuntimeError("CUDA error: invalid device ordinal")
            if names[index].startswith("V100"):
                raise RuntimeError(f"{NO_KERNEL}\nFor debugging consider passing...")
            device = "cpu"
        return torch._C._VariableFunctions.ones(*size, device=device, **options)

    @contextmanager
    def use(index):
        in_use.append(names[index])
        try:
            yield
        finally:
            in_use.pop()

    patch(torch, "ones", ones)
    patch(torch.cuda, "imitated", in_use)
    patch(torch.cuda, "device", use)
    patch(torch.cuda, "is_initialized", lambda: False)
    patch(torch.cuda, "device_count", lambda: len(names))
    patch(torch.cuda, "get_device_name", lambda index: names[index].split("-")[0])
    patch(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=names[index]))


@pytest.fixture
def cards(monkeypatch):
    """Give `imitate_cards`, whose changes are undone after the test."""
    return partial(imitate_cards, patch=partial(monkeypatch.setattr, raising=False))


def card_in_use():
    """A task's work: record which imitated card it runs on."""
    return Result({"card": torch.cuda.imitated[-1]})


def run_tasks(workers, folder, work, count=2):
    """Run `work` as `count` tasks, each long enough to get a worker, and return their records."""
    folder.mkdir(exist_ok=True)
    parts = Parts(folder)
    tasks = [Task(f"{number:024}", work, seconds=10) for number in range(count)]
    workers.run([tasks], parts, title="")
    return [parts.record(task.key) for task in tasks]


@pytest.mark.usefixtures("no_figures")
def test_a_study_falls_back_from_a_card_without_kernels(cards, cli, fmri_cohort, tmp_path):
    cards("V100")
    command = ["fmri", "study", fmri_cohort.path, "--target", "group", "--out", tmp_path]
    command += ["--permutations", 0, "--parcels", 2, "--models", "none", "--C", 1, "--jobs", 1]
    status, _, error = cli(*command, "--device", "cuda")
    assert status == 1
    assert error.count("\n") == 1
    assert f"--device cuda cannot be used here ({NO_KERNEL}). Use --device cpu." in error
    status, _, error = cli(*command)
    assert status == 0
    assert f"cannot use the GPU ({NO_KERNEL}), so this runs on the CPU." in error


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA must fail to start")
def test_a_card_that_is_counted_but_cannot_start_is_passed_over(monkeypatch, capsys):
    """This is torch's real failure to start CUDA, which is also what an old driver brings."""
    assert choose_workers(None, None, None).device == "cpu"
    assert capsys.readouterr().err == ""
    with pytest.raises(InputError, match="finds no GPU"):
        choose_workers(None, None, "cuda")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    workers = choose_workers(3, None, None)
    assert (workers.device, workers.jobs) == ("cpu", 3)
    assert "runs on the CPU" in capsys.readouterr().err


def test_the_reason_is_one_sentence(monkeypatch):
    def ones(*size, device):
        raise RuntimeError(f"{OLD_DRIVER}. Please update your GPU driver.")

    monkeypatch.setattr(torch, "ones", ones)
    assert probe(0) == OLD_DRIVER


@pytest.mark.parametrize(
    ("names", "jobs", "asked", "expected", "unused"),
    [
        (["A100"], None, None, (1, "cuda", (0,)), []),
        (["A100"], 4, None, (4, "cuda", (0,)), []),
        (["A100-1", "A100-2"], None, None, (2, "cuda", (0, 1)), []),
        (["A100-1", "A100-2"], 1, "CUDA", (1, "cuda", (0,)), []),
        (["A100-1", "A100-2"], 3, "cuda:1", (3, "cuda:1", (1,)), []),
        (["V100", "A100-1", "A100-2"], 1, None, (1, "cuda:1", (1,)), ["cuda:0"]),
        (["A100-1", "T4", "A100-2"], None, None, (2, "cuda", (0, 2)), ["cuda:1"]),
    ],
)
def test_jobs_are_obeyed_on_the_cards_that_work(
    cards, capsys, names, jobs, asked, expected, unused
):
    cards(*names)
    workers = choose_workers(jobs, None, asked)
    assert (workers.jobs, workers.device, workers.cards) == expected
    said = [line.partition(" (")[0] for line in capsys.readouterr().err.splitlines()]
    assert said == [f"The GPU {card} is not used" for card in unused]


@pytest.mark.parametrize("asked", ["gpu", "cuda0", "cuda:", "cuda:-1", "cuda:0", "cuda:2", 0])
def test_a_device_that_is_mistyped_unusable_or_absent_is_refused(cards, asked):
    cards("V100", "A100")
    with pytest.raises(InputError, match=f"--device {asked}"):
        choose_workers(None, None, asked)


def test_one_job_runs_on_the_card_that_works(cards, tmp_path):
    cards("V100", "A100")
    records = run_tasks(choose_workers(1, None, None), tmp_path, card_in_use)
    assert [record["card"] for record in records] == ["A100", "A100"]


@pytest.fixture
def pool_sizes(monkeypatch):
    """Run worker processes' tasks in this process, and list the size of each pool."""
    sizes = []

    def in_turn(pack, count, tasks):
        sizes.append(count)
        for task in tasks:
            copy_context().run(workers_module._unpack_and_run, pack(task))
            yield task

    monkeypatch.setattr(workers_module, "_in_processes", in_turn)
    return sizes


def feed_of_windows(batch_size):
    rows = np.arange(len(WINDOWS))
    return Feed(ArrayWindows(rows, rows, 2, 600, WINDOWS), "cpu", batch_size)


def windows_at_once(limit):
    """Work as a network does, on a card that has memory for `limit` windows."""
    feed = feed_of_windows(16)

    def attempt():
        room = 1 if CROWDED.get() else limit
        if feed.most > room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return Result({"at_once": feed.most})

    return feed.shrinking(attempt)


def test_a_crowded_card_gets_fewer_workers_and_not_smaller_batches(
    cards, pool_sizes, tmp_path, capsys
):
    cards("A100-1", "A100-2")
    records = run_tasks(choose_workers(4, None, None), tmp_path, partial(windows_at_once, 8), 4)
    assert pool_sizes == [4, 2]
    assert [record["at_once"] for record in records] == [8] * 4
    assert "CUDA out of memory). The command continues with --jobs 2." in capsys.readouterr().err


def test_the_svms_blocks_of_labellings_shrink_to_fit(monkeypatch):
    torch.manual_seed(0)
    points = torch.randn(40, 9)
    labellings = torch.rand(50, 30) < 0.5
    kernel = (torch.cdist(points, points[:30]).square() / -9).expm1()
    unhindered = svm.decision_values(kernel[:30], kernel[30:], labellings, C=1)
    solve = svm._Solver.solve
    refused = []

    def solve_few(solver, block, most_rounds):
        if len(block) > 7:
            refused.append(len(block))
            raise torch.OutOfMemoryError
        return solve(solver, block, most_rounds)

    monkeypatch.setattr(svm._Solver, "solve", solve_few)
    cramped = svm.decision_values(kernel[:30], kernel[30:], labellings, C=1)
    assert refused
    assert torch.allclose(cramped, unhindered, atol=2e-3)


def test_cards_that_admit_no_worker_are_used_by_the_command_itself(cards, pool_sizes, tmp_path):
    cards("A100-1", "A100-2")
    workers = choose_workers(None, None, None)
    cards("V100-1", "V100-2")  # from now on every probe fails, as on a card in exclusive mode
    assert len(run_tasks(workers, tmp_path, card_in_use)) == 2
    assert pool_sizes == [2]


def test_an_error_that_is_not_the_cards_is_not_retried(cards, pool_sizes, tmp_path):
    cards("A100")
    with pytest.raises(RuntimeError, match="negative dimension"):
        run_tasks(choose_workers(2, None, None), tmp_path, partial(torch.empty, -1))
    assert pool_sizes == [2]


def card_once_both_have_one(folder):
    """Hold a card until a second worker has come to `folder`, so that neither does both tasks."""
    (folder / str(os.getpid())).touch()
    deadline = time.monotonic() + 120  # only so that a failure ends
    while len(list(folder.iterdir())) < 2 and time.monotonic() < deadline:
        time.sleep(0.02)
    return card_in_use()


def test_dask_workers_share_out_the_cards_that_they_see(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    views = [
        # What each of two workers sees, and the cards that they should then use.
        (["A100-1", "A100-2"], ["A100-1", "A100-2"], ["A100-1", "A100-2"]),
        (["A100-1"], ["A100-2"], ["A100-1", "A100-2"]),
        (["A100-1", "A100-2"], ["A100-2", "A100-1"], ["A100-1", "A100-2"]),
        (["V100", "A100"], ["V100", "A100"], ["A100", "A100"]),
    ]
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        workers = choose_workers(None, cluster.scheduler_address, "cuda")
        client.run(imitate_cards, "V100")
        with pytest.raises(InputError, match=f"cluster worker .*{NO_KERNEL}.*--device cpu"):
            run_tasks(workers, tmp_path / "refused", card_in_use, 1)

        first_worker, second_worker = client.nthreads()
        for number, (first_sees, second_sees, expected) in enumerate(views):
            client.run(imitate_cards, *first_sees, workers=[first_worker])
            client.run(imitate_cards, *second_sees, workers=[second_worker])
            meeting = tmp_path / f"meeting{number}"
            meeting.mkdir()
            work = partial(card_once_both_have_one, meeting)
            records = run_tasks(workers, tmp_path / str(number), work)
            assert sorted(record["card"] for record in records) == expected


def test_a_classifier_predicts_where_it_was_fitted(cards, monkeypatch, capsys):
    classifier = ShallowClassifier(epochs=1, random_state=0)
    cards()
    scores = classifier.fit(WINDOWS, CLASSES).decision_function(WINDOWS)
    saved = pickle.dumps(classifier)
    cards("A100")
    for model in (classifier.set_params(device="cuda"), pickle.loads(saved)):
        assert model.device_ == "cpu"
        assert np.array_equal(model.decision_function(WINDOWS), scores)

    moves = []
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, to: moves.append((module, to)))
    classifier.device_ = "cuda:0"
    saved = pickle.dumps(classifier)
    assert pickle.loads(saved).device_ == "cuda:0"
    assert [to for _, to in moves] == ["cpu", "cuda:0"]
    moved_to_cpu, _ = moves[0]
    assert moved_to_cpu is not classifier.network_.module  # which has to stay on its card
    cards()
    assert np.array_equal(pickle.loads(saved).decision_function(WINDOWS), scores)
    assert "so it predicts on the CPU" in capsys.readouterr().err


BACKENDS = torch.backends
needs_fp32_precision = pytest.mark.skipif(
    not hasattr(BACKENDS, "fp32_precision"), reason="torch is older than 2.9"
)


def precisions(device):
    """Return the precision of convolutions, recurrent layers and matrix products."""
    if device == "cuda":
        settings = [BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn, BACKENDS.cuda.matmul]
    else:
        settings = [BACKENDS.mkldnn.conv, BACKENDS.mkldnn.rnn, BACKENDS.mkldnn.matmul]
    return [setting.fp32_precision for setting in settings]


@pytest.fixture
def coarse_products():
    """Allow what many training scripts do: TF32 on a GPU, and bfloat16 on a CPU."""
    torch.set_float32_matmul_precision("medium")
    yield
    torch.set_float32_matmul_precision("highest")


@needs_fp32_precision
@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_true_float32_overrules_the_caller_and_then_gives_way(coarse_products, kind):
    before = precisions(kind)
    assert {"tf32", "bf16"} & set(before)
    with pytest.raises(KeyError), true_float32(kind), without_cudnn():
        assert not {"tf32", "bf16"} & set(precisions(kind))
        assert not BACKENDS.cudnn.enabled
        raise KeyError
    assert precisions(kind) == before
    assert torch.get_float32_matmul_precision() == "medium"
    assert BACKENDS.cudnn.allow_tf32 and BACKENDS.cudnn.enabled


@needs_fp32_precision
def test_inherited_settings_go_on_inheriting():
    BACKENDS.cuda.matmul.fp32_precision = "none"
    with BACKENDS.flags(fp32_precision="tf32"), true_float32("cuda"):
        assert precisions("cuda") == ["ieee"] * 3
    assert BACKENDS.cuda.matmul.fp32_precision == "none"


def test_true_float32_with_the_flags_of_older_versions(coarse_products, monkeypatch):
    cudnn = SimpleNamespace(allow_tf32=True)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "backends", SimpleNamespace(cudnn=cudnn))
        with true_float32("cpu"):
            assert (cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (False, "highest")
    assert (cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, "medium")


@needs_fp32_precision
def test_every_model_computes_in_true_float32(coarse_products, monkeypatch):
    seen = []

    def watch(holder, name):
        real = getattr(holder, name)

        def watched(*arguments):
            seen.append(BACKENDS.mkldnn.matmul.fp32_precision)
            return real(*arguments)

        monkeypatch.setattr(holder, name, watched)

    watch(training, "outputs_of")
    watch(scoring, "outputs_of")
    watch(svm._Solver, "solve")
    feed = feed_of_windows(4)
    features = WINDOWS[:, 0]
    everyone = np.ones(len(features), bool)
    plan = CrossValidation(
        labellings=CLASSES[None],
        nuisance=Nuisance.none(len(features)),
        folds=np.arange(len(features)) % 3,
        learners=everyone,
        inner=[],
        Cs=[1],
        gammas=[1],
    )
    target = TwoClasses("y", positive="yes", negative="no")
    point = GridPoint(C=1, gamma=0.01)
    for compute in (
        lambda: ShallowClassifier(epochs=1, device="cpu").fit(WINDOWS, CLASSES).predict(WINDOWS),
        lambda: Network("shallow", target, 2, 0.5, "cpu").gradients(feed, CLASSES),
        lambda: ParcelClassifier().fit(features, CLASSES),
        lambda: cross_validate(lambda: [features], plan),
        lambda: fit_predict([features], plan.nuisance, CLASSES[:8], everyone[:8], point, "cpu"),
    ):
        seen.clear()
        compute()
        assert set(seen) == {"ieee"}
        assert BACKENDS.mkldnn.matmul.fp32_precision == "bf16"
    with one_thread():
        assert BACKENDS.mkldnn.matmul.fp32_precision == "ieee"


def test_a_callers_autocast_and_random_state_are_left_out_of_it(monkeypatch):
    def scores():
        classifier = ShallowClassifier(epochs=1, device="cpu", random_state=0)
        return classifier.fit(WINDOWS, CLASSES).decision_function(WINDOWS)

    monkeypatch.setattr(torch.cuda, "manual_seed_all", None)  # so that seeding the cards fails
    state = torch.get_rng_state()
    without_autocast = scores()
    with torch.autocast("cpu", torch.bfloat16):
        assert np.array_equal(scores(), without_autocast)
    assert torch.equal(torch.get_rng_state(), state)
