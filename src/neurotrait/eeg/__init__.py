"""Clinical EEG: from recordings to how well a network detects a trait."""

from typing import TYPE_CHECKING, Any

from neurotrait.eeg.commands import prepare, study

if TYPE_CHECKING:
    from neurotrait.eeg.shallow import ShallowNet

__all__ = ["ShallowNet", "prepare", "study"]


def __getattr__(name: str) -> Any:
    if name == "ShallowNet":  # torch takes seconds to import
        from neurotrait.eeg.shallow import ShallowNet

        return ShallowNet
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
