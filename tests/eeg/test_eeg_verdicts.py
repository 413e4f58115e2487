"""The verdicts of EEG studies and their test cohorts, on a planted rhythm and a planted rate."""

import edfio
import numpy as np
import pandas as pd
import pytest
from eeg_helpers import SHORT, channels
from study_helpers import no_reports, verdict_of

import neurotrait
from neurotrait import eeg
from neurotrait.reporting import answer

QUICK = {"target": "group", "seeds": 1, "folds": 2, "epochs": 8, "batch_size": 8, "jobs": 1}


@pytest.fixture(autouse=True)
def _no_pages():
    with no_reports():
        yield


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The patients of `slow` and `fast` have a rhythm. Only `fast` was sampled at 200 Hz."""
    folder = tmp_path_factory.mktemp("verdicts")
    table = pd.DataFrame({"part": np.repeat(["controls", "slow", "fast", "flat"], 12)})
    table["participant_id"] = [f"p{row:02}" for row in table.index]
    table["group"] = np.repeat(["control", "patient", "control"], [12, 30, 6])
    (folder / "raw").mkdir()
    for person in table.itertuples():
        rate = 200 if person.part == "fast" else 100
        rhythm = 2.0 if person.part in ("slow", "fast") else 0.0
        recording = edfio.Edf(list(channels(person.Index, 12, rate, rhythm).values()))
        recording.write(folder / "raw" / f"{person.participant_id}.edf")
    with no_reports():
        return eeg.prepare(folder / "raw", participants=table, out=folder / "all", jobs=1, **SHORT)


def study_with_test(cohort, out, **options):
    parts = {"where": "part=controls,slow", "test": cohort, "test_where": "part=flat"}
    return eeg.study(cohort, out=out, **QUICK | parts | options)


def test_a_sampling_rate_that_differs_by_class_confounds_a_study_and_its_audit(cohort, tmp_path):
    study = eeg.study(cohort, where="part=controls,fast", out=tmp_path / "study", **QUICK)
    audit = neurotrait.audit(study, out=tmp_path / "audit")
    for summary in (study.summary, audit.summary):
        assert summary["verdict"] == "confounded"
        assert "source_rate" in summary["confounded_by"]
        assert summary["nuisance"]["source_rate"] == "measured"


def test_a_rhythm_is_detected_and_a_test_cohort_without_it_fails(cohort, tmp_path):
    study = study_with_test(cohort, tmp_path)
    summary = study.summary
    assert verdict_of(summary) == ("detected", [], ["part"])  # it repeats the classes
    (test,) = summary["tests"]
    assert (test["verdict"], test["inconclusive_because"]) == ("inconclusive", "one_class")
    assert answer(study)[0].endswith("from the EEG. Its transfer to all is inconclusive.")
    assert "--test-where as --where" in answer(study)[-1]  # a cohort cannot be pooled with itself


def test_a_network_that_has_not_learned_is_inconclusive_in_every_cohort(cohort, tmp_path):
    study = study_with_test(cohort, tmp_path, epochs=1, learning_rate=1e-8)
    assert "did not learn even its own training people" in answer(study)[0]
    assert "--epochs 3 " in answer(study)[-1]
    summary = study.summary
    for arm in (summary, *summary["tests"]):
        assert verdict_of(arm) == ("inconclusive", [], [])
        assert arm["inconclusive_because"] == "not_learned"
