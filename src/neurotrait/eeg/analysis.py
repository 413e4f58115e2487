"""The EEG study: one task per seed and fold, then scores over people."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from safetensors.numpy import save

from neurotrait.core.device import choose_device, one_thread
from neurotrait.core.errors import InputError, check_range, listing
from neurotrait.core.folder import Draft
from neurotrait.core.participants import ID
from neurotrait.core.sample import Sample
from neurotrait.core.stored import Cohort, Study
from neurotrait.core.tasks import Result, Task, run_tasks
from neurotrait.core.transfer import Part
from neurotrait.eeg.training import CURVES, Recipe, Split, train
from neurotrait.eeg.windows import Windows
from neurotrait.reporting import add_report
from neurotrait.stats.scores import balanced_accuracy, interval, standard_error
from neurotrait.stats.splits import check_folds, draw_folds, hold_out
from neurotrait.studies import predictions, write_shared, write_study

KIND = "EEG study"
VALIDATION_SHARE = 0.15
_TEST_NAMES = ("eval", "test")


class _Fit(NamedTuple):
    seed: int
    fold: int
    split: Split


def run_study(
    cohort: Cohort,
    sample: Sample,
    out: Path,
    *,
    model: str,
    recipe: Recipe,
    seeds: int,
    folds: int,
    seed: int,
    jobs: int | None,
    device: str | None,
    overwrite: bool,
) -> Study:
    check_range("--seeds", seeds, 1, 1_000)
    check_range("--folds", folds, 2, 10_000)
    check_range("--epochs", recipe.epochs, 1, 10_000)
    check_range("--batch-size", recipe.batch_size, 1, 4_096)
    check_range("--learning-rate", recipe.learning_rate, 1e-9, 1)
    device, workers = choose_device(device, jobs)
    options = {"model": model, "seeds": seeds, "folds": folds, "seed": seed, **asdict(recipe)}
    with write_study(out, KIND, [Part(cohort, sample)], options, overwrite) as draft:
        if overwrite or not draft.finished:
            test = _own_test_set(sample)
            case = sample.table.groupby([ID, sample.target], sort=False).ngroup().to_numpy()
            first = np.unique(case, return_index=True)[1]
            labels, units = sample.labels[first], sample.units[first]
            if test is None:
                check_folds(
                    sample.names(labels), units, folds, grouped=bool(sample.groups), fewest=4
                )
            fits = [
                fit
                for own in range(seed, seed + seeds)
                for fit in _plan(labels, units, None if test is None else test[first], folds, own)
            ]
            windows = Windows.of(cohort, sample.table.index.to_numpy(), case)
            seconds = 1 + 3e-8 * recipe.epochs * len(windows.starts) * np.prod(windows.shape)
            tasks = [
                Task(
                    draft.key(fit.seed, fit.fold),
                    partial(_train, windows, labels, fit, recipe, device),
                    seconds,
                )
                for fit in fits
            ]
            run_tasks(tasks, draft.parts, jobs=workers, title="Networks")
            _write(draft, cohort, sample, first, fits, cross_validated=test is None)
            add_report(draft)
            draft.publish(device=device)
    return Study.open(out)


def _own_test_set(sample: Sample) -> np.ndarray | None:
    """Mark the rows that a `split` column sets aside, if it has both training and test rows."""
    column = next((name for name in sample.table if name.casefold() == "split"), None)
    if column is None:
        return None
    split = sample.table[column].str.casefold()
    if not (split.isin(_TEST_NAMES).any() and (split == "train").any()):
        return None
    sample.drop(~split.isin(["train", *_TEST_NAMES]), f"{column} is neither train nor eval or test")
    test = split[sample.table.index].isin(_TEST_NAMES).to_numpy()
    both = np.isin(sample.units, np.intersect1d(sample.units[test], sample.units[~test]))
    if both.any():
        raise InputError(
            f"The column {column} puts the same people or groups in both the training and the "
            f"test set: {listing(sample.table[ID][both].unique())}. Put each in one."
        )
    if len(set(sample.labels[test])) < 2:
        raise InputError(f"The test set in the column {column} has one class of {sample.target}.")
    return test


def _plan(
    labels: np.ndarray, units: np.ndarray, test: np.ndarray | None, n_folds: int, seed: int
) -> list[_Fit]:
    """Draw one seed's splits."""
    rng = np.random.default_rng(seed)
    if test is None:
        folds = draw_folds(labels, units, n_folds, rng)
        tests = [folds == fold for fold in range(n_folds)]
    else:
        tests = [test]
    fits = []
    for fold, held in enumerate(tests):
        validation = np.zeros(len(labels), bool)
        validation[~held] = hold_out(labels[~held], units[~held], VALIDATION_SHARE, rng)
        fits.append(_Fit(seed, fold, Split(~held & ~validation, validation, held)))
    return fits


def _train(windows: Windows, labels: np.ndarray, fit: _Fit, recipe: Recipe, device: str) -> Result:
    seed = int(np.random.SeedSequence([fit.seed, fit.fold]).generate_state(1)[0])
    with one_thread():
        trained = train(windows, labels, fit.split, recipe, seed, device)
    weights = np.frombuffer(save(trained.state), np.uint8)
    arrays = {"scores": trained.scores, "curves": trained.curves, "weights": weights}
    return Result({"best_epoch": trained.best_epoch}, arrays)


def _write(
    draft: Draft,
    cohort: Cohort,
    sample: Sample,
    first: np.ndarray,
    fits: list[_Fit],
    *,
    cross_validated: bool,
) -> None:
    """`first` is each case's first row in the sample."""
    cases = sample.table.iloc[first]
    held_out, curves, roles = [], [], []
    for seed, fold, split in fits:
        key = draft.key(seed, fold)
        table = predictions(
            cohort, sample, cases[split.test], fold, np.array(draft.parts.array(key, "scores"))
        )
        held_out.append(table.set_index(np.flatnonzero(split.test)).assign(seed=seed))
        curve = pd.DataFrame(np.array(draft.parts.array(key, "curves")), columns=CURVES)
        where = pd.DataFrame({"seed": seed, "fold": fold + 1, "epoch": curve.index + 1})
        kept = where["epoch"] == draft.parts.record(key)["best_epoch"]
        curves.append(where.join(curve).assign(kept=kept))
        role = np.select(split, Split._fields, "")
        roles.append(pd.DataFrame({ID: cases[ID], "seed": seed, "fold": fold + 1, "role": role}))
        weights = draft.parts.array(key, "weights").tobytes()
        draft.file(f"models/seed-{seed}_fold-{fold + 1}.safetensors").write_bytes(weights)
    table = pd.concat(held_out).rename_axis("case").sort_values(["seed", "case"])
    draft.table("predictions", table)
    draft.table("learning_curves", pd.concat(curves))
    draft.table("splits", pd.concat(roles).drop_duplicates())

    seeds, tested = table["seed"].unique(), first[table.index.unique()]
    truth, predicted = (
        sample.labels[tested],
        (table["score"] > 0).to_numpy().reshape(len(seeds), -1),
    )
    correct = predicted == truth
    scores = pd.DataFrame(
        {
            "balanced_accuracy": balanced_accuracy(truth, predicted),
            "accuracy": correct.mean(1),
            "sensitivity": correct[:, truth].mean(1),
            "specificity": correct[:, ~truth].mean(1),
        },
        index=pd.Index(seeds, name="seed"),
    )
    draft.table("seeds", scores.reset_index())
    low, high = interval(
        truth, correct.mean(0), sample.units[tested], cross_validated=cross_validated
    )
    summary = {
        **scores.mean().to_dict(),
        "standard_error": standard_error(scores["balanced_accuracy"].to_numpy()),
        "ci_low": low,
        "ci_high": high,
        "n_seeds": len(seeds),
        "n_recordings": len(sample.table),
        "n_tested": sample.table[ID].iloc[tested].nunique(),
        "cross_validated": cross_validated,
        "validation_share": VALIDATION_SHARE,
    }
    write_shared(draft, [Part(cohort, sample)], summary, [])
