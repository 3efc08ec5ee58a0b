"""An encoder's inputs, and their packing into batches of like length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from mass.batch import Packed
from mass.example import Ints
from mass.objectives.frame import pair, single
from mass.search.ensemble import split_by_tokens
from mass.spec import FrameSpec, ModelSpec
from mass.vocab import Vocab

NO_SCORES = "The scores are not numbers: the model's weights are NaN, or overflow in this --precision."

_CPU_TOKENS, _GPU_TOKENS = 2048, 16384  # of a batch, with padding


class Input(NamedTuple):
    tokens: Ints  # with the special ones
    second_text: int | None = None


def framed(texts: Sequence[Sequence[int] | Ints], vocab: Vocab, frame: FrameSpec, limit: int | None = None) -> Input:
    """One or two texts with a model's special tokens, and cut as in training."""
    first, *second = (np.array(ids, np.int64) for ids in texts)
    if second and len(second[0]):
        return Input(*pair(first, second[0], vocab, frame, limit))
    return Input(single(first, vocab, frame, limit))


def input_limit(spec: ModelSpec) -> int:
    """The length to which a fine-tuned model's inputs are cut."""
    return min(spec.training.sample_length or spec.max_input_length, spec.encoder.max_length)


def batch_tokens(device: torch.device) -> int:
    return _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS


def packed_batches(inputs: Sequence[Input], device: torch.device) -> Iterator[tuple[list[int], Packed]]:
    """Each batch, and the indices of the inputs that it holds. An input without tokens is in none."""
    order = sorted((i for i, read in enumerate(inputs) if len(read.tokens)), key=lambda i: -len(inputs[i].tokens))
    for run in split_by_tokens([len(inputs[i].tokens) for i in order], batch_tokens(device)) if order else ():
        tokens, second_texts = zip(*(inputs[i] for i in order[run]), strict=True)
        yield order[run], Packed.of(tokens, second_texts=second_texts).map(lambda tensor: tensor.to(device))
