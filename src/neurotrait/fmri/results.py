"""The tables and maps of an fMRI study's parcels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurotrait.fmri.interpreting import maps, stability
from neurotrait.fmri.interpreting.networks import network_table
from neurotrait.fmri.models.fitting import FmriJob
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.fmri.summary import FmriFacts, MapSummary
from neurotrait.stats.confounding import SIGNIFICANT
from neurotrait.stats.permutations import ALPHA, p_values, threshold
from neurotrait.storage.draft import Draft
from neurotrait.study.analysis import Findings
from neurotrait.study.checks.comparison import ModelResult
from neurotrait.study.models import Scores
from neurotrait.study.people.arms import Arms
from neurotrait.study.targets import HeldOut, Target

TOP_PERCENT = 3.0


@dataclass(frozen=True)
class ParcelMap:
    """Every parcel's result in one cohort, under the observed and the permuted labels."""

    scores: Scores
    held_out: HeldOut
    accuracies: np.ndarray
    """(parcels, labellings), with the observed labels first."""

    @property
    def observed(self) -> np.ndarray:
        """Each parcel's accuracy."""
        return self.accuracies[:, 0]

    @property
    def permuted(self) -> np.ndarray:
        """(parcels, permutations)."""
        return self.accuracies[:, 1:]

    @property
    def maxima(self) -> np.ndarray:
        """The best parcel's accuracy in each permutation: the null of the family-wise test."""
        return self.permuted.max(0, initial=0)

    @property
    def p_fwe(self) -> np.ndarray:
        """Each parcel's p, corrected for the number of parcels; NaN without permutations."""
        if not self.permuted.size:
            return np.full(len(self.observed), np.nan)
        return p_values(self.observed, self.maxima)

    @property
    def p_uncorrected(self) -> np.ndarray:
        """Each parcel's p against its own permutations; NaN without any."""
        if not self.permuted.size:
            return np.full(len(self.observed), np.nan)
        return np.array(list(map(p_values, self.observed, self.permuted)))

    def table(self, target: Target) -> pd.DataFrame:
        """Return the columns of `parcels.tsv`, indexed by the parcels' labels."""
        truth = self.held_out.people.truth
        estimates = [
            target.estimate(self.held_out.of_runs([run])) for run in range(len(self.observed))
        ]
        low, high = np.transpose([estimate.interval() for estimate in estimates])
        columns = {
            "accuracy": target.correctness(self.held_out).mean(1),
            target.measure: self.observed,
            "p_uncorrected": self.p_uncorrected,
            "p_fwe": self.p_fwe,
            "overlap": [target.overlap(truth, scores) for scores in self.scores.values],
            "ci_low": low,
            "ci_high": high,
        }
        return pd.DataFrame(columns, self.scores.runs["parcel"])

    def summary(self) -> MapSummary:
        """Sum the parcels up."""
        observed = self.observed
        limit = threshold(self.maxima, ALPHA)
        return MapSummary(
            balanced_accuracy=observed.mean(),
            sd=observed.std(ddof=1) if len(observed) > 1 else None,
            lowest_balanced_accuracy=observed.min(),
            best_balanced_accuracy=observed.max(),
            best_parcel=int(self.scores.runs["parcel"][observed.argmax()]),
            n_parcels=len(observed),
            permuted_mean=self.permuted.mean() if self.permuted.size else None,
            threshold=limit,
            n_significant=None if limit is None else int((observed > limit).sum()),
        )


def map_in_training(job: FmriJob, held_out: HeldOut) -> ParcelMap:
    """Return the training cohort's map, for which every permutation was refitted."""
    return ParcelMap(PARCELS.held_out_scores(job), held_out, PARCELS.accuracies(job))


def map_in_test_cohort(
    target: Target, scores: Scores, held_out: HeldOut, labellings: np.ndarray
) -> ParcelMap:
    """Return a test cohort's map, whose predictions stay as they are in every permutation."""
    return ParcelMap(scores, held_out, target.evaluate(labellings, target.predict(scores.values)))


def write_parcel_results(
    draft: Draft,
    job: FmriJob,
    main: ModelResult,
    cohort_parcels: pd.DataFrame,
    arms: Arms,
    test_labellings: Mapping[str, np.ndarray],
) -> Findings:
    """Test the parcels in every arm, and write their tables and maps."""
    target = job.design.target
    training_map = map_in_training(job, main.training)
    maps_by_arm = {arms.training: training_map}
    for arm in arms.tests:
        scores, held_out = PARCELS.test_scores(job, arm.name), main.tests[arm.name]
        maps_by_arm[arm] = map_in_test_cohort(target, scores, held_out, test_labellings[arm.name])

    details = cohort_parcels.set_index("parcel")
    parcels = details.loc[details["chosen"], ["name"]]
    nulls = {}
    for arm, parcel_map in maps_by_arm.items():
        parcels = parcels.join(parcel_map.table(target).add_suffix(arm.suffix))
        nulls[f"max_{target.measure}{arm.suffix}"] = parcel_map.maxima
    parcels = parcels.join(PARCELS.tuned_values(job))
    parcels = parcels.join(details[["n_dead", "network"]].dropna(axis=1, how="all")).reset_index()
    draft.table("parcels", parcels)
    draft.table("null", pd.DataFrame(nulls))

    networks = details["network"][training_map.scores.runs["parcel"]]
    if networks.notna().any():
        accuracies, p_fwe = training_map.accuracies, training_map.p_fwe
        table = network_table(networks.to_numpy(), target, main.training, accuracies, p_fwe)
        draft.table("networks", table)
    if arms.tests:
        rows = [_stability(job, arm.name, training_map, maps_by_arm[arm]) for arm in arms.tests]
        draft.table("stability", pd.DataFrame(rows))
    atlas = maps.read_atlas(draft.staging)
    top, top_in_all = maps.top_parcels(parcels, target.measure, TOP_PERCENT, atlas)
    draft.table("top_parcels", top)
    maps.write_maps(draft, parcels, target.measure, atlas)

    return Findings(
        study=FmriFacts(
            n_features=len(job.training.data.places) - 1,
            n_permutations=len(job.design.labellings) - 1,
            alpha=ALPHA,
            top_percent=TOP_PERCENT,
            top_in_all=top_in_all,
        ),
        training=training_map.summary(),
        tests={arm.name: maps_by_arm[arm].summary() for arm in arms.tests},
        also_checked=_significant_parcels(training_map),
    )


def _significant_parcels(parcel_map: ParcelMap) -> list[ModelResult]:
    """Have them checked by themselves: among hundreds of others, a confound would not show."""
    is_significant = parcel_map.p_fwe <= ALPHA
    if not is_significant.any():
        return []
    held_out = parcel_map.held_out.of_runs(is_significant)
    return [ModelResult(SIGNIFICANT, "Significant parcels", held_out, chosen_with_labels=True)]


def _stability(
    job: FmriJob, cohort: str, training_map: ParcelMap, test_map: ParcelMap
) -> dict[str, str | float]:
    """Return how well a test cohort's map, and its class differences, agree with training's."""
    rows = PARCELS.rows_in(job, cohort)
    trained = training_map.observed[np.isin(list(job.settings.parcels), rows)]
    connectivity = job.training.data.mean_correlations(np.array(rows))
    accuracy = stability.compare_accuracy_maps(trained, test_map.accuracies, connectivity)
    difference = stability.stored_difference(job, cohort)
    return {
        "cohort": cohort,
        "accuracy_r": accuracy.r,
        "accuracy_p": accuracy.p,
        "difference_r": difference.r,
        "difference_p": difference.p,
    }
