"""The batched solver and the procedure around it, against LibSVM."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from naive_models import NaiveSvm, libsvm, mean_over_sites
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from study_helpers import exact_svm

from neurotrait.fmri.models import svm
from neurotrait.fmri.models.classifier import CrossValidation, cross_validate
from neurotrait.stats.nuisance import Nuisance
from neurotrait.stats.permutations import permute_labels
from neurotrait.stats.splits import draw_folds, inner_splits

GRID = list(product([1, 4, 16], [1 / 16, 1 / 4, 1]))
"""Pairs of C and gamma, which is given in units of 1 / features."""
EXTREMES = [(0.01, 1), (0.25, 1 / 16), (1000, 1 / 4), (1, 4)]


def compare_with_libsvm(features, labels, n_train, C, gamma, device):
    """Train on the first people, with their labels and 15 permutations, and score the others.

    Return the share of predictions that agree, and the mean distance between decision values.
    """
    scaled = StandardScaler().fit(features[:n_train]).transform(features).astype(float)
    kernel = rbf_kernel(scaled, scaled[:n_train], gamma=gamma / features.shape[1])
    rng = np.random.default_rng(0)
    labels = labels[:n_train]
    labellings = np.array([labels, *(rng.permutation(labels) for _ in range(15))])
    expected = np.array([libsvm(kernel[:n_train], kernel[n_train:], y, C) for y in labellings])

    shifted = torch.tensor(kernel - 1, dtype=torch.float32, device=device)
    on_device = torch.tensor(labellings, device=device)
    solved = svm.decision_values(shifted[:n_train], shifted[n_train:], on_device, C).cpu().numpy()
    return np.mean((solved > 0) == (expected > 0)), np.abs(solved - expected).mean()


def simulated(count, positive_share):
    """Return 30 correlated features, five of which differ between the classes, and the labels."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(count) < positive_share * count)
    features = rng.standard_normal((count, 30)) + rng.standard_normal((count, 1))
    features[:, :5] += 0.7 * labels[:, None]
    return features, labels


@pytest.mark.parametrize("positive_share", [0.5, 0.2])
@pytest.mark.parametrize(("C", "gamma"), GRID + EXTREMES)
def test_solver_equals_libsvm(C, gamma, positive_share, device):
    features, labels = simulated(300, positive_share)
    agreement, error = compare_with_libsvm(features, labels, 120, C, gamma, device)
    assert agreement >= 0.99
    assert error < 0.01


@pytest.fixture(scope="module")
def abide(data, real_connectomes):
    """One parcel's connections in 600 people, and those people's table."""
    _, z = real_connectomes("abide")
    table = pd.read_csv(data / "fmri/abide/participants.tsv", sep="\t")
    complete = np.flatnonzero(table["n_dead_parcels"] == 0)
    rows = np.random.default_rng(1).permutation(complete)[:600]
    return np.delete(z[rows, 41], 41, axis=1), table.iloc[rows]


@pytest.mark.parametrize(("column", "positive"), [("diagnosis", "autism"), ("sex", "F")])
@pytest.mark.parametrize(("C", "gamma"), GRID)
def test_solver_equals_libsvm_on_real_connectomes(abide, column, positive, C, gamma, device):
    """Diagnosis has even classes; 15% of the people are female."""
    features, table = abide
    labels = (table[column] == positive).to_numpy()
    agreement, error = compare_with_libsvm(features, labels, 390, C, gamma, device)
    assert agreement >= 0.99
    assert error < 0.005


def test_block_size_changes_no_decision(monkeypatch):
    features, labels = simulated(80, 0.5)
    kernel = torch.tensor(rbf_kernel(features, gamma=0.01) - 1, dtype=torch.float32)
    rng = np.random.default_rng(0)
    labellings = torch.tensor(np.array([rng.permutation(labels[:60]) for _ in range(700)]))
    at_once = svm.decision_values(kernel[:60, :60], kernel[60:, :60], labellings, 1)
    monkeypatch.setitem(svm._BLOCK, "cpu", 1)
    monkeypatch.setattr(svm, "_FEWEST_ROWS", 100)
    in_blocks = svm.decision_values(kernel[:60, :60], kernel[60:, :60], labellings, 1)
    assert torch.allclose(in_blocks, at_once, atol=2e-3)


def test_rows_that_miss_the_first_attempt_are_finished(monkeypatch):
    five_rounds_only = (torch.float32, 1.0, 5)
    monkeypatch.setattr(svm, "_ATTEMPTS", (five_rounds_only, *svm._ATTEMPTS[1:]))
    features, labels = simulated(200, 0.5)
    agreement, error = compare_with_libsvm(features, labels, 100, 4, 1 / 4, "cpu")
    assert agreement >= 0.99
    assert error < 0.01


def test_one_class_predicts_that_class_and_equal_people_do_not_crash():
    labellings = torch.tensor([[True] * 4, [False] * 4, [True, True, False, False]])
    decisions = svm.decision_values(torch.zeros(4, 4), torch.zeros(2, 4), labellings, 1)
    np.testing.assert_allclose(decisions, [[1, 1], [-1, -1], [0, 0]], atol=1e-5)


def cross_validate_naively(naive, plan):
    """Return everyone's held-out decision value, and each fold's index into the grid."""
    decisions = np.empty(len(plan.folds))
    picks = []
    for fold in range(plan.n_folds):
        test = plan.folds == fold
        training_sets = [split.train for split in plan.inner if fold in split.serves]
        inner_folds = np.argmin(training_sets, axis=0)  # the one set that lacks each person
        point = naive.best_point(~test, inner_folds, plan.grid)
        picks.append(plan.grid.index(point))
        decisions[test] = naive.scores(~test, point)[test]
    return decisions, picks


@pytest.mark.parametrize("n_folds", [3, 5, 10])
def test_tuned_adjusted_cross_validation_equals_a_naive_loop(n_folds, device):
    features, labels = simulated(90, 0.35)
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, (90, 1))
    features += 0.05 * age
    people = np.arange(90)
    folds = draw_folds(labels, people, n_folds, rng)
    inner = inner_splits(folds, people, rng)
    permuted = rng.permutation(labels)
    plan = CrossValidation(
        labellings=np.array([labels, permuted]),
        nuisance=Nuisance(age),
        folds=folds,
        learners=np.ones(90, bool),
        inner=inner,
        Cs=[1, 16],
        gammas=[1 / 120, 1 / 30],
    )
    with exact_svm():  # so that no pick hangs on a decision near zero
        outcome = cross_validate(lambda: [features], plan, device)

    decisions, picks = cross_validate_naively(NaiveSvm(features, labels, age), plan)
    assert outcome.picks.tolist() == picks
    np.testing.assert_allclose(outcome.decisions, decisions, atol=2e-3)
    assert outcome.accuracies[0] == pytest.approx(balanced_accuracy_score(labels, decisions > 0))

    decisions, _ = cross_validate_naively(NaiveSvm(features, permuted, age), plan)
    assert outcome.accuracies[1] == pytest.approx(balanced_accuracy_score(permuted, decisions > 0))


@pytest.mark.parametrize("n_only_training", [0, 30])
def test_every_labellings_accuracy_within_sites_equals_a_naive_loop(n_only_training, device):
    features, labels = simulated(90, 0.4)
    rng = np.random.default_rng(0)
    sites = np.where(labels, rng.choice(3, 90, p=[0.6, 0.3, 0.1]), rng.integers(4, size=90))
    features += 0.5 * sites[:, None]
    people = np.arange(90)
    folds = draw_folds(sites, people, 3, rng)
    folds[rng.permutation(90)[:n_only_training]] = -1
    scored = folds >= 0
    plan = CrossValidation(
        labellings=permute_labels(labels, people, 2 * sites + scored, 3, rng),
        nuisance=Nuisance(np.empty((90, 0))),
        folds=folds,
        learners=np.ones(90, bool),
        inner=(),
        Cs=[1],
        gammas=[1 / 30],
        sites=sites[scored],
    )
    with exact_svm():
        accuracies = cross_validate(lambda: [features], plan, device).accuracies

    for labelling, accuracy in zip(plan.labellings, accuracies, strict=True):
        naive = NaiveSvm(features, labelling, np.empty((90, 0)))
        by_fold = [naive.scores(folds != fold, plan.grid[0]) for fold in range(3)]
        predicted = np.choose(folds.clip(0), by_fold)[scored] > 0
        expected = mean_over_sites(
            balanced_accuracy_score, labelling[scored], predicted, plan.sites
        )
        assert accuracy == pytest.approx(expected)
        assert accuracy != pytest.approx(balanced_accuracy_score(labelling[scored], predicted))
