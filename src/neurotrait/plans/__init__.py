"""Plans: a TOML list of commands, checked as a whole and then run in order."""
