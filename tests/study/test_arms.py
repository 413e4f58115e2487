"""Which people of a test cohort are scored, and whether its codes can be trusted."""

import shutil

import numpy as np
import pandas as pd
import pytest
from study_helpers import SMALLEST, UNTUNED, no_reports, prepare_series, simulate_people

import neurotrait
from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


def test_a_copy_is_scored_on_its_own_table(matrix_cohort):
    cohort = matrix_cohort("original", count=36, part=np.repeat(["a", "b"], 18))
    shutil.copytree("original", "copy")
    swapped = cohort.people.replace({"patient": "control", "control": "patient"})[:30]
    swapped.to_csv("copy/participants.tsv", sep="\t", index=False)
    options = SMALLEST | {"where": "part=a", "test_where": "part=b"}
    study = fmri.study(cohort, test="copy", out="study", **options)
    scored = study.predictions.query("cohort == 'copy' and parcel == 1")
    assert list(scored["truth"]) == list(swapped["group"][18:])


def test_conditions_on_sex_find_gender_in_a_test_cohort(matrix_cohort):
    sexes = np.repeat(["F", "M"], 12)
    tests = [matrix_cohort("b", seed=1, sex=sexes), matrix_cohort("c", seed=2, Gender=sexes)]
    study = fmri.study(matrix_cohort("a"), test=tests, test_where="sex=F", out="study", **SMALLEST)
    assert [test["n_participants"] for test in study.summary["tests"]] == [12, 12]


def test_a_test_cohort_is_narrowed_to_its_own_test_set(matrix_cohort):
    split = np.resize(["train", "train", "Eval", "test", "validation"], 30)
    training = matrix_cohort("training")
    test = matrix_cohort("test", count=30, seed=1, split=split)
    options = SMALLEST | {"permutations": 19}
    narrowed = fmri.study(training, test=test, out="narrowed", **options)
    by_hand = fmri.study(training, test=test, test_where="split=Eval,test", out="hand", **options)

    ids = test.people["participant_id"]
    scored = narrowed.predictions.query("cohort == 'test' and parcel == 1")
    assert list(scored["participant_id"]) == list(ids[np.isin(split, ["Eval", "test"])])
    for name in ("parcels", "predictions", "null", "samples"):
        pd.testing.assert_frame_equal(narrowed.table(name), by_hand.table(name))
    reasons = narrowed.excluded["reason"].value_counts().to_dict()
    assert reasons == {
        "not in the cohort's own test set": 12,
        "split is neither train nor eval or test": 6,
    }
    assert narrowed.summary["cross_validated"]


def test_a_test_cohorts_own_test_set_needs_both_classes(matrix_cohort):
    test = matrix_cohort("test", seed=1, split=np.resize(["test", "train", "train", "train"], 24))
    with pytest.raises(InputError, match="Test cohort test: .* has one class of group"):
        fmri.study(matrix_cohort("training"), test=test, out="study", **SMALLEST)


# People who are in both cohorts

SHARED_IDS = {"training": ["sub-003", "sub-011", "sub-020"], "test": ["x01", "x02", "x03"]}


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    """Two cohorts, of which the second has three of the first one's scans under other ids."""
    folder = tmp_path_factory.mktemp("overlapping")
    training_table, training_series = simulate_people(30, seed=0)
    test_table, test_series = simulate_people(24, seed=1)
    test_table["participant_id"] = [f"x{row:02}" for row in range(24)]
    test_series = dict(zip(test_table["participant_id"], test_series.values(), strict=True))
    for training_id, test_id in zip(SHARED_IDS["training"], SHARED_IDS["test"], strict=True):
        test_series[test_id] = training_series[training_id]
    return (
        prepare_series(training_table, training_series, folder / "home"),
        prepare_series(test_table, test_series, folder / "away"),
    )


def test_shared_people_stop_a_study_that_is_not_told_where_to_drop_them(overlapping):
    home, away = overlapping
    with pytest.raises(InputError, match="away has 3 people .* drop_shared='training'"):
        fmri.study(home, test=away, out="study", **SMALLEST)


def without_selection(summary):
    """Blank what tells how a study's people were chosen."""
    tests = [test | {"where": None} for test in summary["tests"]]
    return summary | {"notes": None, "where": None, "tests": tests}


@pytest.mark.parametrize(
    ("side", "condition_option", "reason"),
    [("training", "where", "also in away"), ("test", "test_where", "also in home")],
)
def test_dropping_shared_people_equals_leaving_them_out_by_hand(
    overlapping, side, condition_option, reason
):
    home, away = overlapping
    options = UNTUNED | {"test": away, "adjust": "age", "permutations": 19, "parcels": "1-4"}
    options |= {"models": "whole_brain,tangent,stack", "by": "site"}
    condition = {condition_option: "participant_id!=" + ",".join(SHARED_IDS[side])}
    with no_reports():
        dropped = fmri.study(home, drop_shared=side, out="dropped", **options)
        by_hand = fmri.study(home, out="by-hand", **options, **condition)

    assert set(dropped.manifest["files"]) == set(by_hand.manifest["files"])
    assert "stability.tsv" in dropped.manifest["files"]
    for name in set(dropped.manifest["files"]) - {"excluded.tsv", "flow.tsv", "summary.json"}:
        assert dropped.file(name).read_bytes() == by_hand.file(name).read_bytes(), name
    assert without_selection(dropped.summary) == without_selection(by_hand.summary)
    assert dropped.excluded["participant_id"].tolist() == SHARED_IDS[side]
    assert set(dropped.excluded["reason"]) == {reason}
    [note] = [note for note in dropped.summary["notes"] if "removed 3 people" in note]
    assert note.endswith(f"are {reason}.")


# Codes

CODED = {
    "group": np.resize([1, 2], 24),
    "sex": np.repeat([0, 1], 12),
    "ill": np.resize([0, 1], 24),
}


def test_bare_codes_are_not_taken_to_agree_between_cohorts(matrix_cohort):
    first, second = matrix_cohort("a", **CODED), matrix_cohort("b", seed=1, **CODED)
    pool = neurotrait.pool([first, second], out="pool")
    of_illness = SMALLEST | {"target": "ill"}
    for column, cohort, options in (
        ("group", first, SMALLEST | {"test": second}),
        ("group", pool, SMALLEST),
        ("sex", first, of_illness | {"test": second, "adjust": "sex"}),
        ("sex", pool, of_illness | {"where": "sex=1"}),
    ):
        with pytest.raises(InputError, match=f"{column} holds the codes .* a and b use them alike"):
            fmri.study(cohort, out="refused", **options)

    no_and_yes = fmri.study(first, test=second, out="no-and-yes", **of_illness)
    assert no_and_yes.summary["tests"][0]["classes"] == {"1": 12, "0": 12}
    of_one_member = fmri.study(pool, where="cohort=a", out="one-member", **SMALLEST)
    assert neurotrait.predict(of_one_member, second, out="b.tsv")["score"].count() == 2 * 24


def test_the_truth_is_shown_only_in_codes_that_were_stated(matrix_cohort):
    training = matrix_cohort("a", **CODED)
    unstated = matrix_cohort("b", seed=1, **CODED)
    stated = matrix_cohort("c", seed=2, codes="group:1=1", **CODED)
    study = fmri.study(training, test=stated, out="study", **SMALLEST)
    assert neurotrait.predict(study, unstated, out="unknown.tsv")["truth"].isna().all()
    assert neurotrait.predict(study, stated, out="known.tsv")["truth"].tolist() == ["1", "2"] * 24


def test_no_and_yes_are_not_taken_for_1_and_2(matrix_cohort):
    zeros_and_ones = np.repeat([0, 1], 12)
    training = matrix_cohort(
        "a", smoker=zeros_and_ones + 1, dx=np.resize([1, 2], 24), girth=np.arange(24) * 3.5
    )
    test = matrix_cohort(
        "b", seed=1, codes="dx:9=n/a", smoker=zeros_and_ones, dx=[9, *zeros_and_ones[1:]], girth=24
    )
    with pytest.raises(InputError, match="smoker holds the codes"):
        fmri.study(training, adjust="smoker", test=test, out="refused", **SMALLEST)

    # One person's whole number is no code, and saying that 9 is missing explains no other.
    study = fmri.study(training, adjust="girth", out="study", **SMALLEST | {"target": "dx"})
    table = neurotrait.predict(study, test, where="participant_id=b20", out="p.tsv")
    assert table["truth"].isna().tolist() == [True, True]


def cohorts_with_second_scans(**columns):
    """Return a training cohort that has people 0 to 3 twice, and a test cohort with them too."""
    table, series = simulate_people(44, seed=3)
    ids = [f"study{number:06}" for number in range(44)]
    table["participant_id"] = ids
    series = dict(zip(ids, series.values(), strict=True))
    noise = np.random.default_rng(0).normal(0, 0.05, (2, 4, 150, 12))
    again = table[:4].assign(participant_id=[f"again{number:06}" for number in range(4)])
    training = pd.concat([table[:30], again]).assign(**columns)
    scans = {id_: series[id_] for id_ in ids[:30]}
    test_scans = {id_: series[id_] for id_ in ids[30:]}
    for number in range(4):
        scans[f"again{number:06}"] = series[ids[number]] + noise[0, number]
        test_scans[ids[number]] = series[ids[number]] + noise[1, number]
    test = pd.concat([table[:4], table[30:]])
    return prepare_series(training, scans, "training"), prepare_series(test, test_scans, "test")


def test_dropping_a_shared_person_also_drops_their_second_scan():
    training, test = cohorts_with_second_scans()
    study = fmri.study(training, test=test, drop_shared="training", out="study", **SMALLEST)
    assert list(study.people["participant_id"]) == [f"study{number:06}" for number in range(4, 30)]
    assert (
        "The study removed 8 people from the cohort training, because they or their relatives "
        "are also in test."
    ) in study.summary["notes"]


def test_dropping_a_shared_person_also_drops_relatives_whom_the_test_cohort_does_not_record():
    families = [f"family{number}" for number in [*range(30), *range(4)]]
    families[10] = families[0]
    training, test = cohorts_with_second_scans(family=families)
    options = SMALLEST | {"groups": "family", "drop_shared": "training"}
    study = fmri.study(training, test=test, out="study", **options)
    kept = [number for number in range(4, 30) if number != 10]
    assert list(study.people["participant_id"]) == [f"study{number:06}" for number in kept]
