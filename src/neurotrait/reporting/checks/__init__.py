"""What every study's page says of confounds, subgroups, other models and sample size."""
