"""Killed commands and workers, full disks, two runs at once, Ctrl-C, and a Dask cluster."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.execution import progress
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.storage.parts import Parts, Result

pytestmark = pytest.mark.usefixtures("no_figures")
STUDY = {"target": "group", "permutations": 499, "folds": 4, "C": "1,4", "gamma": "scale"}
QUICK = {**STUDY, "permutations": 19, "C": 1, "parcels": "1-3", "jobs": 1}
# Worker processes start however small the work, and each task lasts long enough to be met.
SLOWED = """
import sys, time
from neurotrait import cli
from neurotrait.execution import workers
from neurotrait.fmri.models import jobs as models
workers._START_SECONDS = 1e-9
task = models.Job.task
def slow(self, *arguments):
    from functools import partial
    from test_resilience_tasks import after
    own = task(self, *arguments)
    return own._replace(work=partial(after, 0.2, own.work))
models.Job.task = slow
cli.main()
"""


def tables(folder):
    names = sorted(path.relative_to(folder) for path in folder.rglob("*.tsv"))
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture(scope="module")
def undisturbed(fmri_cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    return tables(fmri.study(fmri_cohort, out=out, jobs=1, device="cpu", **STUDY).path)


def wait_for(condition):
    deadline = time.monotonic() + 120  # only so that a failure ends
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


@pytest.fixture
def start(fmri_cohort, tmp_path):
    """Start the study as a command, and return once it has finished some more tasks."""
    (tmp_path / "test_resilience_tasks.py").write_text(
        "import time\ndef after(seconds, work):\n    time.sleep(seconds)\n    return work()\n"
    )
    out, started = tmp_path / "study", []

    def call():
        before = len(list(out.glob("parts/*.json")))
        line = ["fmri", "study", fmri_cohort.path, "--out", out, "--jobs", 2, "--device", "cpu"]
        line += [f"--{name}={value}" for name, value in STUDY.items()]
        process = subprocess.Popen(
            [sys.executable, "-c", SLOWED, *map(str, line)],
            cwd=tmp_path,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell has its background jobs ignore Ctrl-C, and children inherit that.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        wait_for(lambda: len(list(out.glob("parts/*.json"))) >= before + 2)
        return process, psutil.Process(process.pid).children(recursive=True)

    yield call
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_whatever_is_killed_the_tables_are_the_same(start, fmri_cohort, tmp_path, undisturbed):
    out = tmp_path / "study"
    process, children = start()
    with pytest.raises(InputError, match="Another run is writing"):
        fmri.study(fmri_cohort, out=out, **STUDY)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
    error = process.communicate()[1]
    assert (process.returncode, error.count("\n"), "resume" in error) == (130, 1, True), error
    wait_for(lambda: not alive(children))

    process, children = start()
    process.kill()
    wait_for(lambda: not alive(children))
    with pytest.raises(InputError, match="unfinished"):
        neurotrait.Study.open(out)
    kept = {path: path.stat().st_mtime_ns for path in out.glob("parts/*.json")}

    process, children = start()
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    next(child for child in children if "LokyProcess" in " ".join(child.cmdline())).kill()
    assert process.wait() == 0, process.stderr.read()
    assert tables(out) == undisturbed
    assert [path.name for path in out.rglob(".*")] in ([], [".neurotrait.lock"])


def test_a_task_that_always_kills_its_worker_gets_a_message(tmp_path):
    tasks = [Task(f"{number:024}", partial(os._exit, 9), 10) for number in range(2)]
    with pytest.raises(InputError, match="lack of memory.*fewer --jobs"):
        Workers(2).run([tasks], Parts(tmp_path), title="")


def test_a_failure_at_any_write_loses_nothing(fmri_cohort, tmp_path, monkeypatch):
    """Every file arrives by a rename, so failing each rename in turn meets every state."""
    monkeypatch.setattr("neurotrait.fmri.analysis.add_report", lambda draft: None)
    monkeypatch.setattr(
        "neurotrait.fmri.interpreting.interpretation.add_report", lambda *_, **__: None
    )
    replace, left = Path.replace, [np.inf]

    def failing(self, target):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    study = partial(fmri.study, fmri_cohort, **QUICK | {"models": "none"})
    for command in (lambda out: study(out=out), partial(fmri.interpret, top=50, decode="none")):
        left[0] = np.inf
        expected = tables(command(tmp_path / "whole").path)
        for left[0] in range(99):
            try:
                command(tmp_path / "broken")
                break
            except OSError:
                with suppress(InputError):  # it is unfinished, or else still whole
                    assert len(neurotrait.Study.open(tmp_path / "broken").parcels) == 3
        assert tables(tmp_path / "broken") == expected


def test_a_full_disk_gets_a_message(tmp_path, simulate_series, fmri_cohort):
    raw, table = simulate_series(tmp_path)
    line = ["fmri", "prepare", raw, "--participants", table, "--out", tmp_path / "cohort"]
    result = subprocess.run(
        [sys.executable, "-m", "neurotrait", *line],
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert "Finished work is kept" in result.stderr
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort")
    np.testing.assert_array_equal(cohort.array("connectomes"), fmri_cohort.array("connectomes"))


def test_a_short_file_does_not_pass_for_a_result(tmp_path):
    parts = Parts(tmp_path)
    parts.save("key", Result(arrays={"values": np.arange(100)}))
    assert parts.has("key")
    os.truncate(tmp_path / "key.values.npy", 500)
    assert not parts.has("key")


def test_long_work_is_announced_first_with_ways_to_shorten_it(
    fmri_cohort, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(progress, "_slowness", lambda: 1000)
    monkeypatch.setattr("neurotrait.fmri.models.jobs.cross_validate", None)
    with pytest.raises(TypeError):
        fmri.study(fmri_cohort, target="group", out=tmp_path, jobs=1, device="cpu")
    assert "hours on 1 worker. To shorten it: --C 1 --gamma scale" in capsys.readouterr().err


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as own:
        yield own


def test_a_cluster_gives_the_same_tables_though_a_worker_dies(
    cluster, fmri_cohort, tmp_path, monkeypatch, undisturbed
):
    sizes, submit = [], distributed.Client.submit

    def watched(self, function, call, packed, *others, **options):
        sizes.append(len(packed))
        if len(sizes) == 10:
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
        return submit(self, function, call, packed, *others, **options)

    monkeypatch.setattr(distributed.Client, "submit", watched)
    monkeypatch.setattr("neurotrait.fmri.models.jobs.cross_validate", None)  # nothing runs here
    monkeypatch.chdir(tmp_path)
    fmri.study(fmri_cohort, out="study", cluster=cluster.scheduler_address, **STUDY)
    assert tables(tmp_path / "study") == undisturbed
    assert len(sizes) == 15
    assert max(sizes) < 5000  # the permuted labels alone are 20,000 bytes


def test_people_seeds_and_trials_run_on_a_cluster(cluster, eeg_files, tmp_path):
    found = []
    for name, where in (("a", {"jobs": 1}), ("b", {"cluster": cluster.scheduler_address})):
        cohort = eeg.prepare(
            eeg_files, out=tmp_path / name / "cohort", crop=(0, 20), window=10, **where
        )
        options = {"target": "group", "epochs": 2, "device": "cpu", **where}
        eeg.study(cohort, out=tmp_path / name / "study", seeds=2, folds=2, **options)
        eeg.search(cohort, out=tmp_path / name / "search", model="shallow", trials=1, **options)
        found.append(tables(tmp_path / name))
    assert found[0] == found[1]


def test_a_cluster_that_is_absent_or_unlike_gets_a_message(
    cluster, fmri_cohort, tmp_path, monkeypatch
):
    from neurotrait.execution import cluster as module

    monkeypatch.setattr(module, "_CONNECT_SECONDS", 0.5)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        fmri.study(fmri_cohort, out=tmp_path, cluster="127.0.0.1:9", **QUICK)
    monkeypatch.setattr(module, "_CONNECT_SECONDS", 30)
    monkeypatch.setattr(module, "version", lambda name: "0.0")
    with pytest.raises(InputError, match="worker has neurotrait.*same environment"):
        fmri.study(fmri_cohort, out=tmp_path, cluster=cluster.scheduler_address, **QUICK)
