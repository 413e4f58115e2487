"""The pages of EEG cohorts, studies and searches."""
