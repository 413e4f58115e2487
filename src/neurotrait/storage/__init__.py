"""Cohorts and studies as folders on disk."""
