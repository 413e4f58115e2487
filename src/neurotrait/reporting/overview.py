"""The overview of a plan: every study in one table and one figure, then each folder's answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from neurotrait.auditing.summary import AuditSummary
from neurotrait.eeg.summary import EegSummary, EegTestSummary
from neurotrait.fmri.summary import FmriSummary, FmriTestSummary
from neurotrait.reporting.drawing import (
    BLUE,
    ORANGE,
    legend_above,
    percent_axis,
    picture,
    vertical_line,
)
from neurotrait.reporting.fmri.study import count_scored
from neurotrait.reporting.kinds import STUDY_PAGES, VerdictPage, cohort_page
from neurotrait.reporting.labels import short_labels
from neurotrait.reporting.verdict.records import VERDICT_NAMES
from neurotrait.reporting.verdict.screen import first_screen
from neurotrait.reporting.words import Answer, measure_name, measure_title
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.kinds import Kind
from neurotrait.study.summary import SampleSummary, Verdict, read_summary
from neurotrait.study.targets import Target, stored_target

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Score(NamedTuple):
    """A study's score in one cohort."""

    study: str
    trained_on: str
    tested_on: str
    is_test_cohort: bool
    verdict: Verdict
    n: int
    score: float
    standard_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def content(plan: str, folders: Mapping[str, Cohort | Study]) -> dict[str, Any]:
    """Return the variables of plan.html, for folders by the names of their steps."""
    studies = {name: folder for name, folder in folders.items() if isinstance(folder, Study)}
    noun = "study" if len(studies) == 1 else "studies"
    heading = f"{plan}: {len(studies)} {noun}"
    return {
        "answer": Answer(heading, "Each heading leads to its full report."),
        "names_people": False,
        "plan": plan,
        "verdict_names": VERDICT_NAMES,
        "notes": [],
        "manifest": {"kind": "plan", "versions": {}},
        "answers": {name: _answer(folder) for name, folder in folders.items()},
        **_comparison(studies),
    }


def _answer(folder: Cohort | Study) -> Answer:
    if isinstance(folder, Cohort):
        return cohort_page(folder).answer(folder)
    kind = STUDY_PAGES[folder.kind]
    if not isinstance(kind, VerdictPage):
        return kind.answer(folder)
    screen = first_screen(kind.cohorts(folder))
    return Answer(screen.lines()[0], screen.items[0].text)


def _comparison(studies: Mapping[str, Study]) -> dict[str, Any]:
    """Set the studies' scores side by side. A search's are not held out, so they stand apart."""
    if not studies:
        return {}
    scores: list[_Score] = []
    searches = {}
    for name, study in studies.items():
        if study.kind == Kind.EEG_SEARCH:
            searches[name] = study.table("models").set_index("model").to_dict("index")
        else:
            scores += _SCORES_BY_COHORT[study.kind](name, study)

    # All studies share one column and one axis, which the first study's measure names.
    first_study = next(iter(studies.values()))
    target = stored_target(read_summary(first_study, SampleSummary))
    variables: dict[str, Any] = {
        "target": target,
        "measure": measure_name(target),
        "measure_title": measure_title(target),
    }
    if searches:
        variables["searches"] = searches
        variables["searched_models"] = _searched_models(searches)
    if scores:
        table = pd.DataFrame(scores)
        height = 1.1 + 0.27 * len(table)
        variables["scores"] = table
        variables["scores_figure"] = picture(_draw_scores, table, target, size=(9, height))
    return variables


def _fmri_scores(name: str, study: Study) -> list[_Score]:
    """List the parcels' mean score in the training cohort, then in each test cohort."""
    summary = read_summary(study, FmriSummary)

    def score(
        result: FmriSummary | FmriTestSummary, tested_on: str, n_people: int, is_test_cohort: bool
    ) -> _Score:
        return _Score(
            study=name,
            trained_on=summary.cohort,
            tested_on=tested_on,
            is_test_cohort=is_test_cohort,
            verdict=result.verdict,
            n=n_people,
            score=result.balanced_accuracy,
            ci_low=result.ci_low,
            ci_high=result.ci_high,
        )

    scores = [score(summary, summary.cohort, count_scored(study, summary), is_test_cohort=False)]
    for test in summary.tests:
        scores.append(score(test, test.name, test.n_participants, is_test_cohort=True))
    return scores


def _eeg_scores(name: str, study: Study) -> list[_Score]:
    """List the seeds' mean score in the training cohort, then in each test cohort."""
    summary = read_summary(study, EegSummary)

    def score(result: EegSummary | EegTestSummary, tested_on: str, is_test_cohort: bool) -> _Score:
        return _Score(
            study=name,
            trained_on=summary.cohort,
            tested_on=tested_on,
            is_test_cohort=is_test_cohort,
            verdict=result.verdict,
            n=result.n_tested,
            score=result.balanced_accuracy,
            standard_error=result.standard_error,
            ci_low=result.ci_low,
            ci_high=result.ci_high,
        )

    scores = [score(summary, summary.cohort, is_test_cohort=False)]
    for test in summary.tests:
        scores.append(score(test, test.name, is_test_cohort=True))
    return scores


def _audit_scores(name: str, study: Study) -> list[_Score]:
    summary = read_summary(study, AuditSummary)
    score = _Score(
        study=name,
        trained_on=summary.cohort,
        tested_on=summary.cohort,
        is_test_cohort=False,
        verdict=summary.verdict,
        n=summary.n_tested,
        score=summary.balanced_accuracy,
        ci_low=summary.ci_low,
        ci_high=summary.ci_high,
    )
    return [score]


_SCORES_BY_COHORT = {
    Kind.FMRI_STUDY: _fmri_scores,
    Kind.EEG_STUDY: _eeg_scores,
    Kind.AUDIT: _audit_scores,
}


def _searched_models(searches: dict[str, dict[str, Any]]) -> list[str]:
    """List the models that any search tried, each once, in the order of their first mention."""
    names: list[str] = []
    for models in searches.values():
        names += [name for name in models if name not in names]
    return names


def _draw_scores(figure: Figure, scores: pd.DataFrame, target: Target) -> None:
    """Draw a bar, with its standard error, for each study and cohort."""
    axes = figure.subplots()

    def draw_bars(rows: pd.DataFrame, colour: str, hatch: str, label: str) -> None:
        if rows.empty:
            return
        axes.barh(
            rows.index,
            rows["score"],
            xerr=rows["standard_error"].astype(float).fillna(0),
            color=colour,
            hatch=hatch,
            edgecolor="white",
            label=label,
        )

    is_test_cohort = scores["is_test_cohort"]
    draw_bars(scores[~is_test_cohort], BLUE, "", "held-out people of the same cohort")
    draw_bars(scores[is_test_cohort], ORANGE, "//", "test cohort")
    vertical_line(axes, target.chance)
    labels = scores["study"] + " → " + scores["tested_on"]
    axes.set_yticks(scores.index, short_labels(labels, 50))
    axes.set(xlim=(0, 1.02), ylim=(len(scores) - 0.4, -0.6))
    percent_axis(axes.xaxis, measure_title(target))
    legend_above(figure, columns=2)
