"""An fMRI study with a `split` column, against LibSVM trained on the training rows alone."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from naive_models import (
    NaiveSvm,
    connectomes,
    logarithms,
    mean_over_sites,
    parcel_row,
    stacked,
    upper_triangles,
)
from scipy import stats
from sklearn.metrics import balanced_accuracy_score
from study_helpers import (
    PLANTED,
    UNTUNED,
    exact_svm,
    is_planted,
    no_reports,
    prepare_series,
    scores_of,
    significant,
    simulate_people,
)

import neurotrait
from neurotrait import InputError, fmri
from neurotrait.stats import streams
from neurotrait.stats.splits import draw_folds, hold_out, smaller_samples

pytestmark = pytest.mark.usefixtures("in_tmp_path")

N_HOME = 80
N_AWAY = 24
ROWS = np.arange(N_HOME)
IS_TEST = np.isin(ROWS % 8, [1, 4, 6])
IS_TRAINING = ~IS_TEST
FIXED_POINT = (1, 1 / 11)
TUNED = {"C": "1,16", "gamma": "scale/4,scale"}
PARCELS_ONLY = UNTUNED | {"models": "none"}
FEW_PARCELS = [2, 3, 10]
EVERY_MODEL = UNTUNED | {"parcels": "2,3,10", "models": "whole_brain,tangent,stack"}


@pytest.fixture(scope="module", autouse=True)
def exact_solver():
    with exact_svm():
        yield


def simulate_home():
    table, series = simulate_people(N_HOME, seed=0)
    return table.assign(split=np.where(IS_TEST, "test", "train")), series


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return prepare_series(*simulate_home(), tmp_path_factory.mktemp("cohorts") / "home")


@pytest.fixture(scope="module")
def away(tmp_path_factory):
    table, series = simulate_people(N_AWAY, seed=1)
    return prepare_series(table, series, tmp_path_factory.mktemp("cohorts") / "away")


@pytest.fixture(scope="module")
def study(home, tmp_path_factory):
    """A study of every parcel, with its page."""
    options = PARCELS_ONLY | {"permutations": 39, "by": "site"}
    options |= {"learning_curve": True, "reliability": 2}
    return fmri.study(home, out=tmp_path_factory.mktemp("study"), **options)


def all_predictions(study):
    """Return the parcels' and the other models' rows, as `predict` lays them out."""
    others = study.table("model_predictions").query("model != 'confounds_only'")
    return pd.concat([study.predictions.assign(model="parcel"), others], ignore_index=True)


@pytest.fixture(scope="module")
def features(home, away):
    """What each SVM sees of `home` and then `away`, by a parcel's label or a model's name."""
    z = connectomes(home, away)
    by_parcel = {label: parcel_row(z, label) for label in FEW_PARCELS}
    return by_parcel | {"whole_brain": upper_triangles(z), "tangent": logarithms(z)}


def naive_scores(features, people, options):
    """Fit every model to the training rows. Return the scores of all the `people`, by model.

    Each model has one row of scores, except `parcel`, which has one for each parcel.
    """
    labels = (people["group"] == "planted").to_numpy()
    train = np.append(IS_TRAINING, np.zeros(N_AWAY, bool))
    nuisance = {}
    if "adjust" in options:
        nuisance["covariates"] = people[["age"]].to_numpy(float)
    if "harmonise" in options:
        nuisance["sites"] = people["site"].to_numpy(str)
    else:  # the training rows have another mix of the classes at each site
        nuisance["uneven_sites"] = people["site"].to_numpy(str)
    thirds = draw_folds(IS_TEST, ROWS, 3, streams.INNER_FOLDS.generator(0))
    thirds = np.append(thirds, np.zeros(N_AWAY, int))

    def tuned_point(svm):
        scale = 1 / svm.features.shape[1]
        if "C" not in options:
            return 1, scale
        return svm.best_point(train, thirds, list(product([1, 16], [scale, scale / 4])))

    parcel_scores, inner_scores = [], []
    for label in FEW_PARCELS:
        svm = NaiveSvm(features[label], labels, **nuisance)
        point = tuned_point(svm)
        parcel_scores.append(svm.scores(train, point))
        inner_scores.append(svm.held_out_scores(train, thirds, point))
    whole_brain = NaiveSvm(features["whole_brain"], labels, **nuisance)
    tangent = NaiveSvm(features["tangent"], labels, **nuisance)
    return {
        "parcel": np.array(parcel_scores),
        "whole_brain": whole_brain.scores(train, tuned_point(whole_brain))[None],
        "tangent": tangent.scores(train, (4, None))[None],
        "stack": stacked(inner_scores, labels[train], parcel_scores)[None],
    }


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="fixed"),
        pytest.param(TUNED, id="tuned"),
        pytest.param({"adjust": "age"}, id="adjusted"),
        pytest.param({"harmonise": "site"}, id="harmonised"),
        pytest.param(TUNED | {"adjust": "age", "harmonise": "site"}, id="all at once"),
    ],
)
def test_every_model_equals_libsvm_trained_on_the_training_rows(home, away, features, options):
    with no_reports():
        study = fmri.study(home, test=away, out="study", **EVERY_MODEL | options)
    table = all_predictions(study)
    at_other_sites = away.participants.assign(site="other " + away.participants["site"])
    expected = naive_scores(features, pd.concat([home.participants, at_other_sites]), options)
    for model, scores in expected.items():
        in_test_set = scores_of(table, f"model == '{model}' and cohort == 'home'")
        np.testing.assert_allclose(in_test_set, scores[:, ROWS[IS_TEST]].ravel(), atol=3e-3)
        in_test_cohort = scores_of(table, f"model == '{model}' and cohort == 'away'")
        np.testing.assert_allclose(in_test_cohort, scores[:, N_HOME:].ravel(), atol=3e-3)

    # Unlike a test cohort, `predict` standardises the people of a training site as in training.
    predicted = neurotrait.predict(study, away, out="p.tsv")
    if "harmonise" in options:
        expected = naive_scores(
            features, pd.concat([home.participants, away.participants]), options
        )
    for model, scores in expected.items():
        of_new_people = scores_of(predicted, f"model == '{model}'")
        np.testing.assert_allclose(of_new_people, scores[:, N_HOME:].ravel(), atol=3e-3)


def test_the_test_rows_change_no_model(home, away):
    """Every test row gets the other label, and half of them get another scan and age too."""
    table, series = simulate_home()
    table.loc[IS_TEST, "group"] = table["group"].map({"planted": "control", "control": "planted"})
    is_replaced = IS_TEST & (ROWS < N_HOME / 2)
    table.loc[is_replaced, "age"] += 25
    replaced_ids = table["participant_id"][is_replaced]
    _, other_series = simulate_people(N_HOME, seed=2, global_signal=1)
    series |= {id_: other_series[id_] for id_ in replaced_ids}
    altered_home = prepare_series(table, series, "home")

    options = EVERY_MODEL | TUNED | {"adjust": "age", "harmonise": "site", "test": away}
    with no_reports():
        original = fmri.study(home, out="original", **options)
        altered = fmri.study(altered_home, out="altered", **options)
    for name in ("parcels", "models"):
        assert original.table(name)[["C", "gamma"]].equals(altered.table(name)[["C", "gamma"]])

    before, after = all_predictions(original), all_predictions(altered)
    at_home = before["cohort"] == "home"
    assert (before["truth"] != after["truth"]).equals(at_home)
    has_other_data = at_home & before["participant_id"].isin(replaced_ids)
    assert ((after["score"] - before["score"]).abs() > 1e-5).equals(has_other_data)

    before = neurotrait.predict(original, away, out="before.tsv")
    after = neurotrait.predict(altered, away, out="after.tsv")
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-5)


def naive_accuracies(cohort, train, test):
    """Return each parcel's balanced accuracy in the `test` people, within their sites."""
    z, labels = connectomes(cohort), is_planted(cohort)
    sites = cohort.participants["site"].to_numpy(str)
    # A site whose training people have one class is not levelled, as if each had their own.
    is_mixed = [len(set(labels[train & (sites == site)])) > 1 for site in sites]
    levelled = np.where(is_mixed, sites, np.arange(len(sites)).astype(str))
    accuracies = []
    for label in range(1, 13):
        scores = NaiveSvm(parcel_row(z, label), labels, uneven_sites=levelled).scores(
            train, FIXED_POINT
        )
        calls = scores[test] > 0
        accuracies.append(
            mean_over_sites(balanced_accuracy_score, labels[test], calls, sites[test])
        )
    return np.round(accuracies, 10)  # so that equal accuracies tie


def test_the_planted_parcels_are_found_in_the_test_set_alone(home, study):
    assert significant(study.parcels) == PLANTED
    expected = naive_accuracies(home, IS_TRAINING, IS_TEST)
    np.testing.assert_allclose(study.parcels["balanced_accuracy"], expected, atol=1e-6)
    test_ids = home.participants["participant_id"][IS_TEST].tolist()
    assert study.predictions["participant_id"].tolist() == test_ids * 12
    assert study.summary["n_folds"] == 1
    assert not study.summary["cross_validated"]
    assert study.table("subgroups")["n"].sum() == IS_TEST.sum()


def test_the_learning_curve_trains_on_fewer_training_rows_and_scores_every_test_row(home, study):
    rng = streams.LEARNING_CURVE.generator(0)
    samples = [np.ones(N_HOME, bool), *smaller_samples(is_planted(home), ROWS, [IS_TRAINING], rng)]
    curve = study.table("sample_sizes")
    assert len(curve) >= 3
    for point, sample in zip(curve.itertuples(), samples, strict=True):
        train = sample & IS_TRAINING
        assert point.n_training == train.sum()
        expected = naive_accuracies(home, train, IS_TEST).mean()
        assert point.balanced_accuracy == pytest.approx(expected, abs=1e-6)


def test_each_half_of_the_reliability_follows_the_split(home, study):
    table = study.table("reliability")
    assert len(table) == 2
    for number, row in table.iterrows():
        in_first = hold_out(is_planted(home), ROWS, 0.5, streams.HALVES.generator(0, number))
        first = naive_accuracies(home, in_first & IS_TRAINING, in_first & IS_TEST)
        second = naive_accuracies(home, ~in_first & IS_TRAINING, ~in_first & IS_TEST)
        assert row["r"] == pytest.approx(stats.spearmanr(first, second).statistic, abs=1e-6)
        assert row["best_in_own_half"] == pytest.approx((first.max() + second.max()) / 2)


@pytest.mark.usefixtures("no_figures")
def test_an_audit_takes_the_test_rows_for_a_separate_test_set(home, study):
    audited = neurotrait.audit(study, by="site", out="audit")
    assert audited.summary["n_participants"] == IS_TEST.sum()
    expected = naive_accuracies(home, IS_TRAINING, IS_TEST).mean()
    assert audited.summary["balanced_accuracy"] == pytest.approx(expected)
    pd.testing.assert_frame_equal(audited.table("subgroups"), study.table("subgroups"))

    # The study's own interval is that of a separate test set, which is the narrower kind.
    rows = study.predictions.query("parcel == 3")[["participant_id", "truth", "predicted", "score"]]
    rows = rows.merge(home.participants[["participant_id", "site"]])
    separate = neurotrait.audit(rows, independent=True, out="separate").summary
    parcel = study.parcels.set_index("parcel").loc[3]
    for end in ("ci_low", "ci_high"):
        assert parcel[end] == pytest.approx(separate[end])


def test_predict_refuses_only_the_training_rows(home, study):
    with pytest.raises(InputError, match=f"{IS_TRAINING.sum()} people whose id, group or data"):
        neurotrait.predict(study, home, out="refused.tsv")
    predicted = neurotrait.predict(study, home, drop_shared=True, out="p.tsv")
    assert predicted["participant_id"].tolist() == study.predictions["participant_id"].tolist()
    np.testing.assert_allclose(predicted["score"], study.predictions["score"], atol=1e-3)


@pytest.mark.usefixtures("no_figures")
def test_volumes_are_compared_among_the_test_rows(home):
    study = fmri.study(home, blocks="none", out="study", **PARCELS_ONLY)
    volumes = np.random.default_rng(0).normal(5, 1, (N_HOME, 12))
    table = pd.DataFrame(volumes, columns=[f"parcel_{label}" for label in range(1, 13)])
    table["participant_id"] = home.participants["participant_id"]
    interpreted = fmri.interpret(study, decode="none", volumes=table)

    labels = is_planted(home)
    scores = NaiveSvm(parcel_row(connectomes(home), 3), labels).scores(IS_TRAINING, FIXED_POINT)
    is_right = (scores > 0) == labels
    volume = table["parcel_3"]
    welch = stats.ttest_ind(
        volume[IS_TEST & is_right], volume[IS_TEST & ~is_right], equal_var=False
    )
    row = interpreted.table("volume_parcels").set_index("parcel").loc[3]
    assert row["t"] == pytest.approx(welch.statistic, rel=1e-5)
    assert row["p"] == pytest.approx(welch.pvalue, rel=1e-5)


@pytest.mark.usefixtures("no_figures")
def test_subsamples_train_and_test_on_as_many_as_the_matched_sample(home):
    """This matched sample has most of the test rows, but few of the training rows."""
    is_matched = np.where(IS_TEST, ROWS < 64, ROWS < 24)
    with no_reports():
        study = fmri.study(home, out="study", **PARCELS_ONLY)
        people = home.participants[is_matched]
        matched = fmri.study(home, participants=people, out="matched", **PARCELS_ONLY)
    interpreted = fmri.interpret(study, decode="none", matched=matched, subsamples=3, jobs=1)

    labels = is_planted(home)
    accuracies = []
    for number in range(3):
        rng = streams.SUBSAMPLES.generator(0, number)
        is_drawn = np.zeros(N_HOME, bool)
        for in_class, on_side in product([labels, ~labels], [IS_TRAINING, IS_TEST]):
            members = in_class & on_side
            is_drawn[rng.permutation(ROWS[members])[: is_matched[members].sum()]] = True
        accuracies.append(naive_accuracies(home, is_drawn & IS_TRAINING, is_drawn & IS_TEST))
    table = interpreted.table("subsamples")
    expected = naive_accuracies(home, is_matched & IS_TRAINING, is_matched & IS_TEST)
    np.testing.assert_allclose(table["matched"], expected, atol=1e-6)
    np.testing.assert_allclose(table["subsample_mean"], np.mean(accuracies, axis=0), atol=1e-6)


def test_a_cross_validated_study_is_not_compared_with_one_that_follows_the_split(home):
    with no_reports():
        study = fmri.study(home, out="study", **PARCELS_ONLY)
        cross_validated = fmri.study(home, where="split=train", out="training-rows", **PARCELS_ONLY)
    with pytest.raises(InputError, match="must both be cross-validated, or both follow a split"):
        fmri.interpret(study, decode="none", matched=cross_validated)


@pytest.mark.usefixtures("no_figures")
def test_a_site_that_is_all_set_aside_is_new_to_predict():
    table, series = simulate_people(72, seed=2)
    table["split"] = np.where(table["site"] == "c", "test", "train")
    cohort = prepare_series(table, series, "cohort")
    options = PARCELS_ONLY | {"parcels": 2, "harmonise": "site"}
    study = fmri.study(cohort, out="study", **options)
    assert "standardised with its test set included" in " ".join(study.summary["notes"])
    with pytest.raises(InputError, match="never saw c. It has .* but needs 20"):
        neurotrait.predict(study, cohort, where=["site=c", "group=planted"], out="few.tsv")
    predictions = neurotrait.predict(study, cohort, where="site=c", out="all.tsv")
    np.testing.assert_allclose(predictions["score"], study.predictions["score"], atol=1e-3)


@pytest.mark.parametrize(
    ("few", "many", "side"), [("test", "train", "test"), ("train", "test", "training")]
)
def test_each_side_needs_two_of_each_class(few, many, side):
    table, series = simulate_people(16, seed=2)
    table["split"] = np.where(table["group"].duplicated(), many, few)
    cohort = prepare_series(table, series, "cohort")
    with pytest.raises(InputError, match=f"The {side} set in the column split has 1 person of"):
        fmri.study(cohort, out="study", **PARCELS_ONLY)
