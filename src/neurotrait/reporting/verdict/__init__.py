"""The first screen of a study or an audit: its verdict in plain words, and what to do next."""
