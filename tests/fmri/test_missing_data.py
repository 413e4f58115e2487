"""Being missing must not be a signal, and a person's draw must follow from that person alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from naive_models import logarithms, upper_triangles
from sklearn.model_selection import cross_val_score

import neurotrait
from neurotrait import fmri
from neurotrait.fmri.features.connections import Connections
from neurotrait.fmri.features.log_matrices import _logarithms
from neurotrait.stats.nuisance import Nuisance, person_keys
from neurotrait.stats.scaling import standardise

QUICK = {"C": 1, "gamma": "scale", "permutations": 0, "folds": 5, "jobs": 1}


def correlated(rng, n_people, n_features):
    """Features that share a person's overall level, as real connections do."""
    return rng.normal(size=(n_people, 1)) + rng.normal(size=(n_people, n_features))


def keys(n_people):
    return person_keys(f"sub-{number}".encode() for number in range(n_people))


def scaled(features, n_train, covariates=None, device="cpu", **nuisance):
    if covariates is None:
        covariates = np.empty((len(features), 0))
    nuisance = Nuisance(covariates, **{"keys": keys(len(features)), **nuisance})
    return standardise(torch.tensor(features, device=device), nuisance, n_train).cpu().numpy()


def matrices(rng, n_people, n_parcels):
    series = rng.normal(size=(n_people, n_parcels, 60)) + rng.normal(size=(n_people, 1, 60))
    return np.array([np.corrcoef(person) for person in series])


def kill(connectomes, people, parcels):
    connectomes[people, parcels] = connectomes[people, :, parcels] = np.nan


@pytest.mark.parametrize("lacking", [slice(None), slice(20)], ids=["every feature", "half"])
def test_draws_have_the_covariance_of_real_people(lacking):
    features = correlated(np.random.default_rng(0), 3000, 40)
    features[:400, lacking] = features[2000:, lacking] = np.nan
    drawn = scaled(features, n_train=2000)[2000:]
    covariance = np.cov(drawn.T)
    assert covariance.diagonal()[:20].mean() == pytest.approx(1, abs=0.06)
    assert covariance[:10, 10:20].mean() == pytest.approx(0.5, abs=0.06)
    assert covariance[:20, 20:].mean() == pytest.approx(0.5, abs=0.06)
    assert abs(drawn.mean()) < 0.1


def test_known_values_are_adjusted_and_scaled_as_if_the_gaps_were_not_there():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, (200, 1))
    features = correlated(rng, 200, 10) + 0.2 * age
    features[np.flatnonzero(age > 50)[::2], 0] = np.nan
    known = np.isfinite(features[:, 0])
    training = known & (np.arange(200) < 150)
    line = np.polyfit(age[training, 0], features[training, 0], 1)
    residuals = features[:, 0] - np.polyval(line, age[:, 0])
    expected = residuals / residuals[training].std()
    np.testing.assert_allclose(scaled(features, 150, age)[known, 0], expected[known], atol=0.02)


def test_a_site_that_nearly_lacks_a_feature_is_not_put_at_the_centre():
    features = correlated(np.random.default_rng(0), 400, 10)
    sites = np.arange(400) % 4
    features[np.flatnonzero(sites == 0)[1:75], 0] = np.nan  # all but one of its training people
    held_out = scaled(features, 300, batches=sites)[300:]
    assert 0.6 < held_out[sites[300:] == 0, 0].std() < 1.4


def test_a_draw_depends_on_neither_order_nor_blocks_nor_who_else_is_scored(device):
    rng = np.random.default_rng(0)
    features = correlated(rng, 80, 60)
    features[rng.random(features.shape) < 0.05] = np.nan
    features[[3, 70]] = np.nan
    sketch = features[:, ::2]
    expected = scaled(features, 60, sketch=sketch)

    rows = np.append(rng.permutation(60), [75, 70])
    blocks = [
        scaled(block, 60, device=device, keys=keys(80)[rows], sketch=sketch[rows])
        for block in np.hsplit(features[rows], [7])
    ]
    np.testing.assert_allclose(np.hstack(blocks), expected[rows], atol=1e-8)


def test_namesakes_in_two_cohorts_get_different_draws():
    features = correlated(np.random.default_rng(0), 41, 10)
    features[[0, 40]] = np.nan
    drawn = scaled(features, 40, keys=keys(40)[np.arange(41) % 40])
    assert not np.allclose(drawn[0], drawn[40])


def test_a_dead_parcel_does_not_shift_the_rest_of_the_logarithm(tmp_path):
    z = np.arctanh(matrices(np.random.default_rng(0), 200, 10) * (1 - np.eye(10)))
    z[:, np.arange(10), np.arange(10)] = np.nan
    intact = logarithms(z[:60])
    kill(z, slice(60), slice(3))
    np.save(tmp_path / "z.npy", z.swapaxes(0, 1).astype(np.float32))
    people = Connections(tmp_path / "z.npy", np.arange(200), np.arange(10))
    logs = _logarithms(people, people, np.arange(10)).arrays["logs"]
    assert np.array_equal(np.isnan(logs), np.isnan(upper_triangles(z)))
    # Uncorrected, the shift is about one standard deviation.
    assert abs(np.nanmean((logs[:60] - intact) / intact.std(0))) < 0.1

    reordered = people.subset(np.arange(200)[::-1])
    again = _logarithms(people.subset(np.arange(5)), reordered, np.arange(10)).arrays["logs"]
    np.testing.assert_array_equal(again, logs[:5])


def cohort_with_dead_parcels(folder, seed, n_people):
    """Noise, in which the first three parcels are dead in a third of the patients."""
    connectomes = matrices(np.random.default_rng(seed), n_people, 20)
    kill(connectomes, slice(None, None, 6), slice(3))
    ids = [f"{folder.name}-{number:03}" for number in range(n_people)]
    table = pd.DataFrame({"participant_id": ids, "dx": np.resize(["ill", "control"], n_people)})
    by_id = dict(zip(ids, connectomes, strict=True))
    return fmri.prepare(by_id, participants=table, out=folder, jobs=1)


@pytest.mark.usefixtures("no_figures")
def test_parcels_that_are_dead_in_one_class_score_at_chance(tmp_path):
    home = cohort_with_dead_parcels(tmp_path / "home", 0, 420)
    away = cohort_with_dead_parcels(tmp_path / "away", 1, 420)
    options = QUICK | {"models": ["whole_brain", "tangent", "stack"], "parcels": "1-6"}
    study = fmri.study(home, target="dx", test=away, out=tmp_path / "study", **options)
    # With the mean in every gap, the dead parcels and the whole brain score over 0.6.
    assert study.parcels["balanced_accuracy"][:3].mean() < 0.54
    assert study.table("models")["balanced_accuracy"].max() < 0.56

    tested = study.table("model_predictions").query("cohort == 'away'")
    predicted = neurotrait.predict(study, away, out=tmp_path / "predicted.tsv")
    for model in options["models"]:
        scores = [table["score"][table["model"] == model] for table in (predicted, tested)]
        np.testing.assert_allclose(*scores, atol=2e-3)


@pytest.mark.parametrize("parcel", [1, None], ids=["connectomes", "features"])
def test_the_estimator_scores_a_dead_parcel_at_chance(parcel):
    X = matrices(np.random.default_rng(0), 600, 20)
    kill(X, slice(None, None, 6), 0)
    if parcel is None:
        X = X[:, 0, 1:]
    y = np.arange(600) % 2
    classifier = fmri.ParcelClassifier(parcel)
    assert cross_val_score(classifier, X, y).mean() == pytest.approx(0.5, abs=0.05)
    assert 0.25 < classifier.fit(X, y).predict(X[::6]).mean() < 0.75


def test_the_estimator_scores_a_person_alike_alone_and_in_company():
    X = matrices(np.random.default_rng(0), 60, 12)
    kill(X, [2, 50], 0)
    kill(X, [3, 51], 5)
    classifier = fmri.ParcelClassifier(1).fit(X[:40], np.arange(40) % 2)
    alone = [classifier.decision_function(person[None])[0] for person in X[48:54]]
    np.testing.assert_allclose(alone, classifier.decision_function(X[40:])[8:14], atol=1e-9)


@pytest.mark.parametrize(("n_train", "n_features"), [(2, 1), (3, 5), (20, 1), (20, 3)])
def test_tiny_training_sets_are_filled_even_if_nobody_has_a_feature(n_train, n_features):
    features = correlated(np.random.default_rng(0), n_train + 2, n_features)
    features[[0, -1]] = features[:n_train, 0] = np.nan
    assert np.isfinite(scaled(features, n_train)).all()
