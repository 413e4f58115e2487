"""The kinds of page, and which one a folder gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from neurotrait.reporting import audit, pool
from neurotrait.reporting.eeg import cohort as eeg_cohort
from neurotrait.reporting.eeg import search as eeg_search
from neurotrait.reporting.eeg import study as eeg_study
from neurotrait.reporting.fmri import cohort as fmri_cohort
from neurotrait.reporting.fmri import study as fmri_study
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Study


@dataclass(frozen=True)
class PageKind:
    """How one kind of folder becomes a page."""

    template: str
    """A path within the folder `templates`."""
    answer: Callable[[Study], Answer]
    """Gives the page's heading and first paragraph."""
    content: Callable[[Study], dict[str, Any]]
    """Gives the template's variables. A picture named `x_figure` is also saved as figures/x.svg."""
    is_study: bool = False
    """A study's page describes its sample and names nobody. A cohort's page names people."""
    has_checks: bool = False
    """Whether it has the verdicts and sections on confounds, subgroups, models and sample size."""
    is_search: bool = False
    """A search's scores are not held out, so a plan's overview shows them apart."""


# By the `kind` in a folder's manifest.
PAGE_KINDS = {
    "fMRI cohort": PageKind("fmri/cohort.html", fmri_cohort.answer, fmri_cohort.content),
    "EEG cohort": PageKind("eeg/cohort.html", eeg_cohort.answer, eeg_cohort.content),
    "fMRI study": PageKind(
        "fmri/study.html", fmri_study.answer, fmri_study.content, is_study=True, has_checks=True
    ),
    "EEG study": PageKind(
        "eeg/study.html", eeg_study.answer, eeg_study.content, is_study=True, has_checks=True
    ),
    "EEG search study": PageKind(
        "eeg/search.html", eeg_search.answer, eeg_search.content, is_study=True, is_search=True
    ),
    "audit study": PageKind(
        "audit.html", audit.answer, audit.content, is_study=True, has_checks=True
    ),
}
_POOL = PageKind("pool.html", pool.answer, pool.content)


def page_kind(folder: Study) -> PageKind:
    """Look up a folder's kind of page."""
    if "members" in folder.summary:  # a pool's manifest has the same kind as its members'
        return _POOL
    return PAGE_KINDS[folder.manifest["kind"]]
