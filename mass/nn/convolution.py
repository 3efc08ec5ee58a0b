"""Gated convolutions (Dauphin et al. 2017), as products of each packed row and its neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.nn.linear import Linear
from mass.nn.passes import Pass
from mass.spec import StackSpec


class GatedConvolutions(nn.Module):
    def __init__(self, spec: StackSpec, in_dim: int) -> None:
        super().__init__()
        self.kernel, self.block = spec.kernel, spec.block
        self.ahead = 0 if spec.mask == "causal" else (spec.kernel - 1) // 2
        self.in_dims = [in_dim, *[spec.dim] * (spec.layers - 1)]
        # The values' rows come first, then the gates'.
        self.layers = nn.ModuleList(Linear(spec.kernel * dim, 2 * spec.dim) for dim in self.in_dims)
        for layer in self.layers:  # a gate halves the signal, and no norm restores it
            nn.init.kaiming_uniform_(layer.get_parameter("weight"))

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        assert run.grid is not None
        windows = run.grid.neighbours(range(self.ahead + 1 - self.kernel, self.ahead + 1)).view(-1)
        residual = x
        for index in range(len(self.layers)):
            inputs = F.pad(x.to(run.dtype), (0, 0, 0, 1)).index_select(0, windows).view(x.shape[0], -1)
            x, residual = self._layer(index, inputs, residual)
            run.keep(x)
        return run.wanted(x)

    def start(self, like: Tensor) -> Tensor:
        """The state before any token, for each row of `like`: every layer's last inputs."""
        return like.new_zeros(len(like), self.kernel - 1, sum(self.in_dims))

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One more token of a causal stack: `[N, D]` inputs -> `[N, D]` outputs and the next state."""
        residual, states = x, []
        for index, past in enumerate(state.split(self.in_dims, dim=2)):
            window = torch.cat([past, x[:, None]], dim=1)
            x, residual = self._layer(index, window.flatten(1), residual)
            states.append(window[:, 1:])
        return x, torch.cat(states, dim=2)

    def _layer(self, index: int, windows: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        x = F.glu(self.layers[index](windows), dim=1).to(residual.dtype)
        if index % self.block:
            return x, residual
        x = x + residual if index else x
        return x, x
