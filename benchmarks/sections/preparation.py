"""Raw text to binarized data, as preparation.py times it."""

from collections.abc import Iterator

import preparation
from measuring import corpora
from measuring.results import Contest, Side
from measuring.workspace import Workspace

COPIES = (1, 4)  # multiples of Multi30k's size


def measure(space: Workspace) -> Iterator[Contest]:
    for copies in space.some(COPIES):
        for row in preparation.measure(space.data / corpora.MULTI30K, space.scratch, copies):
            ours = Side(row.ours, row.seconds, row.megabytes, row.pairs)
            peer = Side(row.peer, row.peer_seconds, row.peer_megabytes, row.pairs)
            yield Contest("Preparing", f"{row.pairs:,} pairs", "pairs", [ours], [peer])
