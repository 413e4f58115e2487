"""Writing the page of a folder, and the overview of a plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neurotrait.cohorts.disclosure import count_excluded, notes_to_show
from neurotrait.reporting import overview
from neurotrait.reporting.checks import sections
from neurotrait.reporting.checks.verdicts import check_verdicts
from neurotrait.reporting.drawing import Picture
from neurotrait.reporting.kinds import page_kind
from neurotrait.reporting.rendering import render
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import atomic
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.manifest import inside
from neurotrait.tables.ids import file_stem


def answer(study: Study) -> tuple[str, ...]:
    """Return the verdict in plain words, its evidence, then the verdicts of the checks."""
    kind = page_kind(study)
    sentences: list[str] = list(kind.answer(study))
    if kind.has_checks:
        sentences += check_verdicts(study)
    return tuple(sentences)


def add_report(draft: Draft) -> None:
    """Write the report of a folder that is about to be published."""
    beside = draft.adds_to
    write_report(Study(draft.staging, draft.manifest, beside.path if beside else None))


def write_report(folder: Study) -> Path:
    """Write report.html, and each of its figures as figures/<name>.svg. Return the page's path."""
    kind = page_kind(folder)
    content = {
        "answer": kind.answer(folder),
        "names_people": not kind.is_study,
        "summary": folder.summary,
        "manifest": folder.manifest,
        "options": folder.manifest["options"],
        "check_verdicts": [],
    }
    content |= kind.content(folder)
    if kind.has_checks:
        content |= sections.content(folder)
        content["check_verdicts"] = check_verdicts(folder)
    if kind.is_study:
        content |= _people_without_names(folder)
    else:
        content["excluded"] = folder.excluded
    _save_figures(folder.path, content)
    render(kind.template, folder.report, content)
    return folder.report


def write_overview(path: Path, plan: str, folders: Mapping[str, Cohort | Study]) -> None:
    """Write one page over the cohorts and studies of a plan, which lie beside it."""
    render("plan.html", path, overview.content(plan, folders))


def _people_without_names(study: Study) -> dict[str, Any]:
    """Describe a study's sample, its losses and its notes in a way that identifies nobody."""
    summary = study.summary
    return {
        "samples": study.table("samples"),
        "excluded": count_excluded(study),
        "summary": summary | {"notes": notes_to_show(summary["notes"])},
        "cohort_notes": notes_to_show(summary.get("cohort_summary", {}).get("notes", [])),
        "interpretation_notes": notes_to_show(summary.get("interpretation", {}).get("notes", [])),
    }


def _save_figures(folder: Path, content: dict[str, Any]) -> None:
    """Save each picture among a template's variables in the folder `figures`."""
    for name, value in content.items():
        if not isinstance(value, Picture):
            continue
        # A figure may be named after a test cohort, which the folder's author chose.
        stem = file_stem(name.removesuffix("_figure"))
        path = inside(folder, f"figures/{stem}.svg")
        path.parent.mkdir(exist_ok=True)
        with atomic(path) as draft:
            draft.write_bytes(value)
