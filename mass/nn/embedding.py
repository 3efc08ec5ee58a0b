"""From token ids to the first layer's input."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.nn.linear import Linear
from mass.nn.norm import make_norm
from mass.spec import EmbeddingSpec, StackSpec

POSITIONS_KEY = "embedding.positions"  # of a learned table, within its stack
_FIRST_SINUSOID = 2  # fairseq counts positions from its padding id plus one


def sinusoids(length: int, dim: int, original: bool = False) -> Tensor:
    """`[length, dim]`: all sines, then all cosines. fairseq's frequencies end at exactly 1 / 10000."""
    half = dim // 2
    first, steps = (0, half) if original else (_FIRST_SINUSOID, max(half - 1, 1))
    frequencies = torch.exp(torch.arange(half) * -(math.log(10000) / steps))
    angles = torch.arange(first, first + length)[:, None] * frequencies
    return F.pad(torch.cat([angles.sin(), angles.cos()], dim=1), (0, dim % 2))


def random_table(rows: int, dim: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, dim) * dim**-0.5)


def width_adapter(in_dim: int, out_dim: int) -> nn.Module:
    """Joins a word table to a stack of another width."""
    if in_dim == out_dim:
        return nn.Identity()
    linear = Linear(in_dim, out_dim, bias=False)
    nn.init.xavier_uniform_(linear.weight)
    return linear


class Table(nn.Module):
    """Vectors that belong to a language, or to a group of languages, rather than to a stack."""

    def __init__(self, rows: int, dim: int) -> None:
        super().__init__()
        self.weight = random_table(rows, dim)


class Embedding(nn.Module):
    """The part that each stack has for itself. Word vectors come from outside, because stacks share them."""

    positions: Tensor | None

    def __init__(self, spec: EmbeddingSpec, stack: StackSpec, *, is_decoder: bool) -> None:
        super().__init__()
        # Only a transformer needs an input of its own width.
        dim = stack.dim if stack.kind == "transformer" and not spec.factorized else spec.dim
        self.out_dim = stack.dim if spec.factorized else dim
        self.scale = math.sqrt(dim) if spec.scale else 1.0
        self.adapter = width_adapter(spec.dim, dim)
        if stack.positions == "learned":
            self.positions = random_table(stack.max_length, dim)
        else:
            is_fixed, original = stack.positions.startswith("sinusoidal"), stack.positions == "sinusoidal_original"
            table = sinusoids(stack.max_length, dim, original) if is_fixed else None
            self.register_buffer("positions", table, persistent=False)
        self.segments = random_table(spec.segments, dim) if spec.segments and not is_decoder else None
        self.norm = make_norm(stack, dim) if spec.norm else nn.Identity()
        self.lift = Linear(dim, stack.dim) if spec.factorized else nn.Identity()

    def forward(self, words: Tensor, positions: Tensor, segments: Tensor | None = None) -> Tensor:
        """All but `lift`, which comes after the dropout."""
        x = self.adapter(words)
        if self.positions is not None:
            x = torch.add(F.embedding(positions, self.positions), x, alpha=self.scale)
        elif self.scale != 1:
            x = x * self.scale
        if self.segments is not None:
            has_choice = segments is not None and len(self.segments) > 1
            x = x + (F.embedding(segments, self.segments) if has_choice else self.segments[0])  # type: ignore[arg-type]
        return self.norm(x)
