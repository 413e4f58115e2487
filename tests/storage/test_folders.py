"""Resuming, refusing and overwriting, and the command line's messages."""

import json
import subprocess
import sys

import pytest

import neurotrait
from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures")

QUICK = {"target": "group", "C": 1, "gamma": "scale", "permutations": 19, "folds": 4, "jobs": 1}


def test_a_stopped_study_resumes(fmri_cohort, tmp_path, fits):
    n_svms = 14  # one for each of 12 parcels, and two of the whole brain
    fits.interrupt_after = 5
    with pytest.raises(KeyboardInterrupt):
        fmri.study(fmri_cohort, out=tmp_path / "stopped", **QUICK)
    with pytest.raises(InputError, match="unfinished"):
        neurotrait.report(tmp_path / "stopped")
    resumed = fmri.study(fmri_cohort, out=tmp_path / "stopped", **QUICK).parcels
    assert fits.count == n_svms
    repeated = fmri.study(fmri_cohort, out=tmp_path / "stopped", **QUICK).parcels
    assert fits.count == n_svms

    never_stopped = fmri.study(fmri_cohort, out=tmp_path / "whole", **QUICK).parcels
    assert resumed.equals(never_stopped)
    assert repeated.equals(never_stopped)


def test_prepare_reads_only_changed_files(tmp_path, simulate_series, files_read):
    raw, table = simulate_series(tmp_path)
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort", jobs=1)
    fmri.study(cohort, out=tmp_path / "study", **QUICK)
    (raw / "sub-001.npy").write_bytes(b"broken")
    files_read.clear()
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort", jobs=1)
    assert files_read == ["sub-001.npy"]
    assert cohort.summary["n_participants"] == 39
    with pytest.raises(InputError, match="input data were different"):
        fmri.study(cohort, out=tmp_path / "study", **QUICK)


def test_overwrite_is_needed_and_spares_other_files(fmri_cohort, tmp_path):
    fmri.study(fmri_cohort, out=tmp_path, **QUICK)
    (tmp_path / "mine.txt").write_text("mine")
    before = (tmp_path / "parcels.tsv").read_text()
    with pytest.raises(InputError, match="seed was 0.*overwrite=True"):
        fmri.study(fmri_cohort, out=tmp_path, seed=1, **QUICK)
    with pytest.raises(InputError, match="Too few groups"):
        fmri.study(fmri_cohort, out=tmp_path, overwrite=True, **{**QUICK, "folds": 30})
    assert neurotrait.Study.open(tmp_path).table("parcels").shape[0] == 12
    assert (tmp_path / "parcels.tsv").read_text() == before
    fmri.study(fmri_cohort, out=tmp_path, seed=1, overwrite=True, **QUICK)
    assert (tmp_path / "parcels.tsv").read_text() != before
    assert (tmp_path / "mine.txt").read_text() == "mine"


def test_files_that_are_not_ours_are_never_replaced(fmri_cohort, tmp_path):
    (tmp_path / "participants.tsv").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        fmri.study(fmri_cohort, out=tmp_path, **QUICK)
    with pytest.raises(InputError, match="participants.tsv, which neurotrait did not write"):
        fmri.study(fmri_cohort, out=tmp_path, overwrite=True, **QUICK)
    assert (tmp_path / "participants.tsv").read_text() == "mine"
    with pytest.raises(InputError, match="holds an fMRI cohort"):
        fmri.study(fmri_cohort, out=fmri_cohort, overwrite=True, **QUICK)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "neurotrait.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        neurotrait.Study.open(tmp_path)


def test_report_comes_from_the_folder_alone_and_escapes_text(tmp_path, simulate_series, cli):
    raw, table = simulate_series(tmp_path)
    table.write_text(table.read_text().replace("planted", "<script>$x_{$"))
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort")
    study = fmri.study(cohort, out=tmp_path / "study", **QUICK)
    page = study.report.read_bytes()
    assert b"<script>$" not in page
    assert b"&lt;script&gt;$x_{$" in page
    study.report.unlink()
    cohort.path.rename(tmp_path / "gone")
    assert cli("report", study.path)[0] == 0
    assert study.report.read_bytes() == page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target grop", "Did you mean group?"),
        ("--target group --where group=control", "only one class"),
        ("--target group --folds 25", "Use --folds 15 or fewer"),
        ("--target group --folds 25 --groups none", "Use --folds 20 or fewer"),
        ("--target group --folds many", "--folds"),
        ("--target group --C 0", "--C 0"),
        ("--target group --gamma auto", "--gamma auto"),
        ("--target group --parcels 1-99", "from 1 to 12"),
        ("--target group --blocks group", "would remove the target"),
        ("--target group --device tpu", "--device tpu"),
        ("--target group --permutations -1", "--permutations"),
        ("--target group --no-such-option", "--no-such-option"),
    ],
)
def test_mistakes_get_a_short_message(cli, fmri_cohort, tmp_path, options, message):
    command = ("fmri", "study", fmri_cohort.path, "--out", tmp_path)
    status, out, error = cli(*command, *options.split())
    assert status in (1, 2)
    assert message in error
    assert error.count("\n") == 1
    assert not out


def test_a_corrected_command_needs_no_overwrite(cli, fmri_cohort, tmp_path):
    options = "--target group --permutations 0 --C 1 --gamma scale"
    command = ("fmri", "study", fmri_cohort.path, "--out", tmp_path, *options.split())
    assert cli(*command, "--folds", 25)[0] == 1
    assert cli(*command)[0] == 0


def test_unrelated_ids_are_never_paired_by_position(cli, tmp_path, simulate_series):
    raw, table = simulate_series(tmp_path)
    table.write_text(table.read_text().replace("sub-", "x").replace("\n", "\r"))
    status, _, error = cli("fmri", "prepare", raw, "--participants", table, "--out", tmp_path / "c")
    assert status == 1
    assert "x001" in error
    assert "sub-001.npy" in error
    assert not (tmp_path / "c").exists()


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from neurotrait.cli import run; run(['fmri', 'study', '--help']);"
        "assert not {'torch', 'pandas', 'numpy', 'scipy'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert b"--permutations" in result.stdout


def test_an_edited_cohort_table_joins_by_id(tmp_path, simulate_series):
    raw, table = simulate_series(tmp_path)
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort")
    expected = fmri.study(cohort, out=tmp_path / "a", where="family!=f0", **QUICK).parcels
    cohort_table = cohort.path / "participants.tsv"
    edited = cohort.participants[2:].sort_values("age")
    edited.to_csv(cohort_table, sep="\t", index=False)
    assert fmri.study(cohort, out=tmp_path / "b", **QUICK).parcels.equals(expected)
    with pytest.raises(InputError, match="part of an fMRI cohort"):
        neurotrait.match(cohort, target="group", on="age", out=cohort_table, overwrite=True)
    cohort.parcels[::-1].to_csv(cohort.path / "parcels.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match="parcels.tsv was edited"):
        fmri.study(cohort, out=tmp_path / "c", **QUICK)


def test_a_plan_overwrites_only_changed_steps_and_never_a_users_file(fmri_cohort, tmp_path, fits):
    plan = tmp_path / "plan.toml"
    out = tmp_path / "out"
    text = f"""
        [[step]]
        name = "s"
        command = "fmri study"
        cohort = '{fmri_cohort.path}'
        target = "group"
        permutations = 0
        C = 1
        gamma = "scale"
        [[step]]
        name = "m"
        command = "match"
        table = '{fmri_cohort.path}'
        target = "group"
        on = "age"
    """
    plan.write_text(text)
    neurotrait.run(plan, out=out, jobs=1)
    n_fits = fits.count
    plan.write_text(text + 'exact = "site"')
    with pytest.raises(InputError, match="Step m.*overwrite=True"):
        neurotrait.run(plan, out=out, jobs=1)
    neurotrait.run(plan, out=out, jobs=1, overwrite=True)
    assert fits.count == n_fits > 0

    (out / "mine.tsv").write_text("mine")
    plan.write_text(text.replace('"m"', '"mine"'))
    with pytest.raises(InputError, match="did not write"):
        neurotrait.run(plan, out=out, jobs=1, overwrite=True)
    assert (out / "mine.tsv").read_text() == "mine"
