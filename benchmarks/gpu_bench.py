"""What the jobs of gpu.py share: the folders, the sizes, and turns on the card."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from common import transformer_flags

from mass.evaluation.translation import bleu
from mass.text.lines import read_lines

SIZES = {"small": (3, 256, 1024, 4), "base": (6, 512, 2048, 8)}
_TOY_SIZE, _TOY_LINES = (1, 32, 64, 2), 16


def compiled_graphs() -> int:
    from torch._dynamo.utils import counters  # slow to import

    return counters["stats"]["unique_graphs"]


@dataclass(frozen=True)
class Bench:
    multi30k: Path
    work: Path
    toy: bool  # a rehearsal on the CPU, whose figures mean nothing
    lock: int  # a file descriptor; every job starts with a shared lock on it
    rank: int = 0  # a job of two ranks starts the second as a process of its own

    @property
    def device(self) -> str:
        return "cpu" if self.toy else "cuda"

    @property
    def fp16(self) -> list[str]:
        return [] if self.toy else ["--fp16"]

    @property
    def precisions(self) -> list[str]:
        return ["fp32", "bf16", *([] if self.toy else ["fp16"])]

    def shape(self, size: str) -> list[str]:
        return transformer_flags(*(_TOY_SIZE if self.toy else SIZES[size]))

    def test_text(self, lang: str) -> list[str]:
        return list(read_lines(self.multi30k / f"test_2016_flickr.{lang}"))[: _TOY_LINES if self.toy else None]

    def bleu(self, outputs: list[str]) -> float:
        return bleu(outputs, [self.test_text("de")]).score

    def clock_barrier(self) -> None:
        if not self.toy:
            torch.cuda.synchronize()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait until every other job has finished or is waiting too. So jobs start and warm up side by side."""
        self.clock_barrier()
        if self.rank:  # it keeps step with the first
            yield
            return
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self.lock, fcntl.LOCK_UN)
