"""Added models, pools, harmonisation, left-out sites, learning curves, networks and reliability."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, signal, special
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.simulation import signals
from neurotrait.study.people.arms import select_part

FIXED = {"target": "group", "C": 1, "gamma": "scale", "permutations": 39, "folds": 4, "jobs": 1}
NETS = {"target": "group", "epochs": 5, "batch_size": 8, "learning_rate": 0.003, "jobs": 1}
CROP = {"crop": (0, 20), "window": 10, "no_asr": True, "jobs": 1}
NAMES = [
    f"7Networks_LH_{name}_{n}" for n in (1, 2, 3) for name in ("Vis", "Default", "Cont", "Limbic")
]


def cohort_of(folder, count, seed, strength=0.6, shift=0.0, parcels=slice(None)):
    """The Default parcels are coupled in `planted`. `shift` adds a signal to all parcels."""
    rng = np.random.default_rng(seed)
    table = signals.people(count, rng).assign(site=np.resize(list("abc"), count))
    series = {}
    for id_, group in zip(table["participant_id"], table["group"], strict=True):
        own = signals.parcel_series(150, 12, [1, 5, 9], strength * (group == "planted"), rng)
        series[id_] = pd.DataFrame(own + shift * rng.standard_normal((150, 1)), columns=NAMES).iloc[
            :, parcels
        ]
    return fmri.prepare(series, participants=table, out=folder, time_axis="rows", jobs=1)


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts")
    return cohort_of(folder / "home", 60, 0), cohort_of(
        folder / "away", 30, 1, shift=2, parcels=slice(10, None, -1)
    )


@pytest.fixture(scope="module")
def study(cohorts, tmp_path_factory):
    extras = {"models": "whole_brain,tangent,stack", "reliability": 2, "learning_curve": True}
    return fmri.study(
        cohorts[0], test=cohorts[1], out=tmp_path_factory.mktemp("s"), **FIXED, **extras
    )


def svc(features, labels, train, **options):
    scaled = StandardScaler().fit(features[train]).transform(features) / np.sqrt(features.shape[1])
    model = SVC(class_weight="balanced", **options).fit(scaled[train], labels[train])
    return model.decision_function(scaled[~train])


def test_tangent_equals_scipy_and_libsvm(cohorts, study):
    r = np.nan_to_num(np.tanh(cohorts[0].array("connectomes").transpose(1, 0, 2)), nan=1)
    logs = np.array(
        [linalg.logm(0.9 * own + 0.1 * np.eye(12))[np.triu_indices(12, 1)] for own in r]
    )
    rows = study.table("model_predictions").query("model == 'tangent' and cohort == 'home'")
    train, labels = (rows["fold"] != 2).to_numpy(), (rows["truth"] == "planted").to_numpy()
    np.testing.assert_allclose(
        rows["score"][~train], svc(logs, labels, train, kernel="linear", C=4), atol=0.02
    )
    models = study.table("models").set_index("model")
    assert list(models.index) == [
        "whole_brain",
        "tangent",
        "stack",
        "confounds_only",
        "parcel_mean",
    ]
    gains = models["balanced_accuracy"] - models["balanced_accuracy"]["whole_brain"]
    np.testing.assert_allclose(models["difference"][1:], gains[1:], atol=1e-6)
    assert (
        models["balanced_accuracy"]["stack"]
        > 0.85
        > 0.7
        > models["balanced_accuracy"]["confounds_only"]
    )


def test_predict_repeats_every_models_transfer(cohorts, study, tmp_path):
    table = neurotrait.predict(study, cohorts[1], out=tmp_path / "p.tsv").query("model != 'parcel'")
    expected = study.table("model_predictions").query("cohort == 'away'")
    assert table["model"].tolist() == expected["model"].tolist()
    np.testing.assert_allclose(table["score"], expected["score"], atol=1e-3)


def test_no_model_learns_from_the_fold_that_it_scores(cohorts, tmp_path):
    """Left-out sites fix the folds, so one fold's labels can be changed."""
    table = cohorts[0].participants
    swapped = table["group"].mask(table["site"] == "a", table["group"].to_numpy()[::-1])
    options = FIXED | {
        "C": "1,4",
        "leave_out": "site",
        "models": "tangent,stack",
        "permutations": 0,
    }
    found = []
    for name, labels in (("first", table["group"]), ("second", swapped)):
        people = table.assign(label=labels)[["participant_id", "label"]]
        options |= {"target": "label", "positive": "planted", "participants": people}
        rows = fmri.study(cohorts[0], out=tmp_path / name, **options).table("model_predictions")
        assert (rows["fold"] == np.tile(table["site"].map("_abc".index), 3)).all()
        found.append(rows["score"])
    assert np.allclose(*found, atol=1e-6) is False
    np.testing.assert_allclose(found[0][rows["fold"] == 1], found[1][rows["fold"] == 1], atol=1e-6)


def test_networks_intervals_reliability_and_the_learning_curve(study):
    parcels, networks = study.parcels, study.table("networks").set_index("network")
    assert ((parcels["ci_low"] < parcels["balanced_accuracy"]) & (parcels["ci_high"] > 0.5)).all()
    means = parcels.groupby("network")["balanced_accuracy"].mean()
    np.testing.assert_allclose(networks["balanced_accuracy"], means[networks.index], atol=1e-6)
    assert networks.query("p_fwe <= 0.05")["n_significant"].to_dict() == {"Default": 3}
    assert study.table("reliability")["r"].mean() > 0.3
    curve = study.table("sample_sizes").query("model == 'tangent'")
    assert curve["n_training"].tolist()[:2] == [45, 22]
    assert curve["balanced_accuracy"].iloc[0] > curve["balanced_accuracy"].iloc[-1]


def test_networks_from_a_table(fmri_cohort, tmp_path):
    table = pd.DataFrame({"Parcel": [2, 6, 10], "Network": "planted"})
    options = FIXED | {"models": "none"}
    found = fmri.study(fmri_cohort, networks=table, out=tmp_path / "a", **options).table("networks")
    assert found[["network", "n_parcels", "n_significant"]].to_numpy().tolist() == [
        ["other", 9, 0],
        ["planted", 3, 3],
    ]
    with pytest.raises(InputError, match="has no parcel 99"):
        fmri.study(fmri_cohort, networks=table.replace(6, 99), out=tmp_path / "b", **options)


def test_harmonising_equals_scaling_each_cohort_and_rescues_the_transfer(cohorts, study, tmp_path):
    own = fmri.study(cohorts[0], test=cohorts[1], harmonise="cohort", out=tmp_path / "s", **FIXED)
    before, after = (s.parcels["balanced_accuracy_away"][[1, 5, 9]].mean() for s in (study, own))
    assert before < 0.6 < 0.7 < after
    rows = [cohorts[0].array("connectomes")[1, :, :11], cohorts[1].array("connectomes")[9, :, ::-1]]
    features = np.vstack([StandardScaler().fit_transform(np.delete(r, 1, axis=1)) for r in rows])
    labels = np.resize(cohorts[0].participants["group"] == "planted", 90)
    expected = svc(features, labels, np.arange(90) < 60, gamma=1)
    np.testing.assert_allclose(
        own.predictions.query("cohort == 'away' and parcel == 2")["score"], expected, atol=0.02
    )
    again = neurotrait.predict(own, cohorts[1], out=tmp_path / "p.tsv").query("parcel == 2")
    np.testing.assert_allclose(again["score"], expected, atol=0.02)


def test_a_pool_aligns_parcels_and_keeps_labels_within_cohorts(cohorts, tmp_path):
    pool = neurotrait.pool(cohorts, out=tmp_path / "pool")
    z, ids = pool.array("connectomes"), pool.participants["participant_id"]
    np.testing.assert_array_equal(z[:, :60], cohorts[0].array("connectomes")[:11, :, :11])
    np.testing.assert_array_equal(z[:, 60:], cohorts[1].array("connectomes")[::-1, :, ::-1])
    assert ids[[0, 59, 60]].tolist() == ["home_sub-001", "sub-060", "away_sub-001"]
    left = fmri.study(pool, leave_out="cohort", harmonise="cohort", out=tmp_path / "s", **FIXED)
    assert left.parcels.query("p_fwe <= 0.05")["parcel"].tolist() == [2, 6, 10]
    assert set(left.table("confounds")["confound"]) == {
        "age",
        "site",
    }  # but not what names the folds
    assert left.table("subgroups")[["level", "n"]].to_numpy().tolist() == [
        ["away", 30],
        ["home", 60],
    ]

    # A label that mostly tells the cohorts apart is predicted well, but is not a finding.
    label = (ids.index >= 60) ^ (ids.index % 10 == 0)
    people = pd.DataFrame({"participant_id": ids, "label": label})
    sham = fmri.study(pool, participants=people, out=tmp_path / "t", **FIXED | {"target": "label"})
    assert (sham.summary["balanced_accuracy"] > 0.8, sham.summary["n_significant"]) == (True, 0)
    with pytest.raises(InputError, match="also in the training sample"):
        fmri.study(pool, test=cohorts[1], out=tmp_path / "u", **FIXED)
    # New scans of people whose ids the pool had to change.
    rescans = {
        id_: np.random.default_rng(row).random((99, 12))
        for row, id_ in enumerate(ids[:30].str.removeprefix("home_"))
    }
    rescans = {id_: pd.DataFrame(own, columns=NAMES) for id_, own in rescans.items()}
    later = fmri.prepare(
        rescans, participants=cohorts[0].participants, out=tmp_path / "later", time_axis="rows"
    )
    with pytest.raises(InputError, match="30 people .* also in the training sample"):
        fmri.study(pool, test=later, out=tmp_path / "w", **FIXED)
    with pytest.raises(InputError, match="60 people in common"):
        neurotrait.pool([cohorts[0], cohort_of(tmp_path / "copy", 60, 0)], out=tmp_path / "v")


def test_a_family_in_two_sites_cannot_be_left_out(fmri_cohort, tmp_path):
    with pytest.raises(InputError, match="would be on both sides"):
        fmri.study(fmri_cohort, leave_out="site", groups="family", out=tmp_path, **FIXED)


def test_eeg_controls_tell_a_rhythm_and_baselines_find_it(eeg_files, simulate_recordings, tmp_path):
    home = eeg.prepare(eeg_files, out=tmp_path / "home", **CROP)
    files = simulate_recordings(tmp_path / "raw", seed=1, ears=True)
    away = eeg.prepare(files, out=tmp_path / "away", **CROP)
    pool = neurotrait.pool([home, away], out=tmp_path / "pool")
    alone, pooled = (
        StoredWindows.of(select_part(own, "EEG cohort", None, target="group"), SCALP)
        for own in (away, pool)
    )
    np.testing.assert_allclose(pooled.load(np.arange(48, 52)), alone.load(np.arange(4)), atol=1e-4)

    options = {"control": ["no-beta"], "leave_out": "cohort", "learning_curve": True, "seeds": 2}
    study = eeg.study(pool, out=tmp_path / "study", **options, **NETS)
    models = study.table("models").set_index("model")["balanced_accuracy"]
    assert models.drop("confounds_only").min() > 0.8 > models["confounds_only"]
    assert list(models.index[:4]) == ["ensemble", "band_power", "covariance", "no_beta"]
    assert (study.summary["p"], len(study.table("sample_sizes")) > 1) == (0.001, True)
    ensemble = study.table("model_predictions").query("model == 'ensemble'")["score"]
    np.testing.assert_allclose(
        ensemble, study.predictions.groupby("participant_id", sort=False)["score"].mean(), atol=1e-5
    )

    some = eeg.study(
        pool,
        participants=pool.participants.query("site != 'c' or cohort == 'away'"),
        out=tmp_path / "some",
        **NETS | {"seeds": 1, "folds": 2, "epochs": 1},
    )
    assert len(neurotrait.predict(some, home, drop_shared=True, out=tmp_path / "p.tsv")) == 8

    whole, stopped, shuffled = (
        StoredWindows(**vars(alone) | {"control": name}).load(np.arange(2))
        for name in (None, "no_alpha", "shuffled_time")
    )
    hertz, powers = signal.periodogram([whole, stopped], 100)
    inside = (hertz >= 8) & (hertz < 12)
    np.testing.assert_allclose(powers[1], powers[0] * ~inside, atol=1e-4)
    np.testing.assert_allclose(shuffled @ shuffled.mT, whole @ whole.mT, atol=0.1)
    assert (
        abs(np.mean(shuffled[..., 1:] * shuffled[..., :-1]))
        < 0.05
        < np.mean(whole[..., 1:] * whole[..., :-1])
    )


def test_a_confound_in_a_few_parcels_is_found_and_can_be_controlled(tmp_path):
    """Size drives the coupling of three parcels, and the label only goes with size."""
    rng = np.random.default_rng(0)
    table = signals.people(120, rng).assign(size=rng.random(120))
    table["group"] = np.where(
        rng.random(120) < special.expit(8 * table["size"] - 4), "big", "control"
    )
    series = {
        id_: signals.parcel_series(200, 12, [1, 5, 9], 0.9 * size**2, rng)
        for id_, size in zip(table["participant_id"], table["size"], strict=True)
    }
    cohort = fmri.prepare(series, participants=table, time_axis="rows", out=tmp_path / "c", jobs=1)
    study = fmri.study(cohort, out=tmp_path / "plain", models="none", **FIXED)
    row = study.table("confounds").query("confound == 'size' and model == 'significant_parcels'")
    assert (study.summary["n_significant"], row["leans"].tolist()) == (3, [True])
    assert "going with group in this sample: size." in study.report.read_text("utf-8")
    adjusted = fmri.study(cohort, adjust="size", out=tmp_path / "adjusted", models="none", **FIXED)
    assert adjusted.summary["n_significant"] == 0
