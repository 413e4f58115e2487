"""Recognising and opening EEG corpora and files."""
