"""A study's design: who trains, who is scored, and how labels are permuted."""
