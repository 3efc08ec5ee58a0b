"""Examples laid end to end, so that only attention ever sees padding.

Shape letters: T packed tokens, B sequences, L padded length, D width, H heads, V vocabulary.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mass.example import Example, Ints, Target
from mass.spec import Route


@dataclass(frozen=True)
class Packed:
    tokens: Tensor  # [T]
    positions: Tensor  # [T]
    slots: Tensor  # [T] each token's index in the flattened [B, L] grid
    shape: tuple[int, int]  # B, L; plain numbers, so that a GPU is never asked for them
    segments: Tensor | None = None  # [T] 1 in the second text of a pair; None if no sequence has one

    @classmethod
    def of(
        cls, sequences: Sequence[Ints], positions: Sequence[Ints | None] = (), second_texts: Sequence[int | None] = ()
    ) -> "Packed":
        lengths = np.array([len(sequence) for sequence in sequences])
        width = int(lengths.max())
        slots = np.flatnonzero(np.arange(width) < lengths[:, None])
        flat_positions = slots % width
        for end, given in zip(np.cumsum(lengths), positions, strict=False):
            if given is not None:
                flat_positions[end - len(given) : end] = given
        arrays = np.concatenate(sequences), flat_positions, slots
        tokens, position_ids, slot_ids = map(torch.from_numpy, arrays)
        segments = None
        if any(start is not None for start in second_texts):
            starts = np.array([width if start is None else start for start in second_texts])
            segments = torch.from_numpy((slots % width >= starts.repeat(lengths)).astype(np.int64))
        return cls(tokens, position_ids, slot_ids, (len(sequences), width), segments)

    @classmethod
    def from_padded(cls, tokens: Tensor, pad: int) -> "Packed":
        """From `[B, L]` tokens padded on either side. The grid keeps the input's layout."""
        real = tokens != pad
        slots = real.flatten().nonzero().squeeze(1)
        return cls(tokens[real], (real.cumsum(1) - 1)[real], slots, (tokens.shape[0], tokens.shape[1]))

    def sequences(self) -> list[Ints]:
        """The inverse of `of`."""
        starts = np.flatnonzero(self.slots.cpu().numpy() % self.shape[1] == 0)
        return np.split(self.tokens.cpu().numpy(), starts[1:])

    def map(self, change: Callable[[Tensor], Any]) -> "Packed":
        segments = None if self.segments is None else change(self.segments)
        return Packed(change(self.tokens), change(self.positions), change(self.slots), self.shape, segments)


@dataclass(frozen=True)
class PackedTarget:
    values: Tensor  # [predictions, ...]
    at: Tensor | None  # [predictions] rows of the packed states; None means all
    weights: Tensor | None = None  # [predictions]; None means 1
    spans: Tensor | None = None  # [predictions, 2] rows

    @property
    def count(self) -> int:
        """A prediction of no weight has no true answer."""
        return len(self.values) if self.weights is None else int(self.weights.count_nonzero())

    def map(self, change: Callable[[Tensor], Any]) -> "PackedTarget":
        return replace(self, **{name: change(tensor) for name, tensor in vars(self).items() if tensor is not None})


@dataclass(frozen=True)
class Batch:
    name: str  # of the step, for the log
    route: Route
    source: Packed
    decoder: Packed | None
    targets: Mapping[str, PackedTarget]
    weight: float = 1.0  # multiplies the loss
    choices: int = 1  # sequences for each example

    @property
    def sentences(self) -> int:
        return self.source.shape[0] // self.choices

    @property
    def predictions(self) -> int:
        """Of the main head."""
        return next(iter(self.targets.values())).count

    def map(self, change: Callable[[Tensor], Any]) -> "Batch":
        return replace(
            self,
            source=self.source.map(change),
            decoder=self.decoder.map(change) if self.decoder else None,
            targets={head: target.map(change) for head, target in self.targets.items()},
        )

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        """Called by torch's loader, so that the copy to a GPU need not wait."""
        return self.map(Tensor.pin_memory)

    def __reduce__(self) -> tuple[Any, ...]:
        # A loader process would send each tensor as shared memory, which holds a file descriptor open.
        return _from_arrays, (vars(self.map(Tensor.numpy)),)


def _from_arrays(fields: dict[str, Any]) -> Batch:
    return Batch(**fields).map(torch.from_numpy)


def pack(examples: Sequence[Example], name: str, route: Route, weight: float = 1.0) -> Batch:
    sequences = [each for example in examples for each in ((example.tokens, example.second_text), *example.rivals)]
    sources, second_texts = zip(*sequences, strict=True)
    decoder_inputs = [example.decoder_tokens for example in examples if example.decoder_tokens is not None]
    decoder = Packed.of(decoder_inputs, [example.decoder_positions for example in examples]) if decoder_inputs else None
    targets = {
        head: _pack_targets([example.targets[head] for example in examples], decoder_inputs or sources)
        for head in examples[0].targets
    }
    source = Packed.of(sources, second_texts=second_texts)
    return Batch(name, route, source, decoder, targets, weight, len(sources) // len(examples))


def _pack_targets(targets: Sequence[Target], sequences: Sequence[Ints]) -> PackedTarget:
    values = torch.from_numpy(np.concatenate([target.values for target in targets]))
    weights = None
    if any(target.weight != 1 for target in targets):
        counts = [len(target.values) for target in targets]
        weights = torch.from_numpy(np.array([target.weight for target in targets], np.float32).repeat(counts))
    if all(target.at is None for target in targets):
        return PackedTarget(values, None, weights)
    rows, spans, start = [], [], 0
    for target, sequence in zip(targets, sequences, strict=True):
        rows.append(start + (np.arange(len(sequence)) if target.at is None else target.at))
        if target.spans is not None:
            spans.append(start + target.spans)
        start += len(sequence)
    span_rows = torch.from_numpy(np.concatenate(spans)) if spans else None
    return PackedTarget(values, torch.from_numpy(np.concatenate(rows)), weights, span_rows)
