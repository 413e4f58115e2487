"""Resting fMRI: from connectomes to a map of where a trait is detectable."""

from neurotrait.fmri.commands import interpret, prepare, study, volumes

__all__ = ["interpret", "prepare", "study", "volumes"]
