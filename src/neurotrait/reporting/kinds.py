"""The kinds of page, and which one a folder gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from neurotrait.reporting import audit, pool
from neurotrait.reporting.eeg import cohort as eeg_cohort
from neurotrait.reporting.eeg import search as eeg_search
from neurotrait.reporting.eeg import study as eeg_study
from neurotrait.reporting.fmri import cohort as fmri_cohort
from neurotrait.reporting.fmri import study as fmri_study
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Folder
from neurotrait.storage.kinds import Kind

_Folder = TypeVar("_Folder", bound=Folder)


@dataclass(frozen=True)
class PageKind(Generic[_Folder]):
    """How one kind of folder becomes a page."""

    template: str
    """A path within the folder `templates`."""
    answer: Callable[[_Folder], Answer]
    """Gives the page's heading and first paragraph."""
    content: Callable[[_Folder], dict[str, Any]]
    """Gives the template's variables, among them a study's typed `summary`.

    A picture named `x_figure` is also saved as figures/x.svg.
    """
    has_checks: bool = False
    """Whether it has the verdicts and sections on confounds, subgroups, models and sample size."""


STUDY_PAGES = {
    Kind.FMRI_STUDY: PageKind(
        "fmri/study.html", fmri_study.answer, fmri_study.content, has_checks=True
    ),
    Kind.EEG_STUDY: PageKind(
        "eeg/study.html", eeg_study.answer, eeg_study.content, has_checks=True
    ),
    Kind.EEG_SEARCH: PageKind("eeg/search.html", eeg_search.answer, eeg_search.content),
    Kind.AUDIT: PageKind("audit.html", audit.answer, audit.content, has_checks=True),
}
_COHORT_PAGES = {
    Kind.FMRI_COHORT: PageKind("fmri/cohort.html", fmri_cohort.answer, fmri_cohort.content),
    Kind.EEG_COHORT: PageKind("eeg/cohort.html", eeg_cohort.answer, eeg_cohort.content),
}
_POOL_PAGE = PageKind("pool.html", pool.answer, pool.content)


def cohort_page(cohort: Folder) -> PageKind[Folder]:
    """Look up a cohort's kind of page."""
    if "members" in cohort.summary:  # a pool has the same `Kind` as its members
        return _POOL_PAGE
    return _COHORT_PAGES[cohort.kind]
