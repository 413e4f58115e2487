"""Several files under one id are averaged only if they are runs of one scan."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError, eeg, fmri

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")

IDS = ["01", "02", "03"]


def prepare_files(patterns, **options):
    """Write a matrix under each pattern with each id in its braces, and prepare them all."""
    rng = np.random.default_rng(0)
    for pattern in patterns:
        for id_ in IDS:
            path = Path("raw", pattern.format(id_))
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.corrcoef(rng.normal(size=(6, 40))))
    table = pd.DataFrame({"participant_id": IDS})
    return fmri.prepare("raw", participants=table, out="cohort", jobs=1, **options)


@pytest.mark.parametrize(
    "patterns",
    [
        ("scannerA/sub-{}.npy", "scannerB/sub-{}.npy"),
        ("scanner1/sub-{}.npy", "scanner2/sub-{}.npy"),
        ("cases/{}.npy", "noncases/{}.npy"),
        ("rest_patients/{}.npy", "rest_controls/{}.npy"),
        ("prestim/sub-{}_run-1.npy", "interest/sub-{}_run-2.npy"),
        ("site-A/sub-{}.npy", "site-B/sub-{}.npy"),
        ("2019/sub-{}.npy", "2020/sub-{}.npy"),
        ("patient_{}.npy", "control_{}.npy"),
        ("sub-{}_gsr.npy", "sub-{}_plain.npy"),
        ("ROI_Subject_{}_Condition001.npy", "ROI_Subject_{}_Condition002.npy"),
        ("_subject_id_{}/_fwhm_4/ts.npy", "_subject_id_{}/_fwhm_8/ts.npy"),
        ("part1/sub-{}.npy", "part2/sub-{}.npy"),
        ("{}_site_1.npy", "{}_site_2.npy"),
        ("APOE+/sub-{}.npy", "APOE-/sub-{}.npy"),
        ("cases/{}_cases_vs_controls.npy", "controls/{}_cases_vs_controls.npy"),
        ("sub-{}.npy", "PA/sub-{}.npy"),
        ("sub-{}_0.01.npy", "sub-{}_0.1.npy"),
        ("wa_sub-{}.npy", "swa_sub-{}.npy"),
        ("{0}/wasub-{0}.npy", "{0}/swasub-{0}.npy"),
    ],
)
def test_files_that_differ_in_more_than_a_run_are_not_averaged(patterns):
    with pytest.raises(InputError, match="both have the id 01"):
        prepare_files(patterns)


@pytest.mark.parametrize(
    "patterns",
    [
        ("run-1/sub-{}.npy", "run-2/sub-{}.npy"),
        ("Session 1/{}.npy", "Session 2/{}.npy"),
        ("sub-{}/visit_a/rest.npy", "sub-{}/visit_b/rest.npy"),
        ("sub-{}/2020-01-31/rest.npy", "sub-{}/2021-02-28/rest.npy"),
        ("sub-{}_REST1_LR.npy", "sub-{}_REST2_RL.npy"),
        ("sub-{}_1.npy", "sub-{}_2.npy"),
        ("{}/restRun1.npy", "{}/restRun2.npy"),
        ("{}_bold_1.npy", "{}_bold_2.npy"),
        ("sub-{}_dir-AP_run-1.npy", "sub-{}_dir-PA.npy"),
    ],
)
def test_runs_are_still_averaged(patterns):
    assert list(prepare_files(patterns).table("quality")["n_runs"]) == [2, 2, 2]


def one_file_each(first, others):
    """Name the first person's file by one pattern, and the other people's by another."""
    return [first.format("01"), others.format("02"), others.format("03")]


@pytest.mark.parametrize(
    ("first", "others", "message"),
    [
        ("filt_global/{}.npy", "filt_noglobal/{}.npy", "processed differently"),
        ("gsr-on/sub-{}.npy", "gsr-off/sub-{}.npy", "processed differently"),
        ("sub-{}_gsr.npy", "sub-{}.npy", "processed differently"),
        ("sub-{}_task-nback.npy", "sub-{}.npy", "differ in task"),
    ],
)
def test_people_are_not_mixed_across_strategies_in_free_words(first, others, message):
    with pytest.raises(InputError, match=message):
        prepare_files(one_file_each(first, others))


def test_one_strategy_in_the_folders_of_two_groups_is_accepted():
    names = one_file_each("patients/fwhm_6/{}_gsr.npy", "controls/fwhm_6/{}_gsr.npy")
    assert prepare_files(names).summary["n_participants"] == 3


@pytest.mark.parametrize(("answer", "n_runs"), [("file=*_gsr*", 1), ("file=all", 2)])
def test_the_question_about_namesakes_can_be_answered(answer, n_runs):
    cohort = prepare_files(("sub-{}_gsr.npy", "sub-{}_plain.npy"), select=answer)
    assert set(cohort.table("quality")["n_runs"]) == {n_runs}


def test_recordings_of_two_wards_are_not_one_persons():
    for ward in ("cases", "noncases"):
        Path("raw", ward).mkdir(parents=True)
        Path("raw", ward, "01.edf").touch()
    with pytest.raises(InputError, match="both have the id 01"):
        eeg.prepare("raw", participants=pd.DataFrame({"participant_id": ["01"]}), out="cohort")
