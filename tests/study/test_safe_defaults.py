"""Studies that gave a wrong number without a word, and now give the right one or refuse."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurotrait
from neurotrait import InputError, eeg, fmri
from neurotrait.cohorts.overlap import _ages_agree
from neurotrait.fmri.models import jobs as models
from neurotrait.study.people.choosing import select_sample
from neurotrait.tables.numbers import with_numbers

QUICK = {"target": "group", "C": 1, "gamma": "scale", "folds": 3, "permutations": 0, "jobs": 1}
QUICK |= {"models": "none", "parcels": "1-2"}
pytestmark = pytest.mark.usefixtures("no_figures", "in_tmp_path")


def text_table(**columns):
    table = pd.DataFrame(columns).astype("str")
    return table.assign(participant_id=[f"p{row}" for row in range(len(table))])


# ---------------------------------------------------------------- one id, several files


def prepare_files(names, **options):
    rng = np.random.default_rng(0)
    for name in names:
        for person in ("01", "02", "03"):
            path = Path("raw", name.format(person))
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.corrcoef(rng.normal(size=(6, 40))))
    table = pd.DataFrame({"participant_id": ["01", "02", "03"]})
    return fmri.prepare("raw", participants=table, out="cohort", jobs=1, **options)


@pytest.mark.parametrize(
    "names",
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
def test_files_that_differ_in_more_than_a_run_are_not_averaged(names):
    with pytest.raises(InputError, match="both have the id 01"):
        prepare_files(names)


@pytest.mark.parametrize(
    "names",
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
def test_runs_are_still_averaged(names):
    assert list(prepare_files(names).table("quality")["n_runs"]) == [2, 2, 2]


@pytest.mark.parametrize(
    ("first", "others", "message"),
    [
        ("filt_global/{}.npy", "filt_noglobal/{}.npy", "processed differently"),
        ("gsr-on/sub-{}.npy", "gsr-off/sub-{}.npy", "processed differently"),
        ("sub-{}_gsr.npy", "sub-{}.npy", "processed differently"),
        ("sub-{}_task-nback.npy", "sub-{}.npy", "differ in task"),
        ("patients/fwhm_6/{}_gsr.npy", "controls/fwhm_6/{}_gsr.npy", None),
    ],
)
def test_people_are_not_mixed_across_strategies_in_free_words(first, others, message):
    names = [first.format("01"), others.format("02"), others.format("03")]
    if message:
        with pytest.raises(InputError, match=message):
            prepare_files(names)
    else:
        assert prepare_files(names).summary["n_participants"] == 3


@pytest.mark.parametrize(("answer", "runs"), [("file=*_gsr*", 1), ("file=all", 2)])
def test_the_question_about_namesakes_can_be_answered(answer, runs):
    cohort = prepare_files(("sub-{}_gsr.npy", "sub-{}_plain.npy"), select=answer)
    assert set(cohort.table("quality")["n_runs"]) == {runs}


def test_recordings_of_two_wards_are_not_one_persons():
    for ward in ("cases", "noncases"):
        Path("raw", ward).mkdir(parents=True)
        Path("raw", ward, "01.edf").touch()
    with pytest.raises(InputError, match="both have the id 01"):
        eeg.prepare("raw", participants=pd.DataFrame({"participant_id": ["01"]}), out="cohort")


# ---------------------------------------------------------------- test cohorts


def test_cohorts_with_parcels_in_another_order_are_refused(matrix_cohort):
    anatomy = np.random.default_rng(0).normal(0, 0.2, (20, 20))
    order = np.random.default_rng(1).permutation(20)
    training = matrix_cohort("training", anatomy=anatomy)
    aligned = matrix_cohort("aligned", anatomy=0.5 * anatomy + 0.3, seed=1)
    shuffled = matrix_cohort("shuffled", anatomy=(anatomy + anatomy.T)[order][:, order] / 2, seed=2)
    study = fmri.study(training, test=aligned, out="study", **QUICK)
    for command in (
        lambda: fmri.study(training, test=shuffled, out="other", **QUICK),
        lambda: neurotrait.pool([training, shuffled], out="pool"),
        lambda: neurotrait.predict(study, shuffled, out="p.tsv"),
        lambda: neurotrait.predict(study, shuffled, where="participant_id=shuffled07", out="p.tsv"),
    ):
        with pytest.raises(InputError, match="mean connectome of shuffled does not agree"):
            command()
    assert len(neurotrait.predict(study, aligned, where="participant_id=aligned07", out="p.tsv"))


def test_a_copy_is_scored_on_its_own_table(matrix_cohort):
    cohort = matrix_cohort("original", count=36, part=np.repeat(["a", "b"], 18))
    shutil.copytree("original", "copy")
    swapped = cohort.people.replace({"patient": "control", "control": "patient"})[:30]
    swapped.to_csv("copy/participants.tsv", sep="\t", index=False)
    study = fmri.study(cohort, where="part=a", test="copy", test_where="part=b", out="s", **QUICK)
    scored = study.predictions.query("cohort == 'copy' and parcel == 1")
    assert list(scored["truth"]) == list(swapped["group"][18:])


def test_conditions_on_sex_find_gender_in_a_test_cohort(matrix_cohort):
    sexes = np.repeat(["F", "M"], 12)
    tests = [matrix_cohort("b", seed=1, sex=sexes), matrix_cohort("c", seed=2, Gender=sexes)]
    study = fmri.study(matrix_cohort("a"), test=tests, test_where="sex=F", out="s", **QUICK)
    assert [test["n_participants"] for test in study.summary["tests"]] == [12, 12]


@pytest.mark.parametrize("count", [1, 3, 30, 300])
def test_ages_link_equal_ids_only_beyond_chance(count):
    rng, ids = np.random.default_rng(count), [str(number) for number in range(count)]

    def agree(first, second):
        return _ages_agree(pd.Series(first, ids), pd.Series(second, ids))

    for _ in range(20):
        assert not agree(*rng.integers(9, 11, (2, count)).astype(float))
        assert not agree(*rng.uniform(9, 10, (2, count)).round(2))
    children, adults = rng.uniform(9, 10, count).round(2), rng.uniform(20, 70, count)
    if count >= 30:
        assert agree(children, children)
        assert agree(adults, adults + rng.uniform(1.5, 2.5, count))
    if count == 300:
        assert not agree(np.sort(adults), np.sort(adults + rng.normal(0, 0.2, count)))


def test_unrelated_cohorts_of_one_age_are_other_people(matrix_cohort):
    ids, ages = [f"sub-{number:02}" for number in range(1, 25)], np.resize([9, 10, 10], 24)
    a, b = (matrix_cohort(n, seed=ord(n), participant_id=ids, age=ages[::-1]) for n in "ab")
    ages = np.random.default_rng(0).permutation(ages)
    b.people.assign(age=ages).to_csv("b/participants.tsv", sep="\t", index=False)
    assert fmri.study(a, test=b, out="s", **QUICK).summary["tests"][0]["n_participants"] == 24


def test_groups_must_not_divide_a_person():
    table = text_table(group=list("aabb"), visit=[1, 2, 1, 1]).replace({"p1": "p0"})
    with pytest.raises(InputError, match="--groups visit: the rows of p0 differ"):
        select_sample(table, target="group", groups="visit")


@pytest.mark.parametrize("option", ["by", "confound", "leave_out", "harmonise"])
def test_a_table_that_contradicts_any_used_column_is_not_ignored(matrix_cohort, option):
    cohort = matrix_cohort("cohort", ward=np.repeat(["x", "y"], 12))
    table = cohort.people.assign(ward=np.repeat(["y", "x"], 12))
    with pytest.raises(InputError, match="differ in ward"):
        fmri.study(cohort, participants=table, out="s", **{option: "ward"}, **QUICK)


def test_a_table_fills_missing_cells_but_not_those_that_codes_emptied(matrix_cohort):
    groups = np.resize(["1", "2"], 24).astype(object)
    groups[:2], meanings = ["9", None], "group:1=patient,2=control,9=n/a"
    cohort = matrix_cohort("cohort", group=groups, codes=meanings)
    table = cohort.people.assign(group=["9", "2", *groups[2:]])
    study = fmri.study(cohort, participants=table, out="study", **QUICK)
    assert study.summary["classes"] == {"patient": 11, "control": 12}


# ---------------------------------------------------------------- codes


@pytest.mark.parametrize(
    ("name", "typed", "values", "kind"),
    [
        ("site", "site", range(1, 21), "category"),
        ("SITE_CODE", "site_code", [101, 205, 307], "category"),
        ("hospital", "hospital", range(1, 21), None),
        ("study_site", "study_site", range(7, 700, 9), None),
        ("ward", "ward", range(11, 61), None),
        ("ethnicity", "ethnicity", [1, 2, 5, 9], None),
        ("hospital", "hospital:category", range(1, 21), "category"),
        ("stage", "stage:number", [1, 2, 3], "number"),
        ("age", "age", [8, 9, 10], "number"),
        ("SSAGA_Educ", "SSAGA_Educ", range(11, 18), "number"),
        ("weight", "weight", range(50, 90), "number"),
    ],
)
def test_numbered_sites_are_never_adjusted_for_as_a_line(name, typed, values, kind):
    table = text_table(group=np.repeat(["a", "b"], 60), **{name: np.resize(values, 120)})
    if kind:
        assert select_sample(table, target="group", adjust=[typed]).adjust == {name: kind}
    else:
        with pytest.raises(InputError, match=f"Write {name}:number or {name}:category"):
            select_sample(table, target="group", adjust=[typed])


def test_a_confound_of_codes_is_not_tested_as_a_line(matrix_cohort):
    cohort = matrix_cohort("cohort", ward=np.repeat([1, 2, 3], 8))
    with pytest.raises(InputError, match="--confound ward: .* could be amounts"):
        fmri.study(cohort, confound="ward", out="s", **QUICK)
    study = fmri.study(cohort, confound="ward:number", out="s", **QUICK)
    assert set(study.table("confounds")["confound"]) == {"ward"}


def test_bare_codes_are_not_taken_to_agree_between_cohorts(matrix_cohort):
    codes = {"group": np.resize([1, 2], 24), "sex": np.repeat([0, 1], 12)}
    codes["ill"] = np.resize([0, 1], 24)
    a, b = matrix_cohort("a", **codes), matrix_cohort("b", seed=1, **codes)
    pool, by_illness = neurotrait.pool([a, b], out="pool"), QUICK | {"target": "ill"}
    for name, cohort, options in (
        ("group", a, {"test": b, **QUICK}),
        ("group", pool, QUICK),
        ("sex", a, {"test": b, "adjust": "sex", **by_illness}),
        ("sex", pool, {"where": "sex=1", **by_illness}),
    ):
        with pytest.raises(InputError, match=f"{name} holds the codes .* a and b use them alike"):
            fmri.study(cohort, out="refused", **options)
    assert fmri.study(a, test=b, out="no-and-yes", **by_illness).summary["tests"]

    study = fmri.study(pool, where="cohort=a", out="one-member", **QUICK)
    stated = matrix_cohort("c", seed=2, codes="group:1=1", **codes)
    assert neurotrait.predict(study, b, out="b.tsv")["score"].notna().all()
    study = fmri.study(a, test=stated, out="stated", **QUICK)
    assert neurotrait.predict(study, b, out="unknown.tsv")["truth"].isna().all()
    assert neurotrait.predict(study, stated, out="known.tsv")["truth"].notna().all()


def test_no_and_yes_are_not_taken_for_1_and_2(matrix_cohort):
    ones, zeros = np.repeat([1, 2], 12), np.repeat([0, 1], 12)
    a = matrix_cohort("a", smoker=ones, dx=np.resize([1, 2], 24), girth=np.arange(24) * 3.5)
    columns = {"smoker": zeros, "dx": [9, *zeros[1:]], "girth": 24}
    b = matrix_cohort("b", seed=1, codes="dx:9=n/a", **columns)
    with pytest.raises(InputError, match="smoker holds the codes"):
        fmri.study(a, adjust="smoker", test=b, out="refused", **QUICK)
    # One person's whole number is no code, and saying that 9 is missing explains no other.
    study = fmri.study(a, adjust="girth", out="study", **QUICK | {"target": "dx"})
    table = neurotrait.predict(study, b, where="participant_id=b20", out="p.tsv")
    assert table["truth"].isna().all()


# ---------------------------------------------------------------- harmonising


def test_people_of_a_training_site_get_the_same_score_alone_as_among_others(matrix_cohort):
    sites = np.repeat(["north", "south"], 12)
    study = fmri.study(matrix_cohort("a", site=sites), harmonise="site", out="s", **QUICK)
    new = matrix_cohort("b", seed=1, site=sites[::-1])
    everyone = neurotrait.predict(study, new, out="all.tsv")
    few = neurotrait.predict(study, new, where=["group=patient", "site=south"], out="few.tsv")
    together = few.merge(everyone, on=["participant_id", "parcel"])
    assert len(together) == 12
    np.testing.assert_allclose(together["score_x"], together["score_y"], atol=1e-4)


@pytest.mark.parametrize("column", ["site", "cohort"])
def test_a_new_site_is_standardised_by_itself_only_if_large_and_mixed(matrix_cohort, column):
    training = matrix_cohort("first/cohort", site=np.repeat(["north", "south"], 12))
    study = fmri.study(training, harmonise=column, out="s", **QUICK)
    new = matrix_cohort("second/cohort", seed=1, count=44, site="east", room=np.arange(44) // 6)
    assert neurotrait.predict(study, new, out="p.tsv")["participant_id"].nunique() == 44
    for where, message in (("room=0", "has 6 people"), ("group=patient", "would remove the trait")):
        with pytest.raises(InputError, match=message):
            neurotrait.predict(study, new, where=where, out="q.tsv")


# ---------------------------------------------------------------- a cohort that changes


@pytest.mark.parametrize("same_people", [True, False])
def test_preparing_again_under_a_running_study(matrix_cohort, monkeypatch, same_people):
    cohort, ids = matrix_cohort("cohort"), [f"cohort{number:02}" for number in range(24)]
    expected, real = fmri.study(cohort, out="undisturbed", **QUICK), models.cross_validate

    def disturbed(*arguments):
        monkeypatch.setattr(models, "cross_validate", real)
        table = {"participant_id": ids if same_people else ["zz", *ids[1:]], "room": 1}
        matrix_cohort("cohort", overwrite=True, **table)
        return real(*arguments)

    monkeypatch.setattr(models, "cross_validate", disturbed)
    if not same_people:
        with pytest.raises(InputError, match="cohort was written again"):
            fmri.study(cohort, out="study", **QUICK)
        with pytest.raises(InputError, match="open it again"):
            cohort.array("connectomes")
        matrix_cohort("cohort", overwrite=True)
    assert fmri.study(cohort, out="study", **QUICK).parcels.equals(expected.parcels)


# ---------------------------------------------------------------- Python


@pytest.mark.parametrize(
    ("command", "option"),
    [
        (fmri.prepare, {"values": "R"}),
        (fmri.prepare, {"summary": "Mean"}),
        (fmri.prepare, {"overlap": None}),
        (fmri.prepare, {"time_axis": 0}),
        (eeg.prepare, {"channels": 20}),
        (eeg.prepare, {"no_asr": "no"}),
        (eeg.study, {"drop_shared": "Test"}),
        (eeg.study, {"precision": "half"}),
        (neurotrait.audit, {"independent": "false"}),
        (neurotrait.predict, {"drop_shared": "training"}),
    ],
)
def test_a_mistyped_choice_is_refused_in_python(command, option):
    with pytest.raises(InputError, match=f"^{next(iter(option))}=.* is not a choice"):
        command("input", out="out", **option)


def test_numbers_are_numbers_and_ids_are_text(matrix_cohort):
    table = text_table(age=["9,99", "64", "-999"], n=[3, 10, 2], code=["007", "1", "2"])
    table = with_numbers(table.assign(participant_id=["1", "2", "3"], band=["1", "2", "3+"]))
    assert table["age"].tolist() == pytest.approx([9.99, 64, np.nan], nan_ok=True)
    capped = with_numbers(text_table(age=["09", "10.5", "89+"]))["age"]
    assert capped.tolist() == pytest.approx([9, 10.5, np.nan], nan_ok=True)
    assert table["n"].tolist() == [3, 10, 2]
    assert list(table.select_dtypes("str")) == ["code", "participant_id", "band"]
    cohort = matrix_cohort("cohort", age=np.repeat([9.99, 64], 12))
    study = fmri.study(cohort, out="study", **QUICK)
    matched = neurotrait.match(cohort, target="group", on="age", out="matched.tsv")
    for people in (cohort.participants, study.participants, matched.table):
        assert people["age"].max() == 64


def test_an_audit_of_a_study_uses_the_threshold(matrix_cohort):
    study = fmri.study(matrix_cohort("cohort"), out="study", **QUICK)
    rows, threshold = study.predictions, study.predictions["score"].quantile(0.8)
    summary = neurotrait.audit(study, threshold=threshold, out="audit").summary
    scores = rows["score"][rows["truth"] == summary["positive"]]
    assert summary["sensitivity"] == pytest.approx((scores > threshold).mean())
    assert summary["sensitivity"] != pytest.approx((scores > 0).mean())
    with pytest.raises(InputError, match="Leave out --score"):
        neurotrait.audit(study, score="age", out="other")
