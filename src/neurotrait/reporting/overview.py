"""The overview of a plan: every study in one table and one figure, then each folder's answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from neurotrait.errors import shorten
from neurotrait.reporting.drawing import (
    BLUE,
    ORANGE,
    legend_above,
    percent_axis,
    picture,
    vertical_line,
)
from neurotrait.reporting.kinds import page_kind
from neurotrait.reporting.words import CHANCE, Answer
from neurotrait.storage.folders import Cohort, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Score(NamedTuple):
    """A study's score in one cohort."""

    study: str
    trained_on: str
    tested_on: str
    is_test_cohort: bool
    n: int
    balanced_accuracy: float | None
    standard_error: float | None
    ci_low: float | None
    ci_high: float | None


def content(plan: str, folders: Mapping[str, Cohort | Study]) -> dict[str, Any]:
    """Return the variables of plan.html, for folders by the names of their steps."""
    answers: dict[str, Answer] = {}
    scores: list[_Score] = []
    searches: dict[str, dict[str, Any]] = {}
    n_studies = 0
    for name, opened in folders.items():
        folder = Study(opened.path, opened.manifest)  # a cohort's page, too, reads it as a Study
        kind = page_kind(folder)
        answers[name] = kind.answer(folder)
        if not kind.is_study:
            continue
        n_studies += 1
        if kind.is_search:
            searches[name] = folder.table("models").set_index("model").to_dict("index")
        else:
            scores += _scores_by_cohort(name, folder)

    noun = "study" if n_studies == 1 else "studies"
    return {
        "answer": Answer(f"{plan}: {n_studies} {noun}", "Each heading leads to its full report."),
        "names_people": False,
        "summary": {"plan": plan, "notes": []},
        "manifest": {"kind": "plan", "versions": {}},
        "answers": answers,
        "searches": searches,
        "searched_models": _searched_models(searches),
        **_scores_section(scores),
    }


def _scores_by_cohort(name: str, study: Study) -> list[_Score]:
    """List a study's score in the cohort that it trained on, then in each test cohort."""
    trained_on = study.summary["cohort"]

    def score(result: dict[str, Any], tested_on: str, is_test_cohort: bool) -> _Score:
        return _Score(
            study=name,
            trained_on=trained_on,
            tested_on=tested_on,
            is_test_cohort=is_test_cohort,
            n=result.get("n_tested", result["n_participants"]),
            balanced_accuracy=result.get("balanced_accuracy"),
            standard_error=result.get("standard_error"),
            ci_low=result.get("ci_low"),
            ci_high=result.get("ci_high"),
        )

    scores = [score(study.summary, trained_on, is_test_cohort=False)]
    for test in study.summary["tests"]:
        scores.append(score(test, test["name"], is_test_cohort=True))
    return scores


def _searched_models(searches: dict[str, dict[str, Any]]) -> list[str]:
    """List the models that any search tried, each once, in the order of their first mention."""
    names: list[str] = []
    for models in searches.values():
        names += [name for name in models if name not in names]
    return names


def _scores_section(scores: list[_Score]) -> dict[str, Any]:
    if not scores:
        return {}
    table = pd.DataFrame(scores)
    height = 1.1 + 0.27 * len(table)
    return {"scores": table, "scores_figure": picture(_draw_scores, table, size=(9, height))}


def _draw_scores(figure: Figure, scores: pd.DataFrame) -> None:
    """Draw a bar, with its standard error, for each study and cohort."""
    axes = figure.subplots()

    def draw_bars(rows: pd.DataFrame, colour: str, hatch: str, label: str) -> None:
        if rows.empty:
            return
        axes.barh(
            rows.index,
            rows["balanced_accuracy"],
            xerr=rows["standard_error"].astype(float).fillna(0),
            color=colour,
            hatch=hatch,
            edgecolor="white",
            label=label,
        )

    is_test_cohort = scores["is_test_cohort"]
    draw_bars(scores[~is_test_cohort], BLUE, "", "held-out people of the same cohort")
    draw_bars(scores[is_test_cohort], ORANGE, "//", "test cohort")
    vertical_line(axes, CHANCE)
    labels = scores["study"] + " → " + scores["tested_on"]
    axes.set_yticks(scores.index, [shorten(label, 50) for label in labels])
    axes.set(xlim=(0, 1.02), ylim=(len(scores) - 0.4, -0.6))
    percent_axis(axes.xaxis, "Balanced accuracy")
    legend_above(figure, columns=2)
