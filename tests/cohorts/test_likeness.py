"""Near copies are found, and what merely makes strangers alike is not taken for them."""

import tracemalloc

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform
from study_helpers import SMALLEST, no_reports

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.cohorts import likeness
from neurotrait.cohorts.likeness import Fingerprints, alike_people, people_in_both
from neurotrait.cohorts.overlap import Subset
from neurotrait.eeg.features import recognition as eeg_recognition
from neurotrait.fmri.features import recognition as fmri_recognition
from neurotrait.fmri.preparing.connectome import from_timeseries
from neurotrait.notes import Notes
from neurotrait.simulation import signals

N_FEATURES = 780


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fingerprints(values, sites=None, ids=None):
    rows = np.arange(len(values))
    return Fingerprints(
        values, list(rows if ids is None else ids), 0 * rows if sites is None else sites
    )


def found(values, sites=None, ids=None):
    return alike_people(fingerprints(values, sites, ids))


def scans_of(people, rng):
    """Return scans that correlate at 0.43 if they are one person's, as twins' may."""
    own = rng.normal(0, 0.13, (max(people) + 1, N_FEATURES))
    return own[people] + rng.normal(0, 0.15, (len(people), N_FEATURES))


def true_pairs(people):
    return list(map(tuple, np.argwhere(np.triu(people[:, None] == people, 1)).tolist()))


@pytest.mark.parametrize(
    "people",
    [np.r_[0:120, 0:40], np.arange(100) // 2, np.r_[0:300, [0] * 5, [1] * 3, [2] * 2]],
    ids=["some twice", "everyone twice", "up to six times"],
)
def test_second_scans_are_found_under_sites_and_motion(people, rng, monkeypatch):
    monkeypatch.setattr(likeness, "_BLOCK_VALUES", 2000)
    sites = np.arange(len(people)) * 2 // len(people)
    values = scans_of(people, rng) + rng.normal(0, 0.5, (2, N_FEATURES))[sites]
    values += np.outer(rng.exponential(0.1, len(people)), rng.normal(size=N_FEATURES))
    pairs, expected = set(found(values, sites)), set(true_pairs(people))
    assert pairs <= expected
    assert len(pairs) >= 0.9 * len(expected)


def test_the_recordings_of_one_id_are_no_pair(rng):
    people = np.arange(90) // 3
    ids = np.r_[people[:-1], 99]
    assert found(scans_of(people, rng), ids=ids) == [(29, 99)]


@pytest.mark.parametrize("n_features", [28, 66, N_FEATURES])
@pytest.mark.parametrize("n_people", [3, 10, 30, 500])
def test_strangers_are_not_paired(n_people, n_features, rng):
    noise = rng.normal(size=(n_people, n_features))
    halves = np.arange(n_people) % 2
    assert not found(noise)
    assert not found(noise + 5 * rng.normal(size=(2, n_features))[halves])
    assert not found(noise + rng.exponential(3, (n_people, 3)) @ rng.normal(size=(3, n_features)))
    assert not found(np.ones_like(noise))


def test_a_small_site_with_one_odd_person_is_not_one_person(rng):
    sites = np.arange(100) // 5
    values = rng.normal(size=(100, N_FEATURES))
    values[::5] *= 10
    values += 3 * rng.normal(size=(20, N_FEATURES))[sites]
    assert found(values)
    assert not found(values, sites)


def test_lacking_the_same_features_makes_nobody_alike(rng):
    people = np.r_[0:199, 0]
    values = (
        3 + scans_of(people, rng) + rng.normal(size=(200, 2)) @ rng.normal(size=(2, N_FEATURES))
    )
    values[:5, :150] = np.nan
    values[:, -1] = np.nan
    assert found(values) == [(0, 199)]


def test_a_drifting_scanner_does_not_chain_everyone(rng):
    steps = rng.normal(size=(201, N_FEATURES))
    assert not found(steps[1:] + steps[:-1])


def test_the_demo_has_no_near_copies():
    upper = np.triu_indices(40, 1)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        series = [signals.parcel_series(170, 40, range(5), 0.3 * (n % 2), rng) for n in range(80)]
        assert not found(np.array([from_timeseries(one)[upper] for one in series]))


def test_only_pairs_across_two_cohorts_are_in_both(rng):
    values = scans_of(np.r_[0:100, 0, 100:130, 100, 7], rng)
    training = fingerprints(values[:101])
    shift = rng.normal(size=N_FEATURES)
    assert people_in_both(training, fingerprints(values[101:] + shift)) == [(7, 31, True)]
    assert not people_in_both(training, fingerprints(values[101:-1] + shift))
    assert people_in_both(training, fingerprints(values[-1:])) == [(7, 0, True)]


def test_memory_does_not_grow_with_the_square_of_people(rng, monkeypatch):
    monkeypatch.setattr(likeness, "_BLOCK_VALUES", 2**14)
    monkeypatch.setattr(likeness, "_PEOPLE_FOR_A_SPREAD", 20)
    values = rng.normal(size=(4000, 60))
    tracemalloc.start()
    try:
        found(values)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(values) ** 2


def prepared(kind, data_by_id, out, **options):
    table = pd.DataFrame({"participant_id": list(data_by_id)})
    with no_reports():
        return kind.prepare(data_by_id, participants=table, out=out, jobs=1, **options)


def cohort_of_scans(values, out):
    """Prepare a matrix of 40 parcels from each row, for patients and controls in turn."""
    ids = [f"{out.name}{row:02}" for row in range(len(values))]
    matrices = {
        id_: np.eye(40) + squareform(np.tanh(row)) for id_, row in zip(ids, values, strict=True)
    }
    groups = np.resize(["patient", "control"], len(ids))
    table = pd.DataFrame({"participant_id": ids, "group": groups})
    return fmri.prepare(matrices, participants=table, out=out, jobs=1)


@pytest.mark.usefixtures("in_tmp_path")
def test_a_few_lookalikes_stop_no_command_but_many_do(rng, tmp_path):
    scans = scans_of(np.r_[0:40, 0:2, 40:68, 0:10, 70:90], rng)
    with no_reports():
        training = cohort_of_scans(scans[:40], tmp_path / "training")
        few = cohort_of_scans(scans[40:70], tmp_path / "few")
        many = cohort_of_scans(scans[70:], tmp_path / "many")

        study = fmri.study(training, test=few, out="study", **SMALLEST)
        assert study.table("excluded")["participant_id"].tolist() == ["few00", "few01"]
        assert study.summary["tests"][0]["n_participants"] == 28
        assert any("may be the same people" in note for note in study.summary["notes"])
        assert neurotrait.predict(study, few, out="few.tsv")["participant_id"].nunique() == 30
        assert len(neurotrait.pool([training, few], out="pool", jobs=1).participants) == 70

        with pytest.raises(InputError) as refusal:
            fmri.study(training, test=many, out="refused", **SMALLEST)
        assert "--drop-shared" in refusal.value.for_command_line
        with pytest.raises(InputError, match="many00"):
            neurotrait.predict(study, many, out="refused.tsv")
        with pytest.raises(InputError, match="many00"):
            neurotrait.pool([training, many], out="refused", jobs=1)


def subset(cohort, *prefixes):
    table = cohort.people
    return Subset(cohort, table[table["participant_id"].str.startswith(prefixes)])


def check_halves_are_known(recognition, cohort, n_people):
    """Each person's two halves have the ids `a<name>` and `b<name>`."""
    both, first, second = subset(cohort, "a", "b"), subset(cohort, "a"), subset(cohort, "b")
    within = recognition.near_copies(both, np.zeros(2 * n_people, int))
    across = [pair[:2] for pair in recognition.same_data(first, second, Notes())]
    for pairs in within, across:
        assert len(set(pairs)) >= 0.85 * n_people
        assert all(one[1:] == other[1:] for one, other in pairs)
    assert not recognition.near_copies(first, np.zeros(n_people, int))
    strangers = Subset(cohort, first.table[::2]), Subset(cohort, second.table[1::2])
    assert not recognition.same_data(*strangers, Notes())


def test_the_halves_of_real_scans_are_one_person(data, tmp_path):
    halves = {}
    for number, file in enumerate(sorted((data / "fmri/abide/original/rois_cc200").iterdir())):
        halves[f"a{number:02}"], halves[f"b{number:02}"] = np.array_split(np.loadtxt(file), 2)
    cohort = prepared(fmri, halves, tmp_path / "cohort", max_dead=1)
    check_halves_are_known(fmri_recognition, cohort, 40)
    assert any("keeps such people together" in note for note in cohort.summary["notes"])


def test_two_stretches_of_real_eeg_are_one_person(data, tmp_path):
    stretches = {}
    for number, file in enumerate(sorted((data / "eeg/eegmat").glob("*.edf"))[:24]):
        raw = mne.io.read_raw_edf(file, preload=True, verbose="error")
        if number < 3:  # an interpolated channel must not make these alike
            raw.info["bads"] = raw.ch_names[4:6]
        stretches[f"a{number:02}"] = raw.copy().crop(0, 31)
        stretches[f"b{number:02}"] = raw.crop(80, 111)
    stretches["copy"] = stretches["a05"].copy().apply_function(lambda x: 2 * x, picks=[0])
    cohort = prepared(eeg, stretches, tmp_path / "cohort", crop=(0, 30), window=10, no_asr=True)
    check_halves_are_known(eeg_recognition, cohort, 24)
    # Three are too few to compare, but the same raw signal is a certain copy.
    few = subset(cohort, "a04", "a05", "copy")
    assert eeg_recognition.near_copies(few, np.zeros(3, int)) == [("a05", "copy")]
