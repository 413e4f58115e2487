"""The EEG models."""
