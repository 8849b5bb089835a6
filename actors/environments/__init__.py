"""Atari and Gymnasium environments behind one vector interface."""
