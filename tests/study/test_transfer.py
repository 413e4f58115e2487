"""Test cohorts, the whole-brain model and `predict`, against scikit-learn and SciPy."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import neurotrait
from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures")

QUICK = {"target": "group", "C": 1, "gamma": "scale", "folds": 4, "permutations": 0}
UPPER = np.triu_indices(12, 1)


@pytest.fixture
def make(tmp_path, simulate_series):
    """Prepare another cohort; `columns` writes its series with named, chosen columns."""

    def cohort(name, seed=1, columns=None, edit=lambda table, raw: table):
        raw, path = simulate_series(tmp_path / f"{name}-files", count=30, seed=seed)
        for file in list(raw.iterdir()) if columns else []:
            table = pd.DataFrame(np.load(file)[:, list(columns)], columns=list(columns.values()))
            table.to_csv(file.with_suffix(".csv"), index=False)
            file.unlink()
        edit(pd.read_csv(path, sep="\t"), raw).to_csv(path, sep="\t", index=False)
        return fmri.prepare(raw, participants=path, out=tmp_path / name)

    return cohort


def connectomes(cohort):
    return np.array(cohort.array("connectomes"), float).swapaxes(0, 1)


def labels(cohort):
    return (cohort.participants["group"] == "planted").to_numpy()


def model(C, gamma):
    return make_pipeline(StandardScaler(), SVC(C=C, gamma=gamma, class_weight="balanced"))


def test_transfer_whole_brain_stability_and_predict(
    fmri_cohort, make, tmp_path, device, monkeypatch
):
    monkeypatch.setattr("neurotrait.fmri.features.connections.block_width", lambda *parts: 20)
    other = make("other")
    options = {"target": "group", "adjust": "age", "folds": 4, "permutations": 39, "device": device}
    study = fmri.study(fmri_cohort, out=tmp_path / "s", test=[other], **options)
    parcels, both = study.parcels.set_index("parcel"), (fmri_cohort, other)
    assert parcels.index[parcels["p_fwe_other"] <= 0.05].tolist() == [2, 6, 10]

    def expected(features, C, gamma):
        ages = [own.participants[["age"]].astype(float) for own in both]
        trend = LinearRegression().fit(ages[0], features[0])
        train, test = (x - trend.predict(age) for x, age in zip(features, ages, strict=True))
        return model(C, gamma).fit(train, labels(fmri_cohort)).decision_function(test)

    tested = study.predictions.query("cohort == 'other'")
    for label, rows in tested.groupby("parcel"):
        features = [np.delete(connectomes(own)[:, label - 1], label - 1, 1) for own in both]
        np.testing.assert_allclose(
            rows["score"], expected(features, *parcels.loc[label, ["C", "gamma"]]), atol=0.03
        )
        assert parcels.at[label, "balanced_accuracy_other"] == pytest.approx(
            (rows["truth"] == rows["predicted"]).mean()
        )
    edges, whole = [connectomes(own)[:, *UPPER] for own in both], study.table("models").iloc[0]
    whole_tested = study.table("model_predictions").query(
        "cohort == 'other' and model == 'whole_brain'"
    )
    np.testing.assert_allclose(
        whole_tested["score"], expected(edges, whole["C"], whole["gamma"]), atol=0.03
    )

    stability = study.table("stability").iloc[0]
    rank = stats.spearmanr(parcels["balanced_accuracy"], parcels["balanced_accuracy_other"])
    assert stability["accuracy_r"] == pytest.approx(rank[0])
    differences = [
        x[labels(own)].mean(0) - x[~labels(own)].mean(0) for x, own in zip(edges, both, strict=True)
    ]
    assert stability["difference_r"] == pytest.approx(stats.pearsonr(*differences).statistic)

    moved = shutil.move(study.path, tmp_path / "moved")
    table = neurotrait.predict(moved, other, out=tmp_path / "p.tsv", device=device)
    np.testing.assert_allclose(
        table["score"][table["model"] != "tangent"],
        [*tested["score"], *whole_tested["score"]],
        atol=0.01,
    )
    with pytest.raises(InputError, match="40 people whose id, group or data"):
        neurotrait.predict(moved, fmri_cohort, out=tmp_path / "q.tsv")


def test_whole_brain_cross_validation_and_the_sample_table(make, tmp_path):
    cohort = make(
        "c", edit=lambda t, _: t.assign(mean_fd=t["age"] / 500 + 0.2 * (t["group"] == "planted"))
    )
    study = fmri.study(cohort, out=tmp_path / "s", **QUICK)
    rows, edges = (
        study.table("model_predictions").query("model == 'whole_brain'"),
        connectomes(cohort)[:, *UPPER],
    )
    expected = cross_val_predict(
        model(1, 1 / 66),
        edges,
        labels(cohort),
        cv=PredefinedSplit(rows["fold"]),
        method="decision_function",
    )
    np.testing.assert_allclose(rows["score"], expected, atol=0.02)
    whole = study.table("models").iloc[0]
    assert (
        whole["ci_low"]
        < whole["balanced_accuracy"]
        == pytest.approx(np.mean((expected > 0) == labels(cohort)))
    )
    motion, planted = cohort.participants["mean_fd"].astype(float), study.table("samples").iloc[0]
    test = stats.ttest_ind(motion[labels(cohort)], motion[~labels(cohort)], equal_var=False)
    assert planted[["mean_fd_t", "mean_fd_p"]].tolist() == pytest.approx(list(test))
    assert "head motion differs" in study.report.read_text("utf-8")


def test_parcels_align_by_name(make, tmp_path):
    names = {i: f"{'LR'[i % 2]}{i}" for i in range(12)}
    training = make("training", 0, names)
    tests = [
        make("same", 1, names),
        make("reversed", 1, dict(reversed(names.items()))),
        make("fewer", 1, {i: name for i, name in names.items() if i != 3}),
    ]
    parcels = fmri.study(training, out=tmp_path / "s", test=tests, **QUICK).parcels
    assert parcels["balanced_accuracy_same"].equals(parcels["balanced_accuracy_reversed"])
    assert parcels["balanced_accuracy_fewer"].isna().tolist() == [i == 3 for i in range(12)]
    assert parcels["balanced_accuracy_fewer"][[1, 5, 9]].min() > 0.7
    with pytest.raises(InputError, match="Parcel 4 is R3 in the first cohort, but other"):
        fmri.study(
            training, out=tmp_path / "t", test=[make("renamed", 1, names | {3: "other"})], **QUICK
        )


def test_a_training_person_in_a_test_cohort_stops_the_study(make, tmp_path):
    def one_copy(table, raw):
        shutil.copy(tmp_path / "a-files/raw/sub-007.npy", raw / "sub-020.npy")
        return table

    def distinctive(table, raw):
        (raw / "sub-001.npy").rename(raw / "NYU_0050952.npy")
        return table.replace("sub-001", "NYU_0050952").drop(columns="age")

    a = make("a", 0, edit=distinctive)

    def same_table(table, raw):
        return pd.read_csv(tmp_path / "b-files/people.tsv", sep="\t")

    for training, test, message in (
        (a, a, "30 people"),
        (a, make("copy", 1, edit=one_copy), "1 person.*sub-020"),
        (a, make("id", 2, edit=distinctive), "1 person.*NYU_0050952"),
        (make("b", 3), make("retest", 4, edit=same_table), "30 people"),
    ):
        with pytest.raises(InputError, match=message):
            fmri.study(training, out=tmp_path / "s", test=[test], **QUICK)
    study = fmri.study(a, out=tmp_path / "s", test=[make("numbered", 5)], **QUICK)
    assert "count as other people" in study.summary["notes"][0]


def test_one_cohort_split_by_site_but_not_through_families(fmri_cohort, tmp_path):
    options = {"test": [fmri_cohort], "where": "site=north", "test_where": "site=south", **QUICK}
    study = fmri.study(fmri_cohort, out=tmp_path / "a", **options)
    assert study.summary["n_participants"] == study.summary["tests"][0]["n_participants"] == 20
    with pytest.raises(InputError, match="id, group or data"):
        fmri.study(fmri_cohort, out=tmp_path / "b", groups="family", **options)


@pytest.mark.parametrize(
    ("second", "new_ids", "count"), [(slice(-70, None), False, 38), (slice(4, 70), True, 30)]
)
def test_the_same_people_are_known_by_their_connectomes(data, tmp_path, second, new_ids, count):
    """A second scan under the same serial numbers, or nearly the same scan under other ids."""
    files = sorted((data / "fmri/abide/original/rois_cc200").iterdir())[2:]
    cohorts = []
    for name, volumes in (("a", slice(70)), ("b", second)):
        (tmp_path / f"{name}-raw").mkdir()
        ids = [f"sub-{row + 100 * (new_ids and name == 'b')}" for row in range(len(files))]
        for id_, file in zip(ids, files, strict=True):
            np.save(tmp_path / f"{name}-raw/{id_}.npy", np.loadtxt(file)[volumes])
        table = pd.DataFrame({"participant_id": ids, "group": np.resize(["x", "y"], len(ids))})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        cohorts.append(
            fmri.prepare(
                tmp_path / f"{name}-raw",
                participants=tmp_path / f"{name}.csv",
                out=tmp_path / name,
                max_dead=1,
            )
        )
    with pytest.raises(InputError, match=r"has \d+ people whose") as caught:
        fmri.study(cohorts[0], out=tmp_path / "s", test=cohorts[1:], **QUICK)
    assert int(str(caught.value).split()[2]) >= count


def test_a_follow_up_and_named_families_are_the_same_people(make, tmp_path):
    a = make("a", 0, edit=lambda table, _: table.assign(family="Hofmann" + table["family"] + "x"))
    first = a.participants
    older = make("older", 1, edit=lambda table, _: table.assign(age=first["age"].astype(int) + 3))
    kin = make("kin", 2, edit=lambda table, _: table.assign(family=first["family"]))
    for test in (older, kin):
        with pytest.raises(InputError, match="30 people"):
            fmri.study(a, out=tmp_path / "s", test=[test], groups="family", **QUICK)
