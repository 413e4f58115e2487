"""The kinds of folder that neurotrait writes."""

from enum import StrEnum


class Kind(StrEnum):
    """A folder's kind, as its manifest records it and as messages name it."""

    FMRI_COHORT = "fMRI cohort"
    EEG_COHORT = "EEG cohort"
    FMRI_STUDY = "fMRI study"
    EEG_STUDY = "EEG study"
    EEG_SEARCH = "EEG search study"
    AUDIT = "audit study"
    PLAN = "overview of a plan"
    SIMULATION = "simulation"


COHORTS = (Kind.FMRI_COHORT, Kind.EEG_COHORT)
STUDIES = (Kind.FMRI_STUDY, Kind.EEG_STUDY, Kind.EEG_SEARCH, Kind.AUDIT)
COHORT_OF_STUDY = {Kind.FMRI_STUDY: Kind.FMRI_COHORT, Kind.EEG_STUDY: Kind.EEG_COHORT}
"""The studies that keep models and predictions, and the cohorts that they are made from."""
