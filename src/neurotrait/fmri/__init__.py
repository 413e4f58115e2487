"""Resting fMRI: from connectomes to a map of where a trait is detectable."""

from typing import TYPE_CHECKING

from neurotrait.api.fmri_interpret import interpret, volumes
from neurotrait.api.fmri_prepare import prepare
from neurotrait.api.fmri_study import study
from neurotrait.options import lazy

if TYPE_CHECKING:
    from neurotrait.fmri.estimator import ParcelClassifier

__all__ = ["ParcelClassifier", "interpret", "prepare", "study", "volumes"]
__getattr__ = lazy(__name__, ParcelClassifier="estimator")
