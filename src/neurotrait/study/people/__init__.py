"""Who is in a study: its sample, its training and test cohorts, and what is adjusted for."""
