"""Clinical EEG: from recordings to how well a network detects a trait."""

from typing import TYPE_CHECKING

from neurotrait.api.eeg_prepare import prepare
from neurotrait.api.eeg_study import search, study
from neurotrait.options import lazy

if TYPE_CHECKING:
    from neurotrait.eeg.estimator import ShallowClassifier
    from neurotrait.eeg.networks.shallow import ShallowNet
    from neurotrait.eeg.preparing.artifacts import asr

__all__ = ["ShallowClassifier", "ShallowNet", "asr", "prepare", "search", "study"]
__getattr__ = lazy(
    __name__,
    ShallowClassifier="estimator",
    ShallowNet="networks.shallow",
    asr="preparing.artifacts",
)
