"""An EEG study of two pooled cohorts, with its baselines, controls and learning curve."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal
from study_helpers import no_reports, sample_of

import neurotrait
from neurotrait import eeg
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.eeg.models.controls import ShuffledTime, WithoutBand
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.study.people.arms import Arm, Role

TRAINING = {"target": "group", "epochs": 5, "batch_size": 8, "learning_rate": 0.003, "jobs": 1}
TWO_WINDOWS_EACH = {"crop": (0, 20), "window": 10, "no_asr": True, "jobs": 1}


@pytest.fixture(scope="module")
def home(eeg_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("cohorts") / "home"
    with no_reports():
        return eeg.prepare(eeg_files, out=out, **TWO_WINDOWS_EACH)


@pytest.fixture(scope="module")
def away(simulate_recordings, tmp_path_factory):
    """A cohort that has the ears' channels too."""
    folder = tmp_path_factory.mktemp("cohorts")
    files = simulate_recordings(folder / "raw", seed=1, ears=True)
    with no_reports():
        return eeg.prepare(files, out=folder / "away", **TWO_WINDOWS_EACH)


@pytest.fixture(scope="module")
def pool(home, away, tmp_path_factory):
    return neurotrait.pool([home, away], out=tmp_path_factory.mktemp("cohorts") / "pool")


def windows_of(cohort):
    return StoredWindows.of(Arm(Role.TRAINING, cohort, sample_of(cohort.people)), SCALP)


def test_a_pool_has_its_members_windows_on_the_shared_channels(away, pool):
    first_four = np.arange(4)
    n_home_windows = 24 * 2
    in_pool = windows_of(pool).load(n_home_windows + first_four)
    np.testing.assert_allclose(in_pool, windows_of(away).load(first_four), atol=1e-4)


def test_baselines_find_a_rhythm_and_so_does_a_network_without_another_band(pool, tmp_path):
    options = {"control": ["no-beta"], "leave_out": "cohort", "learning_curve": True, "seeds": 2}
    study = eeg.study(pool, out=tmp_path, **options, **TRAINING)
    accuracies = study.table("models").set_index("model")["balanced_accuracy"]
    assert list(accuracies.index[:4]) == ["ensemble", "band_power", "covariance", "no_beta"]
    assert accuracies.drop("confounds_only").min() > 0.8 > accuracies["confounds_only"]
    assert study.summary["p"] == 0.001

    sizes = study.table("sample_sizes")["n_training"]
    assert sizes.nunique() > 1
    assert sizes.is_monotonic_decreasing
    ensemble = study.table("model_predictions").query("model == 'ensemble'")["score"]
    mean_over_seeds = study.predictions.groupby("participant_id", sort=False)["score"].mean()
    np.testing.assert_allclose(ensemble, mean_over_seeds, atol=1e-5)


@pytest.mark.usefixtures("no_figures")
def test_predict_scores_those_of_a_member_who_were_not_trained_on(home, pool, tmp_path):
    people = pool.participants.query("site != 'c' or cohort == 'away'")
    options = TRAINING | {"seeds": 1, "folds": 2, "epochs": 1}
    study = eeg.study(pool, participants=people, out=tmp_path / "study", **options)
    predicted = neurotrait.predict(study, home, drop_shared=True, out=tmp_path / "p.tsv")
    untrained = home.participants.query("site == 'c'")["participant_id"]
    assert len(untrained) == 8
    assert predicted["participant_id"].tolist() == untrained.tolist()


def two_windows(cohort, alteration=None):
    return replace(windows_of(cohort), alteration=alteration).load(np.arange(2))


def test_a_control_removes_one_band_and_nothing_else(away):
    hertz, powers = signal.periodogram(two_windows(away), 100)
    _, altered = signal.periodogram(two_windows(away, WithoutBand("no_alpha").alteration), 100)
    is_alpha = (hertz >= 8) & (hertz < 12)
    assert powers[..., is_alpha].mean() > 1e-3
    np.testing.assert_allclose(altered, np.where(is_alpha, 0, powers), atol=1e-4)


def test_a_control_shuffles_time_and_keeps_the_covariance(away):
    def autocovariance(windows):
        return np.mean(windows[..., 1:] * windows[..., :-1])

    whole = two_windows(away)
    shuffled = two_windows(away, ShuffledTime("shuffled_time").alteration)
    np.testing.assert_allclose(shuffled @ shuffled.mT, whole @ whole.mT, atol=0.1)
    assert abs(autocovariance(shuffled)) < 0.05 < autocovariance(whole)
