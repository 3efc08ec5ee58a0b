"""Which units a stage of the curriculum hides."""

import numpy as np
from numpy.random import Generator

from mass.concepts.marks import Units
from mass.objectives.select import Selection


def select_units(units: Units, wanted: float, rng: Generator) -> Selection | None:
    """Each unit by itself, with the chance that hides `wanted` tokens if none overlap; and at least one, if any.

    Lengths 1, 2 and 3, with 3 tokens wanted: each has the chance 1/2.
    """
    starts, stops = units
    if not len(starts):
        return None
    draws = rng.random(len(starts))
    count = np.count_nonzero(draws < wanted / (stops - starts).sum())
    chosen = draws.argsort()[: max(count, 1)]  # in random order
    # A position is corrupted with the first unit that holds it.
    owners: dict[int, int] = {}
    for start, stop in zip(starts[chosen].tolist(), stops[chosen].tolist(), strict=True):
        number = len(owners)
        for position in range(start, stop):
            owners.setdefault(position, number)
    at = sorted(owners)
    return Selection(np.array(at), np.array([owners[position] for position in at]))
