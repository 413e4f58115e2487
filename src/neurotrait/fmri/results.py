"""The tables and maps of an fMRI study's parcels."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from neurotrait.fmri.interpreting import maps, stability
from neurotrait.fmri.interpreting.networks import network_table
from neurotrait.fmri.models.fitting import FmriJob
from neurotrait.fmri.models.parcels import PARCELS
from neurotrait.fmri.summary import FmriFacts, MapSummary, TransferredMap
from neurotrait.stats.permutations import ALPHA, p_values, threshold
from neurotrait.storage.draft import Draft
from neurotrait.study.analysis import Findings, Judge
from neurotrait.study.checks.comparison import (
    Claim,
    ModelResult,
    gives_one_class,
    has_too_few_people,
)
from neurotrait.study.checks.suite import Assessment
from neurotrait.study.models import Scores
from neurotrait.study.people.arms import Arms
from neurotrait.study.summary import Obstacle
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

    @property
    def significant(self) -> pd.Series:
        """A mask of the significant parcels, indexed by their labels."""
        return pd.Series(self.p_fwe <= ALPHA, self.scores.runs["parcel"])

    def claim(self, target: Target) -> Claim:
        """Say whether any parcel beats the null, and whether the map can tell at all."""
        significant, people = self.significant.to_numpy(), self.held_out.people
        limit = threshold(self.maxima, ALPHA)
        if significant.any():
            is_degenerate = bool(target.is_degenerate(self.held_out.of_runs(significant)).all())
        else:
            is_degenerate = gives_one_class(target, self.held_out)
        obstacle = None
        if limit is None:
            obstacle = Obstacle.TOO_FEW_PERMUTATIONS
        elif limit >= 1 or (not significant.any() and has_too_few_people(target, people)):
            obstacle = Obstacle.TOO_FEW_PEOPLE
        elif is_degenerate:
            obstacle = Obstacle.ONE_CLASS
        return Claim(bool(significant.any()), obstacle, significant)

    def summary(self, target: Target, confounded_by: pd.Series) -> MapSummary:
        """Sum the parcels up."""
        observed = self.observed
        low, high = target.estimate(self.held_out).interval()
        limit = threshold(self.maxima, ALPHA)
        return MapSummary(
            balanced_accuracy=observed.mean(),
            ci_low=low,
            ci_high=high,
            sd=observed.std(ddof=1) if len(observed) > 1 else None,
            lowest_balanced_accuracy=observed.min(),
            best_balanced_accuracy=observed.max(),
            best_parcel=int(self.scores.runs["parcel"][observed.argmax()]),
            n_parcels=len(observed),
            permuted_mean=self.permuted.mean() if self.permuted.size else None,
            threshold=limit,
            n_significant=None if limit is None else int((observed > limit).sum()),
            n_confounded=int(confounded_by.count()),
        )


def map_in_training(job: FmriJob, held_out: HeldOut) -> ParcelMap:
    """Return the training cohort's map, for which every permutation was refitted."""
    return ParcelMap(PARCELS.held_out_scores(job), held_out, PARCELS.accuracies(job))


def map_in_test_cohort(
    target: Target, scores: Scores, held_out: HeldOut, labellings: np.ndarray
) -> ParcelMap:
    """Return a test cohort's map, whose predictions stay as they are in every permutation."""
    accuracies = target.evaluate(labellings, target.predict(scores.values), held_out.people.blocks)
    return ParcelMap(scores, held_out, accuracies)


def write_parcel_results(
    draft: Draft,
    job: FmriJob,
    main: ModelResult,
    cohort_parcels: pd.DataFrame,
    arms: Arms,
    test_labellings: Mapping[str, np.ndarray],
    judge: Judge,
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
    nulls, assessments, summaries = {}, {}, {}
    for arm, parcel_map in maps_by_arm.items():
        assessments[arm] = judge(arm, parcel_map.claim(target))
        confounded_by = _confounded_by(parcel_map, assessments[arm])
        summaries[arm] = parcel_map.summary(target, confounded_by)
        columns = parcel_map.table(target).assign(confounded_by=confounded_by)
        parcels = parcels.join(columns.add_suffix(arm.suffix))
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
        training=summaries[arms.training],
        tests={
            arm.name: _transferred(summaries[arm], training_map, maps_by_arm[arm])
            for arm in arms.tests
        },
        assessments=assessments,
    )


def _confounded_by(parcel_map: ParcelMap, assessment: Assessment) -> pd.Series:
    """Name, for each significant parcel, the nuisance variables that could account for it."""
    of_all = assessment.conclusion.confounded_by
    names = [", ".join(of_all or of_parcel) for of_parcel in assessment.confounds_of_runs]
    significant = parcel_map.significant
    by_parcel = pd.Series(names, significant.index, dtype="str")
    return by_parcel.where(significant & (by_parcel != ""))


def _transferred(summary: MapSummary, training: ParcelMap, test: ParcelMap) -> TransferredMap:
    """Count the training cohort's significant parcels that a test cohort bears out."""
    if summary.n_significant is None:
        return TransferredMap(**asdict(summary), n_held=None, n_to_hold=None)
    in_test = test.significant[training.significant[test.significant.index]]
    return TransferredMap(**asdict(summary), n_held=int(in_test.sum()), n_to_hold=len(in_test))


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
