"""A module for each section of speed.py. Its `measure(space)` yields contests."""
