"""Losses, and the returns that they fit values to."""
