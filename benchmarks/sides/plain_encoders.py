"""The encoders that Transformers lacks, from torch's own modules, on padded `[B, L, D]` batches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.spec import ModelSpec, StackSpec
from sides.stopwatch import Timed
from sides.updating import IGNORED, Loop, Tensors, Work


class Recurrent(nn.Module):
    def __init__(self, spec: StackSpec, in_dim: int, rate: float) -> None:
        super().__init__()
        kind, self.rate = nn.LSTM if spec.kind == "lstm" else nn.GRU, rate
        self.layers = kind(in_dim, spec.dim, spec.layers, batch_first=True, dropout=rate)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        return F.dropout(self.layers(x)[0], self.rate)


class GatedConvolutions(nn.Module):
    def __init__(self, spec: StackSpec, in_dim: int, rate: float) -> None:
        super().__init__()
        self.kernel, self.block = spec.kernel, spec.block
        in_dims = [in_dim, *[spec.dim] * (spec.layers - 1)]
        self.layers = nn.ModuleList(nn.Conv1d(dim, 2 * spec.dim, spec.kernel) for dim in in_dims)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = residual = x.transpose(1, 2)
        for index, layer in enumerate(self.layers):
            x = F.glu(layer(F.pad(x, (self.kernel - 1, 0))), dim=1)
            if index % self.block == 0:
                x = residual = x + residual if index else x
        return x.transpose(1, 2)


class TextCnnBlock(nn.Module):
    def __init__(self, kernel: int, in_dim: int, dim: int) -> None:
        super().__init__()
        self.filters, self.norm = nn.Conv1d(in_dim, dim, kernel, padding=kernel // 2), nn.LayerNorm(dim)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        windows = self.filters((x * real[:, :, None]).transpose(1, 2))[:, :, -x.shape[1] :]
        return self.norm(windows.transpose(1, 2)).relu()


class TextCnn(nn.Module):
    def __init__(self, spec: StackSpec, in_dim: int, rate: float) -> None:
        super().__init__()
        dim = spec.dim // len(spec.kernels)
        self.branches = nn.ModuleList(
            nn.ModuleList(TextCnnBlock(kernel, dim if depth else in_dim, dim) for depth in range(spec.layers))
            for kernel in spec.kernels
        )

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        outputs = []
        for branch in self.branches:
            states = x
            for block in branch.children():
                states = block(states, real)
            outputs.append(states)
        return torch.cat(outputs, dim=2)


class RealFormerLayer(nn.Module):
    def __init__(self, spec: StackSpec, rate: float) -> None:
        super().__init__()
        dim, self.heads, self.scale, self.drop = spec.dim, spec.heads, spec.score_scale, nn.Dropout(rate)
        self.qkv, self.out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.feed_forward = nn.Sequential(nn.Linear(dim, spec.ffn_dim), nn.GELU(), nn.Linear(spec.ffn_dim, dim))
        self.first_norm, self.second_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)

    def forward(self, x: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = scores + (query * self.scale) @ key.transpose(2, 3)
        mixed = (self.drop(scores.softmax(3)) @ value).transpose(1, 2).flatten(2)
        x = self.first_norm(x + self.drop(self.out(mixed)))
        return self.second_norm(x + self.drop(self.feed_forward(x))), scores


class RealFormer(nn.Module):
    def __init__(self, spec: StackSpec, in_dim: int, rate: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(RealFormerLayer(spec, rate) for _ in range(spec.layers))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        scores = torch.where(real, 0.0, -torch.inf)[:, None, None, :]
        for layer in self.layers:
            x, scores = layer(x, scores)
        return x


_BODIES = {"lstm": Recurrent, "gru": Recurrent, "gated_cnn": GatedConvolutions, "text_cnn": TextCnn}


class LanguageModel(nn.Module):
    """Only the positions that have a label reach the output layer."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        stack, dim, (head,), words = spec.encoder, spec.embedding.dim, spec.heads.values(), spec.outputs[0]
        self.words, self.drop = nn.Embedding(words.vocab_size, dim), nn.Dropout(spec.training.dropout)
        self.positions = nn.Embedding(stack.max_length, dim) if stack.positions == "learned" else None
        self.norm = nn.LayerNorm(dim) if spec.embedding.norm else nn.Identity()
        self.body = _BODIES.get(stack.kind, RealFormer)(stack, dim, spec.training.dropout)
        transform = [nn.Linear(stack.dim, spec.output_dim), nn.GELU(), nn.LayerNorm(spec.output_dim)]
        self.transform = nn.Sequential(*transform * head.transform)
        self.output = nn.Linear(spec.output_dim, words.vocab_size, bias=head.bias)
        nn.init.normal_(self.words.weight, std=0.02)
        if not words.output_table:
            self.output.weight = self.words.weight

    def forward(self, inputs: Tensors, labels: Tensor) -> tuple[Tensor, Tensor]:
        ids, scored = inputs["input_ids"], labels != IGNORED
        x = self.words(ids) + self.positions.weight[: ids.shape[1]] if self.positions else self.words(ids)
        states = self.body(self.drop(self.norm(x)), inputs.get("attention_mask", scored).bool())
        return self.output(self.transform(states[scored])), labels[scored]


def train(spec: ModelSpec, work: Work) -> dict[str, Timed]:
    model = LanguageModel(spec)
    blocks = [] if spec.encoder.is_recurrent else [model.body]  # torch cannot compile its recurrent layers
    return Loop(model, model, work).timings("plain torch", blocks)
