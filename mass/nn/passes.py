"""What the layers of one forward pass have in common."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mass.nn.attention import Attention
from mass.nn.dropout import Dropout
from mass.nn.grid import Grid


@dataclass(frozen=True)
class Pass:
    attention: Attention
    dropout: Dropout
    dtype: torch.dtype  # of the matrix products; the residual stream and the norms keep that of the weights
    grid: Grid | None = None  # of whole sequences
    turns: Tensor | None = None  # of rotary positions
    rows: Tensor | None = None  # if only these of the last layer's are wanted
    states: list[Tensor] | None = None  # collects the embeddings and each layer's output
    compiled: bool = False  # a transformer's work between its attentions

    def keep(self, x: Tensor) -> Tensor:
        if self.states is not None:
            self.states.append(x)
        return x

    def wanted(self, x: Tensor) -> Tensor:
        return x if self.rows is None else x.index_select(0, self.rows)
