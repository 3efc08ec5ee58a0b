"""An encoder or a decoder of any kind, from word vectors to states."""

from dataclasses import replace

from torch import Tensor, nn

from mass.nn.convolution import GatedConvolutions
from mass.nn.embedding import Embedding, width_adapter
from mass.nn.grid import Grid
from mass.nn.passes import Pass
from mass.nn.recurrent import Recurrent
from mass.nn.relative import RelativePositions
from mass.nn.rotary import rotations
from mass.nn.text_cnn import TextCnn
from mass.nn.transformer import Transformer
from mass.spec import ModelSpec, StackSpec


class Stack(nn.Module):
    body: Transformer | Recurrent | GatedConvolutions | TextCnn

    def __init__(self, spec: ModelSpec, stack: StackSpec, *, is_decoder: bool) -> None:
        super().__init__()
        self.spec, self.rate = stack, spec.training.dropout
        self.embedding = Embedding(spec.embedding, stack, is_decoder=is_decoder)
        causal = is_decoder or stack.mask == "causal"
        self.relative = RelativePositions(stack.heads, causal) if stack.positions == "relative" else None
        if stack.kind == "transformer":
            self.body = Transformer(stack, spec.training, spec.encoder.dim if is_decoder else None)
        elif stack.is_recurrent:
            self.body = Recurrent(stack, self.embedding.out_dim, self.rate)
        elif stack.kind == "text_cnn":
            self.body = TextCnn(stack, self.embedding.out_dim)
            if isinstance(self.embedding.positions, nn.Parameter):
                # Windows know the order anyway. This way, positions beyond pre-training's length add no noise.
                nn.init.zeros_(self.embedding.positions)
        else:
            self.body = GatedConvolutions(stack, self.embedding.out_dim)
        self.adapter = width_adapter(stack.dim, spec.embedding.dim) if is_decoder else nn.Identity()

    def with_positions(self, bias: Tensor | None, grid: Grid) -> Tensor | None:
        """Adds relative positions to the bias of the attention scores."""
        if self.relative is None:
            return bias
        square = self.relative.square(grid.shape[1])
        return square if bias is None else square + bias

    def embed(self, words: Tensor, positions: Tensor, run: Pass, segments: Tensor | None = None) -> Tensor:
        """The first layer's input."""
        return self.embedding.lift(run.dropout(self.embedding(words, positions, segments), self.rate))

    def forward(self, words: Tensor, positions: Tensor, run: Pass, segments: Tensor | None = None) -> Tensor:
        if self.spec.positions == "rotary":
            run = replace(run, turns=rotations(positions, self.spec.head_width))
        return self.adapter(self.body(run.keep(self.embed(words, positions, run, segments)), run))
