"""Checks of held-out predictions for confounds and for gaps between subgroups."""
