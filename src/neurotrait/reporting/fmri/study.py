"""The page of an fMRI study."""

from typing import Any, NamedTuple

import pandas as pd

from neurotrait.fmri.summary import FmriSummary, FmriTestSummary
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.fmri import interpretation
from neurotrait.reporting.fmri import study_figures as figures
from neurotrait.storage.folders import Study
from neurotrait.study.summary import read_summary
from neurotrait.study.targets import Target, stored_target
from neurotrait.tables.ids import ID

_FEWEST_PARCELS_LISTED = 10
_MOST_PARCELS_LISTED = 30


class Arm(NamedTuple):
    """One analysis of a study: in its own cohort, or in a test cohort."""

    title: str
    suffix: str
    """What the names of its columns end with, as in `balanced_accuracy_<test cohort>`."""
    n_people: int
    """How many people were scored."""
    result: FmriSummary | FmriTestSummary
    """Its part of the study's summary."""


def content(study: Study) -> dict[str, Any]:
    """Return the variables of fmri/study.html."""
    summary = read_summary(study, FmriSummary)
    target = stored_target(summary)
    threshold = summary.threshold
    parcels = _ranked_parcels(study, target)
    arms = _arms(study, summary)
    for arm in arms:
        is_significant = parcels[f"p_fwe{arm.suffix}"] <= summary.alpha
        is_confounded = parcels[f"confounded_by{arm.suffix}"].notna()
        parcels[f"significant{arm.suffix}"] = is_significant
        parcels[f"confounded{arm.suffix}"] = is_confounded
        parcels[f"found{arm.suffix}"] = is_significant & ~is_confounded

    variables = {
        "summary": summary,
        "tests": summary.tests,
        "arms": arms,
        "parcels": parcels,
        "listed_parcels": _parcels_to_list(parcels, arms),
        "by_parcel_figure": picture(
            figures.draw_parcels, parcels, threshold, target, size=(9, 3.8)
        ),
    }
    null = study.table("null")[f"max_{target.measure}"]
    if len(null):
        variables["against_null_figure"] = picture(
            figures.draw_against_null, parcels[target.measure], null, threshold, target, size=(9, 3)
        )
    if study.has("reliability.tsv"):
        variables["reliability"] = study.table("reliability")
    variables |= _networks(study, parcels, target)
    variables |= _brain_maps(study, summary, parcels, arms)
    variables |= interpretation.content(study, summary, parcels)
    return variables


def count_scored(study: Study, summary: FmriSummary) -> int:
    """Count the training cohort's people who were scored: everyone, or its predefined test set."""
    if summary.cross_validated:
        return summary.n_participants
    return study.predictions.dropna(subset="fold")[ID].nunique()


def _ranked_parcels(study: Study, target: Target) -> pd.DataFrame:
    """Return the parcels that were scored, the best first."""
    parcels = study.parcels.dropna(subset=target.measure)
    return parcels.sort_values(target.measure, ascending=False, kind="stable")


def _parcels_to_list(parcels: pd.DataFrame, arms: list[Arm]) -> pd.DataFrame:
    """Return the first few of the ranked parcels, and some more that are significant in an arm."""
    is_listed = parcels[[f"significant{arm.suffix}" for arm in arms]].any(axis=1)
    is_listed.iloc[:_FEWEST_PARCELS_LISTED] = True
    return parcels[is_listed].head(_MOST_PARCELS_LISTED)


def _arms(study: Study, summary: FmriSummary) -> list[Arm]:
    title = "Cross-validation" if summary.cross_validated else "Predefined test set"
    arms = [Arm(title, "", count_scored(study, summary), summary)]
    for test in summary.tests:
        arms.append(Arm(f"Test: {test.name}", f"_{test.name}", test.n_participants, test))
    return arms


def _networks(study: Study, parcels: pd.DataFrame, target: Target) -> dict[str, Any]:
    if not study.has("networks.tsv"):
        return {}
    networks = study.table("networks").sort_values(target.measure, ascending=False)
    n_confounded = parcels.groupby("network")["confounded"].sum()
    networks["n_confounded"] = networks["network"].map(n_confounded)
    height = 0.9 + 0.32 * len(networks)
    return {
        "networks": networks,
        "networks_figure": picture(
            figures.draw_networks, networks, parcels, target, size=(9, height)
        ),
    }


def _brain_maps(
    study: Study, summary: FmriSummary, parcels: pd.DataFrame, arms: list[Arm]
) -> dict[str, Any]:
    """Draw each arm's scores on the brain, if the study has an atlas that fits it."""
    atlas = study.file("atlas.nii.gz")
    # The pictures show an adult brain, on which another template's parcels would be misplaced.
    is_adult = summary.cohort_summary.get("adult_template", True)
    if not (is_adult and atlas.exists()):
        return {}
    # These import nilearn, which is slow to load, so a page without a brain never reaches them.
    from neurotrait.reporting.fmri import brain, brain_figure, brain_viewer

    placed = brain.place_parcels(atlas, parcels["parcel"])
    if placed is None:
        return {}
    target = stored_target(summary)
    maps = [
        brain_figure.ScoreMap(
            title=arm.title,
            scores=parcels[f"{target.measure}{arm.suffix}"],
            significant=parcels[f"found{arm.suffix}"],
            confounded=parcels[f"confounded{arm.suffix}"],
        )
        for arm in arms
    ]
    limits = brain_figure.shared_limits(maps, target.chance)
    variables: dict[str, Any] = {
        "viewer": brain_viewer.viewer_data(placed, parcels, maps, limits),
        "brain_maps": [],
    }
    for arm, score_map in zip(arms, maps, strict=True):
        drawn = picture(brain_figure.draw_map, placed, score_map, limits, target, size=(9, 4.7))
        variables["brain_maps"].append(drawn)
        # Only a picture with a variable to itself is saved in the folder `figures`.
        variables[f"brain_maps{arm.suffix}_figure"] = drawn
    return variables
