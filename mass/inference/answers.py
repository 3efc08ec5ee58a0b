"""The logits of a fine-tuned model's answer head for framed texts."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from mass.errors import UserError
from mass.inference.inputs import NO_SCORES, Input, packed_batches
from mass.inference.loaded import Loaded
from mass.nn.dropout import Dropout


@torch.inference_mode()
def answer_logits(model: Loaded, inputs: Sequence[Input]) -> list[NDArray[np.float32]]:
    """For each input: `[classes]`, `[labels]`, `[1]` for a number or one choice, or `[length, 2]` for a span."""
    network, language = model.frozen, model.input_language()
    found: dict[int, NDArray[np.float32]] = {}
    for indices, batch in packed_batches(inputs, model.device):
        logits = network.answer_logits(batch, language, Dropout(active=False)).cpu().numpy()
        if np.isnan(logits).any():
            raise UserError(NO_SCORES)
        if model.spec.answer_head == "span":
            ends = np.cumsum([len(inputs[index].tokens) for index in indices])
            found.update(zip(indices, np.split(logits, ends)[:-1], strict=True))
        else:
            found.update(zip(indices, logits, strict=True))
    return [found[index] for index in range(len(inputs))]


def grouped_logits(model: Loaded, groups: Sequence[Sequence[Input]]) -> list[NDArray[np.float32]]:
    """One array for each group, which is an example's only input or its choices."""
    logits = iter(answer_logits(model, [read for group in groups for read in group]))
    return [np.concatenate([next(logits) for _ in group]) for group in groups]
