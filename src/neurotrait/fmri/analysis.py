"""The per-parcel study: one task per parcel, then p-values from the maximum over parcels."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.core.device import choose_device, one_thread
from neurotrait.core.errors import InputError, check_range, counted, listing
from neurotrait.core.folder import Draft
from neurotrait.core.participants import ID
from neurotrait.core.ranges import within
from neurotrait.core.sample import Sample
from neurotrait.core.stored import Cohort, Study
from neurotrait.core.studies import predictions, write_shared, write_study
from neurotrait.core.tasks import Result, Task, run_tasks
from neurotrait.fmri.classifier import Design, cross_validate
from neurotrait.reporting import add_report
from neurotrait.stats.permutations import p_values, permute_labels, threshold
from neurotrait.stats.splits import check_folds, draw_folds, inner_splits

KIND = "fMRI study"
ALPHA = 0.05
MAX_DEAD_SHARE = 0.2


def run_study(
    cohort: Cohort,
    sample: Sample,
    out: Path,
    *,
    permutations: int,
    folds: int,
    C: Sequence[float],
    gamma: Sequence[float | str],
    parcels: str | None,
    seed: int,
    jobs: int | None,
    device: str | None,
    overwrite: bool,
) -> Study:
    check_range("--permutations", permutations, 0, 100_000)
    check_range("--folds", folds, 2, 10_000)
    device, workers = choose_device(device, jobs)
    table = _parcel_table(cohort, sample, parcels)
    usable = np.flatnonzero(table["usable"])
    options = {
        "permutations": permutations,
        "folds": folds,
        "C": _grid("--C", C, None),
        "gamma": _grid("--gamma", gamma, 1 / (len(usable) - 1)),
        "parcels": parcels,
        "seed": seed,
    }
    with write_study(out, KIND, cohort, sample, options, overwrite) as draft:
        if overwrite or not draft.finished:
            design = _design(sample, options)
            rows = sample.table.index.to_numpy()
            tasks = {
                index: Task(
                    draft.key(index),
                    partial(_classify, cohort.path.absolute(), index, rows, usable, design, device),
                    _seconds(design),
                )
                for index in table.index[table["chosen"] & table["usable"]]
            }
            run_tasks(list(tasks.values()), draft.parts, jobs=workers, title="Parcels")
            keys = {index: task.key for index, task in tasks.items()}
            _write(draft, cohort, sample, design, table, keys)
            add_report(draft)
            draft.publish(device=device)
    return Study.open(out)


def _parcel_table(cohort: Cohort, sample: Sample, parcels: str | None) -> pd.DataFrame:
    """Return the cohort's parcels, marking those `chosen` and those `usable` in this sample."""
    table = cohort.parcels
    dead = cohort.table("dead_parcels")
    dead = dead[dead[ID].isin(sample.table[ID])]
    table["n_dead"] = table["parcel"].map(dead["parcel"].value_counts()).fillna(0).astype(int)
    table["usable"] = table["n_dead"] <= MAX_DEAD_SHARE * len(sample.table)
    table["chosen"] = True if parcels is None else _choose(table["parcel"], parcels)
    if table["usable"].sum() < 2 or not (table["usable"] & table["chosen"]).any():
        raise InputError(
            f"No parcel can be analysed: they are dead in over {MAX_DEAD_SHARE:.0%} of the sample. "
            f"See {cohort.path / 'dead_parcels.tsv'}."
        )
    if not table["usable"].all():
        sample.notes.append(
            f"Left out of every model, as dead in over {MAX_DEAD_SHARE:.0%} of the sample: "
            f"parcel {listing(table['parcel'][~table['usable']], 20)}."
        )
    imputed = dead[dead["parcel"].isin(table["parcel"][table["usable"]])]
    if len(imputed):
        sample.notes.append(
            f"Connections of {counted(imputed['parcel'].nunique(), 'dead parcel')} were imputed "
            f"from training people for {counted(imputed[ID].nunique(), 'person')}: "
            f"{listing(imputed[ID].unique())}."
        )
    return table


def _choose(labels: pd.Series, parcels: str) -> np.ndarray:
    chosen = within(labels.to_numpy(), str(parcels))
    if chosen is None:
        raise InputError(
            f"--parcels {parcels}: give labels or ranges such as 1-20,35. "
            f"This cohort's run from {labels.min()} to {labels.max()}."
        )
    return chosen


def _grid(option: str, given: Sequence[float | str], scale: float | None) -> list[float]:
    values = set()
    for item in ",".join(map(str, given)).lower().split(","):
        relative = re.fullmatch(r"\s*scale\s*(?:([*/])(.+))?", item)
        try:
            value = float((relative[2] or 1) if relative and scale else item)
            if relative and scale:
                value = scale / value if relative[1] == "/" else scale * value
        except (ValueError, ZeroDivisionError):
            value = np.nan
        if not 1e-9 <= value <= 1e6:
            other = ", or scale, scale/4 or scale*2" if scale else ""
            raise InputError(f"{option} {item}: give a number between 1e-9 and 1e6{other}.")
        values.add(value)
    return sorted(values)


def _design(sample: Sample, options: dict[str, Any]) -> Design:
    labels, units = sample.labels, sample.units
    check_folds(sample.names(labels), units, options["folds"], grouped=bool(sample.groups))
    outer_rng, inner_rng, permutation_rng = np.random.default_rng(options["seed"]).spawn(3)
    # Folds stay the same for every permutation. So either they are stratified by class and labels
    # move within them, or they are drawn blind to the labels, which then move within blocks.
    strata = sample.codes(sample.blocks) if sample.blocks else labels
    folds = draw_folds(strata, units, options["folds"], outer_rng)
    blocks = strata if sample.blocks else folds
    labellings = permute_labels(labels, units, blocks, options["permutations"], permutation_rng)
    tuned = len(options["C"]) * len(options["gamma"]) > 1
    inner = inner_splits(folds, units, inner_rng) if tuned else []
    if any(split.train.sum() < 2 for split in inner):
        raise InputError("Too few people to tune C and gamma. Fix them: --C 1 --gamma scale.")

    if options["permutations"] and 1 / len(labellings) > ALPHA:
        sample.notes.append(
            f"With {counted(options['permutations'], 'permutation')} no p-value can reach {ALPHA}."
        )
    frozen = int((labellings == labels).all(0).sum())
    if frozen and options["permutations"] >= 100:
        sample.notes.append(
            f"The labels of {counted(frozen, 'person')} never moved in a permutation, as nobody of "
            "the other class could swap with them. The test stays valid but loses power."
        )
    return Design(labellings, sample.covariates(), folds, inner, options["C"], options["gamma"])


def _seconds(design: Design) -> float:
    n_labellings, n = design.labellings.shape
    fits = design.folds.max() + 1 + len(design.inner) * len(design.grid)
    return fits * (2e-3 + 3e-10 * (n + 100) ** 2 * (n_labellings + 100))


def _classify(
    cohort: Path, parcel: int, rows: np.ndarray, usable: np.ndarray, design: Design, device: str
) -> Result:
    stored = Cohort.open(cohort).array("connectomes")
    features = stored[parcel][np.ix_(rows, usable[usable != parcel])]
    with one_thread():
        return Result(arrays=cross_validate(features, design, device)._asdict())


def _write(
    draft: Draft,
    cohort: Cohort,
    sample: Sample,
    design: Design,
    table: pd.DataFrame,
    keys: dict[int, str],
) -> None:
    scores, decisions, picks = (
        np.array([np.array(draft.parts.array(key, name)) for key in keys.values()])
        for name in ("scores", "decisions", "picks")
    )
    observed, null = scores[:, 0], scores[:, 1:]
    maxima = null.max(0)
    C, gamma = np.exp(np.log(design.grid)[picks].mean(1)).T
    own_p = [p_values(score, row) for score, row in zip(observed, null, strict=True)]
    results = pd.DataFrame(
        {
            "accuracy": ((decisions > 0) == sample.labels).mean(1),
            "balanced_accuracy": observed,
            "p_uncorrected": own_p if len(maxima) else np.nan,
            "p_fwe": p_values(observed, maxima) if len(maxima) else np.nan,
            "C": C,
            "gamma": gamma,
        },
        index=list(keys),
    )
    chosen = table[table["chosen"]]
    draft.table("parcels", chosen[["parcel", "name"]].join([results, chosen["n_dead"]]))
    draft.table("null", pd.DataFrame({"max_balanced_accuracy": maxima}))
    n_people = len(sample.table)
    everyone = sample.table.iloc[np.tile(np.arange(n_people), len(keys))]
    held_out = predictions(
        cohort, sample, everyone, np.tile(design.folds, len(keys)), decisions.ravel()
    )
    labels = table["parcel"][list(keys)].to_numpy()
    draft.table("predictions", held_out.assign(parcel=labels.repeat(n_people)))

    limit = threshold(maxima, ALPHA)
    summary = {
        "balanced_accuracy": observed.mean(),
        "n_parcels": len(keys),
        "n_features": int(table["usable"].sum()) - 1,
        "n_permutations": len(maxima),
        "alpha": ALPHA,
        "threshold": limit,
        "n_significant": None if limit is None else int((observed > limit).sum()),
        "best_parcel": int(labels[observed.argmax()]),
        "best_balanced_accuracy": observed.max(),
    }
    write_shared(draft, cohort, sample, summary)
