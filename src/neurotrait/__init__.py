"""Is a trait detectable in resting fMRI or clinical EEG, and where in the brain?"""

from typing import TYPE_CHECKING

from neurotrait import eeg, fmri
from neurotrait.api.predictions import audit, predict
from neurotrait.api.samples import match, pool
from neurotrait.api.workflows import demo, report, run
from neurotrait.errors import InputError
from neurotrait.matching.options import Matching
from neurotrait.options import lazy
from neurotrait.storage.folders import Cohort, Study

if TYPE_CHECKING:
    from neurotrait.tables.result import ResultTable

__all__ = [
    "Cohort",
    "InputError",
    "Matching",
    "ResultTable",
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
__getattr__ = lazy(__name__, ResultTable="tables.result")
