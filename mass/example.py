"""One training item as the model will see it, and the rule that seeds its randomness."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Target:
    """What one head must predict."""

    # Tokens, a class or a choice; one number; `[1, labels]` ones and zeros; or `[1, 2]` positions of a span's ends.
    values: NDArray[Any]
    at: Ints | None = None  # the positions that predict them; None means all, or the whole sequence for a class
    # Losses are summed. A head beside the first makes fewer predictions, and counts as much if each has this weight.
    weight: float = 1.0
    spans: Ints | None = None  # [predictions, 2] for a boundary head: the positions just before and after each span


@dataclass(frozen=True, slots=True)
class Example:
    tokens: Ints
    targets: Mapping[str, Target]  # by head name, the main one first; positions are the decoder's if there is one
    decoder_tokens: Ints | None = None
    decoder_positions: Ints | None = None  # None means 0, 1, 2, ...
    second_text: int | None = None  # where a pair's second text starts; a prefix mask shows all that comes before
    rivals: tuple[tuple[Ints, int | None], ...] = ()  # `tokens` and `second_text` of each choice after the first

    @property
    def size(self) -> int:
        size = len(self.tokens) + (0 if self.decoder_tokens is None else len(self.decoder_tokens))
        return size + sum(len(tokens) for tokens, _ in self.rivals)


def seeded_rng(seed: int, step: str, epoch: int, index: int) -> np.random.Generator:
    """A stream that depends on these four values alone, so neither loader workers nor a resume can change it."""
    digest = hashlib.blake2b(f"{seed} {step} {epoch} {index}".encode(), digest_size=16).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(digest, dtype="<u4")))
