"""Plain, LSTM and GRU stacks: one way, both ways in every layer, or as two stacks that meet only at the top."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mass.nn.linear import mark_layer_matrix
from mass.nn.passes import Pass
from mass.spec import StackSpec

_LAYERS: dict[str, type[nn.RNN | nn.LSTM | nn.GRU]] = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class Recurrent(nn.Module):
    """Sequences are padded on the right and reversed by their own length, so padding is always read last."""

    def __init__(self, spec: StackSpec, in_dim: int, rate: float) -> None:
        super().__init__()
        self.mask, self.rate = spec.mask, rate
        self.width = spec.dim if spec.mask == "causal" else spec.dim // 2
        self.vectors = 2 if spec.kind == "lstm" else 1  # in a layer's state
        in_dims = [in_dim, *[spec.dim if spec.mask == "full" else self.width] * (spec.layers - 1)]

        def layers(dims: Iterable[int]) -> nn.ModuleList:
            return nn.ModuleList(_LAYERS[spec.kind](dim, self.width, batch_first=True) for dim in dims)

        self.layers, self.backward_layers = layers(in_dims), layers([] if spec.mask == "causal" else in_dims)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                mark_layer_matrix(parameter)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        grid = run.grid
        assert grid is not None
        for index, layer in enumerate(self.layers):
            ahead, back = x.chunk(2, dim=1) if index and self.mask == "two_way" else (x, x)
            states = _read(layer, ahead, run)
            if self.mask != "causal":
                mirrored = _read(self.backward_layers[index], back.index_select(0, grid.mirror), run)
                states = torch.cat([states, mirrored.index_select(0, grid.mirror)], dim=1)
            x = run.keep(run.dropout(states.to(x.dtype), self.rate))
        return run.wanted(x)

    def start(self, like: Tensor) -> Tensor:
        """The state before any token, for each row of `like`. Its first axis may be indexed."""
        return like.new_zeros(len(like), len(self.layers), self.vectors, self.width)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One more token of a causal stack: `[N, D]` inputs -> `[N, D]` outputs and the next state."""
        states = []
        for layer, before in zip(self.layers, state.permute(1, 2, 0, 3).contiguous(), strict=True):
            output, after = layer(x[:, None], before.split(1) if self.vectors == 2 else before)
            states.append(torch.cat(after) if self.vectors == 2 else after)
            x = output[:, 0]
        return x, torch.stack(states).permute(2, 0, 1, 3)


def _read(layer: nn.Module, rows: Tensor, run: Pass) -> Tensor:
    assert run.grid is not None
    with torch.autocast(rows.device.type, run.dtype, enabled=run.dtype != rows.dtype):
        return run.grid.unpad(layer(run.grid.pad(rows.contiguous()))[0])
