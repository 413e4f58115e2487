"""From an EEG study's finished tasks to its tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.core.folder import Draft
from neurotrait.core.participants import ID
from neurotrait.core.sample import Sample
from neurotrait.core.transfer import Part
from neurotrait.eeg.clean import BANDS
from neurotrait.eeg.design import VALIDATION_SHARE, Fit, signatures
from neurotrait.eeg.networks import TITLES
from neurotrait.eeg.training import CURVES, Split
from neurotrait.stats.scores import balanced_accuracy, interval, standard_error
from neurotrait.stats.subgroups import compare_subgroups
from neurotrait.studies import predictions, write_shared


def write_results(
    draft: Draft,
    parts: Sequence[Part],
    cases: Sequence[Part],
    fits: Sequence[Fit],
    channels: Sequence[str],
    levels: pd.DataFrame,
) -> None:
    """`cases` is `parts` with one row for each case."""

    def stored(fit: Fit, name: str) -> np.ndarray:
        return np.array(draft.parts.array(draft.key(fit.seed, fit.fold), name))

    ours = cases[0].sample
    _write_training(draft, ours, fits, stored)
    draft.table("models/recordings", signatures(parts[0]))
    seeds = sorted({fit.seed for fit in fits})
    cross_validated, n = len(fits) > len(seeds), len(ours.table)
    scores, folds = np.full((2, len(seeds), n), np.nan)
    gradients = np.zeros((n, len(channels), len(BANDS)))
    for fit in fits:
        where = seeds.index(fit.seed), fit.split.test
        scores[where], folds[where] = stored(fit, "scores"), fit.fold
        gradients[fit.split.test] += stored(fit, "gradients") / len(seeds)
    tested = np.isfinite(folds[0])

    arms = [(ours.table[tested], ours.units[tested], scores[:, tested], folds[:, tested])]
    for index, (_, theirs) in enumerate(cases[1:]):
        # A seed's networks, one for each fold, vote by their mean log-odds.
        each = np.reshape(
            [stored(fit, f"test{index}") for fit in fits], (len(seeds), -1, len(theirs.table))
        )
        arms.append((theirs.table, theirs.units, each.mean(1), [None] * len(seeds)))
    held_out, by_seed, summaries = [], [], []
    for index, (part, (rows, units, own, own_folds)) in enumerate(zip(cases, arms, strict=True)):
        for seed, fold, values in zip(seeds, own_folds, own, strict=True):
            held_out.append(predictions(*part, rows, fold, values).assign(seed=seed))
        truth = (rows[part.sample.target] == part.sample.positive).to_numpy()
        table, summary = _score(truth, own > 0, units, cross_validated and not index)
        role = "test" if index else "training"
        by_seed.append(pd.DataFrame({"cohort": part.name, "role": role, "seed": seeds}).join(table))
        summaries.append({**summary, "n_tested": rows[ID].nunique()})
    draft.table("predictions", pd.concat(held_out))
    draft.table("seeds", pd.concat(by_seed))

    draft.table(
        "gradients",
        _gradient_table(
            gradients[tested],
            ours.labels[tested],
            channels,
            {name: own[tested] for name, own in levels.items()},
        ),
    )
    if not levels.empty:
        _write_subgroups(draft, ours, tested, scores[:, tested] > 0, levels, cross_validated)
    summary = {
        **summaries[0],
        "n_seeds": len(seeds),
        "n_recordings": len(parts[0].sample.table),
        "channels": channels,
        "bands": BANDS,
        "network": TITLES.get(model := draft.manifest["options"]["model"], model),
        "cross_validated": cross_validated,
        "validation_share": VALIDATION_SHARE,
    }
    write_shared(draft, parts, summary, summaries[1:])


def _write_training(draft: Draft, cases: Sample, fits: Sequence[Fit], stored: Any) -> None:
    curves, roles = [], []
    for fit in fits:
        where = {"seed": fit.seed, "fold": fit.fold + 1}
        curve = pd.DataFrame(stored(fit, "curves"), columns=CURVES)
        epochs = pd.DataFrame({**where, "epoch": curve.index + 1})
        kept = epochs["epoch"] == draft.parts.record(draft.key(fit.seed, fit.fold))["best_epoch"]
        curves.append(epochs.join(curve).assign(kept=kept))
        role = np.select([part > 0 for part in fit.split], Split._fields, "unused")
        roles.append(
            pd.DataFrame({ID: cases.table[ID], **where, "role": role, "copies": fit.split.train})
        )
        weights = stored(fit, "weights").tobytes()
        draft.file(f"models/seed-{fit.seed}_fold-{fit.fold + 1}.safetensors").write_bytes(weights)
    draft.table("learning_curves", pd.concat(curves))
    draft.table("splits", pd.concat(roles).drop_duplicates())


def _score(
    truth: np.ndarray, predicted: np.ndarray, units: np.ndarray, cross_validated: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    correct = predicted == truth
    table = pd.DataFrame(
        {
            "balanced_accuracy": balanced_accuracy(truth, predicted),
            "accuracy": correct.mean(1),
            "sensitivity": correct[:, truth].mean(1),
            "specificity": correct[:, ~truth].mean(1),
        }
    )
    low, high = interval(truth, correct.mean(0), units, cross_validated=cross_validated)
    error = standard_error(table["balanced_accuracy"].to_numpy())
    return table, {
        **table.mean().to_dict(),
        "standard_error": error,
        "sd": error and error * np.sqrt(len(table)),
        "ci_low": low,
        "ci_high": high,
    }


def _write_subgroups(
    draft: Draft,
    cases: Sample,
    tested: np.ndarray,
    predicted: np.ndarray,
    levels: pd.DataFrame,
    cross_validated: bool,
) -> None:
    truth, units = cases.labels[tested], cases.units[tested]
    found = {
        name: compare_subgroups(
            own[tested], truth, predicted == truth, units, cross_validated=cross_validated
        )
        for name, own in levels.items()
    }
    for index, name in enumerate(("subgroups", "subgroup_classes", "subgroup_gaps")):
        table = pd.concat({by: own[index] for by, own in found.items()}, names=["by"]).reset_index(
            level="by"
        )
        if "class" in table:
            table["class"] = cases.names(table["class"].to_numpy(bool))
            table["n_in_sample"] = [
                int(((levels[by] == level).to_numpy() & (cases.table[cases.target] == own)).sum())
                for by, level, own in table[["by", "level", "class"]].to_numpy()
            ]
        draft.table(name, table)


def _gradient_table(
    gradients: np.ndarray, labels: np.ndarray, channels: Sequence[str], levels: dict[str, pd.Series]
) -> pd.DataFrame:
    """Average over people, with the classes weighted equally so that their shares shape no map."""

    def mean(rows: np.ndarray) -> np.ndarray:
        sides = [rows & (labels == side) for side in (True, False)]
        return np.mean([gradients[own].mean(0) for own in sides if own.any()], axis=0)

    maps = {("everyone", "everyone"): mean(np.ones(len(labels), bool))}
    for by, own in levels.items():
        names = sorted(own.dropna().unique())
        maps |= {(by, name): mean((own == name).to_numpy()) for name in names}
        if len(names) == 2:
            maps[by, " minus ".join(names)] = maps[by, names[0]] - maps[by, names[1]]
    index = pd.MultiIndex.from_product([channels, list(BANDS)], names=["channel", "band"])
    tables = {
        key: pd.Series(values.ravel(), index, name="gradient") for key, values in maps.items()
    }
    return pd.concat(tables, names=["by", "level"]).reset_index()
