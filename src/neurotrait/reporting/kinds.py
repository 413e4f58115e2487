"""The kinds of page, and which one a folder gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from neurotrait.reporting import audit, pool
from neurotrait.reporting.eeg import cohort as eeg_cohort
from neurotrait.reporting.eeg import effect as eeg_effect
from neurotrait.reporting.eeg import search as eeg_search
from neurotrait.reporting.eeg import study as eeg_study
from neurotrait.reporting.fmri import cohort as fmri_cohort
from neurotrait.reporting.fmri import effect as fmri_effect
from neurotrait.reporting.fmri import study as fmri_study
from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.words import Answer
from neurotrait.storage.folders import Folder, Study
from neurotrait.storage.kinds import Kind


@dataclass(frozen=True)
class PageKind:
    """How a folder that has no verdict, such as a cohort, becomes a page."""

    template: str
    """A path within the folder `templates`."""
    answer: Callable[[Any], Answer]
    """Gives the page's heading and first paragraph."""
    content: Callable[[Any], dict[str, Any]]
    """Gives the template's variables. A picture named `x_figure` is also saved as figures/x.svg."""


@dataclass(frozen=True)
class VerdictPage:
    """The same for a study or an audit, whose page opens with its verdict and has the checks."""

    template: str
    cohorts: Callable[[Study], list[Judged]]
    """Gives the people whom it is about, and then each test cohort."""
    content: Callable[[Study], dict[str, Any]]
    """The variables include the typed `summary`."""


STUDY_PAGES: dict[Kind, PageKind | VerdictPage] = {
    Kind.FMRI_STUDY: VerdictPage("fmri/study.html", fmri_effect.judged_cohorts, fmri_study.content),
    Kind.EEG_STUDY: VerdictPage("eeg/study.html", eeg_effect.judged_cohorts, eeg_study.content),
    Kind.EEG_SEARCH: PageKind("eeg/search.html", eeg_search.answer, eeg_search.content),
    Kind.AUDIT: VerdictPage("audit.html", audit.judged_cohorts, audit.content),
}
_COHORT_PAGES = {
    Kind.FMRI_COHORT: PageKind("fmri/cohort.html", fmri_cohort.answer, fmri_cohort.content),
    Kind.EEG_COHORT: PageKind("eeg/cohort.html", eeg_cohort.answer, eeg_cohort.content),
}
_POOL_PAGE = PageKind("pool.html", pool.answer, pool.content)


def cohort_page(cohort: Folder) -> PageKind:
    """Look up a cohort's kind of page."""
    if "members" in cohort.summary:  # a pool has the same `Kind` as its members
        return _POOL_PAGE
    return _COHORT_PAGES[cohort.kind]
