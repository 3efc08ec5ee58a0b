"""Index arithmetic on runs of consecutive positions. A run is a start and a length."""

import numpy as np
from numpy.random import Generator

from mass.example import Ints


def positions_of(starts: Ints, lengths: Ints) -> Ints:
    """starts 7 2, lengths 2 3  ->  7 8 2 3 4"""
    shifts = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return shifts + np.arange(len(shifts))


def runs_of(positions: Ints) -> tuple[Ints, Ints]:
    """2 3 4 7 8  ->  starts 2 7, lengths 3 2"""
    is_edge = np.empty(len(positions) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    is_edge[1:-1] = positions[1:] - positions[:-1] != 1
    edges = is_edge.nonzero()[0]
    return positions[edges[:-1]], edges[1:] - edges[:-1]


def scatter(lengths: Ints, size: int, rng: Generator) -> Ints:
    """Random starts, in order, for runs of these lengths among `size` positions. They touch only if they must."""
    before = lengths.cumsum() - lengths
    outside = size - int(before[-1] + lengths[-1])
    gaps = rng.permutation(max(outside + 1, len(lengths)))[: len(lengths)]
    gaps.sort()
    return np.minimum(gaps, outside) + before


def insert(tokens: Ints, places: Ints, fillers: Ints | int) -> Ints:
    """np.insert for places in order, at a third of its cost."""
    slots = places + np.arange(len(places))
    is_new = np.zeros(len(tokens) + len(places), bool)
    is_new[slots] = True
    result = np.empty(len(is_new), np.int64)
    result[slots], result[~is_new] = fillers, tokens
    return result


def replace_runs(tokens: Ints, starts: Ints, lengths: Ints, fillers: Ints | int) -> tuple[Ints, Ints]:
    """The tokens with one filler in place of each run, even an empty one, and the tokens that were taken out."""
    inside = np.zeros(len(tokens), bool)
    inside[positions_of(starts, lengths)] = True
    return insert(tokens[~inside], starts - lengths.cumsum() + lengths, fillers), tokens[inside]
