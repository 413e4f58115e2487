"""Resting fMRI: from connectomes to a map of where a trait is detectable."""

from neurotrait.fmri.commands import prepare, study

__all__ = ["prepare", "study"]
