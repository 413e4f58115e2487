"""The EEG study: settle the people and channels, then run a task for each seed and fold."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neurotrait.eeg import design
from neurotrait.eeg.features.windows import CONTROLS, StoredWindows
from neurotrait.eeg.models.baselines import feature_tasks
from neurotrait.eeg.models.runs import NETWORK, Run
from neurotrait.eeg.networks.architectures import source_digest
from neurotrait.eeg.networks.training import Training
from neurotrait.eeg.results import write_results
from neurotrait.errors import InputError, listing, shorten
from neurotrait.execution.workers import Workers
from neurotrait.reporting import add_report
from neurotrait.storage.folders import Study
from neurotrait.study.arms import Part
from neurotrait.study.checks.suite import Checks
from neurotrait.study.permutations import check_movable, exact_blocks
from neurotrait.study.tables import write_study

KIND = "EEG study"
_SHORTCUTS = ("--device cuda", "fewer --seeds or --epochs", "a smaller --train-size")
_UNRECORDED = {"precision": "float32", "control": []}


def run_study(
    training: Part,
    tests: Sequence[Part],
    out: Path,
    settings: Training,
    options: dict[str, Any],
    drop_shared: str | None,
    workers: Workers,
    overwrite: bool,
) -> Study:
    sample, channels = training.sample, design.common_channels(training, tests)
    for test in tests:
        design.separate(training, test, drop_shared)
    held = None if "leave_out" in sample.within else design.own_test_set(sample)
    checks = Checks.of(sample, options)
    check_movable(checks.cases, exact_blocks(checks.cases))
    options = options | checks.options | asdict(settings)
    options |= {
        "model_source": source_digest(settings.model),
        "control": _controls(options["control"]),
    }
    parts, cases = [training, *tests], checks.cases
    with write_study(out, KIND, parts, options, _UNRECORDED, overwrite, checks) as draft:
        if overwrite or not draft.finished:
            windows = [StoredWindows.of(part, channels) for part in parts]
            fits = [
                fit
                for seed in range(options["seed"], options["seed"] + options["seeds"])
                for fit in design.plan_fits(
                    cases,
                    None if held is None else held[sample.first_rows],
                    options["folds"],
                    options["train_size"],
                    seed,
                )
            ]
            main = Run(NETWORK, draft, windows, cases.labels, fits, settings, workers.device)
            controls = list(map(main.control, options["control"]))
            smaller = main.smaller(cases) if options["learning_curve"] else []
            tasks = [task for run in (main, *controls, *smaller) for task in run.tasks()]
            tasks += [task for own in enumerate(windows) for task in feature_tasks(draft, *own)]
            workers.run([tasks], draft.parts, title="Networks", shorter=_SHORTCUTS)
            write_results(draft, parts, main, controls, smaller, channels, checks)
            add_report(draft)
            draft.publish(device=workers.device)
    return Study.open(out)


def _controls(typed: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name.casefold().replace("-", "_") for name in typed))
    for name in names:
        if name not in CONTROLS:
            raise InputError(
                f"--control {shorten(name)}: give one of {listing(CONTROLS, 9).replace('_', '-')}."
            )
    return names
