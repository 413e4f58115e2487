"""The parcels' map in one cohort: planted effects, noise, and scikit-learn's numbers."""

import numpy as np
import pandas as pd
import pytest
from naive_models import connectomes, parcel_row
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from study_helpers import PLANTED, no_reports, significant

from neurotrait import InputError, fmri

FIXED = {"target": "group", "C": 1, "gamma": "scale", "folds": 5}


def test_planted_parcels_are_found_with_tuning(fmri_cohort, tmp_path, device):
    study = fmri.study(
        fmri_cohort, target="group", out=tmp_path, adjust="age", permutations=39, device=device
    )
    parcels = study.parcels
    assert significant(parcels) == PLANTED
    assert parcels["p_fwe"].min() == 1 / 40
    assert (parcels["p_uncorrected"] <= parcels["p_fwe"]).all()
    assert (parcels["p_uncorrected"] < parcels["p_fwe"]).any()
    assert study.summary["classes"] == {"planted": 20, "control": 20}
    assert "is detectable in 3 of 12 parcels" in study.report.read_text("utf-8")


@pytest.mark.usefixtures("no_figures")
def test_tables_equal_a_scikit_learn_pipeline(fmri_cohort, tmp_path):
    options = FIXED | {"permutations": 19, "parcels": "2-3,7", "blocks": "none"}
    study = fmri.study(fmri_cohort, out=tmp_path, **options)
    model = make_pipeline(StandardScaler(), SVC(gamma=1 / 11, class_weight="balanced"))
    ids = fmri_cohort.participants["participant_id"].tolist()
    null = study.table("null")["max_balanced_accuracy"]
    parcels = study.parcels.set_index("parcel")
    assert parcels.index.tolist() == [2, 3, 7]
    for label in parcels.index:
        rows = study.predictions.query(f"parcel == {label}")
        assert rows["participant_id"].tolist() == ids
        features = parcel_row(connectomes(fmri_cohort), label)
        folds = PredefinedSplit(rows["fold"])
        expected = cross_val_predict(
            model, features, rows["truth"], cv=folds, method="decision_function"
        )
        np.testing.assert_allclose(rows["score"], expected, atol=0.02)
        accuracy = parcels.at[label, "balanced_accuracy"]
        assert accuracy == pytest.approx(balanced_accuracy_score(rows["truth"], rows["predicted"]))
        assert parcels.at[label, "p_fwe"] == (1 + (null >= accuracy).sum()) / 20


def test_pure_noise_finds_a_parcel_in_at_most_3_of_20_seeds(tmp_path, simulate_series):
    n_false_findings = 0
    p_values = []
    for seed in range(20):
        folder = tmp_path / str(seed)
        raw, table = simulate_series(folder, strength=0, seed=seed)
        with no_reports():
            cohort = fmri.prepare(raw, participants=table, out=folder / "cohort")
            study = fmri.study(
                cohort, out=folder / "study", permutations=99, models="none", seed=seed, **FIXED
            )
        if study.summary["n_significant"] > 0:
            n_false_findings += 1
        p_values += list(study.parcels["p_uncorrected"])
    assert n_false_findings <= 3
    assert 0.45 < np.mean(p_values) < 0.65


def test_dead_parcels_are_imputed_or_left_out(tmp_path, simulate_series):
    raw, table = simulate_series(tmp_path)
    files = sorted(raw.iterdir())
    for label, dead_in in ((12, files[:15]), (1, files[15:17])):
        for file in dead_in:
            series = np.load(file)
            series[:, label - 1] = 0
            np.save(file, series)
    cohort = fmri.prepare(raw, participants=table, out=tmp_path / "cohort")
    study = fmri.study(cohort, out=tmp_path / "study", permutations=0, **FIXED)
    parcels = study.parcels
    assert parcels["parcel"][parcels["balanced_accuracy"].isna()].tolist() == [12]
    assert len(parcels) == 12
    assert parcels["p_fwe"].isna().all()
    assert study.summary["n_participants"] == 40
    assert study.summary["n_features"] == 10
    assert study.summary["notes"][-2].endswith("were left out of every model: parcel 12.")
    assert "were imputed for 2 people." in study.summary["notes"][-1]
    assert study.summary["notes"][-1].endswith("This concerns sub-016, sub-017.")
    assert "without using the labels.</li>" in study.report.read_text("utf-8")


@pytest.mark.usefixtures("no_figures")
def test_networks_from_a_table(fmri_cohort, tmp_path):
    table = pd.DataFrame({"Parcel": PLANTED, "Network": "planted"})
    options = FIXED | {"folds": 4, "permutations": 39, "models": "none", "jobs": 1}
    study = fmri.study(fmri_cohort, networks=table, out=tmp_path / "study", **options)
    counts = study.table("networks")[["network", "n_parcels", "n_significant"]]
    assert counts.to_numpy().tolist() == [["other", 9, 0], ["planted", 3, 3]]
    with pytest.raises(InputError, match="has no parcel 99"):
        fmri.study(fmri_cohort, networks=table.replace(6, 99), out=tmp_path / "refused", **options)


@pytest.mark.usefixtures("no_figures")
def test_workers_change_no_number(fmri_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("neurotrait.execution.workers._START_SECONDS", 1e-9)
    options = FIXED | {"permutations": 49, "device": "cpu"}
    alone = fmri.study(fmri_cohort, out=tmp_path / "alone", jobs=1, **options)
    shared = fmri.study(fmri_cohort, out=tmp_path / "shared", jobs=2, **options)
    for name in ("parcels", "predictions", "null"):
        pd.testing.assert_frame_equal(alone.table(name), shared.table(name))
