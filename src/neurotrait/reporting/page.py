"""Writing the page of a folder, and the overview of a plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neurotrait.cohorts.disclosure import count_excluded, notes_to_show
from neurotrait.reporting import overview
from neurotrait.reporting.checks import sections
from neurotrait.reporting.checks.confounds import tests_by_cohort
from neurotrait.reporting.drawing import Picture
from neurotrait.reporting.kinds import STUDY_PAGES, VerdictPage, cohort_page
from neurotrait.reporting.rendering import render
from neurotrait.reporting.verdict.records import VERDICT_NAMES
from neurotrait.reporting.verdict.screen import first_screen
from neurotrait.reporting.words import measure_name, measure_title
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import atomic
from neurotrait.storage.folders import Cohort, Folder, Study
from neurotrait.storage.kinds import COHORTS
from neurotrait.storage.manifest import inside
from neurotrait.study.summary import Origin
from neurotrait.study.targets import stored_target
from neurotrait.tables.ids import file_stem


def answer(study: Study) -> tuple[str, ...]:
    """Return the lines of a study's first screen, as plain text."""
    kind = STUDY_PAGES[study.kind]
    if isinstance(kind, VerdictPage):
        return tuple(first_screen(kind.cohorts(study)).lines())
    return tuple(kind.answer(study))


def add_report(draft: Draft) -> None:
    """Write the report of a folder that is about to be published."""
    if draft.manifest["kind"] in COHORTS:
        write_report(Folder(draft.staging, draft.manifest))
    else:
        beside = draft.adds_to.path if draft.adds_to else None
        write_report(Study(draft.staging, draft.manifest, beside))


def write_report(folder: Folder) -> Path:
    """Write report.html, and each of its figures as figures/<name>.svg. Return the page's path."""
    if isinstance(folder, Study):
        _write_study_page(folder)
    else:
        _write_cohort_page(folder)
    return folder.report


def write_overview(path: Path, plan: str, folders: Mapping[str, Cohort | Study]) -> None:
    """Write one page over the cohorts and studies of a plan, which lie beside it."""
    render("plan.html", path, overview.content(plan, folders))


def _write_cohort_page(cohort: Folder) -> None:
    """Write a page that shows each person's quality, and so names people."""
    kind = cohort_page(cohort)
    content = {
        "answer": kind.answer(cohort),
        "names_people": True,
        "summary": cohort.summary,
        "notes": cohort.summary["notes"],
        "excluded": cohort.excluded,
    }
    _write_page(cohort, kind.template, content | kind.content(cohort))


def _write_study_page(study: Study) -> None:
    """Write a page that describes the sample, its losses and its notes, and names nobody."""
    kind = STUDY_PAGES[study.kind]
    content = kind.content(study)
    summary = content["summary"]
    target = stored_target(summary)
    content |= {
        "names_people": False,
        "options": study.manifest["options"],
        "target": target,
        "measure": measure_name(target),
        "measure_title": measure_title(target),
        "notes": notes_to_show(summary.notes),
        "cohort_notes": [],
        "samples": study.table("samples"),
        "excluded": count_excluded(study),
    }
    if isinstance(summary, Origin):  # an audit has no cohort
        content["cohort_notes"] = notes_to_show(summary.cohort_summary["notes"])
    if isinstance(kind, VerdictPage):
        cohorts = kind.cohorts(study)
        content |= sections.content(study)
        content |= {"screen": first_screen(cohorts), "confound_tests": tests_by_cohort(cohorts)}
    else:
        content["answer"] = kind.answer(study)
    _write_page(study, kind.template, content)


def _write_page(folder: Folder, template: str, content: dict[str, Any]) -> None:
    _save_figures(folder.path, content)
    render(
        template,
        folder.report,
        content | {"manifest": folder.manifest, "verdict_names": VERDICT_NAMES},
    )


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
