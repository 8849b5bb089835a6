"""Heads, which turn a core's output into a value for each action."""
