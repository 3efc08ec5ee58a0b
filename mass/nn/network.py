"""The one model: word tables, encoders and decoders by key, and a route that picks among them."""

from collections.abc import Iterable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.batch import Batch, Packed
from mass.nn.answers import answer_loss
from mass.nn.attention import Memory, PackedAttention, key_bias
from mass.nn.dropout import Dropout
from mass.nn.embedding import Table
from mass.nn.flash import MOST_SEQUENCES
from mass.nn.grid import Grid, round_rows
from mass.nn.heads import Pooler, make_head, pool
from mass.nn.linear import project
from mass.nn.loss import Loss, token_loss
from mass.nn.passes import Pass
from mass.nn.regression import unstandardize_outputs
from mass.nn.stack import Stack
from mass.spec import HeadSpec, ModelSpec, StackSpec, TableUse


class Parts[Part: nn.Module](nn.Module):
    """Like nn.ModuleDict, which refuses keys that are also method names, such as Tongan's `to`."""

    def __init__(self, parts: Iterable[tuple[str, Part]]) -> None:
        super().__init__()
        self._modules.update(parts)

    def __getitem__(self, key: str | None) -> Part:
        return self._modules[key]  # type: ignore[index,return-value]


class Network(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.reduced_dtype: torch.dtype | None = None  # for the matrix products; None means that of the weights
        self.flash_from: int | None = None  # the length of a batch's keys from which a GPU attends without padding
        self.compiled = False  # the layers, while training

        languages, dim = spec.languages.values(), spec.embedding.dim
        table_shapes = {
            key: (language.vocab_size, spec.output_dim if key == language.output_table else dim)
            for language in languages
            for key in language.tables.values()
        }
        encoders = dict.fromkeys(language.encoder for language in languages if language.encoder)
        decoders = dict.fromkeys(language.decoder for language in languages if language.decoder)
        self.tables = Parts((key, Table(*shape)) for key, shape in table_shapes.items())
        self.language_vectors = Parts((name, Table(1, dim)) for name in spec.languages if spec.embedding.languages)
        self.encoders = Parts((key, Stack(spec, spec.encoder, is_decoder=False)) for key in encoders)
        self.decoders = Parts((key, Stack(spec, spec.decoder, is_decoder=True)) for key in decoders if spec.decoder)
        self.pooler = Pooler(spec.pooler, spec.encoder.dim) if spec.pooler else None
        self.heads = Parts((name, make_head(head, spec)) for name, head in spec.heads.items())
        if spec.encoder.is_recurrent:
            # No norm enlarges its input, and the gates learn slowly from one as small as an output layer's weights.
            for key in {language.table for language in languages if language.output_table or not spec.scores_tokens}:
                self.tables[key].weight.data.mul_(dim**0.5)

    @property
    def dtype(self) -> torch.dtype:
        return self.reduced_dtype or next(self.tables.parameters()).dtype

    def table(self, language: str, use: TableUse = "output") -> Tensor:
        """`[V, D]`: the language's output layer or input vectors. Most models have one table for all uses."""
        return self.tables[self.spec.languages[language].tables[use]].weight

    def output_bias(self, head: str) -> Tensor | None:
        return self.heads[head].bias  # type: ignore[return-value]

    def words(self, tokens: Tensor, language: str, use: TableUse) -> Tensor:
        words = F.embedding(tokens, self.table(language, use))
        return words + self.language_vectors[language].weight if self.spec.embedding.languages else words

    def forward(self, batch: Batch, smoothing: float = 0.0, count_correct: bool = False) -> dict[str, Loss]:
        """The loss of each head that the batch has a target for."""
        dropout, grid = Dropout(self.training), Grid(batch.source)
        places = {name: target.at for name, target in batch.targets.items()}
        if batch.decoder:
            encoded = self.encoder_states(batch.source, batch.route.source, dropout, grid)
            states = self.decode(batch.decoder, batch.route.target, self._memory(encoded, batch.source, grid), dropout)
            size = len(batch.decoder.tokens)
            inputs = {name: states[:size] if at is None else states.index_select(0, at) for name, at in places.items()}
        else:
            inputs = self._head_inputs(batch.source, batch.route.source, dropout, grid, places)

        losses = {}
        for name, target in batch.targets.items():
            spec, head, read = self.spec.heads[name], self.heads[name], inputs[name]
            if not spec.scores_tokens:
                losses[name] = answer_loss(spec, self._answer(name, read), target, grid, smoothing)
                continue
            table, bias = self.table(batch.route.target), self.output_bias(name)
            vectors = (
                head(read, self.dtype) if target.spans is None else head(read, target.spans, target.at, self.dtype)
            )
            losses[name] = token_loss(vectors, table, target.values, self.dtype, smoothing, count_correct, bias)
        return losses

    def answer_logits(self, source: Packed, language: str, dropout: Dropout, grid: Grid | None = None) -> Tensor:
        """Of the model's answer head, in fp32: `[B, outputs]`, or `[T, 2]` for the ends of a span.

        A head with standardized targets returns its predictions on the labels' scale, in float64.
        """
        name = self.spec.answer_head
        assert name is not None
        inputs = self._head_inputs(source, language, dropout, grid or Grid(source), {name: None})
        return unstandardize_outputs(self.spec.heads[name], self._answer(name, inputs[name]))

    def _answer(self, name: str, read: Tensor) -> Tensor:
        head = self.heads[name]
        return head(read.to(head.get_parameter("weight").dtype)).float()

    def _head_inputs(
        self, source: Packed, language: str, dropout: Dropout, grid: Grid, places: Mapping[str, Tensor | None]
    ) -> dict[str, Tensor]:
        """What each head reads of the encoder's states. `places` has the rows whose tokens it predicts, if not all."""
        heads = self.spec.heads
        rows = {name: self._rows_read(heads[name], at, grid) for name, at in places.items()}
        if len(few := [picked for picked in rows.values() if picked is not None]) == len(rows):
            sizes = [part.shape[0] for part in few]
            filler = round_rows(sum(sizes)) - sum(sizes) if self.training else 0
            wanted = F.pad(torch.cat(few), (0, filler))  # the last layer is spared the other rows
            states = self.encoder_states(source, language, dropout, grid, wanted)
            inputs = dict(zip(rows, states[: sum(sizes)].split(sizes), strict=True))
        else:
            states = self.encoder_states(source, language, dropout, grid)
            inputs = {name: self._read(heads[name], picked, states, grid) for name, picked in rows.items()}
        for name, read in inputs.items():
            if heads[name].reads_pooled and self.pooler:
                inputs[name] = dropout(self.pooler(read), self.spec.training.dropout)
        return inputs

    def _rows_read(self, head: HeadSpec, at: Tensor | None, grid: Grid) -> Tensor | None:
        """None if the head needs all."""
        if head.reads_pooled and self.spec.pooler and self.spec.pooler.pooling in ("first", "last"):
            return grid.edge_rows(self.spec.pooler.pooling == "last")
        return at if head.kind == "tokens" else None

    def _read(self, head: HeadSpec, rows: Tensor | None, states: Tensor, grid: Grid) -> Tensor:
        if rows is not None:
            return states.index_select(0, rows)
        if head.reads_pooled and self.spec.pooler:
            return pool(states, grid, self.spec.pooler.pooling)
        return states[: grid.size]

    def token_logits(self, head: str, states: Tensor, language: str) -> Tensor:
        """`[N, D]` -> `[N, V]` in fp32, for inference."""
        dtype, bias = self.dtype, self.output_bias(head)
        vectors, table = self.heads[head](states, dtype).to(dtype), self.table(language).to(dtype)
        return project(vectors.contiguous(), table, None if bias is None else bias.to(dtype)).float()

    def encoder_states(
        self,
        source: Packed,
        language: str,
        dropout: Dropout,
        grid: Grid | None = None,
        rows: Tensor | None = None,
        layers: list[Tensor] | None = None,
    ) -> Tensor:
        """The first T rows are real, unless `rows` picks others. `layers` collects every layer's states."""
        grid, spec = grid or Grid(source), self.spec.encoder
        stack = self.encoders[self.spec.languages[language].encoder]
        bias = None if spec.mask == "causal" else self._source_bias(source, grid)
        if spec.mask == "prefix":
            bias = _prefix_bias(source, grid)
        rate = self.spec.training.attention_dropout
        attention = PackedAttention(grid, spec, dropout, rate, stack.with_positions(bias, grid), spec.mask == "causal")
        only_padding = spec.mask == "causal" or (spec.mask == "full" and self.spec.training.hidden_token is None)
        attention.flash_self = only_padding and _has_plain_scores(spec) and self._flashes(grid)
        words = self.words(grid.fill(source.tokens), language, "encoder")
        segments = None if source.segments is None else grid.fill(source.segments)
        run = Pass(
            attention, dropout, self.dtype, grid, rows=rows, states=layers, compiled=self.compiled and self.training
        )
        return stack(words, grid.fill(source.positions), run, segments)

    def encode(self, source: Packed, language: str, dropout: Dropout) -> Memory:
        grid = Grid(source)
        return self._memory(self.encoder_states(source, language, dropout, grid), source, grid)

    def decode(self, inputs: Packed, language: str, memory: Memory, dropout: Dropout) -> Tensor:
        """States under teacher forcing; the first T rows are real."""
        assert self.spec.decoder is not None
        grid, rate = Grid(inputs), self.spec.training.attention_dropout
        stack = self.decoders[self.spec.languages[language].decoder]
        attention = PackedAttention(
            grid, self.spec.decoder, dropout, rate, stack.with_positions(None, grid), True, memory
        )
        attention.flash_self = _has_plain_scores(self.spec.decoder) and self._flashes(grid)
        attention.flash_source = self.spec.training.hidden_token is None and self._flashes(memory.grid)
        words = self.words(grid.fill(inputs.tokens), language, "decoder")
        run = Pass(attention, dropout, self.dtype, compiled=self.compiled and self.training)
        return stack(words, grid.fill(inputs.positions), run)

    def _flashes(self, keys: Grid) -> bool:
        if self.flash_from is None or keys.slots.is_cpu or self.dtype == torch.float32:
            return False
        return keys.shape[1] >= self.flash_from and keys.shape[0] <= MOST_SEQUENCES

    def _memory(self, states: Tensor, source: Packed, grid: Grid) -> Memory:
        return Memory(states.to(self.dtype), grid, self._source_bias(source, grid))

    def _source_bias(self, source: Packed, grid: Grid) -> Tensor | None:
        hidden_token = self.spec.training.hidden_token
        if hidden_token is None:
            return None if grid.is_full else key_bias(grid.real)
        visible = grid.real & (source.tokens[grid.cells].view(grid.shape) != hidden_token)
        # A softmax needs a key, so a sequence that is hidden whole stays visible.
        return key_bias(torch.where(visible.any(1, keepdim=True), visible, grid.real))


def _has_plain_scores(stack: StackSpec) -> bool:
    return stack.positions != "relative" and not stack.residual_attention


def _prefix_bias(source: Packed, grid: Grid) -> Tensor:
    """`[B, 1, L, L]`: a position sees the first text and its own past."""
    in_prefix = (
        grid.real if source.segments is None else grid.real & (source.segments[grid.cells].view(grid.shape) == 0)
    )
    past = in_prefix.new_ones(grid.shape[1], grid.shape[1]).tril_()
    return torch.where(in_prefix[:, None, None] | past, 0.0, -torch.inf)
