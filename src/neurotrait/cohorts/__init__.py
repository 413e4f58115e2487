"""What cohorts of both kinds share: taking files in, pooling, and finding people twice."""
