"""`band_power` and `covariance` against plain loops over SciPy and scikit-learn."""

from typing import NamedTuple

import edfio
import numpy as np
import pandas as pd
import pytest
from eeg_helpers import SHORT, blank_figures, channels, stored_signal, windows_of
from scipy import linalg, signal
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from neurotrait import Cohort, eeg
from neurotrait.eeg.features import by_window
from neurotrait.eeg.reading.channels import SCALP

RATE = 100
WINDOW = 600
BAND_EDGES = [0, 4, 8, 12, 30, 50]
SHRINKAGE = 0.1
PENALTIES = np.logspace(-2, 6, 17)
# The seconds of each of a person's recordings. Unequal numbers of windows tell a mean over
# recordings from a mean over all of a person's windows.
SECONDS_OF_RECORDINGS = [(6, 18), (12,), (6, 6, 12)]
N_SEEDS = 2
N_FOLDS = 3


def log_band_power(window):
    """Return each channel's log power in each band. A band includes only its lower edge."""
    # Two-sided, as the model does not add the power of the negative frequencies.
    _, power = signal.periodogram(
        window, RATE, "boxcar", detrend=False, return_onesided=False, scaling="spectrum"
    )
    features = []
    for channel in power:
        in_band = np.zeros(len(BAND_EDGES) - 1)
        for step in range(WINDOW // 2 + 1):
            hertz = step * RATE / WINDOW
            band = sum(hertz >= edge for edge in BAND_EDGES[1:-1])
            in_band[band] += channel[step]
        features.extend(np.log(in_band))
    return features


def log_covariance(window):
    """Return the upper triangle of the logarithm of the shrunk covariance, row by row."""
    covariance = window @ window.T / WINDOW
    logarithm = linalg.logm((1 - SHRINKAGE) * covariance + SHRINKAGE * np.eye(len(window)))
    return np.concatenate([row[index:] for index, row in enumerate(logarithm)])


ORACLES = {"band_power": log_band_power, "covariance": log_covariance}


def features_by_person(cohort, measure):
    """Average over each recording's windows, and then over each person's recordings."""
    by_person = {}
    for id_, recordings in cohort.participants.groupby("participant_id"):
        means = []
        for row in recordings.index:
            samples = stored_signal(cohort, row).astype(float)
            windows = np.split(samples, samples.shape[1] // WINDOW, axis=1)
            means.append(np.mean([measure(window) for window in windows], axis=0))
        by_person[id_] = np.mean(means, axis=0)
    return pd.DataFrame.from_dict(by_person, orient="index")


class Simulated(NamedTuple):
    """A cohort, and what the oracles need of its people. Both are indexed by id."""

    cohort: Cohort
    groups: pd.Series
    features: dict[str, pd.DataFrame]
    """For each model."""


def simulate(folder, name, n_people, first_seed):
    """Prepare people of whom a quarter have a weak rhythm, so that class weights matter."""
    ids = [f"{name}{number:02}" for number in range(n_people)]
    groups = pd.Series(np.resize(["planted", "control", "control", "control"], n_people), ids)
    seed = first_seed
    for number, id_ in enumerate(ids):
        rhythm = 0.4 if groups[id_] == "planted" else 0.0
        for visit, seconds in enumerate(SECONDS_OF_RECORDINGS[number % 3]):
            edf = edfio.Edf(list(channels(seed, seconds, RATE, rhythm).values()))
            edf.write(folder / f"{id_}_run-{visit}.edf")
            seed += 1
    table = pd.DataFrame({"participant_id": ids, "group": groups.to_numpy()})
    with blank_figures():
        cohort = eeg.prepare(folder, participants=table, out=folder / name, jobs=1, **SHORT)
    features = {model: features_by_person(cohort, oracle) for model, oracle in ORACLES.items()}
    return Simulated(cohort, groups, features)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("training"), "north", 28, first_seed=0)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("new"), "south", 8, first_seed=1000)


@pytest.fixture(scope="module")
def study(training, new, tmp_path_factory):
    with blank_figures(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_window, "_CASES_IN_TASK", 5)  # so that several tasks are put together
        return eeg.study(
            training.cohort,
            target="group",
            positive="planted",
            test=[new.cohort],
            seeds=N_SEEDS,
            folds=N_FOLDS,
            epochs=1,
            device="cpu",
            jobs=1,
            out=tmp_path_factory.mktemp("study"),
        )


def fitted_folds(study, training, model, seed):
    """Yield each fold's model, fitted to the people whom splits.tsv names, and its test ids."""
    splits = study.table("splits")
    for _, fold in splits[splits["seed"] == seed].groupby("fold"):
        roles = fold.set_index("participant_id")["role"]
        learners = roles.index[roles.isin(["train", "validation"])]
        ridge = RidgeClassifierCV(PENALTIES, class_weight="balanced")
        pipeline = make_pipeline(StandardScaler(), ridge)
        pipeline.fit(training.features[model].loc[learners], training.groups[learners] == "planted")
        yield pipeline, roles.index[roles == "test"]


def assert_study_gives(expected, study, simulated, model, seed):
    """Compare scores, indexed by id, with those of model_predictions.tsv."""
    table = study.table("model_predictions")
    is_wanted = (table["model"] == model) & (table["seed"] == seed)
    rows = table[is_wanted & (table["cohort"] == simulated.cohort.name)].set_index("participant_id")
    assert sorted(rows.index) == sorted(expected.index) == sorted(simulated.groups.index)
    expected = expected[rows.index]
    # A large penalty makes all scores small, so the tolerance follows their spread.
    np.testing.assert_allclose(rows["score"], expected, rtol=0, atol=1e-3 * expected.std())
    assert rows["predicted"].tolist() == np.where(expected > 0, "planted", "control").tolist()


@pytest.mark.parametrize(
    ("model", "features"),
    [("band_power", by_window.BandPower()), ("covariance", by_window.LogCovariance())],
)
def test_features_equal_a_plain_loop(training, model, features):
    expected = training.features[model]
    windows = windows_of(training.cohort, SCALP)
    assert np.bincount(windows.recordings)[:6].tolist() == [1, 3, 2, 1, 1, 2]
    values = features.of_cases(windows, np.arange(len(expected))).arrays["values"]
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", ORACLES)
def test_held_out_scores_equal_scikit_learn(study, training, model):
    accuracies = []
    for seed in range(N_SEEDS):
        expected = pd.Series(np.nan, training.groups.index)
        for pipeline, tested in fitted_folds(study, training, model, seed):
            expected[tested] = pipeline.decision_function(training.features[model].loc[tested])
        assert_study_gives(expected, study, training, model, seed)
        accuracies.append(balanced_accuracy_score(training.groups == "planted", expected > 0))
    reported = study.table("models").set_index("model").loc[model, "balanced_accuracy"]
    assert reported == pytest.approx(np.mean(accuracies))


@pytest.mark.parametrize("model", ORACLES)
def test_a_test_cohort_gets_the_mean_of_each_seeds_folds(study, training, new, model):
    features = new.features[model]
    for seed in range(N_SEEDS):
        votes = [
            pipeline.decision_function(features)
            for pipeline, _ in fitted_folds(study, training, model, seed)
        ]
        assert len(votes) == N_FOLDS
        expected = pd.Series(np.mean(votes, axis=0), features.index)
        assert_study_gives(expected, study, new, model, seed)
