"""Simulated cohorts with planted effects, for the demo and the tests."""
