"""Tables of predictions as other tools write them: whose rows, which model, and what score."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import neurotrait
from neurotrait import InputError
from neurotrait.auditing.options import AuditOptions
from neurotrait.auditing.predictions import read_table
from neurotrait.notes import Notes

PEOPLE = 120


def read(table, notes=None, **options):
    """Read a table as `audit` does, without the tests and the report that follow."""
    arguments = inspect.signature(neurotrait.audit).bind(table, out="unused", **options)
    arguments.apply_defaults()
    return read_table(AuditOptions.of(arguments.arguments), Notes() if notes is None else notes)


def classes(is_case):
    return np.where(is_case, "case", "control")


def model(seed=0, skill=1.5, case_share=0.5, n_people=PEOPLE):
    """One model's cross-validated predictions, with calibrated probabilities of `case`."""
    rng = np.random.default_rng(seed)
    # Every model scores the same people.
    is_case = np.random.default_rng(99).permutation(n_people) < case_share * n_people
    evidence = skill * (rng.standard_normal(n_people) + skill * (is_case - 0.5))
    chance = special.expit(evidence + special.logit(case_share)).round(4)
    columns = {
        "participant_id": np.arange(1, n_people + 1),
        "truth": classes(is_case),
        "predicted": classes(chance > 0.5),
        "score": chance,
        "fold": rng.permutation(n_people) % 5 + 1,
    }
    return pd.DataFrame(columns)


def stacked(column, values, skills=None):
    """A model's table for each of a column's values, one below the other."""
    tables = []
    for index, value in enumerate(values):
        table = model(index) if skills is None else model(index, skills[index])
        table[column] = value
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def with_same_folds(table):
    """Put each person of a stacked table in one fold."""
    return table.assign(fold=np.resize(model()["fold"], len(table)))


def as_confidence(table, threshold, scale=1):
    """Predict by a threshold, and give the predicted class's probability as the score."""
    is_called_case = table["score"] > threshold
    confidence = table["score"].where(is_called_case, 1 - table["score"])
    return table.assign(predicted=classes(is_called_case), score=scale * confidence)


def assert_accuracy_of(table, audited):
    """Assert that all of this table's people were audited, with its balanced accuracy."""
    assert len(audited.held_out.people.truth) == len(table.groupby(["participant_id", "truth"]))
    accuracy = audited.sample.target.estimate(audited.held_out).value
    assert accuracy == pytest.approx(balanced_accuracy_score(table["truth"], table["predicted"]))


def assert_auc_of(table, audited):
    """Assert that the audited scores rank people as this table's probabilities of `case` do."""
    auc = roc_auc_score(audited.held_out.people.truth, audited.held_out.mean_score)
    assert auc == pytest.approx(roc_auc_score(table["truth"] == "case", table["score"]))


# Whose rows they are


@pytest.mark.parametrize("spelling", ["Fold{:02}", "{}", "Bootstrap{}", "part {}"])
def test_folds_named_id_are_not_people(spelling):
    table = model().rename(columns={"participant_id": ".row"})
    table["id"] = table.pop("fold").map(spelling.format)
    with pytest.raises(InputError, match=r"as folds would.*--id-column \(perhaps \.row\)"):
        read(table)
    assert_accuracy_of(model(), read(table, id_column=".row"))


def test_folds_are_not_people_even_when_named_so():
    table = model()
    table["participant_id"] = "Fold" + table["fold"].astype(str)
    with pytest.raises(InputError, match="as folds would"):
        read(table)


@pytest.mark.parametrize("keep_fold", [False, True])
def test_row_numbers_that_restart_in_each_fold_are_not_people(keep_fold):
    table = model().sort_values(["fold", "truth"]).drop(columns="participant_id")
    table["inst#"] = table.groupby("fold").cumcount() + 1  # as Weka numbers them
    if not keep_fold:
        del table["fold"]
    with pytest.raises(InputError, match="start again"):
        read(table, id_column="inst#")


def test_people_may_be_in_both_classes():
    awake = model().assign(truth="control", state="awake")
    asleep = model(1).assign(truth="case", state="asleep")
    table = pd.concat([awake, asleep])
    assert_accuracy_of(table, read(table))
    bare = table.rename(columns={"participant_id": "ID"})
    with pytest.raises(InputError, match="If these are people, give --id-column id"):
        read(bare)
    assert_accuracy_of(table, read(bare, id_column="id"))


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
    assert_accuracy_of(model(), chosen)
    assert_accuracy_of(table, read(table, repeats=[column]))


def assert_models_differ_in(column, table, **options):
    with pytest.raises(InputError, match=f"several values of {column}\\b"):
        read(table, **options)


def test_models_are_found_when_only_one_has_repeats_or_a_setting():
    forest = stacked("seed", [1, 2, 3]).assign(learner="forest", depth=4)
    linear = model(7).assign(learner="linear", seed=1)
    with pytest.raises(InputError, match="values of depth .*The same holds for learner"):
        read(pd.concat([forest, linear.iloc[9:]]))
    assert_models_differ_in("depth", pd.concat([forest, linear]).drop(columns="learner"))


def test_models_are_found_in_what_is_left_of_a_grid():
    grid = pd.concat([stacked("C", [1, 10]).assign(sigma=sigma) for sigma in (0.1, 0.2)])
    assert_models_differ_in("sigma", grid, where=["C=1"])


def test_models_are_found_in_names_that_end_in_the_fold():
    table = with_same_folds(stacked("name", ["a", "b"]))
    table["name"] += table.pop("fold").astype(str)
    assert_models_differ_in("name", table)


def test_a_model_that_scored_only_some_people_is_found():
    some_people = model(1).head(55)
    table = pd.concat([model().assign(clf="svm"), some_people.assign(clf="rf")])
    assert_models_differ_in("clf", table)


def test_models_are_found_behind_the_names_of_repeats():
    seed_for_each_model = stacked("seed", [1, 2]).assign(clf=np.repeat(["svm", "rf"], PEOPLE))
    assert_models_differ_in("clf", seed_for_each_model)
    assert_models_differ_in("epoch", stacked("epoch", [1, 2, 3], skills=[0.1, 1, 2.5]))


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
    assert_accuracy_of(table, read(table))


@pytest.mark.parametrize(
    ("column", "values"),
    [("window_sec", [2, 30]), ("wave", ["alpha", "beta"]), ("date", ["2024-01-01", "2024-02-01"])],
)
def test_a_clear_difference_in_accuracy_outweighs_a_name(column, values):
    table = stacked(column, values, skills=[2, 0.05])
    with pytest.raises(InputError, match=f"--repeats {column}"):
        read(table)
    assert_accuracy_of(table, read(table, repeats=[column]))


@pytest.mark.parametrize("column", ["seed", "run"])
def test_what_each_fold_records_is_no_model(column):
    table = with_same_folds(stacked(column, [1, 2, 3]))
    table["best_epoch"] = 10 * table[column] + table["fold"] // 2
    table["val_loss"] = np.sqrt(table[column] + table["fold"] / 7)
    table["failed"] = table.index % 50 == 0
    assert_accuracy_of(table, read(table))


def test_what_differs_between_a_persons_rows_is_no_model():
    rng = np.random.default_rng(0)
    table = stacked("w", range(20))
    n_windows = 3 + table["participant_id"] % 17
    table = table[table["w"] < n_windows]
    table = table.assign(
        stage=rng.choice(["N1", "N2", "REM"], len(table)),
        artefact=rng.random(len(table)) < 0.05,
        right=table["truth"] == table["predicted"],
        votes=table["score"].round(1),
        file=table["participant_id"].astype(str) + "_" + (table["w"] // 8).astype(str),
        Resample="Fold" + table["fold"].astype(str) + ".Rep" + table["w"].astype(str),
    )
    # People have different numbers of rows, and each counts once.
    by_person = table.groupby(["truth", "participant_id"])["right"].mean()
    audited = read(table)
    assert len(audited.held_out.people.truth) == PEOPLE
    accuracy = audited.sample.target.estimate(audited.held_out).value
    assert accuracy == pytest.approx(by_person.groupby("truth").mean().mean())


def test_unnamed_repeats_and_the_times_of_windows_are_no_models():
    unnamed = stacked("seed", [1, 2]).drop(columns="seed")
    assert_accuracy_of(unnamed, read(unnamed))
    windows = stacked("window", range(4))
    windows["t"] = 2.5 * windows["window"]
    assert_accuracy_of(windows, read(windows))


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
    assert_accuracy_of(table[table["fold"] <= 2], chosen)
    assert_accuracy_of(table, read(table, where=[f"{column}={trained},{held_out}"]))


def test_unexplained_rows_that_are_all_right_are_asked_about():
    table = model(skill=0.7)
    table["part"] = np.where(table["fold"] > 2, "A", "B")
    assert_accuracy_of(table, read(table))
    table = table.drop(columns="score")
    table["predicted"] = table["predicted"].mask(table["part"] == "A", table["truth"])
    with pytest.raises(InputError, match="part = A are nearly all right"):
        read(table)
    assert_accuracy_of(table, read(table, by=["part"]))
    assert_accuracy_of(table, read(table.rename(columns={"part": "site"}), blocks="none"))


@pytest.mark.parametrize("mark", [np.nan, -1])
def test_rows_that_are_all_right_are_found_among_many_values(mark):
    table = model(skill=0.3, n_people=200).drop(columns="score")
    trained = table.index < 140
    table["predicted"] = table["predicted"].mask(trained, table["truth"])
    table["fold"] = table["fold"].mask(trained, mark)
    with pytest.raises(InputError, match="fold = .* are nearly all right"):
        read(table)
    assert_accuracy_of(table[~trained], read(table, where=["fold=1,2,3,4,5"]))


@pytest.mark.parametrize(
    ("column", "values"),
    [("arm", ["training", "waitlist"]), ("training", ["yes", "no"]), ("test", ["yes", "no"])],
)
def test_a_trait_may_sound_like_training(column, values):
    table = model()
    table[column] = np.resize(values, PEOPLE)
    with pytest.raises(InputError, match="describes the people, name it with --by or --confound"):
        read(table)
    assert_accuracy_of(table, read(table, by=[column]))
    assert_accuracy_of(table, read(table, confound=[column]))
    table[column] = np.resize(["train", "test"], PEOPLE)
    with pytest.raises(InputError, match="training data"):
        read(table, by=[column])


def test_every_folds_model_may_score_only_a_separate_test_set():
    table = stacked("fold", [1, 2, 3, 4, 5])
    with pytest.raises(InputError, match="trained on them.*--independent"):
        read(table)
    assert_accuracy_of(table, read(table, independent=True))


def test_words_that_only_resemble_training():
    jobs = np.resize(["train driver", "trainee", "analysis"], PEOPLE)
    valid = jobs != "analysis"
    table = model().assign(job=jobs, resample="train/test split", cohort="train", valid=valid)
    assert_accuracy_of(table, read(table))


# What the score is


@pytest.mark.parametrize(
    ("case_share", "threshold", "scale"),
    [(0.5, 0.5, 1), (0.2, 0.5, 100), (0.08, 0.5, 1), (0.5, 0.25, 1)],
)
def test_confidence_in_the_predicted_class_is_converted(case_share, threshold, scale):
    table = model(case_share=case_share, n_people=400)
    confidences = as_confidence(table, threshold, scale)
    notes = Notes()
    held_out = read(confidences, notes).held_out
    np.testing.assert_allclose(held_out.mean_score, scale * table["score"], atol=1e-9)
    assert "confidence in the predicted class" in next(iter(notes))
    held_out = read(confidences, threshold=0.4 * scale).held_out
    np.testing.assert_array_equal(held_out.predicted, [table["score"] > 0.4])


def test_confidence_without_predictions_or_in_other_units():
    table = model(case_share=0.15, n_people=400)
    confidence = table.assign(score=np.maximum(table["score"], 1 - table["score"]))
    with pytest.raises(InputError, match="never below 0.5.*confidence"):
        read(confidence.drop(columns="predicted"), threshold=0.7)
    with pytest.raises(InputError, match="--predicted"):
        read(confidence.drop(columns="predicted"), threshold=0.7, score_for="predicted")
    margins = table.assign(score=special.logit(table["score"]).abs())
    with pytest.raises(InputError, match="does not agree with the predicted.*--score-for"):
        read(margins)
    assert_auc_of(table, read(margins, score_for="predicted"))


def test_a_score_with_two_readings_is_asked_about():
    table = model()
    table["score"] = 0.5 + table["score"] / 2
    with pytest.raises(InputError, match="two ways"):
        read(table)
    assert_auc_of(table, read(table, score_for="CASE"))
    with pytest.raises(InputError, match="must be case, control or predicted"):
        read(table, score_for="both")


def test_confidences_under_a_lowered_threshold_are_asked_about():
    """All the confidences of the rare class lie below those of the other."""
    table = model(skill=0.5, case_share=0.2)
    confidences = as_confidence(table, threshold=0.25)
    with pytest.raises(InputError, match="two ways"):
        read(confidences)
    assert_auc_of(table, read(confidences, score_for="predicted"))
    votes = confidences.assign(score=np.where(confidences["predicted"] == "case", 1, 0))
    assert_auc_of(votes, read(votes))


@pytest.mark.parametrize("for_control", [False, True])
@pytest.mark.parametrize("kind", ["low threshold", "each fold's threshold", "noisy"])
def test_either_classes_probability_is_read_rightly(kind, for_control):
    table = model(case_share=0.25, n_people=400)
    thresholds = {
        "low threshold": 0.2,
        "each fold's threshold": 0.2 + 0.06 * table["fold"],
        "noisy": np.random.default_rng(0).normal(0.5, 0.08, 400),
    }
    table["predicted"] = classes(table["score"] > thresholds[kind])
    written = table.assign(score=1 - table["score"]) if for_control else table
    assert_auc_of(table, read(written))


def test_one_predicted_class_never_reverses_the_scores():
    table = model().assign(predicted="control")
    score = table["score"]
    assert_auc_of(table, read(table.assign(score=0.45 * score)))
    assert_auc_of(table, read(table.assign(score=45 * score)))
    assert_auc_of(table, read(table.assign(score=80 * score), threshold=20))
    high = table.assign(score=0.5 + 0.3 * score)
    for doubtful in (high, table.assign(score=0.3 * score, predicted="case")):
        with pytest.raises(InputError, match="same prediction for everyone.*--score-for"):
            read(doubtful)
        assert_auc_of(table, read(doubtful, score_for="case"))
    with pytest.raises(InputError, match="--score-for"):
        read(high, threshold=0.6)
    assert_auc_of(table, read(table.assign(score=1 - score / 2), score_for="control"))


def test_a_threshold_follows_the_class_that_the_score_is_for():
    table = model()
    notes = Notes()
    assert_accuracy_of(table, read(table, notes, positive="control", threshold=0.5))
    assert "A score above 0.5 was counted as a prediction of the class case." in notes
