"""From an EEG study's finished tasks to its tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from safetensors.torch import load

from neurotrait.eeg.design import VALIDATION_SHARE, signatures
from neurotrait.eeg.models.baselines import BASELINES, baseline_scores
from neurotrait.eeg.models.runs import NETWORK, Run
from neurotrait.eeg.networks.architectures import TITLES, build, outputs_for_fixed_input
from neurotrait.eeg.networks.training import CURVES, Split
from neurotrait.stats.intervals import People
from neurotrait.stats.scores import standard_error
from neurotrait.storage.draft import Draft
from neurotrait.study.arms import Part
from neurotrait.study.checks.suite import Checks
from neurotrait.study.held_out import HeldOut, against_chance, compare_models, described
from neurotrait.study.sample import Sample
from neurotrait.study.tables import predictions, write_models, write_shared
from neurotrait.tables.ids import ID


def write_results(
    draft: Draft,
    parts: Sequence[Part],
    main: Run,
    controls: Sequence[Run],
    smaller: Sequence[Run],
    channels: Sequence[str],
    checks: Checks,
) -> None:
    cases, seeds, folds = checks.cases, main.seeds, main.folds
    tested, cross_validated = folds[0] >= 0, len(main.fits) > len(seeds)
    # These have a row for each case that was scored.
    scored = [parts[0]._replace(sample=replace(cases, table=cases.table[tested]))]
    scored += [part._replace(sample=part.sample.cases()) for part in parts[1:]]
    people = [
        People(own.labels, own.units, cross_validated and not index)
        for index, (_, own) in enumerate(scored)
    ]

    def held_out(scores: Sequence[np.ndarray]) -> list[HeldOut]:
        return [HeldOut.of(*pair) for pair in zip(people, scores, strict=False)]

    _write_training(draft, cases, main)
    draft.table("models/recordings", signatures(parts[0]))
    scores, tables, by_seed, summaries = main.scores(), [], [], []
    for index, (part, own) in enumerate(zip(scored, scores, strict=True)):
        tables.append(predictions(part, None if index else folds[:, tested], own, seed=seeds))
        table, summary = _score(HeldOut.of(people[index], own), part.sample, seeds[0])
        role = "test" if index else "training"
        by_seed.append(pd.DataFrame({"cohort": part.name, "role": role, "seed": seeds}).join(table))
        summaries.append(summary)
    draft.table("predictions", pd.concat(tables))
    draft.table("seeds", pd.concat(by_seed))

    network = held_out(scores)
    models = {"ensemble": held_out([own.mean(0) for own in scores])} if len(seeds) > 1 else {}
    for name in BASELINES:
        models[name] = held_out(baseline_scores(main, name))
    checked = {NETWORK: network[0]} | {name: models[name][0] for name in BASELINES}
    models |= {run.name: held_out(run.scores()) for run in controls}
    models |= checks.baseline(people[0], folds)
    names = [part.name for part in parts[1:]]
    draft.table(
        "models", compare_models(models | {NETWORK: network}, NETWORK, scored[0].sample, names)
    )
    write_models(draft, scored, folds[:, tested], models, seed=seeds)
    if smaller:
        rows = (
            {"model": NETWORK, "n_training": _n_training(run, cases)}
            | described(held_out(run.scores())[0].balanced_accuracy, "balanced_accuracy")
            for run in (main, *smaller)
        )
        draft.table("sample_sizes", pd.DataFrame(rows))

    bands = main.windows[0].bands
    gradients = np.zeros((len(tested), len(channels), len(bands)))
    for index, fit in enumerate(main.fits):
        gradients[fit.split.test] += main.array(index, "gradients") / len(seeds)
    levels = {name: own[tested] for name, own in checks.levels.items()}
    maps = _gradient_table(gradients[tested], people[0].truth, channels, list(bands), levels)
    draft.table("gradients", maps)
    summary = {
        **summaries[0],
        "n_seeds": len(seeds),
        "n_folds": int(folds.max()) + 1,
        "n_recordings": len(parts[0].sample.table),
        "channels": channels,
        "bands": bands,
        "network": TITLES.get(main.settings.model, main.settings.model),
        "cross_validated": cross_validated,
        "validation_share": VALIDATION_SHARE,
        "checks": checks.write(draft, checked, tested, seeded=True),
    }
    if main.settings.model not in TITLES:
        summary["network_outputs"] = _outputs_of_first_network(main, len(channels))
    write_shared(draft, parts, summary, summaries[1:])


def _outputs_of_first_network(run: Run, n_channels: int) -> list[float]:
    """Return what `predict` checks a user's network against."""
    module = build(run.settings.model, n_channels, run.settings.dropout)
    module.load_state_dict(load(run.array(0, "weights").tobytes()))
    return outputs_for_fixed_input(module, run.settings.model, n_channels)


def _n_training(run: Run, cases: Sample) -> int:
    return round(np.mean([cases.table[ID][fit.split.train > 0].nunique() for fit in run.fits]))


def _write_training(draft: Draft, cases: Sample, run: Run) -> None:
    curves, roles = [], []
    for index, fit in enumerate(run.fits):
        where = {"seed": fit.seed, "fold": fit.fold + 1}
        curve = pd.DataFrame(run.array(index, "curves"), columns=CURVES)
        epochs = pd.DataFrame({**where, "epoch": curve.index + 1})
        kept = epochs["epoch"] == run.record(index)["best_epoch"]
        curves.append(epochs.join(curve).assign(kept=kept))
        role = np.select([part > 0 for part in fit.split], Split._fields, "unused")
        roles.append(
            pd.DataFrame({ID: cases.table[ID], **where, "role": role, "copies": fit.split.train})
        )
        weights = run.array(index, "weights").tobytes()
        draft.file(f"models/seed-{fit.seed}_fold-{fit.fold + 1}.safetensors").write_bytes(weights)
    draft.table("learning_curves", pd.concat(curves))
    draft.table("splits", pd.concat(roles).drop_duplicates())
    at_once = min(run.record(index)["at_once"] for index in range(len(run.fits)))
    if at_once < run.settings.batch_size:
        cases.notes.add(
            f"For lack of GPU memory, batches went through in parts of {at_once} windows, each "
            "with its own batch-norm statistics."
        )


def _score(held: HeldOut, sample: Sample, seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    correct, truth = held.correct, held.people.truth
    sensitivity, specificity = correct[:, truth].mean(1), correct[:, ~truth].mean(1)
    table = pd.DataFrame(
        {
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "accuracy": correct.mean(1),
            "sensitivity": sensitivity,
            "specificity": specificity,
        }
    )
    error = standard_error(table["balanced_accuracy"].to_numpy())
    spread = {"standard_error": error, "sd": error and error * np.sqrt(len(table))}
    return table, table.mean().to_dict() | spread | against_chance(held, sample, seed)


def _gradient_table(
    gradients: np.ndarray,
    labels: np.ndarray,
    channels: Sequence[str],
    bands: Sequence[str],
    levels: dict[str, pd.Series],
) -> pd.DataFrame:
    """Average over people, with the classes weighted equally so that their shares shape no map."""

    def mean(rows: np.ndarray) -> np.ndarray:
        sides = [rows & (labels == side) for side in (True, False)]
        return np.mean([gradients[own].mean(0) for own in sides if own.any()], axis=0)

    maps = {("everyone", "everyone"): mean(np.ones(len(labels), bool))}
    for by, own in levels.items():
        names = list(own.dropna().sort_values().unique())
        maps |= {(by, name): mean((own == name).to_numpy()) for name in names}
        if len(names) == 2:
            maps[by, " minus ".join(names)] = maps[by, names[0]] - maps[by, names[1]]
    index = pd.MultiIndex.from_product([channels, bands], names=["channel", "band"])
    tables = {
        key: pd.Series(values.ravel(), index, name="gradient") for key, values in maps.items()
    }
    return pd.concat(tables, names=["by", "level"]).reset_index()
