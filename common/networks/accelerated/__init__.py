"""Shortcuts for the CPU, which change no value or gradient."""
