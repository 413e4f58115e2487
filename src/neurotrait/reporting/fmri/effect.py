"""An fMRI study's result in each cohort, in words."""

import pandas as pd

from neurotrait.errors import counted
from neurotrait.fmri.summary import FmriSummary, FmriTestSummary
from neurotrait.reporting.fmri.study import count_scored
from neurotrait.reporting.verdict.records import Effect, Judged
from neurotrait.reporting.words import chance_phrase, interval, joined, measure_within
from neurotrait.storage.folders import Study
from neurotrait.study.summary import Verdict, read_summary
from neurotrait.study.targets import stored_target


def judged_cohorts(study: Study) -> list[Judged]:
    """Return the training cohort, and then each test cohort."""
    summary = read_summary(study, FmriSummary)
    cohorts = [Judged(study, summary, None, _effect(study, summary, None))]
    for test in summary.tests:
        cohorts.append(Judged(study, summary, test, _effect(study, summary, test)))
    return cohorts


def _effect(study: Study, summary: FmriSummary, test: FmriTestSummary | None) -> Effect:
    result = test or summary
    parcels = _parcels(study, summary, f"_{test.name}" if test else "")
    best = parcels.loc[parcels["score"].idxmax()]
    n_people = test.n_participants if test else count_scored(study, summary)
    name = f"parcel {best['parcel']}"
    if best["name"] != str(best["parcel"]):
        name = f"{best['name']}, {name}"
    sentences = [
        f"In {counted(n_people, 'held-out person')}, the best parcel ({name}) has a "
        f"{measure_within(result)} of {best['score']:.1%}{interval(best['low'], best['high'])}, "
        f"{chance_phrase(result, result.permuted_mean)}."
    ]
    if result.n_parcels > 1 and not test:
        sentences.append(
            f"The mean of all {result.n_parcels:,} parcels is {result.balanced_accuracy:.1%}"
            f"{interval(result.ci_low, result.ci_high)}."
        )
    if result.threshold is not None and result.threshold < 1:
        sentences.append(_significance(result))
    if test and test.n_to_hold:
        parcels_in_training = counted(test.n_to_hold, "significant parcel")
        sentences.insert(
            0, f"Of the training cohort's {parcels_in_training}, {test.n_held or 'none'} held here."
        )
    if result.verdict == Verdict.DETECTED and result.n_confounded:
        confounds = joined(
            parcels["confounded_by"].dropna().str.split(", ").explode().unique(), "or"
        )
        sentences.append(
            f"Of the significant ones, {result.n_confounded:,} could be due to {confounds}."
        )
    if result.verdict == Verdict.NOT_DETECTED and parcels["high"].count():
        sentences.append(f"A true score of up to {parcels['high'].max():.1%} is still possible.")
    return Effect(_where(result), sentences)


def _parcels(study: Study, summary: FmriSummary, suffix: str) -> pd.DataFrame:
    """Return one cohort's columns of `parcels.tsv`, for the parcels that it scored."""
    names = {
        f"{stored_target(summary).measure}{suffix}": "score",
        f"ci_low{suffix}": "low",
        f"ci_high{suffix}": "high",
        f"confounded_by{suffix}": "confounded_by",
    }
    parcels = study.parcels[["parcel", "name", *names]].rename(columns=names)
    return parcels.astype({"confounded_by": "str"}).dropna(subset="score")


def _significance(result: FmriSummary | FmriTestSummary) -> str:
    assert result.n_significant is not None
    subject = f"{result.n_significant:,} parcels pass"
    if result.n_significant < 2:
        subject = "One parcel passes" if result.n_significant else "No parcel passes"
    return f"{subject} the significance threshold of {result.threshold:.1%}."


def _where(result: FmriSummary | FmriTestSummary) -> str:
    parcels = counted(result.n_parcels, "parcel")
    if not result.n_significant:
        return f"in any of {parcels}" if result.n_parcels > 1 else "in the one parcel tested"
    n_sound = result.n_significant - result.n_confounded
    if not n_sound:
        return f"over {parcels} together, though in no single one beyond confounds"
    return f"in {n_sound:,} of {parcels}"
