"""Confound tests, subgroups and intervals, through `audit` and against other tools."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

import neurotrait
from neurotrait import InputError, fmri
from neurotrait.stats.confounding import Variable, explained
from neurotrait.stats.intervals import People
from neurotrait.stats.strata import refine_blocks


def predictions(n=400, own=1.5, leak=0.0, handicap=0.0, seed=0):
    """Age goes with the truth. The scores hold `own` of the truth and `leak` of age."""
    rng = np.random.default_rng(seed)
    age, female = rng.standard_normal(n), rng.random(n) < 0.5
    ill = rng.random(n) < special.expit(1.5 * age)
    score = own * (1 - handicap * female) * (ill - 0.5) + leak * age + rng.normal(0, 0.7, n)
    return pd.DataFrame(
        {
            "participant_id": [f"p{row}" for row in range(n)],
            "truth": np.where(ill, "abnormal", "normal"),
            "predicted": np.where(score > 0, "abnormal", "normal"),
            "score": score.round(4),
            "age": (50 + 10 * age).round(1),
            "sex": np.where(female, "F", "M"),
        }
    )


@pytest.fixture
def audit(tmp_path):
    outs = (tmp_path / str(number) for number in range(99))
    return lambda table, **options: neurotrait.audit(table, out=next(outs), **options)


@pytest.mark.parametrize(
    ("own", "leak", "leans", "more", "words"),
    [
        (1.5, 0, False, True, "No sign that the predictions lean on age"),
        (1.5, 0.7, True, True, "cannot explain all"),
        (0, 1, True, False, "All of their accuracy could come from age"),
    ],
)
def test_a_leaning_model_is_flagged_and_a_clean_one_cleared(audit, own, leak, leans, more, words):
    study = audit(predictions(own=own, leak=leak), confound="age")
    (row,) = study.table("confounds").itertuples()
    assert (row.p_partial <= 0.05, row.p_full <= 0.05) == (leans, more)
    page = study.report.read_text("utf-8")
    assert words in page
    assert "going with the true class in this sample: age." in page
    assert 0.65 < study.table("models")["balanced_accuracy"].iloc[1] < 0.85  # age alone


@pytest.mark.parametrize(
    ("n", "handicap", "verdict"),
    [(600, 0.8, "gap found"), (3000, 0, "no difference found"), (60, 0, "too few people to tell")],
)
def test_the_three_verdicts_on_subgroups(audit, n, handicap, verdict):
    table = predictions(n, handicap=handicap)
    study = audit(table, by="sex")
    assert study.summary["checks"]["fairness"] == {"sex": verdict}
    assert f"By sex: {verdict}" in study.report.read_text("utf-8")
    rows, women = study.table("subgroups").set_index("level"), table[table["sex"] == "F"]
    truth, predicted = women["truth"] == "abnormal", women["predicted"] == "abnormal"
    expected = {
        "n": len(women),
        "balanced_accuracy": balanced_accuracy_score(truth, predicted),
        "sensitivity": recall_score(truth, predicted),
        "specificity": recall_score(~truth, ~predicted),
        "auc": roc_auc_score(truth, women["score"]),
    }
    assert rows.loc["female", list(expected)].to_dict() == pytest.approx(expected)
    gap = study.table("subgroup_gaps").iloc[0]
    assert gap["auc_gap"] == pytest.approx(rows["auc"]["female"] - rows["auc"]["male"])


def test_repeated_rows_and_other_spellings_change_nothing(audit, tmp_path):
    table, options = predictions(120, leak=0.3), {"by": ["sex", "age"], "confound": ["age", "sex"]}
    once = audit(table, **options)
    assert once.table("subgroups").query("by == 'age'")["n"].tolist() == [40, 40, 40]
    typed = table.assign(score=-table["score"], predicted=table["predicted"].str.upper())
    typed = pd.concat([typed] * 10).rename(columns={"truth": "Truth", "participant_id": "Subject"})
    typed.to_csv(tmp_path / "typed.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    often = audit(tmp_path / "typed.csv", **options)
    for name in ("subgroups", "subgroup_gaps", "confounds", "models", "associations"):
        pd.testing.assert_frame_equal(often.table(name), once.table(name))
    assert often.summary["n_participants"] == 120


def test_a_separate_test_set_has_narrower_intervals_and_relatives_wider(audit):
    table = predictions(200)
    twins = pd.concat([table, table.assign(participant_id="twin" + table["participant_id"])])
    twins["family"] = np.tile(np.arange(200), 2)
    studies = audit(table), audit(table, independent=True), audit(twins, groups="family")
    usual, separate, related = (own.summary["ci_high"] - own.summary["ci_low"] for own in studies)
    assert usual / separate == pytest.approx(2**0.5, rel=0.03)
    assert related == pytest.approx(usual)


def test_sexes_and_predictions_without_scores(audit):
    table = predictions(80).drop(columns=["score", "sex"])
    table["truth"] = table["truth"].map({"abnormal": "F", "normal": "M"})
    table["predicted"] = table["predicted"].map({"abnormal": "female", "normal": "m"})
    study = audit(table, by="age")
    assert study.summary["positive"] == "female"
    assert study.table("subgroups")["auc"].isna().all()
    assert study.summary["balanced_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="predicted"), {}, "needs the column predicted"),
        (lambda t: t.assign(predicted=t["score"]), {}, "--score COLUMN --threshold 0.5"),
        (lambda t: t.assign(score=t["score"].abs()), {}, "score does not follow predicted"),
        (lambda t: pd.concat([t.assign(model="a"), t.assign(model="b")]), {}, "--where model="),
        (lambda t: t.assign(age=["old", *t["age"][1:]]), {"confound": "age"}, "'old' of p0"),
        (lambda t: t.assign(site="one"), {"confound": "site"}, "cannot be tested"),
        (lambda t: t, {"by": "truth"}, "other than the target"),
        (lambda t: t.assign(Set=["Train", "test"] * 30), {}, "held-out ones with --where Set="),
        (lambda t: t, {"margin": 10}, "--margin must be between"),
    ],
)
def test_bad_predictions(audit, change, options, message):
    with pytest.raises(InputError, match=message):
        audit(change(predictions(60)), **options)


def test_auditing_a_study_gives_its_own_checks(fmri_cohort, tmp_path, cli):
    options = {"C": 1, "gamma": "scale", "permutations": 0, "folds": 4, "groups": "family"}
    study = fmri.study(fmri_cohort, target="group", by="site", out=tmp_path / "s", **options)
    status, out, _ = cli("audit", study.path, "--by", "site", "--out", tmp_path / "a")
    assert (status, "By site: too few people" in out) == (0, True)
    again = neurotrait.Study.open(tmp_path / "a")
    pd.testing.assert_frame_equal(again.table("subgroups"), study.table("subgroups"))
    ours = study.table("confounds").query("model == 'parcel_mean'")
    assert again.table("confounds")["p_partial"].tolist() == ours["p_partial"].tolist()


def test_r_squared_equals_scipy():
    rng = np.random.default_rng(0)
    scores, number, codes = rng.random((1, 50)), rng.random(50), 1.0 * rng.integers(3, size=50)
    assert explained(Variable(number, True), scores) == pytest.approx(
        stats.pearsonr(number, scores[0])[0] ** 2
    )
    f = stats.f_oneway(*(scores[0, codes == code] for code in range(3)))[0]
    assert explained(Variable(codes, False), scores) == pytest.approx(2 * f / (2 * f + 47))


def test_errors_equal_the_bootstrap():
    rng, truth = np.random.default_rng(0), np.arange(600) < 200
    a = truth + rng.standard_normal(600)
    correct = [1.0 * ((own > 0.5) == truth) for own in (a, a + rng.standard_normal(600))]
    people = People(truth, np.arange(600), cross_validated=False)
    draws = np.hstack([rng.integers(200, size=(800, 200)), rng.integers(200, 600, (800, 400))])
    aucs = stats.mannwhitneyu(a[draws[:, :200]], a[draws[:, 200:]], axis=1)[0] / 80_000
    assert people.auc(a[None]).error == pytest.approx(aucs.std(), rel=0.08)
    gains = (correct[0] - correct[1])[draws]
    spread = np.std(gains[:, :200].mean(1) + gains[:, 200:].mean(1)) / 2
    assert people.advantage(*correct).error == pytest.approx(spread, rel=0.08)


def test_strata_follow_a_confound_but_spare_a_matched_sample():
    rng, people, one = np.random.default_rng(0), np.arange(400), np.zeros(400, int)
    age = np.sort(rng.standard_normal(200)).repeat(2)[:, None]
    assert not refine_blocks(people % 2 == 0, people, one, age, rng).any()
    blocks = refine_blocks(rng.random(400) < special.expit(2 * age[:, 0]), people, one, age, rng)
    assert 8 <= blocks.max() < 40
    assert explained(Variable(1.0 * blocks, False), age.T) > 0.9


def test_a_models_own_columns_pairs_and_folds_are_no_confounds(audit):
    table = predictions(200).sort_values("truth")
    table["probability"], table["pair"] = special.expit(table["score"]), np.tile(np.arange(100), 2)
    table["fold"] = np.arange(200) % 4
    table["site"] = table["fold"].map("abcd".__getitem__)
    table["score"] += 0.05 * table["fold"]  # each site's model has its own offset
    study = audit(table, blocks="pair", by="fold")
    assert set(study.table("confounds")["confound"]) == {"age", "sex"}
    assert study.summary["within"] == {"leave_out": "site"}
    assert study.table("models")["balanced_accuracy"].min() > 0.65
    assert "not tested: probability" in study.report.read_text("utf-8")
    with pytest.raises(InputError, match="truth cannot be told from ward"):
        audit(predictions().assign(ward=lambda t: t["truth"]), blocks="ward")


def test_columns_as_other_tools_name_them(audit):
    table = predictions(100)
    theirs = pd.DataFrame({"id": table["participant_id"], "y": table["truth"] == "abnormal"})
    theirs["prob"], theirs["call"] = special.expit(table["score"]), 1 * (table["score"] > 0)
    expected = audit(table).summary
    for options in ({"predicted": "call"}, {"threshold": 0.5}):
        summary = audit(theirs, truth="y", score="prob", **options).summary
        for name in ("balanced_accuracy", "sensitivity", "auc", "ci_low"):
            assert summary[name] == pytest.approx(expected[name])
    assert audit(theirs, truth="call", predicted="y", positive=0).summary["positive"] == "0"


def test_a_column_known_for_one_class_hides_no_other(audit):
    table = predictions(200)
    table["severity"] = pd.Series(np.arange(200)).where(table["truth"] == "abnormal")
    found = audit(table.assign(diagnosis=table["truth"])).table("associations")
    assert found.query("p_fwe <= 0.05")["column"].tolist() == ["age"]


def test_telling_sites_apart_is_not_a_result(audit):
    table = predictions(400, own=0)
    table["site"] = np.where(table["age"] > 50, "clinic", "campus")
    table["predicted"] = np.where(table["site"] == "clinic", "abnormal", "normal")
    study = audit(table.drop(columns=["score", "age"]), blocks="site")
    score, page = study.summary["balanced_accuracy"], study.report.read_text("utf-8")
    assert score > 0.7
    assert f"where chance, given site, is {score:.1%}" in page
    assert "Within each site it is 50.0%" in page
    assert "were not shown to beat chance" in page
