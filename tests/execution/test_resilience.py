"""Killed commands and workers, full disks, two commands at once, Ctrl-C, and a Dask cluster."""

import errno
import logging
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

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
QUICK = STUDY | {"permutations": 19, "C": 1, "parcels": "1-3", "jobs": 1}
STOPPED_BY_CTRL_C = 130


def tables(folder):
    """Return the bytes of each table under a folder, by its path there."""
    contents = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.tsv")}
    assert contents
    return contents


@pytest.fixture(scope="module")
def undisturbed(fmri_cohort, tmp_path_factory):
    """The tables of `STUDY` when nothing goes wrong."""
    out = tmp_path_factory.mktemp("undisturbed")
    fmri.study(fmri_cohort, out=out, jobs=1, device="cpu", **STUDY)
    return tables(out)


class FittedHere(Exception):
    """An SVM was cross-validated in the test's own process."""


def forbid_fitting_here(monkeypatch):
    monkeypatch.setattr(
        "neurotrait.fmri.models.fitting.cross_validate", Mock(side_effect=FittedHere)
    )


# Signals


def wait_for(condition):
    deadline = time.monotonic() + 120  # only so that a failure ends
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_gone(processes):
    assert processes
    wait_for(lambda: not any(map(is_alive, processes)))


def finished_tasks(out):
    """Return the time at which each finished task's record was written, by its file."""
    return {path: path.stat().st_mtime_ns for path in out.glob("parts/*.json")}


@pytest.fixture
def start_study(fmri_cohort):
    """Give a function that starts `STUDY` as a command, and waits for two more finished tasks.

    It returns the command's process, and the processes that it started.
    """
    started = []

    def start(out):
        arguments = ["fmri", "study", fmri_cohort.path, "--out", out, "--jobs=2", "--device=cpu"]
        arguments += [f"--{name}={value}" for name, value in STUDY.items()]
        n_before = len(finished_tasks(out))
        command = subprocess.Popen(
            [sys.executable, "-c", "import slowed_command; slowed_command.main()", *arguments],
            cwd=Path(__file__).parent,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell has its background jobs ignore Ctrl-C, and children inherit that.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )
        started.append(command)

        def has_got_further():
            assert command.poll() is None, command.stderr.read()
            return len(finished_tasks(out)) >= n_before + 2

        wait_for(has_got_further)
        return command, psutil.Process(command.pid).children(recursive=True)

    yield start
    for command in started:
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)


def test_whatever_is_killed_the_tables_are_the_same(
    start_study, fmri_cohort, tmp_path, undisturbed
):
    # A second command is refused, and Ctrl-C stops the first.
    command, children = start_study(tmp_path)
    with pytest.raises(InputError, match="Another run is writing"):
        fmri.study(fmri_cohort, out=tmp_path, **STUDY)
    os.killpg(command.pid, signal.SIGINT)  # as a terminal sends it
    _, error = command.communicate()
    assert command.returncode == STOPPED_BY_CTRL_C, error
    assert error.count("\n") == 1, error
    assert "resume" in error
    wait_until_gone(children)

    # The command is killed, and its workers end by themselves.
    command, children = start_study(tmp_path)
    command.kill()
    wait_until_gone(children)
    with pytest.raises(InputError, match="unfinished"):
        neurotrait.Study.open(tmp_path)
    finished_before = finished_tasks(tmp_path)

    # A worker is killed, and the command goes on.
    command, children = start_study(tmp_path)
    assert finished_before.items() <= finished_tasks(tmp_path).items()  # none was done again
    worker = next(child for child in children if "LokyProcess" in " ".join(child.cmdline()))
    worker.kill()
    assert command.wait() == 0, command.stderr.read()
    assert tables(tmp_path) == undisturbed
    assert {path.name for path in tmp_path.rglob(".*")} <= {".neurotrait.lock"}


def test_a_task_that_always_kills_its_worker_gets_a_message(tmp_path):
    tasks = [Task(f"{number:024}", partial(os._exit, 9), seconds=10) for number in range(2)]
    with pytest.raises(InputError, match="lack of memory.*fewer --jobs"):
        Workers(2).run([tasks], Parts(tmp_path), title="")


# Disks


def runs_with_room_for(n_files, command):
    """Run a command on a disk that is full after some files. Return whether it got to its end."""
    replace = Path.replace
    written = []

    def replace_if_there_is_room(draft, target):
        if len(written) == n_files:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(target)
        return replace(draft, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace_if_there_is_room)
        try:
            command()
        except OSError as error:
            assert error.errno == errno.ENOSPC
            return False
    return True


def test_a_failure_at_any_write_loses_nothing(fmri_cohort, tmp_path, monkeypatch):
    """Every file arrives by a rename, so failing each rename in turn meets every state."""

    def study(out):
        fmri.study(fmri_cohort, out=out, models="none", **QUICK)

    def interpret(out):
        fmri.interpret(out, top=50, decode="none")

    monkeypatch.setattr("neurotrait.reporting.add_report", lambda draft: None)
    whole = tmp_path / "whole"
    broken = tmp_path / "broken"
    for command in (study, interpret):
        command(whole)
        n_files = 0
        while not runs_with_room_for(n_files, partial(command, broken)):
            with suppress(InputError):  # it is unfinished, or else still whole
                assert len(neurotrait.Study.open(broken).parcels) == 3
            n_files += 1
            assert n_files < 100
        assert n_files > 3
        assert tables(broken) == tables(whole)


def test_a_full_disk_gets_a_message(tmp_path, simulate_series, fmri_cohort):
    raw, table = simulate_series(tmp_path)
    arguments = ["fmri", "prepare", raw, "--participants", table, "--out", tmp_path / "cohort"]
    result = subprocess.run(
        [sys.executable, "-m", "neurotrait", *arguments],
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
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
    forbid_fitting_here(monkeypatch)
    with pytest.raises(FittedHere):
        fmri.study(fmri_cohort, target="group", out=tmp_path, jobs=1, device="cpu")
    printed = capsys.readouterr().err
    assert "hours on 1 worker. To shorten it, use any of these: --C 1 --gamma scale" in printed


# Clusters


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as local_cluster:
        yield local_cluster


@pytest.mark.usefixtures("in_tmp_path")
def test_a_cluster_gives_the_same_tables_though_a_worker_dies(
    cluster, fmri_cohort, tmp_path, monkeypatch, undisturbed
):
    submit = distributed.Client.submit
    task_sizes = []

    def kill_a_worker_at_the_tenth(client, function, call, packed, *others, **options):
        task_sizes.append(len(packed))
        if len(task_sizes) == 10:
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
        return submit(client, function, call, packed, *others, **options)

    monkeypatch.setattr(distributed.Client, "submit", kill_a_worker_at_the_tenth)
    forbid_fitting_here(monkeypatch)
    # The path is relative to a folder that the workers are not in.
    fmri.study(fmri_cohort, out="study", cluster=cluster.scheduler_address, **STUDY)
    assert tables(tmp_path / "study") == undisturbed
    assert len(task_sizes) == 15
    assert max(task_sizes) < 5000  # the permuted labels alone are 20,000 bytes


def test_people_seeds_and_trials_run_on_a_cluster(cluster, eeg_files, tmp_path):
    def eeg_tables(folder, **workers):
        cohort = eeg.prepare(eeg_files, out=folder / "cohort", crop=(0, 20), window=10, **workers)
        options = {"target": "group", "epochs": 2, "device": "cpu", **workers}
        eeg.study(cohort, out=folder / "study", seeds=2, folds=2, **options)
        eeg.search(cohort, out=folder / "search", model="shallow", trials=1, **options)
        return tables(folder)

    expected = eeg_tables(tmp_path / "here", jobs=1)
    assert eeg_tables(tmp_path / "there", cluster=cluster.scheduler_address) == expected


def test_a_cluster_that_is_absent_gets_a_message(fmri_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("neurotrait.execution.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:  # a port of ours, at which nothing listens
        reserved.bind(("127.0.0.1", 0))
        _, port = reserved.getsockname()
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            fmri.study(fmri_cohort, out=tmp_path, cluster=f"127.0.0.1:{port}", **QUICK)


def test_a_cluster_with_other_versions_gets_a_message(cluster, fmri_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("neurotrait.execution.cluster._CONNECT_SECONDS", 30)
    monkeypatch.setattr("neurotrait.execution.cluster.version", lambda name: "0.0")
    with pytest.raises(InputError, match="worker has neurotrait.*same environment"):
        fmri.study(fmri_cohort, out=tmp_path, cluster=cluster.scheduler_address, **QUICK)
