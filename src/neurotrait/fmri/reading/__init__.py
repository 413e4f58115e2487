"""Recognising and reading what fMRI pipelines wrote."""
