"""The study of a trait, as it runs for both kinds of data."""
