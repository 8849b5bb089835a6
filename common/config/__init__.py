"""The settings of a run, and the parsers of their values."""
