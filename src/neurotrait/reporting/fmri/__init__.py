"""The pages of fMRI cohorts and studies."""
