"""Beam search and sampling. `run.search_all` is the way in."""
