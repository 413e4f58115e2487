"""Tables of predictions as other tools write them: whose rows, which model, and what score."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from neurotrait import InputError
from neurotrait.auditing.predictions import of_table

pytestmark = pytest.mark.usefixtures("no_figures")

PEOPLE = 120


def read(table, *, id_column=None, where=(), positive=None, **options):
    """Read a table as `audit` does, without the tests and the report that follow."""
    choices = {"positive": positive, "where": list(where), "participants": None}
    defaults = dict.fromkeys(["truth", "predicted", "score", "threshold", "leave_out", "score_for"])
    defaults |= {"by": [], "confound": [], "repeats": [], "independent": False}
    return of_table(table, id_column, choices, defaults | options)


def model(seed=0, skill=1.5, cases=0.5, count=PEOPLE):
    """One model's cross-validated predictions, with calibrated probabilities of `case`."""
    rng = np.random.default_rng(seed)
    is_case = np.random.default_rng(99).permutation(count) < cases * count
    evidence = skill * (rng.standard_normal(count) + skill * (is_case - 0.5))
    chance = special.expit(evidence + special.logit(cases)).round(4)
    columns = {
        "participant_id": np.arange(1, count + 1),
        "truth": np.where(is_case, "case", "control"),
        "predicted": np.where(chance > 0.5, "case", "control"),
        "score": chance,
        "fold": rng.permutation(count) % 5 + 1,
    }
    return pd.DataFrame(columns)


def stacked(column, values, skills=None):
    """A table for each of a column's values, one below the other."""
    skills = skills or [1.5] * len(values)
    parts = [
        model(seed, skill).assign(**{column: value})
        for seed, (value, skill) in enumerate(zip(values, skills, strict=True))
    ]
    return pd.concat(parts, ignore_index=True)


def accuracy(audited):
    return audited.held.balanced_accuracy.value


def expected_accuracy(table):
    return balanced_accuracy_score(table["truth"], table["predicted"])


def auc(audited):
    return roc_auc_score(audited.held.people.truth, audited.held.score)


def expected_auc(table):
    return roc_auc_score(table["truth"] == "case", table["score"])


# Whose rows they are


@pytest.mark.parametrize("spelling", ["Fold{:02}", "{}", "Bootstrap{}", "part {}"])
def test_folds_named_id_are_not_people(spelling):
    table = model().rename(columns={"participant_id": ".row"})
    table["id"] = table.pop("fold").map(spelling.format)
    with pytest.raises(InputError, match=r"as folds would.*--id-column \(perhaps .row\)"):
        read(table)
    assert len(read(table, id_column=".row").held.score) == PEOPLE


def test_folds_are_not_people_even_when_named_so():
    with pytest.raises(InputError, match="as folds would"):
        read(model().assign(participant_id=lambda table: "Fold" + table["fold"].astype(str)))


@pytest.mark.parametrize("keep_fold", [False, True])
def test_row_numbers_that_restart_in_each_fold_are_not_people(keep_fold):
    table = model().sort_values(["fold", "truth"]).drop(columns="participant_id")
    table["inst#"] = table.groupby("fold").cumcount() + 1  # as Weka numbers them
    with pytest.raises(InputError, match="start again"):
        read(table if keep_fold else table.drop(columns="fold"), id_column="inst#")


def test_people_may_be_in_both_classes():
    awake = model().assign(truth="control", state="awake")
    table = pd.concat([awake, model(1).assign(truth="case", state="asleep")])
    assert accuracy(read(table)) == pytest.approx(expected_accuracy(table))
    bare = table.rename(columns={"participant_id": "ID"})
    with pytest.raises(InputError, match="If these are people, give --id-column id"):
        read(bare)
    assert accuracy(read(bare, id_column="id")) == accuracy(read(table))


def test_cohorts_that_share_their_numbers_are_not_the_same_people():
    other = model(1).sample(frac=1, random_state=0).assign(participant_id=np.arange(PEOPLE, 0, -1))
    with pytest.raises(InputError, match="--where source=VALUE"):
        read(pd.concat([model().assign(source="Leeds"), other.assign(source="Oslo")]))


# Which model


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (".config", ["Preprocessor1_Model1", "Preprocessor1_Model2"]),
        ("mtry", [2, 5, 8]),
        ("learner_id", ["classif.rpart", "classif.ranger"]),
        ("k", [1, 2, 3]),
        ("penalty", [0.001, 0.0316]),
        ("window_length", [2, 4]),
        ("run", ["svm", "forest"]),
        ("parcel", [1, 2, 3]),
    ],
)
def test_equally_good_models_are_not_blended(column, values):
    table = stacked(column, values)
    with pytest.raises(InputError, match=f"--where {column}=VALUE.*--repeats {column}"):
        read(table)
    chosen = read(table, where=[f"{column}={values[0]}"])
    assert accuracy(chosen) == pytest.approx(expected_accuracy(model()))
    assert accuracy(read(table, repeats=[column])) == pytest.approx(expected_accuracy(table))


def test_models_are_found_among_repeats_gaps_and_other_columns():
    forest = stacked("seed", [1, 2, 3]).assign(learner="forest", depth=4)
    linear = model(7).assign(learner="linear", seed=1)
    grid = pd.concat([stacked("C", [1, 10]).assign(sigma=sigma) for sigma in (0.1, 0.2)])
    joined = stacked("name", ["a", "b"]).assign(fold=np.tile(model()["fold"], 2))
    joined["name"] += joined.pop("fold").astype(str)
    for table, where, message in [
        (pd.concat([forest, linear.iloc[9:]]), [], "learner"),
        (pd.concat([forest, linear]).drop(columns="learner"), [], "depth"),
        (grid, ["C=1"], "sigma"),
        (joined, [], "name"),
        (pd.concat([model().assign(clf="svm"), model(1)[:55].assign(clf="rf")]), [], "clf"),
        (stacked("seed", [1, 2]).assign(clf=np.repeat(["svm", "rf"], PEOPLE)), [], "clf"),
        (stacked("epoch", [1, 2, 3], skills=[0.1, 1, 2.5]), [], "epoch"),
    ]:
        with pytest.raises(InputError, match=f"several values of .*{message}"):
            read(table, where=where)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("seed", [0, 1, 42]),
        ("cv_repeat", [0, 1, 2]),
        ("id", ["Repeat1", "Repeat2"]),
        ("Session", ["pre", "post"]),
        ("window_idx", range(12)),
        ("run", ["run-1", "run-2"]),
        ("epoch", range(6)),
    ],
)
def test_repeats_need_no_answer(column, values):
    table = stacked(column, values)
    assert accuracy(read(table)) == pytest.approx(expected_accuracy(table))


@pytest.mark.parametrize(
    ("column", "values"),
    [("window_sec", [2, 30]), ("wave", ["alpha", "beta"]), ("date", ["2024-01-01", "2024-02-01"])],
)
def test_a_clear_difference_in_accuracy_outweighs_a_name(column, values):
    table = stacked(column, values, skills=[2, 0.05])
    with pytest.raises(InputError, match=f"--repeats {column}"):
        read(table)
    assert accuracy(read(table, repeats=[column])) == pytest.approx(expected_accuracy(table))


@pytest.mark.parametrize("column", ["seed", "run"])
def test_what_each_fold_records_is_no_model(column):
    table = stacked(column, [1, 2, 3]).assign(fold=np.tile(model()["fold"], 3))
    table["best_epoch"] = 10 * table[column] + table["fold"] // 2
    table["val_loss"] = np.sqrt(table[column] + table["fold"] / 7)
    table["failed"] = table.index % 50 == 0
    assert accuracy(read(table)) == pytest.approx(expected_accuracy(table))


def test_what_differs_between_a_persons_rows_is_no_model():
    rng, table = np.random.default_rng(0), stacked("w", range(20))
    table = table[table["w"] < 3 + table["participant_id"] % 17]
    table = table.assign(
        stage=rng.choice(["N1", "N2", "REM"], len(table)),
        artefact=rng.random(len(table)) < 0.05,
        right=table["truth"] == table["predicted"],
        votes=table["score"].round(1),
        file=table["participant_id"].astype(str) + "_" + (table["w"] // 8).astype(str),
        Resample="Fold" + table["fold"].astype(str) + ".Rep" + table["w"].astype(str),
    )
    assert len(read(table).held.score) == PEOPLE
    assert len(read(stacked("seed", [1, 2]).drop(columns="seed")).held.score) == PEOPLE
    windows = stacked("window", range(4)).assign(t=lambda table: 2.5 * table["window"])
    assert len(read(windows).held.score) == PEOPLE


# Training rows


@pytest.mark.parametrize(
    ("column", "trained", "held_out"),
    [
        ("dataType", "Training", "Test"),
        ("phase", "train_set", "val_set"),
        ("part", "Analysis", "Assessment"),
        ("where", "in-sample", "out-of-sample"),
        ("g", "tr", "te"),
        ("source", "train_loader", "val_loader"),
        ("source", "XTrain.csv", "XTest.csv"),
        ("source", "training cohort", "held-out patients"),
        ("subset", "trainaug", "other"),
        ("is_train", True, False),
        ("holdout", 0, 1),
    ],
)
def test_training_rows_are_known_by_their_values(column, trained, held_out):
    table = model()
    table[column] = [trained if fold > 2 else held_out for fold in table["fold"]]
    with pytest.raises(InputError, match=f"training data in {column}"):
        read(table)
    with pytest.raises(InputError, match="training data"):
        read(table, where=[f"{column}!={held_out}"])
    chosen = read(table, where=[f"{column}={held_out}"])
    assert accuracy(chosen) == pytest.approx(expected_accuracy(table[table["fold"] <= 2]))
    assert len(read(table, where=[f"{column}={trained},{held_out}"]).held.score) == PEOPLE


def test_unexplained_rows_that_are_all_right_are_asked_about():
    table = model(skill=0.7).assign(part=lambda table: np.where(table["fold"] > 2, "A", "B"))
    assert len(read(table).held.score) == PEOPLE
    table = table.drop(columns="score")
    table["predicted"] = table["predicted"].mask(table["part"] == "A", table["truth"])
    with pytest.raises(InputError, match="part = A are nearly all right"):
        read(table)
    read(table, by=["part"])
    read(table.rename(columns={"part": "site"}))


@pytest.mark.parametrize("mark", [np.nan, -1])
def test_rows_that_are_all_right_are_found_among_many_values(mark):
    table = model(skill=0.3, count=200).drop(columns="score")
    trained = table.index < 140
    table["predicted"] = table["predicted"].mask(trained, table["truth"])
    table["fold"] = table["fold"].mask(trained, mark)
    with pytest.raises(InputError, match="fold = .* are nearly all right"):
        read(table)
    assert len(read(table, where=["fold=1,2,3,4,5"]).held.score) == 60


@pytest.mark.parametrize(
    ("column", "values"),
    [("arm", ["training", "waitlist"]), ("training", ["yes", "no"]), ("test", ["yes", "no"])],
)
def test_a_trait_may_sound_like_training(column, values):
    table = model().assign(**{column: np.resize(values, PEOPLE)})
    with pytest.raises(InputError, match="describes the people, name it with --by or --confound"):
        read(table)
    assert len(read(table, by=[column]).held.score) == PEOPLE
    assert len(read(table, confound=[column]).held.score) == PEOPLE
    with pytest.raises(InputError, match="training data"):
        read(table.assign(**{column: np.resize(["train", "test"], PEOPLE)}), by=[column])


def test_every_folds_model_may_score_only_a_separate_test_set():
    table = stacked("fold", [1, 2, 3, 4, 5])
    with pytest.raises(InputError, match="trained on them.*--independent"):
        read(table)
    assert accuracy(read(table, independent=True)) == pytest.approx(expected_accuracy(table))


def test_words_that_only_resemble_training():
    jobs = np.resize(["train driver", "trainee", "analysis"], PEOPLE)
    read(model().assign(job=jobs, resample="train/test split", cohort="train", valid=jobs > "b"))


# What the score is


@pytest.mark.parametrize(
    ("cases", "threshold", "scale"),
    [(0.5, 0.5, 1), (0.2, 0.5, 100), (0.08, 0.5, 1), (0.5, 0.25, 1)],
)
def test_confidence_in_the_predicted_class_is_converted(cases, threshold, scale):
    table = model(cases=cases, count=400)
    called = table["score"] > threshold
    theirs = table.assign(
        predicted=np.where(called, "case", "control"),
        score=scale * table["score"].where(called, 1 - table["score"]),
    )
    audited = read(theirs)
    np.testing.assert_allclose(audited.held.score, scale * table["score"], atol=1e-9)
    assert "confidence in the predicted class" in next(iter(audited.sample.notes))
    again = read(theirs, threshold=0.4 * scale)
    np.testing.assert_array_equal(again.held.called[0], table["score"] > 0.4)


def test_confidence_without_predictions_or_in_other_units():
    table = model(cases=0.15, count=400)
    confidence = table.assign(score=np.maximum(table["score"], 1 - table["score"]))
    with pytest.raises(InputError, match="never below 0.5.*confidence"):
        read(confidence.drop(columns="predicted"), threshold=0.7)
    with pytest.raises(InputError, match="--predicted"):
        read(confidence.drop(columns="predicted"), threshold=0.7, score_for="predicted")
    margins = table.assign(score=special.logit(table["score"]).abs())
    with pytest.raises(InputError, match="does not follow predicted.*--score-for"):
        read(margins)
    assert auc(read(margins, score_for="predicted")) == pytest.approx(expected_auc(table))


def test_a_score_with_two_readings_is_asked_about():
    table = model().assign(score=lambda table: 0.5 + table["score"] / 2)
    with pytest.raises(InputError, match="two ways"):
        read(table)
    assert auc(read(table, score_for="CASE")) == pytest.approx(expected_auc(table))
    with pytest.raises(InputError, match="must be case, control or predicted"):
        read(table, score_for="both")
    # A lowered threshold for a rare class: all of its confidences lie below the other's.
    table = model(skill=0.5, cases=0.2)
    called = table["score"] > 0.25
    table["predicted"] = np.where(called, "case", "control")
    theirs = table.assign(score=table["score"].where(called, 1 - table["score"]))
    with pytest.raises(InputError, match="two ways"):
        read(theirs)
    assert auc(read(theirs, score_for="predicted")) == pytest.approx(expected_auc(table))
    votes = table.assign(score=1 * called)
    assert auc(read(votes)) == pytest.approx(expected_auc(votes))


@pytest.mark.parametrize("for_control", [False, True])
@pytest.mark.parametrize("kind", ["low threshold", "each fold's threshold", "noisy"])
def test_either_classes_probability_is_read_rightly(kind, for_control):
    table = model(cases=0.25, count=400)
    thresholds = {
        "low threshold": 0.2,
        "each fold's threshold": 0.2 + 0.06 * table["fold"],
        "noisy": np.random.default_rng(0).normal(0.5, 0.08, 400),
    }
    table["predicted"] = np.where(table["score"] > thresholds[kind], "case", "control")
    theirs = table.assign(score=1 - table["score"]) if for_control else table
    assert auc(read(theirs)) == pytest.approx(expected_auc(table))


def test_one_predicted_class_never_reverses_the_scores():
    table = model().assign(predicted="control")
    score, expected = table["score"], pytest.approx(expected_auc(table))
    assert auc(read(table.assign(score=0.45 * score))) == expected
    assert auc(read(table.assign(score=45 * score))) == expected
    assert auc(read(table.assign(score=80 * score), threshold=20)) == expected
    high = table.assign(score=0.5 + 0.3 * score)
    for doubtful in (high, table.assign(score=0.3 * score, predicted="case")):
        with pytest.raises(InputError, match="same prediction for everyone.*--score-for"):
            read(doubtful)
        assert auc(read(doubtful, score_for="case")) == expected
    with pytest.raises(InputError, match="--score-for"):
        read(high, threshold=0.6)
    assert auc(read(table.assign(score=1 - score / 2), score_for="control")) == expected


def test_a_threshold_follows_the_class_that_the_score_is_for():
    table = model()
    audited = read(table, positive="control", threshold=0.5)
    assert accuracy(audited) == pytest.approx(expected_accuracy(table))
    assert "Scores above 0.5 count as case." in audited.sample.notes
