"""Objectives: pure functions from stored sentences and a random generator to an Example."""
