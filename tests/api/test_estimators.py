"""The two classifiers for scikit-learn."""

import nibabel as nib
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    GridSearchCV,
    PredefinedSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from neurotrait import InputError, fmri
from neurotrait.eeg import ShallowClassifier
from neurotrait.fmri import ParcelClassifier
from neurotrait.simulation import signals


@pytest.mark.parametrize(
    "estimator", [ParcelClassifier(), ShallowClassifier(epochs=1, device="cpu")]
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def connectomes_of(cohort):
    """Return (people, parcels, parcels)."""
    return cohort.array("connectomes").transpose(1, 0, 2)


def test_the_parcel_classifier_equals_svc(fmri_cohort):
    connectomes = connectomes_of(fmri_cohort)
    classes = fmri_cohort.participants["group"].to_numpy()
    training = np.arange(len(classes)) < 29
    classifier = ParcelClassifier(parcel=2, C=4, gamma="scale/4")
    classifier.fit(connectomes[training], classes[training])

    features = np.delete(connectomes[:, 1], 1, axis=1)
    gamma = 1 / features.shape[1] / 4
    svc = make_pipeline(StandardScaler(), SVC(C=4, gamma=gamma, class_weight="balanced"))
    svc.fit(features[training], classes[training])
    np.testing.assert_allclose(
        classifier.decision_function(connectomes[~training]),
        svc.decision_function(features[~training]),
        atol=0.02,
    )


def test_the_parcel_classifier_tunes_in_a_pipeline(fmri_cohort):
    pipeline = make_pipeline(FunctionTransformer(np.tanh), ParcelClassifier())
    search = GridSearchCV(pipeline, {"parcelclassifier__parcel": [1, 6, 8]})
    search.fit(connectomes_of(fmri_cohort), fmri_cohort.participants["group"].to_numpy())
    assert search.best_params_ == {"parcelclassifier__parcel": 6}


@pytest.fixture(scope="module")
def cohort_with_gaps(fmri_cohort, tmp_path_factory):
    """The same connectomes, from an atlas whose labels are 2, 4, 6 and so on."""
    folder = tmp_path_factory.mktemp("gaps")
    volume = np.arange(2, 26, 2, dtype=np.int16).reshape(2, 2, 3)
    nib.save(nib.Nifti1Image(volume, np.eye(4)), folder / "atlas.nii.gz")
    return fmri.prepare(
        fmri_cohort.path.parent / "raw",
        participants=fmri_cohort.path.parent / "people.tsv",
        atlas=folder / "atlas.nii.gz",
        out=folder / "out",
        jobs=1,
    )


@pytest.mark.parametrize(("name", "position"), [("fmri_cohort", 11), ("cohort_with_gaps", 5)])
def test_parcel_12_is_a_studys_parcel_12(name, position, request, tmp_path, no_figures):
    cohort = request.getfixturevalue(name)
    options = {"C": 1, "gamma": "scale", "folds": 4, "permutations": 0, "models": "none"}
    options |= {"target": "group", "parcels": "12", "blocks": "none"}
    study = fmri.study(cohort, out=tmp_path, jobs=1, **options)
    truth = study.predictions["truth"]
    folds = PredefinedSplit(study.predictions["fold"])
    connectomes = connectomes_of(cohort)
    labels = None if name == "fmri_cohort" else cohort.parcels["parcel"]
    classifier = ParcelClassifier(12, labels=labels)
    scores = cross_val_predict(classifier, connectomes, truth, cv=folds, method="decision_function")
    np.testing.assert_allclose(scores, study.predictions["score"], atol=0.01)
    assert classifier.fit(connectomes, truth).position_ == position


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ParcelClassifier(0), "Add 1 to every parcel"),
        (ParcelClassifier(0, labels=[2, 4, 6]), "Add 1 to every parcel"),
        (ParcelClassifier(-1), "parcels 1 to 3"),
        (ParcelClassifier(4), "parcels 1 to 3"),
        (ParcelClassifier(1.5), "whole number"),
        (ParcelClassifier(True), "whole number"),
        (ParcelClassifier("2"), "whole number"),
        (ParcelClassifier(), "or a parcel"),
        (ParcelClassifier(3, labels=[2, 4, 6]), "not among the labels"),
        (ParcelClassifier(2, labels=[2, 4]), "3 different whole numbers"),
        (ParcelClassifier(2, labels=[2, 2, 4]), "3 different whole numbers"),
        (ParcelClassifier(2, labels=["a", "b", "c"]), "3 different whole numbers"),
        (ParcelClassifier(2, C=0), "C=0: give a number"),
        (ParcelClassifier(2, C=np.nan), "C=nan: give a number"),
        (ParcelClassifier(2, C="1,4"), "C='1,4': give one value"),
        (ParcelClassifier(2, gamma="scael"), "gamma='scael': give a number"),
        (ParcelClassifier(2, gamma=-1), "gamma=-1: give a number"),
        (ShallowClassifier(epochs=0), "`epochs` must be between"),
        (ShallowClassifier(epochs=1.5), "`epochs` must be a whole number"),
        (ShallowClassifier(epochs="3"), "`epochs` must be a number"),
        (ShallowClassifier(batch_size=True), "`batch_size` must be a number"),
        (ShallowClassifier(learning_rate=np.nan), "`learning_rate` must be between"),
        (ShallowClassifier(weight_decay=None), "`weight_decay` must be a number"),
        (ShallowClassifier(dropout=1), "`dropout` must be between"),
        (ShallowClassifier(device="gpu"), "device='gpu': give cpu, cuda"),
    ],
)
def test_nonsensical_parameters_are_refused(estimator, message):
    X = np.random.default_rng(0).standard_normal((20, 3, 3))
    with pytest.raises(InputError, match=message):
        estimator.fit(X, np.arange(20) % 2)


def test_groups_of_another_length_are_refused():
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        ShallowClassifier().fit(np.ones((20, 3, 3)), np.arange(20) % 2, groups=np.arange(10))


def test_shallownet_finds_a_rhythm_in_a_pipeline(device):
    rng = np.random.default_rng(0)
    y = np.resize(["a", "b"], 60)
    strengths = np.where(y == "b", 2.0, 0.0)
    X = np.array([signals.eeg_signals(6, 100, ["O1", "O2"], size, rng) for size in strengths])
    network = ShallowClassifier(
        epochs=10, batch_size=6, learning_rate=0.003, device=device, random_state=0
    )
    scaler = FunctionTransformer(lambda windows: windows / windows.std(axis=2, keepdims=True))
    pipeline = make_pipeline(scaler, network)
    assert cross_val_score(pipeline, X, y, cv=2).mean() > 0.85

    pipeline.fit(X[:40], y[:40], shallowclassifier__groups=np.arange(40) // 2)
    probability_of_b = pipeline.predict_proba(X[40:])[:, 1]
    assert balanced_accuracy_score(y[40:] == "b", probability_of_b > 0.5) > 0.85
