"""An fMRI study's result in each cohort, in words."""

import pandas as pd

from neurotrait.errors import counted
from neurotrait.fmri.summary import FmriSummary, FmriTestSummary
from neurotrait.reporting.fmri.study import count_scored
from neurotrait.reporting.verdict.records import Effect, Judged
from neurotrait.reporting.verdict.variables import columns_in
from neurotrait.reporting.words import (
    chance_phrase,
    interval,
    joined,
    measure_within,
    scored_people,
)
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
    n_people = test.n_participants if test else count_scored(study, summary)
    sentences = []
    if test and test.n_to_hold:
        sentences.append(_held(test.n_held or 0, test.n_to_hold))
    people = scored_people(n_people, cross_validated=summary.cross_validated and not test)
    sentences.append(f"In {people}, {_best(result, parcels)}.")
    if result.n_parcels > 1 and not test:
        sentences.append(
            f"The mean of all {result.n_parcels:,} parcels is {result.balanced_accuracy:.1%}"
            f"{interval(result.ci_low, result.ci_high)}."
        )
    if result.threshold is not None and result.threshold < 1:
        sentences.append(_significance(result))
    if result.verdict == Verdict.DETECTED and result.n_confounded:
        listed = ", ".join(parcels["confounded_by"].dropna().unique())
        confounds = joined(columns_in(listed, ", ", result.nuisance), "or")
        sentences.append(
            f"Of the significant ones, {result.n_confounded:,} could be due to {confounds}."
        )
    if result.verdict == Verdict.NOT_DETECTED and parcels["high"].count():
        sentences.append(f"A true score of up to {parcels['high'].max():.1%} is still possible.")
    is_partial = bool(study.manifest["options"]["parcels"])
    if is_partial and not test:
        n_in_cohort = summary.cohort_summary["n_parcels"]
        sentences.append(f"The option --parcels chose these from the cohort's {n_in_cohort:,}.")
    return Effect(_where(result, is_partial=is_partial), sentences, n_people)


def _held(n_held: int, n_to_hold: int) -> str:
    if n_to_hold == 1:
        verb = "is" if n_held else "is not"
        return f"The training cohort's one significant parcel {verb} significant here."
    return (
        f"Of the {n_to_hold:,} parcels that were significant in training, {n_held or 'none'} "
        f"{'are' if n_held > 1 else 'is'} significant here."
    )


def _best(result: FmriSummary | FmriTestSummary, parcels: pd.DataFrame) -> str:
    """State the best parcel's score. A detected trait is never illustrated by an artefact."""
    which = "the best parcel" if result.n_parcels > 1 else "the one parcel"
    best = parcels.loc[parcels["score"].idxmax()]
    if result.verdict == Verdict.DETECTED and _n_sound(result) and pd.notna(best["confounded_by"]):
        which = "the best parcel that is not confounded"
        best = parcels.loc[parcels["score"][parcels["confounded_by"].isna()].idxmax()]
    name = f"parcel {best['parcel']}"
    if best["name"] != str(best["parcel"]):
        name = f"{best['name']}, {name}"
    return (
        f"{which} ({name}) has a {measure_within(result)} of {best['score']:.1%}"
        f"{interval(best['low'], best['high'])}, {chance_phrase(result, result.permuted_mean)}"
    )


def _n_sound(result: FmriSummary | FmriTestSummary) -> int:
    """Count the significant parcels that no nuisance variable could account for."""
    return (result.n_significant or 0) - result.n_confounded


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
    allows = ", which allows for the number of parcels" if result.n_parcels > 1 else ""
    return f"{subject} the significance threshold of {result.threshold:.1%}{allows}."


def _where(result: FmriSummary | FmriTestSummary, *, is_partial: bool) -> str:
    parcels = counted(result.n_parcels, "tested parcel" if is_partial else "parcel")
    if result.n_parcels == 1:
        return "in the one parcel tested"
    if not result.n_significant:
        return f"in any of {parcels}"
    if not _n_sound(result):
        return f"in the mean of {parcels}, though each significant parcel could be confounded"
    return f"in {_n_sound(result):,} of {parcels}"
