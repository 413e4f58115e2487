"""Searching networks and their settings with Optuna, on validation people only."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from neurotrait.eeg.features.windows import StoredWindows, Windows
from neurotrait.eeg.networks.architectures import network_name, source_digest
from neurotrait.eeg.networks.scoring import Feed
from neurotrait.eeg.networks.training import Diverged, Epoch, Start, estimated_seconds, train
from neurotrait.eeg.options import VALIDATION_SHARE, SearchOptions, Training
from neurotrait.eeg.summary import SearchFacts, Tuned
from neurotrait.execution.device import choose_workers, one_thread
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.stats import streams
from neurotrait.stats.splits import hold_out
from neurotrait.storage.draft import Draft, ReportWriter
from neurotrait.storage.files import write_json
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.storage.parts import Result
from neurotrait.study.design.planner import plan_design
from neurotrait.study.design.records import Scheme, Split
from neurotrait.study.folder import origin_of_study, write_study
from neurotrait.study.people.arms import Arm, Arms
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import merged
from neurotrait.study.targets import Target
from neurotrait.tables.ids import ID

_TEST_SHARE = 0.2
# Trials are proposed in rounds of a fixed size, so that the number of workers changes none.
_TRIALS_IN_ROUND = 4
_TUNED = [field.name for field in fields(Tuned)]
_SHORTCUTS = ("--device cuda", "--model shallow", "fewer --trials or --epochs")


@dataclass(frozen=True)
class _Bench:
    """The data and the split that every trial is judged on."""

    windows: Windows
    target: Target
    labels: np.ndarray
    split: Split
    device: str

    def seconds(self, settings: Training) -> float:
        return estimated_seconds(self.windows, self.split, settings)

    def run_trial(self, settings: Training, seed: int, checkpoint: Path) -> Result:
        """Train once, and record the best epoch. A trial that diverges scores at chance."""
        measure = self.target.measure
        try:
            with one_thread():
                feed = Feed(self.windows, self.device, settings.batch_size)
                starts = [Start(self.split, seed)]
                (trained,) = train(feed, self.target, self.labels, starts, settings, checkpoint)
        except Diverged:
            return Result({measure: self.target.chance, "loss": None, "best_epoch": None})
        best = Epoch(*trained.curves[trained.best_epoch - 1])
        return Result(
            {
                measure: best.validation_measure,
                "loss": best.validation_loss,
                "best_epoch": trained.best_epoch,
            }
        )


def run_search(arms: Arms, options: SearchOptions, notes: Notes, add_report: ReportWriter) -> Study:
    """Run a search in the training arm, or finish one that was stopped."""
    models = list(dict.fromkeys(map(network_name, options.model)))
    workers = choose_workers(options.jobs, options.cluster, options.device)
    recorded = {
        "models": models,
        "trials": options.trials,
        "epochs": options.epochs,
        "seed": options.seed,
        "batch_size": options.batch_size,
        "train_size": options.train_size,
        "model_source": list(map(source_digest, models)),
    }
    return write_study(
        options.out,
        Kind.EEG_SEARCH,
        arms,
        recorded,
        partial(_search, arms.training, models, options, workers, notes),
        add_report,
        device=workers.device,
        overwrite=options.overwrite,
    )


def _search(
    arm: Arm,
    models: Sequence[str],
    options: SearchOptions,
    workers: Workers,
    notes: Notes,
    draft: Draft,
) -> None:
    cases = arm.sample.cases()
    measure = cases.target.measure
    split = _plan_split(cases, options, notes)
    windows = StoredWindows.of(arm, arm.cohort.summary["channels"])
    bench = _Bench(windows, cases.target, cases.labels, split, workers.device)
    trials = _run_trials(draft, bench, models, options, workers)

    draft.table("trials", trials)
    by_model = trials.groupby("model", sort=False)[measure]
    spread = by_model.agg(**{measure: "mean"}, sd="std", best="max", trials="count")
    draft.table("models", spread.reset_index())
    roles = {"split": np.where(split.test, "eval", "train"), "validation": split.validation}
    draft.table("split", pd.DataFrame({ID: cases.table[ID], **roles}).drop_duplicates())

    best = trials.sort_values([measure, "loss"], ascending=[False, True]).to_dict("records")[0]
    facts = SearchFacts(
        balanced_accuracy=best[measure],
        best=Tuned(**{name: best[name] for name in _TUNED}),
        n_validation=cases.table[ID][split.validation].nunique(),
        n_untouched=cases.table[ID][split.test].nunique(),
        own_test_set=cases.split is not None,
        notes=list(notes),
    )
    summary = merged(arm.sample.describe(), facts, origin_of_study(arm.cohort, draft.path))
    write_json(summary | {"tests": []}, draft.file("summary.json"))


def _plan_split(cases: Sample, options: SearchOptions, notes: Notes) -> Split:
    """Set a test set aside for a later study, unless the table has one, and validation people."""
    test_set = None
    if cases.split is None:
        rng = streams.SEARCH_TEST_SET.generator(options.seed)
        test_set = hold_out(cases.strata, cases.units, _TEST_SHARE, rng)
    scheme = Scheme(
        n_folds=1,
        seed=options.seed,
        n_seeds=1,
        validation_share=VALIDATION_SHARE,
        train_size=options.train_size,
    )
    (fit,) = plan_design(cases, scheme, notes, test_set).fits
    return fit.split


def _run_trials(
    draft: Draft, bench: _Bench, models: Sequence[str], options: SearchOptions, workers: Workers
) -> pd.DataFrame:
    """Return a row for each trial. Each model first tries the paper's recipe.

    The sampler is seeded and trials are stored, so a stopped search replays to its place.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=options.seed)
    search = optuna.create_study(direction="maximize", sampler=sampler)
    recipe = Training(epochs=options.epochs, batch_size=options.batch_size)
    first_tries = [replace(recipe, model=model) for model in models]
    for settings in first_tries:
        search.enqueue_trial({name: getattr(settings, name) for name in _TUNED})
    usual_seconds = np.mean(list(map(bench.seconds, first_tries)))

    measure = bench.target.measure
    rows = []
    for n_done in range(0, options.trials, _TRIALS_IN_ROUND):
        trials = [search.ask() for _ in range(min(_TRIALS_IN_ROUND, options.trials - n_done))]
        tasks = []
        for trial in trials:
            settings = replace(recipe, **_suggest(trial, models))
            key = draft.key(trial.number, asdict(settings))
            seed = options.seed + trial.number
            work = partial(bench.run_trial, settings, seed, draft.parts.checkpoint(key))
            tasks.append(Task(key, work, bench.seconds(settings)))
        workers.run(
            [tasks],
            draft.parts,
            title=f"Trials {n_done + 1} to {options.trials}",
            shorter=_SHORTCUTS,
            later=usual_seconds * (options.trials - n_done - len(tasks)),
        )
        for trial, task in zip(trials, tasks, strict=True):
            record = draft.parts.record(task.key)
            search.tell(trial, record[measure])
            outcome = {name: record[name] for name in (measure, "loss", "best_epoch")}
            rows.append({"trial": trial.number + 1, **trial.params, **outcome})
    return pd.DataFrame(rows)


def _suggest(trial: optuna.Trial, models: Sequence[str]) -> dict[str, Any]:
    return {
        "model": trial.suggest_categorical("model", models),
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
        "weight_decay": trial.suggest_categorical("weight_decay", [0.0, 1e-4, 1e-3, 1e-2, 1e-1]),
        "dropout": round(trial.suggest_float("dropout", 0.0, 0.75, step=0.125), 3),
        "augment": trial.suggest_categorical("augment", [False, True]),
    }
