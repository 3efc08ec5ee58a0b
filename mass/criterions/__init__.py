"""The one criterion."""
