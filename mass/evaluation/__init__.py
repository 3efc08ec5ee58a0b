"""Metrics over natural text."""
