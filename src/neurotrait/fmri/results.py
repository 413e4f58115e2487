"""From a study's finished tasks to its tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.fmri.interpreting import maps, networks, stability
from neurotrait.fmri.models.jobs import PARCEL_MEAN, STACK, WHOLE_BRAIN, Job, stack, stack_within
from neurotrait.stats.comparisons import overlap
from neurotrait.stats.confounding import SIGNIFICANT
from neurotrait.stats.intervals import People
from neurotrait.stats.permutations import ALPHA, p_values, threshold
from neurotrait.stats.scores import fixed_scores
from neurotrait.storage.draft import Draft
from neurotrait.study.arms import Part
from neurotrait.study.checks.suite import Checks
from neurotrait.study.held_out import HeldOut, compare_models
from neurotrait.study.tables import predictions, write_models, write_shared

TOP_PERCENT = 3.0


def write_results(
    draft: Draft,
    job: Job,
    parts: Sequence[Part],
    permuted: Sequence[np.ndarray],
    table: pd.DataFrame,
    models: Sequence[str],
    checks: Checks,
) -> None:
    """`parts` is the training cohort, then each test cohort, whose labellings are `permuted`."""
    usable, design = table[table["usable"]].reset_index(names="place"), job.design
    fitted, parcels = usable[usable["chosen"]], table.loc[table["chosen"], ["parcel", "name"]]
    nulls, held_out, summaries, comparisons, by_parcel = {}, [], [], [], []
    for index, part in enumerate(parts):
        suffix, decisions = f"_{part.name}" * bool(index), job.gather(_result(index))
        scored = np.isfinite(decisions[:, 0])
        decisions, own = decisions[scored], fitted[scored]
        held = HeldOut.of(People(part.sample.labels, part.sample.units, not index), decisions)
        if index:
            scores = fixed_scores(permuted[index - 1], decisions > 0)
            trained = parcels["balanced_accuracy"][own["place"]].to_numpy()
            weights = job.connections.mean(own.index.to_numpy())
            r, p = draft.parts.array(draft.key("differences", part.name), "r_and_p")
            agreement = stability.accuracy_maps(trained, scores, weights)
            comparisons.append(
                {"cohort": part.name, **agreement, "difference_r": r, "difference_p": p}
            )
        else:
            scores = job.gather("scores")
        results, maxima = _test_parcels(scores, decisions, held)
        if not index:
            significant = (results["p_fwe"] <= ALPHA).to_numpy()
        if not index and own["network"].notna().any():
            names, p = own["network"].to_numpy(), results["p_fwe"].to_numpy()
            draft.table("networks", networks.summarise(names, held, scores, p))
        nulls[f"max_balanced_accuracy{suffix}"] = maxima
        parcels = parcels.join(results.set_index(own["place"]).add_suffix(suffix))
        summaries.append(_summarise(own, scores, maxima))
        folds = None if index else design.folds
        held_out.append(predictions(part, folds, decisions, parcel=own["parcel"]))
        by_parcel.append(held)

    picks = pd.DataFrame(map(job.record, fitted.index.tolist()), fitted["place"])[["C", "gamma"]]
    extra = table[["n_dead", "network"]].dropna(axis=1, how="all")
    parcels = parcels.join([picks, extra]).loc[parcels.index].astype({"parcel": int})
    draft.table("parcels", parcels)
    draft.table("models/parcels", usable.filter(["parcel", "name", "atlas"]))
    draft.table("null", pd.DataFrame(nulls))
    draft.table("predictions", pd.concat(held_out))
    if comparisons:
        draft.table("stability", pd.DataFrame(comparisons))
    atlas = maps.read_atlas(draft.staging)
    top, in_all = maps.top_parcels(parcels, TOP_PERCENT, atlas)
    draft.table("top_parcels", top)
    maps.write_maps(draft, parcels, atlas)
    summary = {
        **summaries[0],
        "n_features": len(usable) - 1,
        "n_folds": int(design.folds.max()) + 1,
        "n_permutations": len(design.labellings) - 1,
        "alpha": ALPHA,
        "top_percent": TOP_PERCENT,
        "top_in_all": in_all,
        "checks": _write_models(draft, job, parts, by_parcel, significant, models, checks),
    }
    write_shared(draft, parts, summary, summaries[1:])


def _result(index: int) -> str:
    return f"test{index - 1}" if index else "decisions"


def _write_models(
    draft: Draft,
    job: Job,
    parts: Sequence[Part],
    by_parcel: Sequence[HeldOut],
    significant: np.ndarray,
    names: Sequence[str],
    checks: Checks,
) -> dict[str, Any]:
    """Score the models beside the parcels', and check them all."""

    def decisions(name: str, index: int) -> np.ndarray:
        if name != STACK:
            return job.gather(_result(index), [name])
        if not index:
            return stack_within(job)
        return stack(job.gather("decisions"), job.design.labellings[0], job.gather(_result(index)))

    models = {
        name: [HeldOut.of(own.people, decisions(name, i)) for i, own in enumerate(by_parcel)]
        for name in names
    }
    checked = {PARCEL_MEAN: by_parcel[0]} | {name: own[0] for name, own in models.items()}
    if significant.any():  # among hundreds of others, their leaning would not show
        checked[SIGNIFICANT] = HeldOut.of(by_parcel[0].people, job.gather("decisions")[significant])
    models |= checks.baseline(by_parcel[0].people, job.design.folds[None])
    reference = WHOLE_BRAIN if WHOLE_BRAIN in models else PARCEL_MEAN
    table = compare_models(
        models | {PARCEL_MEAN: by_parcel}, reference, checks.cases, [p.name for p in parts[1:]]
    )
    records = [job.record(name) if name in job.models else {} for name in table["model"]]
    draft.table("models", table.join(pd.DataFrame(records).reindex(columns=["C", "gamma"])))
    write_models(draft, parts, job.design.folds[None], models)
    return checks.write(draft, checked, np.ones(len(job.design.folds), bool), seeded=False)


def _test_parcels(
    scores: np.ndarray, decisions: np.ndarray, held: HeldOut
) -> tuple[pd.DataFrame, np.ndarray]:
    """`scores` is parcels by labellings. Also return each permutation's maximum over parcels."""
    observed, null, labels = scores[:, 0], scores[:, 1:], held.people.truth
    low, high = np.transpose(
        [held.people.balanced_accuracy(own).interval() for own in held.correct]
    )
    maxima = null.max(0, initial=0)
    own_p = [p_values(score, row) for score, row in zip(observed, null, strict=True)]
    columns = {
        "accuracy": ((decisions > 0) == labels).mean(1),
        "balanced_accuracy": observed,
        "p_uncorrected": own_p if len(maxima) else np.nan,
        "p_fwe": p_values(observed, maxima) if len(maxima) else np.nan,
        "overlap": [overlap(row[labels], row[~labels]) for row in decisions],
        "ci_low": low,
        "ci_high": high,
    }
    return pd.DataFrame(columns), maxima


def _summarise(parcels: pd.DataFrame, scores: np.ndarray, maxima: np.ndarray) -> dict[str, Any]:
    observed, limit = scores[:, 0], threshold(maxima, ALPHA)
    return {
        "balanced_accuracy": observed.mean(),
        "sd": observed.std(ddof=1) if len(observed) > 1 else None,
        "lowest_balanced_accuracy": observed.min(),
        "best_balanced_accuracy": observed.max(),
        "best_parcel": int(parcels["parcel"].iloc[observed.argmax()]),
        "n_parcels": len(observed),
        "permuted_mean": scores[:, 1:].mean() if len(maxima) else None,
        "threshold": limit,
        "n_significant": None if limit is None else int((observed > limit).sum()),
    }
