"""Is a trait detectable in resting fMRI or clinical EEG, and where in the brain?"""

from neurotrait import eeg, fmri
from neurotrait.api.commands import audit, demo, match, pool, predict, report, run
from neurotrait.errors import InputError
from neurotrait.storage.folders import Cohort, Study

__all__ = [
    "Cohort",
    "InputError",
    "Study",
    "audit",
    "demo",
    "eeg",
    "fmri",
    "match",
    "pool",
    "predict",
    "report",
    "run",
]
