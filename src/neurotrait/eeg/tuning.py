"""Searching networks and their settings with Optuna, on validation people only."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from neurotrait.eeg import design
from neurotrait.eeg.features.windows import StoredWindows, Windows
from neurotrait.eeg.networks.architectures import source_digest
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Diverged, Split, Training, seconds, train
from neurotrait.errors import check_range
from neurotrait.execution.device import one_thread
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.reporting import add_report
from neurotrait.stats.splits import hold_out
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import Study
from neurotrait.storage.parts import Result
from neurotrait.study.arms import Part
from neurotrait.study.tables import write_shared, write_study
from neurotrait.tables.ids import ID

KIND = "EEG search study"
_TEST_SHARE = 0.2
# Trials are proposed in rounds of a fixed size, so that the number of workers changes none.
_ROUND = 4
_TUNED = ("model", "learning_rate", "weight_decay", "dropout", "augment")


def run_search(
    training: Part,
    out: Path,
    *,
    models: Sequence[str],
    start: Training,
    trials: int,
    train_size: int | None,
    seed: int,
    workers: Workers,
    overwrite: bool,
) -> Study:
    """`start` is the paper's recipe, which each model tries first."""
    check_range("--trials", trials, len(models), 10_000)
    check_range("--seed", seed, 0, 2**32 - 1)
    device = workers.device
    cohort, sample = training
    held = design.own_test_set(sample)
    options = {"models": models, "trials": trials, "epochs": start.epochs, "seed": seed}
    options |= {"batch_size": start.batch_size, "train_size": train_size}
    options["model_source"] = list(map(source_digest, models))
    with write_study(out, KIND, [training], options, {}, overwrite) as draft:
        if overwrite or not draft.finished:
            windows = StoredWindows.of(training, cohort.summary["channels"])
            cases = sample.cases()
            rng = np.random.default_rng([seed, 1])
            test = (
                hold_out(cases.labels, cases.units, _TEST_SHARE, rng)
                if held is None
                else held[sample.first_rows]
            )
            (fit,) = design.plan_fits(cases, test, 1, train_size, seed)
            work = partial(_try, windows, cases.labels, fit.split, device)
            cost = partial(seconds, windows, fit.split)
            table = _search(draft, work, models, start, trials, seed, workers, cost)

            draft.table("trials", table)
            by_model = table.groupby("model", sort=False)["balanced_accuracy"]
            spread = by_model.agg(balanced_accuracy="mean", sd="std", best="max", trials="count")
            draft.table("models", spread.reset_index())
            roles = {"split": np.where(test, "eval", "train"), "validation": fit.split.validation}
            draft.table("split", pd.DataFrame({ID: cases.table[ID], **roles}).drop_duplicates())
            best = table.sort_values(
                ["balanced_accuracy", "loss"], ascending=[False, True]
            ).to_dict("records")[0]
            summary = {
                "balanced_accuracy": best["balanced_accuracy"],
                "best": {name: best[name] for name in _TUNED},
                "n_validation": cases.table[ID][fit.split.validation].nunique(),
                "n_untouched": cases.table[ID][test].nunique(),
                "own_test_set": held is not None,
            }
            write_shared(draft, [training], summary, [])
            add_report(draft)
            draft.publish(device=device)
    return Study.open(out)


def _search(
    draft: Draft,
    work: Callable[[Training, int, Path], Result],
    models: Sequence[str],
    start: Training,
    trials: int,
    seed: int,
    workers: Workers,
    cost: Callable[[Training], float],
) -> pd.DataFrame:
    """The sampler is seeded and trials are stored, so a stopped search replays to its place."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    for model in models:
        study.enqueue_trial({name: getattr(start, name) for name in _TUNED} | {"model": model})
    rows = []
    for first in range(0, trials, _ROUND):
        asked = [study.ask() for _ in range(min(_ROUND, trials - first))]
        proposals = [replace(start, **_suggest(trial, models)) for trial in asked]
        tasks = []
        for trial, own in zip(asked, proposals, strict=True):
            key = draft.key(trial.number, asdict(own))
            checkpoint = draft.parts.checkpoint(key)
            tasks.append(Task(key, partial(work, own, seed + trial.number, checkpoint), cost(own)))
        each = np.mean([cost(replace(start, model=model)) for model in models])
        workers.run(
            [tasks],
            draft.parts,
            title=f"Trials {first + 1} to {trials}",
            shorter=["--device cuda", "--model shallow", "fewer --trials or --epochs"],
            later=each * (trials - first - len(tasks)),
        )
        for trial, task in zip(asked, tasks, strict=True):
            record = draft.parts.record(task.key)
            study.tell(trial, record["balanced_accuracy"])
            scores = {name: record[name] for name in ("balanced_accuracy", "loss", "best_epoch")}
            rows.append({"trial": trial.number + 1, **trial.params, **scores})
    return pd.DataFrame(rows)


def _suggest(trial: optuna.Trial, models: Sequence[str]) -> dict[str, Any]:
    return {
        "model": trial.suggest_categorical("model", models),
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
        "weight_decay": trial.suggest_categorical("weight_decay", [0.0, 1e-4, 1e-3, 1e-2, 1e-1]),
        "dropout": round(trial.suggest_float("dropout", 0.0, 0.75, step=0.125), 3),
        "augment": trial.suggest_categorical("augment", [False, True]),
    }


def _try(
    windows: Windows,
    labels: np.ndarray,
    split: Split,
    device: str,
    settings: Training,
    seed: int,
    checkpoint: Path,
) -> Result:
    try:
        with one_thread():
            feed = Feed(windows, device, settings.batch_size)
            _, curves, epoch = train(feed, labels, [(split, seed)], settings, checkpoint)[0]
    except Diverged:
        return Result({"balanced_accuracy": 0.5, "loss": None, "best_epoch": None})
    _, loss, accuracy = curves[epoch - 1]
    return Result({"balanced_accuracy": accuracy, "loss": loss, "best_epoch": epoch})
