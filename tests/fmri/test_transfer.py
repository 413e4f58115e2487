"""Test cohorts, the whole-brain model and `predict`, against scikit-learn and SciPy."""

import shutil

import numpy as np
import pandas as pd
import pytest
from naive_models import NaiveSvm, connectomes, parcel_row, upper_triangles
from scipy import stats
from sklearn.metrics import balanced_accuracy_score
from study_helpers import (
    PLANTED,
    SMALLEST,
    UNTUNED,
    is_planted,
    no_reports,
    prepare_series,
    scores_of,
    significant,
)

import neurotrait
from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


@pytest.fixture
def simulate(tmp_path, simulate_series):
    """Return the table of 30 people, and their series by id."""

    def table_and_series(seed):
        raw, table = simulate_series(tmp_path / f"seed-{seed}", count=30, seed=seed)
        return pd.read_csv(table, sep="\t"), {file.stem: np.load(file) for file in raw.iterdir()}

    return table_and_series


def class_differences(cohort):
    connections, labels = upper_triangles(connectomes(cohort)), is_planted(cohort)
    return connections[labels].mean(0) - connections[~labels].mean(0)


def test_transfer_whole_brain_stability_and_predict(fmri_cohort, simulate, device, monkeypatch):
    monkeypatch.setattr("neurotrait.fmri.features.connections.block_width", lambda cohorts: 20)
    other = prepare_series(*simulate(seed=1), "other")
    options = {"target": "group", "adjust": "age", "folds": 4, "permutations": 39, "device": device}
    options |= {"blocks": "none", "groups": "none"}
    study = fmri.study(fmri_cohort, test=[other], out="study", **options)
    assert significant(study.parcels, "p_fwe_other") == PLANTED

    z = connectomes(fmri_cohort, other)
    people = pd.concat([fmri_cohort.participants, other.participants])
    labels = (people["group"] == "planted").to_numpy()
    is_training = np.arange(len(people)) < len(fmri_cohort.participants)

    def naive_scores(features, tuned):
        naive = NaiveSvm(features, labels, covariates=people[["age"]].to_numpy(float))
        return naive.scores(is_training, (tuned["C"], tuned["gamma"]))[~is_training]

    parcels = study.parcels.set_index("parcel")
    tested = study.predictions.query("cohort == 'other'")
    for label, parcel in parcels.iterrows():
        rows = tested.query(f"parcel == {label}")
        expected = naive_scores(parcel_row(z, label), parcel)
        np.testing.assert_allclose(rows["score"], expected, atol=0.03)
        accuracy = balanced_accuracy_score(rows["truth"], rows["predicted"])
        assert parcel["balanced_accuracy_other"] == pytest.approx(accuracy)

    whole_brain = study.table("models").set_index("model").loc["whole_brain"]
    whole_brain_scores = scores_of(
        study.table("model_predictions"), "cohort == 'other' and model == 'whole_brain'"
    )
    expected = naive_scores(upper_triangles(z), whole_brain)
    np.testing.assert_allclose(whole_brain_scores, expected, atol=0.03)

    stability = study.table("stability").iloc[0]
    of_maps = stats.spearmanr(parcels["balanced_accuracy"], parcels["balanced_accuracy_other"])
    assert stability["accuracy_r"] == pytest.approx(of_maps.statistic)
    of_differences = stats.pearsonr(class_differences(fmri_cohort), class_differences(other))
    assert stability["difference_r"] == pytest.approx(of_differences.statistic)

    moved = shutil.move(study.path, "moved")
    predicted = neurotrait.predict(moved, other, out="p.tsv", device=device)
    expected = np.append(tested["score"], whole_brain_scores)
    np.testing.assert_allclose(scores_of(predicted, "model != 'tangent'"), expected, atol=0.01)
    with pytest.raises(InputError, match="40 people whose id, group or data"):
        neurotrait.predict(moved, fmri_cohort, out="refused.tsv")


def test_whole_brain_cross_validation_and_the_sample_table(simulate):
    table, series = simulate(seed=1)
    table["mean_fd"] = table["age"] / 500 + np.where(table["group"] == "planted", 0.2, 0)
    cohort = prepare_series(table, series, "cohort")
    study = fmri.study(cohort, blocks="none", out="study", **UNTUNED)
    labels = is_planted(cohort)

    rows = study.table("model_predictions").query("model == 'whole_brain'")
    naive = NaiveSvm(upper_triangles(connectomes(cohort)), labels)
    expected = naive.held_out_scores(np.ones(30, bool), rows["fold"].to_numpy(), (1, 1 / 66))
    np.testing.assert_allclose(rows["score"], expected, atol=0.02)
    whole_brain = study.table("models").set_index("model").loc["whole_brain"]
    accuracy = balanced_accuracy_score(labels, expected > 0)
    assert whole_brain["balanced_accuracy"] == pytest.approx(accuracy)
    assert whole_brain["ci_low"] < accuracy < whole_brain["ci_high"]

    motion = cohort.participants["mean_fd"].astype(float)
    welch = stats.ttest_ind(motion[labels], motion[~labels], equal_var=False)
    planted = study.table("samples").iloc[0]
    assert planted["mean_fd_t"] == pytest.approx(welch.statistic)
    assert planted["mean_fd_p"] == pytest.approx(welch.pvalue, rel=1e-5, abs=0)
    assert "head motion differs" in study.report.read_text("utf-8")


def test_parcels_align_by_name(simulate):
    names = [f"{'LR'[column % 2]}{column}" for column in range(12)]
    training_people, test_people = simulate(seed=0), simulate(seed=1)

    def prepare(folder, people, kept, names=names):
        table, series = people
        named = {id_: pd.DataFrame(values, columns=names)[kept] for id_, values in series.items()}
        return prepare_series(table, named, folder)

    training = prepare("training", training_people, names)
    tests = [
        prepare("same", test_people, names),
        prepare("reversed", test_people, names[::-1]),
        prepare("fewer", test_people, [name for name in names if name != "R3"]),
    ]
    parcels = fmri.study(training, test=tests, out="study", **UNTUNED).parcels.set_index("parcel")
    assert parcels["balanced_accuracy_same"].equals(parcels["balanced_accuracy_reversed"])
    assert parcels.index[parcels["balanced_accuracy_fewer"].isna()].tolist() == [4]
    assert parcels["balanced_accuracy_fewer"][PLANTED].min() > 0.7

    other_names = [name.replace("R3", "other") for name in names]
    renamed = prepare("renamed", test_people, other_names, names=other_names)
    with pytest.raises(InputError, match="Parcel 4 is R3 in the first cohort, but other"):
        fmri.study(training, test=[renamed], out="refused", **UNTUNED)


def test_cohorts_with_parcels_in_another_order_are_refused(matrix_cohort):
    anatomy = np.random.default_rng(0).normal(0, 0.2, (20, 20))
    symmetric = (anatomy + anatomy.T) / 2
    order = np.random.default_rng(1).permutation(20)
    with no_reports():
        training = matrix_cohort("training", anatomy=anatomy)
        aligned = matrix_cohort("aligned", anatomy=0.5 * anatomy + 0.3, seed=1)
        shuffled = matrix_cohort("shuffled", anatomy=symmetric[np.ix_(order, order)], seed=2)
    study = fmri.study(training, test=aligned, out="study", **SMALLEST)

    message = "mean connectome of shuffled does not agree"
    with pytest.raises(InputError, match=message):
        fmri.study(training, test=shuffled, out="refused", **SMALLEST)
    with pytest.raises(InputError, match=message):
        neurotrait.pool([training, shuffled], out="pool")
    with pytest.raises(InputError, match=message):
        neurotrait.predict(study, shuffled, out="p.tsv")
    with pytest.raises(InputError, match=message):
        neurotrait.predict(study, shuffled, where="participant_id=shuffled07", out="p.tsv")
    one_person = neurotrait.predict(study, aligned, where="participant_id=aligned07", out="p.tsv")
    assert one_person["participant_id"].tolist() == ["aligned07", "aligned07"]
