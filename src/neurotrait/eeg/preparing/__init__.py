"""From raw recordings to a cohort of cleaned signals."""
