"""A bare training loop in plain torch, as it is and compiled. It gets its batches for nothing."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sides.stopwatch import Timed, peak_megabytes

IGNORED = -100  # a label; the default of torch's loss

Tensors = dict[str, Tensor]  # a model's inputs, and `labels`
Scoring = Callable[
    [Tensors, Tensor], tuple[Tensor, Tensor]
]  # inputs and labels -> `[N, classes]` logits and `[N]` labels


@dataclass(frozen=True)
class Work:
    batches: Path  # a list of `Tensors`; the first only warms up
    bf16: bool
    compiles: bool
    clips: bool = False


class Loop:
    def __init__(self, model: nn.Module, score: Scoring, work: Work) -> None:
        self.model, self.score, self.work = model.train(), score, work
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
        self.warm_up, *self.batches = torch.load(work.batches)
        self.loss: Callable[[Tensor, Tensor], Tensor] = _loss
        self.update(self.warm_up)

    def update(self, batch: Tensors) -> float:
        """Returns its seconds."""
        start, inputs = time.perf_counter(), {name: tensor for name, tensor in batch.items() if name != "labels"}
        with torch.autocast("cpu", torch.bfloat16, enabled=self.work.bf16):
            loss = self.loss(*self.score(inputs, batch["labels"]))
        loss.backward()
        if self.work.clips:
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return time.perf_counter() - start

    def timings(self, name: str, blocks: Iterable[nn.Module]) -> dict[str, Timed]:
        """Compiling a repeated block takes a fraction of the time that the whole model would."""
        found = {name: Timed(sum(map(self.update, self.batches)), peak_megabytes())}
        if self.work.compiles:
            varies = len({tuple(tensor.shape for tensor in batch.values()) for batch in self.batches}) > 1
            for block in blocks:
                block.compile(dynamic=varies)
            self.loss = torch.compile(_loss, dynamic=True)
            found[f"{name}, compiled"] = Timed(sum(map(self._compiled_update, self.batches)), peak_megabytes())
        return found

    def _compiled_update(self, batch: Tensors) -> float:
        """An update that had to compile something is made again."""
        counts = torch._dynamo.utils.counters["stats"]
        while True:
            graphs, seconds = counts["unique_graphs"], self.update(batch)
            if counts["unique_graphs"] == graphs:
                return seconds


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels)
