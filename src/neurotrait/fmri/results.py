"""From a study's finished tasks to its tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.core.folder import Draft
from neurotrait.core.transfer import Part
from neurotrait.fmri import maps, stability
from neurotrait.fmri.connections import Connections
from neurotrait.fmri.models import WHOLE_BRAIN
from neurotrait.stats.comparisons import overlap
from neurotrait.stats.permutations import ALPHA, p_values, threshold
from neurotrait.stats.scores import balanced_accuracy, fixed_scores, interval
from neurotrait.studies import predictions, write_shared

TOP_PERCENT = 3.0


class Arm(NamedTuple):
    """One analysis: cross-validation in the training cohort, or a test cohort."""

    part: Part
    connections: Connections
    labellings: np.ndarray


def write_results(
    draft: Draft, arms: Sequence[Arm], folds: np.ndarray, table: pd.DataFrame
) -> None:
    usable = table[table["usable"]].reset_index(names="place")
    fitted = usable[usable["chosen"]]
    keys, whole_key = [draft.key(parcel) for parcel in fitted.index], draft.key(None)

    def gather(name: str, keys: Sequence[str] = keys) -> np.ndarray:
        return np.array([np.array(draft.parts.array(key, name)) for key in keys])

    parcels = table.loc[table["chosen"], ["parcel", "name"]]
    whole = {"model": WHOLE_BRAIN}
    nulls, held_out, whole_held_out, summaries, comparisons = {}, [], [], [], []
    for index, (part, connections, labellings) in enumerate(arms):
        name, suffix = (f"test{index - 1}", f"_{part.name}") if index else ("decisions", "")
        own_folds, labels = None if index else folds, labellings[0]
        decisions = gather(name)
        scored = np.isfinite(decisions[:, 0])
        decisions, own = decisions[scored], fitted[scored]
        scores = fixed_scores(labellings, decisions > 0) if index else gather("scores")
        results, nulls[f"max_balanced_accuracy{suffix}"] = _test_parcels(scores, decisions, labels)
        parcels = parcels.join(results.set_index(own["place"]).add_suffix(suffix))
        summaries.append(_summarise(own, scores[:, 0], nulls[f"max_balanced_accuracy{suffix}"]))
        held_out.append(_predictions(part, own_folds, decisions, "parcel", own["parcel"]))

        decision = gather(name, [whole_key])
        whole_held_out.append(_predictions(part, own_folds, decision, "model", [WHOLE_BRAIN]))
        whole |= {
            key + suffix: value for key, value in _score_model(part, decision[0], not index).items()
        }
        if index:
            trained = parcels["balanced_accuracy"][own["place"]].to_numpy()
            differences = stability.class_differences(
                arms[0].connections, arms[0].labellings[0], connections, labellings
            )
            comparisons.append(
                {"cohort": part.name, **stability.accuracy_maps(trained, scores), **differences}
            )

    picks = pd.DataFrame(map(draft.parts.record, keys), fitted["place"])[["C", "gamma"]]
    parcels = parcels.join([picks, table["n_dead"]]).loc[parcels.index].astype({"parcel": int})
    record = draft.parts.record(whole_key)
    draft.table("parcels", parcels)
    draft.table("models", pd.DataFrame([whole | {"C": record["C"], "gamma": record["gamma"]}]))
    draft.table("models/parcels", usable.filter(["parcel", "name", "atlas"]))
    draft.table("null", pd.DataFrame(nulls))
    draft.table("predictions", pd.concat(held_out))
    draft.table("model_predictions", pd.concat(whole_held_out))
    if comparisons:
        draft.table("stability", pd.DataFrame(comparisons))
    atlas = maps.read_atlas(draft.staging)
    top, in_all = maps.top_parcels(parcels, TOP_PERCENT, atlas)
    draft.table("top_parcels", top)
    maps.write_maps(draft, parcels, atlas)
    summary = {
        **summaries[0],
        "n_features": len(usable) - 1,
        "n_permutations": len(arms[0].labellings) - 1,
        "alpha": ALPHA,
        "top_percent": TOP_PERCENT,
        "top_in_all": in_all,
    }
    write_shared(draft, [arm.part for arm in arms], summary, summaries[1:])


def _test_parcels(
    scores: np.ndarray, decisions: np.ndarray, labels: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """`scores` is parcels by labellings. Also return each permutation's maximum over parcels."""
    observed, null = scores[:, 0], scores[:, 1:]
    maxima = null.max(0, initial=0)
    own_p = [p_values(score, row) for score, row in zip(observed, null, strict=True)]
    columns = {
        "accuracy": ((decisions > 0) == labels).mean(1),
        "balanced_accuracy": observed,
        "p_uncorrected": own_p if len(maxima) else np.nan,
        "p_fwe": p_values(observed, maxima) if len(maxima) else np.nan,
        "overlap": [overlap(row[labels], row[~labels]) for row in decisions],
    }
    return pd.DataFrame(columns), maxima


def _summarise(parcels: pd.DataFrame, observed: np.ndarray, maxima: np.ndarray) -> dict[str, Any]:
    limit = threshold(maxima, ALPHA)
    return {
        "balanced_accuracy": observed.mean(),
        "sd": observed.std(ddof=1) if len(observed) > 1 else None,
        "lowest_balanced_accuracy": observed.min(),
        "best_balanced_accuracy": observed.max(),
        "best_parcel": int(parcels["parcel"].iloc[observed.argmax()]),
        "n_parcels": len(observed),
        "threshold": limit,
        "n_significant": None if limit is None else int((observed > limit).sum()),
    }


def _score_model(part: Part, decisions: np.ndarray, cross_validated: bool) -> dict[str, Any]:
    labels, predicted = part.sample.labels, decisions > 0
    low, high = interval(
        labels, predicted == labels, part.sample.units, cross_validated=cross_validated
    )
    return {
        "balanced_accuracy": float(balanced_accuracy(labels, predicted)),
        "ci_low": low,
        "ci_high": high,
        "overlap": overlap(decisions[labels], decisions[~labels]),
    }


def _predictions(
    part: Part, folds: np.ndarray | None, decisions: np.ndarray, column: str, models: Any
) -> pd.DataFrame:
    count, n_people = decisions.shape
    rows = part.sample.table.filter(["participant_id", part.sample.target])
    rows = rows.iloc[np.tile(np.arange(n_people), count)]
    folds = None if folds is None else np.tile(folds, count)
    table = predictions(*part, rows, folds, decisions.ravel())
    return table.assign(**{column: np.repeat(np.asarray(models), n_people)})
