"""Folders that earlier releases wrote still work."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import neurotrait
from neurotrait import Cohort, InputError, Study, eeg, fmri
from neurotrait.reporting import write_report
from neurotrait.storage.upgrade import FORMAT_VERSION

# The options with which tests/stored/make.py ran each study.
SAMPLE = {"target": "group", "where": "use=study", "jobs": 1, "device": "cpu"}
FMRI_OPTIONS = {**SAMPLE, "adjust": "age", "folds": 2, "permutations": 19}
EEG_OPTIONS = {**SAMPLE, "epochs": 2, "seeds": 1, "folds": 2}
SEARCH_OPTIONS = {**SAMPLE, "epochs": 2, "model": "shallow", "trials": 2}
COMMANDS = {
    "fmri-study": (fmri.study, "fmri-cohort", FMRI_OPTIONS),
    "eeg-study": (eeg.study, "eeg-cohort", EEG_OPTIONS),
    "eeg-search": (eeg.search, "eeg-cohort", SEARCH_OPTIONS),
}
SCORE_TOLERANCE = 0.01
"""Solvers stop, and networks round, a little differently on other machines."""

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1), ids="v{}".format)


def run_again(stored, name):
    """Run the command that wrote a stored study."""
    command, cohort, options = COMMANDS[name]
    return command(stored / cohort, out=stored / name, **options)


def make_whole(study):
    """Put empty files for the page and figures, which the archives leave out."""
    study.file("figures").mkdir()
    for name in study.manifest["files"]:
        study.file(name).touch()


def modification_times(study):
    names = ["neurotrait.json", *study.manifest["files"]]
    return {name: study.file(name).stat().st_mtime_ns for name in names}


def assert_same_scores(table, released):
    """Compare a table of predictions with a release's, in the columns that the release had."""
    assert released["score"].std() > SCORE_TOLERANCE
    pd.testing.assert_frame_equal(table[released.columns], released, rtol=0, atol=SCORE_TOLERANCE)


@pytest.mark.parametrize(
    ("name", "n_people"),
    [
        ("fmri-cohort", 24),
        ("fmri-study", 20),
        ("eeg-cohort", 14),
        ("eeg-study", 12),
        ("eeg-search", 12),
        ("audit", 20),
    ],
)
def test_every_table_opens_and_the_page_is_written(stored, version, name, n_people):
    if (name, version) == ("audit", 1):
        pytest.skip("version 0.1 had no audits")
    folder_type = Cohort if name.endswith("cohort") else Study
    folder = folder_type.open(stored / name)
    assert len(folder.participants) == folder.summary["n_participants"] == n_people
    for file in map(Path, folder.manifest["files"]):
        stem = file.with_suffix("").as_posix()
        if file.suffix == ".tsv":
            header, *rows = folder.file(str(file)).read_text().splitlines()
            columns = header.split("\t")
            table = folder.table(stem)
            assert list(table)[: len(columns)] == columns  # the upgrade may add others after them
            assert len(table) == len(rows)
        elif file.suffix == ".npy":
            assert folder.array(stem).size
    text = write_report(folder).read_text(encoding="utf-8")
    assert "<h2>Methods</h2>" in text
    if folder_type is Study:
        assert f"{folder.summary['balanced_accuracy']:.1%}" in text


@pytest.mark.parametrize("kind", ["fmri", "eeg"])
def test_predict_gives_the_scores_that_the_release_gave(stored, kind):
    out = stored / "predicted.tsv"
    neurotrait.predict(
        stored / f"{kind}-study", stored / f"{kind}-cohort", where="use=new", out=out, device="cpu"
    )
    released = pd.read_csv(stored / f"{kind}-predicted.tsv", sep="\t")
    assert_same_scores(pd.read_csv(out, sep="\t"), released)


@pytest.mark.usefixtures("no_figures", "no_brain")
@pytest.mark.parametrize("name", ["fmri-study", "eeg-study"])
def test_an_audit_finds_a_stored_studys_score(stored, name):
    study = Study.open(stored / name)
    audit = neurotrait.audit(study, by="age", out=stored / "new")
    assert audit.summary["balanced_accuracy"] == pytest.approx(study.summary["balanced_accuracy"])


@pytest.mark.usefixtures("no_figures")
def test_interpret_adds_to_a_stored_study(stored):
    before = Study.open(stored / "fmri-study").parcels
    study = fmri.interpret(stored / "fmri-study", decode="none", top=50, jobs=1)
    top = study.table("top_parcels")["parcel"]
    assert set(before.nlargest(3, "balanced_accuracy")["parcel"]) < set(top)
    assert study.parcels.equals(before)
    assert 'id="brain"' in study.report.read_text(encoding="utf-8")


@pytest.mark.usefixtures("no_figures", "no_brain")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_study_is_its_commands_result_until_its_data_change(stored, name):
    study = Study.open(stored / name)
    make_whole(study)
    before = modification_times(study)
    assert run_again(stored, name).manifest == study.manifest
    assert modification_times(study) == before

    _, cohort_name, _ = COMMANDS[name]
    cohort = Cohort.open(stored / cohort_name)
    without_first = cohort.people[1:]
    without_first.to_csv(cohort.file("participants.tsv"), sep="\t", index=False)
    with pytest.raises(InputError, match="written by a different command"):
        run_again(stored, name)
    assert modification_times(study) == before


@pytest.mark.usefixtures("no_figures", "no_brain")
def test_a_stored_study_that_lost_a_file_is_made_again(stored):
    old = Study.open(stored / "fmri-study")
    people = old.participants
    scores = old.parcels["balanced_accuracy"]
    make_whole(old)
    old.file("null.tsv").unlink()

    new = run_again(stored, "fmri-study")
    assert new.manifest["format_version"] == FORMAT_VERSION
    assert len(new.table("null")) == 19
    assert new.participants.equals(people[new.participants.columns])
    if old.manifest["format_version"] == 1:  # it drew other folds for a study with --adjust
        assert new.parcels["balanced_accuracy"].corr(scores) > 0.7
    else:
        one_person = 1 / len(people)
        assert list(new.parcels["balanced_accuracy"]) == pytest.approx(list(scores), abs=one_person)


@pytest.mark.usefixtures("no_figures", "no_brain")
def test_a_new_study_of_the_eeg_cohort_gives_the_scores_of_a_release(stored, originals, version):
    # Version 0.1 drew other batches and had no linear models, but prepared the same signals as 0.2.
    released = Study.open(originals / f"v{max(version, 2)}" / "eeg-study")
    shutil.rmtree(stored / "eeg-study")
    new = run_again(stored, "eeg-study")
    assert_same_scores(new.predictions, released.predictions)
    of_eeg = "model != 'confounds_only'"  # which now also reads what `prepare` measured
    assert_same_scores(
        *(study.table("model_predictions").query(of_eeg) for study in (new, released))
    )
