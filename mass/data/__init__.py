"""Readers and writers of the tables that users bring."""
