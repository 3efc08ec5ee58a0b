"""An undirected graph of concepts, and the curriculum's walk through it."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mass.example import Ints

_EDGES_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Graph:
    names: Sequence[str]  # in alphabetical order, so that ties fall the same way however the file was ordered
    edges: NDArray[np.int32]  # [edges, 2] indices into `names`, each pair once

    @classmethod
    def of(cls, links: Iterable[tuple[str, str]]) -> "Graph":
        """Repeats are merged, whatever their direction, and self-loops are dropped."""
        numbers: dict[str, int] = {}
        ends = array("i")
        for first, second in links:
            if first != second:
                ends.append(numbers.setdefault(first, len(numbers)))
                ends.append(numbers.setdefault(second, len(numbers)))
        names = sorted(numbers)
        ranks = np.fromiter(map(numbers.__getitem__, names), np.int32, len(names)).argsort().astype(np.int32)
        del numbers
        starts, stops = ranks[np.asarray(ends, np.int32)].reshape(-1, 2).T
        keys = np.minimum(starts, stops).astype(np.int64) << 32 | np.maximum(starts, stops)
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return cls(names, np.stack(((keys >> 32).astype(np.int32), keys.astype(np.int32)), axis=1))

    def links(self) -> Iterator[tuple[str, str]]:
        for start in range(0, len(self.edges), _EDGES_AT_ONCE):
            firsts, seconds = self.edges[start : start + _EDGES_AT_ONCE].T.tolist()
            yield from zip(map(self.names.__getitem__, firsts), map(self.names.__getitem__, seconds), strict=True)

    def degrees(self) -> Ints:
        return np.bincount(self.edges.ravel(), minlength=len(self.names))

    def basic(self, counts: Ints, candidates: int, threshold: int, most: int) -> Ints:
        """Of the best-connected `candidates`, the first `most` that were seen more than `threshold` times."""
        best = np.argsort(-self.degrees(), kind="stable")[:candidates]
        return best[counts[best] > threshold][:most]

    def first_stages(self, basic: Ints, hops: int, last: int) -> Ints:
        """food - fruit - apple - tree, from food with 2 hops  ->  1 2 2 3. What is never reached has the `last`."""
        stages = np.full(len(self.names), last)
        stages[basic] = 1
        reached = np.zeros(len(self.names), bool)
        reached[basic] = True
        for stage in range(2, last):
            for _ in range(hops):
                leaving = np.not_equal(*reached[self.edges].T)
                if not leaving.any():
                    break
                reached[self.edges[leaving]] = True
            stages[reached & (stages == last)] = stage
        return stages
