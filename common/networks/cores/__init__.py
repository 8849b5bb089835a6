"""Cores, which are a network's memory."""
