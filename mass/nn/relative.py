"""Relative positions (Raffel et al. 2020): each head adds a learned number for the distance to the key."""

import math

import torch
from torch import Tensor, nn

BUCKETS, FARTHEST = 32, 128


def buckets(offsets: Tensor, causal: bool) -> Tensor:
    """From key position minus query position. Half of the buckets hold one distance each, and the others widen."""
    count = BUCKETS if causal else BUCKETS // 2
    distances = (-offsets).clamp_min(0) if causal else offsets.abs()
    exact = count // 2
    far = exact + (torch.log(distances.clamp_min(1) / exact) / math.log(FARTHEST / exact) * (count - exact)).long()
    near_or_far = torch.where(distances < exact, distances, far.clamp_max(count - 1))
    return near_or_far if causal else near_or_far + count * (offsets > 0)


class RelativePositions(nn.Module):
    """One table serves all layers of a stack."""

    def __init__(self, heads: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.weight = nn.Parameter(torch.zeros(BUCKETS, heads))

    def forward(self, offsets: Tensor) -> Tensor:
        """`[...]` key positions minus query positions -> `[..., H]`."""
        return nn.functional.embedding(buckets(offsets, self.causal), self.weight).float()

    def square(self, length: int) -> Tensor:
        """`[1, H, L, L]` for whole sequences."""
        positions = torch.arange(length, device=self.weight.device)
        return self(positions - positions[:, None]).permute(2, 0, 1).contiguous()[None]
