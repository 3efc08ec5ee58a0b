"""Stored text cut into items for each pre-training objective, and the table of those objectives."""
