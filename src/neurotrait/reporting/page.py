"""Filling in the templates."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from neurotrait.core.errors import counted
from neurotrait.core.folder import Draft
from neurotrait.core.stored import Study
from neurotrait.core.tasks import atomic
from neurotrait.reporting import eeg, fmri, fmri_cohort

_KINDS: dict[str, Any] = {"fMRI study": fmri, "EEG study": eeg, "fMRI cohort": fmri_cohort}


def answer(study: Study) -> tuple[str, str]:
    """Return the study's verdict, and its evidence, in plain words."""
    return _KINDS[study.manifest["kind"]].answer(study)


def add_report(draft: Draft) -> None:
    """Write the report of a study that is about to be published."""
    write_report(Study(draft.staging, draft.manifest))


def write_report(study: Study) -> Path:
    kind = _KINDS[study.manifest["kind"]]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurotrait.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, percent=_percent, number=_number)
    page = environment.get_template(kind.TEMPLATE).render(
        answer=answer(study),
        summary=study.summary,
        manifest=study.manifest,
        options=study.manifest["options"],
        excluded=study.excluded,
        **kind.content(study),
    )
    with atomic(study.report) as draft:
        draft.write_text(page, encoding="utf-8")
    return study.report


def _percent(value: Any) -> str:
    return "n/a" if pd.isna(value) else f"{value:.1%}"


def _number(value: Any) -> str:
    return "n/a" if pd.isna(value) else f"{value:.3g}"
