import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neurotrait import fmri

FIXED = {"C": 1, "gamma": "scale", "folds": 5}


def test_planted_parcels_are_found_with_tuning(fmri_cohort, tmp_path, device):
    study = fmri.study(
        fmri_cohort, target="group", out=tmp_path, adjust="age", permutations=39, device=device
    )
    parcels = study.parcels
    assert parcels["parcel"][parcels["p_fwe"] <= 0.05].tolist() == [2, 6, 10]
    assert parcels["p_fwe"].min() == 1 / 40
    assert (parcels["p_uncorrected"] <= parcels["p_fwe"]).all()
    assert study.summary["classes"] == {"planted": 20, "control": 20}
    assert "is detectable in 3 of 12 parcels" in study.report.read_text("utf-8")


def test_tables_equal_a_scikit_learn_pipeline(fmri_cohort, tmp_path):
    study = fmri.study(
        fmri_cohort, target="group", out=tmp_path, permutations=19, parcels="2-3,7", **FIXED
    )
    model = make_pipeline(StandardScaler(), SVC(gamma=1 / 11, class_weight="balanced"))
    parcels, null = study.parcels.set_index("parcel"), study.table("null").iloc[:, 0]
    assert parcels.index.tolist() == [2, 3, 7]
    for label, rows in study.predictions.groupby("parcel"):
        assert (
            rows["participant_id"].tolist() == fmri_cohort.participants["participant_id"].tolist()
        )
        features = np.delete(fmri_cohort.array("connectomes")[label - 1], label - 1, axis=1)
        expected = cross_val_predict(
            model,
            features,
            rows["truth"],
            cv=PredefinedSplit(rows["fold"]),
            method="decision_function",
        )
        np.testing.assert_allclose(rows["score"], expected, atol=0.02)
        score = parcels.at[label, "balanced_accuracy"]
        assert score == pytest.approx(balanced_accuracy_score(rows["truth"], rows["predicted"]))
        assert parcels.at[label, "p_fwe"] == (1 + (null >= score).sum()) / 20


@pytest.mark.usefixtures("no_figures")
def test_pure_noise_finds_a_parcel_in_at_most_3_of_20_seeds(tmp_path, simulate_series, monkeypatch):
    monkeypatch.setattr("neurotrait.fmri.analysis.add_report", lambda draft: None)
    found, p = 0, []
    for seed in range(20):
        raw, table = simulate_series(tmp_path / str(seed), strength=0, seed=seed)
        cohort = fmri.prepare(raw, participants=table, out=tmp_path / f"cohort{seed}")
        study = fmri.study(
            cohort,
            target="group",
            out=tmp_path / f"study{seed}",
            permutations=99,
            seed=seed,
            **FIXED,
        )
        found += study.summary["n_significant"] > 0
        p += list(study.parcels["p_uncorrected"])
    assert found <= 3
    assert 0.45 < np.mean(p) < 0.65


def test_groups_stay_in_one_fold(fmri_cohort, tmp_path):
    study = fmri.study(
        fmri_cohort,
        target="group",
        out=tmp_path,
        groups="family",
        parcels="2",
        permutations=19,
        folds=4,
    )
    rows = study.predictions.merge(study.participants)
    assert (rows.groupby("family")["fold"].nunique() == 1).all()
    assert study.parcels["p_fwe"].item() == 0.05


def test_blocks_stop_a_site_effect_from_passing_as_the_trait(tmp_path, simulate_series):
    raw, path = simulate_series(tmp_path, count=100)
    table = pd.read_csv(path, sep="\t")
    table["site"] = table["group"]  # the sites differ, and one has mostly cases
    table["trait"] = np.where(
        (table["site"] == "planted") ^ (np.arange(100) % 8 == 0), "case", "control"
    )
    table.to_csv(path, sep="\t", index=False)
    cohort = fmri.prepare(raw, participants=path, out=tmp_path / "cohort")
    options = {"target": "trait", "permutations": 99, **FIXED}
    assert fmri.study(cohort, out=tmp_path / "free", **options).summary["n_significant"] >= 3
    assert (
        fmri.study(cohort, out=tmp_path / "blocked", blocks="site", **options).summary[
            "n_significant"
        ]
        == 0
    )


def test_dead_parcels_are_imputed_or_left_out(tmp_path, simulate_series):
    raw, table = simulate_series(tmp_path)
    for row, file in enumerate(sorted(raw.iterdir())):
        series = np.load(file)
        series[:, 11 if row < 15 else 0] *= row > 16
        np.save(file, series)
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort")
    study = fmri.study(cohort, target="group", out=tmp_path / "study", permutations=0, **FIXED)
    assert study.parcels["balanced_accuracy"].isna().tolist() == [False] * 11 + [True]
    assert study.parcels["p_fwe"].isna().all()
    assert (study.summary["n_participants"], study.summary["n_features"]) == (40, 10)
    assert "for 2 people. This concerns sub-016, sub-017." in study.summary["notes"][-1]
    assert "for 2 people.</li>" in study.report.read_text("utf-8")


def test_workers_change_no_number(fmri_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("neurotrait.execution.workers._START_SECONDS", 1e-9)
    one, two = (
        fmri.study(
            fmri_cohort,
            target="group",
            out=tmp_path / str(jobs),
            permutations=49,
            jobs=jobs,
            device="cpu",
            **FIXED,
        )
        for jobs in (1, 2)
    )
    for name in ("parcels", "predictions", "null"):
        pd.testing.assert_frame_equal(one.table(name), two.table(name))
