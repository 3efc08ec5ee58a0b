"""Optimizers and the rate schedule, as ordinary fairseq options."""
