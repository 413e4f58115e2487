"""Splits, permutations, scores and intervals, on arrays alone."""
