"""Filling in the templates."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from neurotrait.cohorts.disclosure import count_excluded, notes_to_show
from neurotrait.errors import counted
from neurotrait.notes import FEWEST_SHOWN
from neurotrait.reporting import audit, checks, overview, pool
from neurotrait.reporting.citations import Citations
from neurotrait.reporting.drawing import Picture
from neurotrait.reporting.eeg import cohort as eeg_cohort
from neurotrait.reporting.eeg import search as eeg_search
from neurotrait.reporting.eeg import study as eeg
from neurotrait.reporting.fmri import cohort as fmri_cohort
from neurotrait.reporting.fmri import study as fmri
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import atomic
from neurotrait.storage.folders import Study, inside
from neurotrait.tables.ids import file_stem

_KINDS: dict[str, Any] = {
    "fMRI study": fmri,
    "EEG study": eeg,
    "fMRI cohort": fmri_cohort,
    "EEG cohort": eeg_cohort,
    "EEG search study": eeg_search,
    "audit study": audit,
}


def _kind(folder: Study) -> Any:
    return pool if "members" in folder.summary else _KINDS[folder.manifest["kind"]]


def answer(study: Study) -> tuple[str, ...]:
    """Return the verdict in plain words, its evidence, then the verdicts of the checks."""
    return *_kind(study).answer(study), *checks.verdicts(study)


def add_report(draft: Draft, beside: Study | None = None) -> None:
    """Write the report of a folder that is about to be published, or to be added to `beside`."""
    write_report(Study(draft.staging, draft.manifest, beside.path if beside else None))


def write_report(folder: Study) -> Path:
    """Write report.html, and each of its figures as figures/<name>.svg."""
    kind = _kind(folder)
    content = kind.content(folder) | (checks.content(folder) if kind in (fmri, eeg, audit) else {})
    for name, item in content.items():
        if isinstance(item, Picture):
            # A figure may be named after a test cohort, which the folder's author chose.
            path = inside(folder.path, f"figures/{file_stem(name.removesuffix('_figure'))}.svg")
            path.parent.mkdir(exist_ok=True)
            with atomic(path) as draft:
                draft.write_bytes(item)
    summary = folder.summary
    if folder.manifest["kind"].endswith("study"):
        content |= {"samples": folder.table("samples"), "excluded": count_excluded(folder)}
        content["cohort_notes"] = notes_to_show(folder, summary.get("cohort_summary", {}))
        content["interpretation_notes"] = notes_to_show(folder, summary.get("interpretation", {}))
        summary = summary | {"notes": notes_to_show(folder, summary)}
    else:
        content["excluded"] = folder.excluded
    _render(
        kind.TEMPLATE,
        folder.report,
        answer=answer(folder),
        summary=summary,
        manifest=folder.manifest,
        options=folder.manifest["options"],
        **content,
    )
    return folder.report


def write_overview(path: Path, plan: str, folders: dict[str, Any]) -> None:
    """Write one page over the cohorts and studies of a plan, which lie beside it."""
    studies = {name: own for name, own in folders.items() if isinstance(own, Study)}
    _render(
        "plan.html",
        path,
        answer=(
            f"{plan}: {len(studies)} {'study' if len(studies) == 1 else 'studies'}",
            "Each heading leads to its full report.",
        ),
        summary={"plan": plan, "notes": []},
        manifest={"kind": "plan", "versions": {}},
        entries=[(name, *answer(folder)[:2]) for name, folder in folders.items()],
        **overview.content(studies),
    )


def _render(template: str, path: Path, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurotrait.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted, percent=_percent, number=_number, fixed=_fixed, p=_p
    )
    environment.filters["model"] = checks.title
    environment.globals.update(cite=Citations(), fewest_shown=FEWEST_SHOWN)
    with atomic(path) as draft:
        draft.write_text(environment.get_template(template).render(content), encoding="utf-8")


def _percent(value: Any) -> str:
    return "n/a" if pd.isna(value) else f"{value:.1%}"


def _number(value: Any) -> str:
    return "n/a" if pd.isna(value) else f"{value:.3g}"


def _fixed(value: Any, digits: int) -> str:
    return "n/a" if pd.isna(value) else f"{value:.{digits}f}"


def _p(value: Any) -> str:
    return "<0.0001" if value < 0.0001 else _fixed(value, 4 if value < 0.001 else 3)
