"""The fMRI models."""
