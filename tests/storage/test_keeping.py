"""Repeating a command loses no edit and no result, and redoes only what changed."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pybv
import pytest

import neurotrait
from neurotrait import Cohort, InputError, fmri
from neurotrait.eeg.reading.channels import SCALP

QUICK = {
    "target": "group",
    "C": 1,
    "gamma": "scale",
    "folds": 3,
    "permutations": 0,
    "jobs": 1,
    "models": "none",
    "parcels": "1-4",
}
PLAN = """
[[step]]
name = "cohort"
command = "fmri prepare"
input = "raw"
participants = "people.tsv"
"""
pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


@pytest.fixture
def prepare(tmp_path, simulate_series):
    """Simulate 24 people's files, and return the command that prepares them."""
    simulate_series(tmp_path, count=24)

    def command(**options):
        return fmri.prepare("raw", participants="people.tsv", out="cohort", jobs=1, **options)

    return command


def edit(path, **columns):
    """Set columns of a table, as a user might. Return the file's new content."""
    table = pd.read_csv(path, sep="\t", dtype="str").assign(**columns)
    table.to_csv(path, sep="\t", index=False)
    return Path(path).read_bytes()


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_edits_stay_until_overwrite_and_are_then_set_aside(prepare):
    prepare()
    edited = edit("cohort/participants.tsv", rating="good")
    for _ in range(2):
        assert set(prepare().participants["rating"]) == {"good"}
    edit("people.tsv", hand="left")
    with pytest.raises(InputError, match="participants.tsv was edited"):
        prepare()
    assert Path("cohort/participants.tsv").read_bytes() == edited
    assert "rating" not in prepare(overwrite=True).participants
    prepare(overwrite=True)
    assert [path.read_bytes() for path in Path("cohort").glob("*edited*")] == [edited]


def test_a_pool_keeps_its_edits(matrix_cohort):
    cohorts = [matrix_cohort("a"), matrix_cohort("b", seed=1)]
    neurotrait.pool(cohorts, out="pool")
    edit("pool/participants.tsv", rating="good")
    assert "rating" in neurotrait.pool(cohorts, out="pool").participants


def test_a_plan_loses_nothing_even_with_overwrite(prepare):
    Path("plan.toml").write_text(PLAN)
    neurotrait.run("plan.toml", out="out", jobs=1)
    edit("out/cohort/participants.tsv", rating="good")
    neurotrait.run("plan.toml", out="out", jobs=1, overwrite=True)
    Path("raw/sub-001.npy").unlink()
    with pytest.raises(InputError, match="can no longer be read"):
        neurotrait.run("plan.toml", out="out", jobs=1, overwrite=True)
    assert Cohort.open("out/cohort").participants["rating"].count() == 24


@pytest.mark.parametrize(
    "leaves", ["nothing", "a broken link", "an empty file", "a pointer", "another scan"]
)
def test_results_of_archived_files_are_not_deleted(prepare, leaves):
    prepare()
    before = contents("cohort")
    path = Path("raw/sub-003.npy")
    path.unlink()
    if leaves == "a broken link":
        path.symlink_to("on-tape")
    elif leaves == "an empty file":
        path.touch()
    elif leaves == "a pointer":
        path.write_text("/annex/objects/SHA256E-s9--0a.npy")
    elif leaves == "another scan":
        np.save("raw/sub-003_run-2.npy", np.random.default_rng(0).normal(size=(90, 12)))
    with pytest.raises(InputError, match=r"1 file that can no longer be read \(sub-003.npy"):
        prepare()
    assert before.items() <= contents("cohort").items()
    assert "sub-003.npy" not in set(prepare(overwrite=True).table("files")["file"])


def test_results_are_not_deleted_when_a_header_loses_its_data_file(tmp_path):
    for seed, name in enumerate(("sub-1", "sub-2")):
        data = np.random.default_rng(seed).normal(0, 2e-5, (19, 600))
        pybv.write_brainvision(
            data=data, sfreq=100, ch_names=list(SCALP), fname_base=name, folder_out="raw"
        )
    options = {"crop": (0, 6), "window": 6, "no_asr": True, "jobs": 1, "out": "cohort"}
    table = pd.DataFrame({"participant_id": ["sub-1", "sub-2"]})
    neurotrait.eeg.prepare("raw", participants=table, **options)
    Path("raw/sub-2.eeg").unlink()
    with pytest.raises(InputError, match="can no longer be read"):
        neurotrait.eeg.prepare("raw", participants=table, **options)


def test_a_renamed_file_and_a_deleted_row_need_no_overwrite(prepare):
    prepare()
    Path("raw/sub-003.npy").rename("raw/sub-003_run-1.npy")
    pd.read_csv("people.tsv", sep="\t")[:-1].to_csv("people.tsv", sep="\t", index=False)
    assert prepare().summary["n_participants"] == 23


@pytest.mark.parametrize("failure", [MemoryError(), OSError(errno.EIO, "Input/output error")])
@pytest.mark.parametrize("times", [1, 2])
def test_a_passing_failure_is_neither_remembered_nor_called_damage(
    prepare, monkeypatch, failure, times
):
    open_memmap = np.lib.format.open_memmap
    failures = [failure] * times

    def failing(path, **options):
        if failures and str(path).endswith("sub-005.npy"):
            raise failures.pop()
        return open_memmap(path, **options)

    monkeypatch.setattr(np.lib.format, "open_memmap", failing)
    cohort = prepare()
    assert not failures
    assert len(cohort.excluded) == times - 1
    assert cohort.excluded["reason"].str.contains(r"cannot be read \((?:out of memory|Input)").all()
    assert prepare().summary["n_participants"] == 24


def test_only_a_change_in_content_is_read_again(prepare, files_read):
    prepare()
    files_read.clear()
    for path in Path("raw").iterdir():
        path.chmod(0o440)
    prepare()
    assert not files_read
    path = Path("raw/sub-002.npy")
    state = path.stat()
    values = np.load(path)
    path.chmod(0o640)
    np.save(path, values[::-1] ** 3)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    prepare()
    assert files_read == ["sub-002.npy"]


def test_a_change_in_an_unused_column_stops_no_study(prepare, fits):
    other_hands = np.resize(["left", "left", "right"], 23)
    edit("people.tsv", hand=["lfet", *other_hands])
    fits.interrupt_after = 2
    with pytest.raises(KeyboardInterrupt):
        fmri.study(prepare(), out="study", **QUICK)
    edit("people.tsv", hand=["left", *other_hands])
    fmri.study(prepare(), out="study", **QUICK)
    assert fits.count == 4

    # A finished study screens the column again, and fits nothing.
    edit("people.tsv", hand=np.resize(["left", "left", "right"], 24), shoe=np.arange(24) % 5)
    resumed = fmri.study(prepare(), out="study", **QUICK)
    assert fits.count == 4
    shutil.copytree("study", "resumed")
    fresh = fmri.study("cohort", out="study", overwrite=True, **QUICK)
    assert "shoe" in set(resumed.table("associations")["column"])
    for name in fresh.manifest["files"]:
        assert Path("resumed", name).read_bytes() == Path("study", name).read_bytes(), name


@pytest.mark.parametrize("column", ["group", "age", "copy_of_group"])
def test_a_change_that_bears_on_a_finished_study_is_refused(prepare, column):
    cohort = prepare()
    fmri.study(cohort, out="study", **QUICK)
    if column == "copy_of_group":  # a new column, which would be found to be a confound
        values = cohort.people["group"]
    else:
        values = cohort.people[column][::-1]
    edit("cohort/participants.tsv", **{column: values.to_numpy()})
    with pytest.raises(InputError, match="different.*overwrite=True"):
        fmri.study(cohort, out="study", **QUICK)
