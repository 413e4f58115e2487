"""Folders that earlier releases wrote still work. tests/stored/make.py makes them."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import neurotrait
from neurotrait import Cohort, Study, eeg, fmri
from neurotrait.reporting import write_report
from neurotrait.storage.upgrade import FORMAT_VERSION

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="v{}".format)
def stored(request, tmp_path):
    shutil.unpack_archive(STORED / f"v{request.param}" / "folders.tar.xz", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "people"),
    [
        ("fmri-cohort", 24),
        ("fmri-study", 20),
        ("eeg-cohort", 14),
        ("eeg-study", 12),
        ("eeg-search", 12),
        ("audit", 20),
    ],
)
def test_every_table_opens_and_the_page_is_written(stored, name, people):
    if not (stored / name).exists():
        pytest.skip("this version had no such folder")
    folder = (Cohort if name.endswith("cohort") else Study).open(stored / name)
    assert len(folder.participants) == folder.summary["n_participants"] == people
    for file in map(Path, folder.manifest["files"]):
        if file.suffix == ".tsv":
            header, *rows = folder.file(str(file)).read_text().splitlines()
            table = folder.table(file.with_suffix("").as_posix())
            assert (list(table), len(table)) == (header.split("\t"), len(rows))
        elif file.suffix == ".npy":
            assert folder.array(file.with_suffix("").as_posix()).size
    page = neurotrait.report(folder) if isinstance(folder, Study) else write_report(folder)
    text = page.read_text(encoding="utf-8")
    assert "<h2>Methods</h2>" in text
    if isinstance(folder, Study):
        assert f"{folder.summary['balanced_accuracy']:.1%}" in text


@pytest.mark.parametrize("kind", ["fmri", "eeg"])
def test_predict_gives_the_scores_that_the_release_gave(stored, kind):
    study, cohort, out = stored / f"{kind}-study", stored / f"{kind}-cohort", stored / "now.tsv"
    neurotrait.predict(study, cohort, where="use=new", out=out, device="cpu")
    then, now = (pd.read_csv(path, sep="\t") for path in (stored / f"{kind}-predicted.tsv", out))
    assert then["score"].std() > 0.01
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=0, atol=0.01)  # the solver's


def test_interpret_adds_to_a_stored_study(stored):
    before = Study.open(stored / "fmri-study").parcels
    study = fmri.interpret(stored / "fmri-study", decode="none", top=50, jobs=1)
    top = study.table("top_parcels")["parcel"]
    assert set(before.nlargest(3, "balanced_accuracy")["parcel"]) < set(top)
    assert study.parcels.equals(before)
    assert 'id="brain"' in study.report.read_text(encoding="utf-8")


def test_a_stored_study_is_its_commands_result_and_a_new_one_runs(stored):
    options = {"target": "group", "where": "use=study", "adjust": "age", "folds": 2, "jobs": 1}
    cohort, old = stored / "fmri-cohort", Study.open(stored / "fmri-study")
    warned = "p-values may be too small" in neurotrait.report(old).read_text("utf-8")
    assert warned == (old.manifest["format_version"] == 1)
    assert fmri.study(cohort, permutations=19, out=old.path, **options).manifest == old.manifest
    new = fmri.study(cohort, permutations=0, out=stored / "new", **options)
    assert new.participants.equals(old.participants[new.participants.columns])
    assert new.parcels["balanced_accuracy"].corr(old.parcels["balanced_accuracy"]) > 0.7


def test_a_new_study_runs_on_the_eeg_cohort(stored):
    options = {"target": "group", "seeds": 1, "folds": 2, "epochs": 1, "jobs": 1}
    new = eeg.study(stored / "eeg-cohort", out=stored / "new", **options)
    assert new.predictions["score"].nunique() == 14
