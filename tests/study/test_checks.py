"""Confound tests, subgroups and intervals, through `audit` and against other tools."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from study_helpers import SMALLEST, UNTUNED

import neurotrait
from neurotrait import InputError, fmri


def predictions(n_people=400, signal=1.5, leak=0.0, handicap=0.0):
    """Simulate a model's output. Age goes with the truth.

    The scores hold `signal` times the truth and `leak` times age. In women, the share `handicap`
    of the signal is lost.
    """
    rng = np.random.default_rng(0)
    age = rng.standard_normal(n_people)
    is_female = rng.random(n_people) < 0.5
    is_ill = rng.random(n_people) < special.expit(1.5 * age)
    signals = np.where(is_female, signal * (1 - handicap), signal)
    scores = signals * np.where(is_ill, 0.5, -0.5) + leak * age + rng.normal(0, 0.7, n_people)
    return pd.DataFrame(
        {
            "participant_id": [f"p{row}" for row in range(n_people)],
            "truth": np.where(is_ill, "abnormal", "normal"),
            "predicted": np.where(scores > 0, "abnormal", "normal"),
            "score": scores.round(4),
            "age": (50 + 10 * age).round(1),
            "sex": np.where(is_female, "F", "M"),
        }
    )


@pytest.fixture
def audit(tmp_path):
    """Audit a table, each time into a new folder."""
    numbers = count()

    def into_new_folder(table, **options):
        return neurotrait.audit(table, out=tmp_path / str(next(numbers)), **options)

    return into_new_folder


@pytest.mark.parametrize(
    ("signal", "leak", "leans_on_age", "knows_more", "words"),
    [
        (1.5, 0, False, True, "The result cannot be wholly explained by age or sex."),
        (
            1.5,
            0.7,
            True,
            True,
            "The scores depend on it, but it cannot account for the whole result.",
        ),
        (0, 1, True, False, "but age could account for all of that."),
    ],
)
def test_a_leaning_model_is_flagged_and_a_clean_one_cleared(
    audit, signal, leak, leans_on_age, knows_more, words
):
    study = audit(predictions(signal=signal, leak=leak), confound="age")
    (row,) = study.table("confounds").query("confound == 'age'").itertuples()
    assert (row.p_partial <= 0.05) == leans_on_age
    assert (row.p_full <= 0.05) == knows_more
    page = study.report.read_text("utf-8")
    assert words in page
    assert ("The scores depend on age" in page) == (leans_on_age and knows_more)
    assert '>age</td><td class="text">It differs between the classes.</td>' in page
    accuracies = study.table("models").set_index("model")["balanced_accuracy"]
    assert 0.65 < accuracies["confounds_only"] < 0.85


@pytest.mark.parametrize(
    ("n_people", "handicap", "verdict", "words"),
    [
        (600, 0.8, "gap found", "<dd>Accuracy differs by sex: "),
        (3000, 0, "no difference found", "<dd>No difference by sex was found"),
        (60, 0, "too few people to tell", "<dd>There are too few people to tell whether"),
    ],
)
def test_the_three_verdicts_on_subgroups(audit, n_people, handicap, verdict, words):
    table = predictions(n_people, handicap=handicap)
    study = audit(table, by="sex")
    assert study.summary["checks"]["fairness"] == {"sex": verdict}
    assert words in study.report.read_text("utf-8")

    women = table[table["sex"] == "F"]
    truth = women["truth"] == "abnormal"
    predicted = women["predicted"] == "abnormal"
    expected = {
        "n": len(women),
        "balanced_accuracy": balanced_accuracy_score(truth, predicted),
        "sensitivity": recall_score(truth, predicted),
        "specificity": recall_score(~truth, ~predicted),
        "auc": roc_auc_score(truth, women["score"]),
    }
    subgroups = study.table("subgroups").set_index("level")
    assert subgroups.loc["female", list(expected)].to_dict() == pytest.approx(expected)
    gap = study.table("subgroup_gaps").iloc[0]
    assert gap["auc_gap"] == pytest.approx(subgroups["auc"]["female"] - subgroups["auc"]["male"])


def test_repeated_rows_and_other_spellings_change_nothing(audit, tmp_path):
    table = predictions(120, leak=0.3)
    options = {"by": ["sex", "age"], "confound": ["age", "sex"]}
    once = audit(table, **options)
    assert once.table("subgroups").query("by == 'age'")["n"].tolist() == [40, 40, 40]

    typed = table.assign(score=-table["score"], predicted=table["predicted"].str.upper())
    typed = pd.concat([typed] * 10).rename(columns={"truth": "Truth", "participant_id": "Subject"})
    typed.to_csv(tmp_path / "typed.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    repeated = audit(tmp_path / "typed.csv", **options)
    for name in ("subgroups", "subgroup_gaps", "confounds", "models", "associations"):
        pd.testing.assert_frame_equal(repeated.table(name), once.table(name))
    assert repeated.summary["n_participants"] == 120


@pytest.mark.usefixtures("no_figures")
def test_a_separate_test_set_has_narrower_intervals_and_twins_add_nothing(audit):
    def width(table, **options):
        summary = audit(table, **options).summary
        return summary["ci_high"] - summary["ci_low"]

    table = predictions(200)
    twins = pd.concat([table, table.assign(participant_id="twin" + table["participant_id"])])
    twins["family"] = np.tile(np.arange(200), 2)
    cross_validated = width(table)
    assert cross_validated / width(table, independent=True) == pytest.approx(2**0.5, rel=0.03)
    assert width(twins, groups="family") == pytest.approx(cross_validated)


def test_sexes_and_predictions_without_scores(audit):
    table = predictions(80).drop(columns=["score", "sex"])
    expected = balanced_accuracy_score(table["truth"], table["predicted"])
    table["truth"] = table["truth"].map({"abnormal": "F", "normal": "M"})
    table["predicted"] = table["predicted"].map({"abnormal": "female", "normal": "m"})
    study = audit(table, by="age")
    assert study.summary["positive"] == "female"
    assert study.table("subgroups")["auc"].isna().all()
    assert study.summary["balanced_accuracy"] == pytest.approx(expected)


SIXTY = predictions(60)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (SIXTY.drop(columns="predicted"), {}, "needs the column predicted"),
        (SIXTY.assign(predicted=SIXTY["score"]), {}, "--score COLUMN --threshold 0.5"),
        (SIXTY.assign(score=SIXTY["score"].abs()), {}, "score does not agree with the predicted"),
        (pd.concat([SIXTY.assign(model="a"), SIXTY.assign(model="b")]), {}, "--where model="),
        (SIXTY.assign(age=["old", *SIXTY["age"][1:]]), {"confound": "age"}, "'old' of p0"),
        (SIXTY.assign(site="one"), {"confound": "site"}, "cannot be tested"),
        (SIXTY, {"by": "truth"}, "other than the target"),
        (SIXTY.assign(Set=["Train", "test"] * 30), {}, "held-out ones with --where Set="),
        (SIXTY, {"margin": 10}, "--margin must be between"),
    ],
)
def test_bad_predictions(audit, table, options, message):
    with pytest.raises(InputError) as refusal:
        audit(table, **options)
    assert message in refusal.value.for_command_line


@pytest.mark.usefixtures("no_figures")
def test_auditing_a_study_gives_its_own_checks(fmri_cohort, tmp_path, cli):
    study = fmri.study(fmri_cohort, by="site", groups="family", out=tmp_path / "study", **UNTUNED)
    status, out, _ = cli("audit", study.path, "--by", "site", "--out", tmp_path / "audit")
    assert status == 0
    assert "too few people to tell whether accuracy differs by site" in out
    audited = neurotrait.Study.open(tmp_path / "audit")
    pd.testing.assert_frame_equal(audited.table("subgroups"), study.table("subgroups"))
    in_study = study.table("confounds").query("model == 'parcel_mean'")
    assert in_study["confound"].tolist() == ["age", "site", "n_volumes"]
    assert audited.table("confounds")["p_partial"].tolist() == in_study["p_partial"].tolist()


@pytest.mark.usefixtures("no_figures")
def test_an_audit_of_a_study_uses_the_threshold(matrix_cohort, audit, tmp_path):
    study = fmri.study(matrix_cohort("cohort"), out=tmp_path / "study", **SMALLEST)
    rows = study.predictions
    threshold = rows["score"].quantile(0.8)
    summary = audit(study, threshold=threshold).summary
    scores = rows["score"][rows["truth"] == summary["positive"]]
    assert summary["sensitivity"] == pytest.approx((scores > threshold).mean())
    assert summary["sensitivity"] != pytest.approx((scores > 0).mean())
    with pytest.raises(InputError, match="Leave out `score`"):
        audit(study, score="age")


def test_a_models_own_columns_pairs_and_folds_are_no_confounds(audit):
    table = predictions(200).sort_values("truth")
    table["probability"] = special.expit(table["score"])
    table["pair"] = np.tile(np.arange(100), 2)
    table["fold"] = np.arange(200) % 4
    table["site"] = table["fold"].map({0: "a", 1: "b", 2: "c", 3: "d"})
    table["score"] += 0.05 * table["fold"]  # each site's model has its own offset
    study = audit(table, blocks="pair", by="fold")
    assert set(study.table("confounds")["confound"]) == {"age", "sex"}
    assert study.summary["within"] == {"leave_out": "site"}
    assert study.table("models")["balanced_accuracy"].min() > 0.65
    assert "not tested as confounds: probability" in study.report.read_text("utf-8")


@pytest.mark.usefixtures("no_figures")
def test_blocks_that_repeat_the_target_confound_it(audit):
    table = predictions()
    summary = audit(table.assign(ward=table["truth"]), blocks="ward").summary
    assert (summary["verdict"], summary["confounded_by"]) == ("confounded", ["ward"])


@pytest.mark.usefixtures("no_figures")
def test_columns_as_other_tools_name_them(audit):
    table = predictions(100)
    renamed = pd.DataFrame(
        {
            "id": table["participant_id"],
            "y": table["truth"] == "abnormal",
            "prob": special.expit(table["score"]),
            "call": (table["score"] > 0).astype(int),
        }
    )
    expected = audit(table).summary
    for options in ({"predicted": "call"}, {"threshold": 0.5}):
        summary = audit(renamed, truth="y", score="prob", **options).summary
        for name in ("balanced_accuracy", "sensitivity", "auc", "ci_low"):
            assert summary[name] == pytest.approx(expected[name])
    assert audit(renamed, truth="call", predicted="y", positive=0).summary["positive"] == "0"


def test_a_column_known_for_one_class_hides_no_other(audit):
    table = predictions(200)
    table["severity"] = pd.Series(np.arange(200)).where(table["truth"] == "abnormal")
    table["diagnosis"] = table["truth"]
    associations = audit(table).table("associations")
    assert associations.query("p_fwe <= 0.05")["column"].tolist() == ["age"]


def test_telling_sites_apart_is_not_a_result(audit):
    table = predictions(400, signal=0)
    table["site"] = np.where(table["age"] > 50, "clinic", "campus")
    table["predicted"] = np.where(table["site"] == "clinic", "abnormal", "normal")
    study = audit(table.drop(columns=["score", "age"]), blocks="site")
    accuracy = study.table("models")["pooled"][0]
    assert accuracy > 0.7
    assert study.summary["balanced_accuracy"] == 0.5
    page = study.report.read_text("utf-8")
    assert "within-site balanced accuracy of 50.0%" in page
    assert f"the score would be a misleading {accuracy:.1%} instead of 50.0%" in page
    assert "but site could account for all of that" in page
