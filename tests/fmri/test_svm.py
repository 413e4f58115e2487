"""The batched solver and the procedure around it, against LibSVM."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neurotrait.fmri.models import svm
from neurotrait.fmri.models.classifier import Design, cross_validate
from neurotrait.stats.nuisance import Nuisance
from neurotrait.stats.scaling import standardise
from neurotrait.stats.splits import draw_folds, inner_splits

GRID = list(product([1, 4, 16], [1 / 16, 1 / 4, 1]))


def libsvm(kernel, test_kernel, labels, C, tol=1e-3):
    model = SVC(kernel="precomputed", C=C, class_weight="balanced", tol=tol).fit(kernel, labels)
    b = np.zeros(len(labels))
    b[model.support_] = model.dual_coef_[0]
    bound = C * model.class_weight_[labels.astype(int)]
    if (np.minimum(abs(b), bound - abs(b)) > 1e-9 * C).any():
        return model.decision_function(test_kernel)
    # With no free vector LibSVM means to take the midpoint, but with unequal class weights it can
    # leave a coefficient 1e-16 short of its bound and take an end instead. Apply its rule.
    residual = 2 * labels - 1 - kernel @ b
    below = labels == (b == 0)
    return test_kernel @ b + (residual[below].max() + residual[~below].min()) / 2


def compare(features, labels, n_train, C, gamma, device, permutations):
    scaled = StandardScaler().fit(features[:n_train]).transform(features).astype(float)
    kernel = rbf_kernel(scaled, scaled[:n_train], gamma=gamma / features.shape[1])
    rng = np.random.default_rng(0)
    labels = labels[:n_train]
    labellings = np.array([labels, *(rng.permutation(labels) for _ in range(permutations))])
    expected = np.array([libsvm(kernel[:n_train], kernel[n_train:], y, C) for y in labellings])
    shifted = torch.tensor(kernel - 1, dtype=torch.float32, device=device)
    rows = torch.tensor(labellings, device=device)
    ours = svm.decision_values(shifted[:n_train], shifted[n_train:], rows, C).cpu().numpy()
    return np.mean((ours > 0) == (expected > 0)), np.abs(ours - expected).mean()


def simulated(count, share, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count) < share * count)
    features = rng.standard_normal((count, 30)) + rng.standard_normal((count, 1))
    features[:, :5] += 0.7 * labels[:, None]
    return features, labels


@pytest.mark.parametrize("share", [0.5, 0.2])
@pytest.mark.parametrize(("C", "gamma"), [*GRID, (0.01, 1), (0.25, 1 / 16), (1000, 1 / 4), (1, 4)])
def test_solver_equals_libsvm(C, gamma, share, device):
    agreement, error = compare(*simulated(300, share), 120, C, gamma, device, 15)
    assert agreement >= 0.99
    assert error < 0.01


@pytest.fixture(scope="module", params=["diagnosis", "sex"])
def abide(request, data, real_connectomes):
    """Diagnosis has even classes; 15% of the people are female."""
    _, z = real_connectomes("abide")
    table = pd.read_csv(data / "fmri/abide/participants.tsv", sep="\t")
    rows = np.random.default_rng(1).permutation(np.flatnonzero(table["n_dead_parcels"] == 0))[:600]
    return np.delete(z[rows, 41], 41, axis=1), table[request.param].isin(
        ["F", "autism"]
    ).to_numpy()[rows]


@pytest.mark.parametrize(("C", "gamma"), GRID)
def test_solver_equals_libsvm_on_real_connectomes(abide, C, gamma, device):
    agreement, error = compare(*abide, 390, C, gamma, device, 15)
    assert agreement >= 0.99
    assert error < 0.005


def test_block_size_changes_no_decision(monkeypatch):
    features, labels = simulated(80, 0.5)
    kernel = torch.tensor(rbf_kernel(features, gamma=0.01) - 1, dtype=torch.float32)
    rng = np.random.default_rng(0)
    rows = torch.tensor(np.array([rng.permutation(labels[:60]) for _ in range(700)]))
    whole = svm.decision_values(kernel[:60, :60], kernel[60:, :60], rows, 1)
    monkeypatch.setitem(svm._BLOCK, "cpu", 1)
    assert torch.allclose(
        svm.decision_values(kernel[:60, :60], kernel[60:, :60], rows, 1), whole, atol=2e-3
    )


def test_rows_that_miss_the_first_attempt_are_finished(monkeypatch):
    monkeypatch.setattr(svm, "_ATTEMPTS", ((torch.float32, 1.0, 5), *svm._ATTEMPTS[1:]))
    assert compare(*simulated(200, 0.5), 100, 4, 1 / 4, "cpu", 9)[0] >= 0.99


def test_one_class_predicts_that_class_and_equal_people_do_not_crash():
    labels = torch.tensor([[True] * 4, [False] * 4, [True, True, False, False]])
    decisions = svm.decision_values(torch.zeros(4, 4), torch.zeros(2, 4), labels, 1)
    np.testing.assert_allclose(decisions, [[1, 1], [-1, -1], [0, 0]], atol=1e-5)


def naive_fit(features, covariates, labels, train, test, C, gamma):
    design = np.column_stack([np.ones(len(features)), covariates])
    residuals = features - design @ np.linalg.lstsq(design[train], features[train])[0]
    scaled = StandardScaler().fit(residuals[train]).transform(residuals)
    kernel = rbf_kernel(scaled, scaled[train], gamma=gamma)
    return libsvm(kernel[train], kernel[test], labels[train], C, tol=1e-6)


@pytest.mark.parametrize("n_folds", [3, 5, 10])
def test_tuned_adjusted_cross_validation_equals_a_naive_loop(n_folds, device, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 5e-5)  # so that no pick hangs on a decision near zero
    features, labels = simulated(90, 0.35)
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, (90, 1))
    features += 0.05 * age
    people = np.arange(90)
    folds = draw_folds(labels, people, n_folds, rng)
    inner = inner_splits(folds, people, rng)
    labellings = np.array([labels, rng.permutation(labels)])
    design = Design(labellings, Nuisance(age), folds, inner, [1, 16], [1 / 120, 1 / 30])
    outcome = cross_validate(features, design, device)

    for row, y in enumerate(labellings):
        decisions, picks = np.empty(90), []
        for fold in range(n_folds):
            test, scores = folds == fold, []
            for point in design.grid:
                pooled = np.full(90, np.nan)
                for split in (split for split in inner if fold in split.serves):
                    held = ~split.train & ~test
                    pooled[held] = naive_fit(features, age, y, split.train, held, *point)
                scores.append(round(balanced_accuracy_score(y[~test], pooled[~test] > 0), 9))
            picks.append(np.argmax(scores))
            decisions[test] = naive_fit(features, age, y, ~test, test, *design.grid[picks[-1]])
        assert outcome.scores[row] == pytest.approx(balanced_accuracy_score(y, decisions > 0))
        if row == 0:
            assert outcome.picks.tolist() == picks
            np.testing.assert_allclose(outcome.decisions, decisions, atol=2e-3)


def test_held_out_people_shape_nothing():
    features, _ = simulated(50, 0.5)
    features[[3, 45], 2] = np.nan
    features[:, 7] = 0.3
    age = np.random.default_rng(0).uniform(20, 70, (50, 1))
    before = standardise(torch.tensor(features), Nuisance(age), 40)
    features[46:] += 100
    age[46:] += 100
    after = standardise(torch.tensor(features), Nuisance(age), 40)
    assert torch.equal(before[:46], after[:46])
    assert before[3, 2] == before[45, 2] == 0
    assert not before[:, 7].any()
