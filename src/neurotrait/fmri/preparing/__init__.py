"""From scans, time series or matrices to a cohort of connectomes."""
