"""Training to translate Multi30k."""

from collections.abc import Iterator

from measuring import beside_stock
from measuring.results import Contest
from measuring.workspace import Workspace


def measure(space: Workspace) -> Iterator[Contest]:
    for size in beside_stock.sizes(space):
        yield beside_stock.contest(space, "Training translation", size, *space.multi30k())
