"""Timing a function that answers a list of inputs."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

_WARM_UP_INPUTS = 2


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_megabytes: float
    outputs: Sequence[Any] = ()


def best_pass[Input](
    answer: Callable[[Sequence[Input]], Sequence[Any]], inputs: Sequence[Input], passes: int, pid: int | None = None
) -> Timed:
    """The fastest pass after a short warm-up. `pid` is the process that does the work, if it is not this one."""
    answer(inputs[:_WARM_UP_INPUTS])
    seconds = []
    for _ in range(passes):
        start = time.perf_counter()
        outputs = answer(inputs)
        seconds.append(time.perf_counter() - start)
    return Timed(min(seconds), peak_megabytes(pid), outputs)


def best_batch_size[Input](
    answer: Callable[[int, Sequence[Input]], Sequence[Any]], inputs: Sequence[Input], passes: int
) -> Timed:
    """Like `best_pass`, at the best batch size, which is `answer`'s first argument."""
    size = climb(lambda size: best_pass(partial(answer, size), inputs, 1).seconds, min(8, len(inputs)), len(inputs))
    return best_pass(partial(answer, size), inputs, passes)


def climb(attempt: Callable[[int], float], start: int, most: int) -> int:
    """The batch size with the fewest seconds: from `start`, double while that helps, or else halve."""
    best, seconds = start, attempt(start)
    for factor in 2, 0.5:
        while (size := min(max(round(best * factor), 1), most)) != best and (found := attempt(size)) < seconds:
            best, seconds = size, found
        if best != start:
            break
    return best


def peak_megabytes(pid: int | None = None) -> float:
    """The resident peak of this process. Or that of another, plus what its forked workers hold apart from it."""

    def kilobytes(path: str, field: str) -> int:
        return int(re.findall(rf"^{field}:\s+(\d+)", Path(path).read_text(), re.MULTILINE)[0])

    lists = Path(f"/proc/{pid}/task").glob("*/children") if pid else ()
    workers = [worker for path in lists for worker in path.read_text().split()]
    own = kilobytes(f"/proc/{pid or os.getpid()}/status", "VmHWM")
    return (own + sum(kilobytes(f"/proc/{worker}/smaps_rollup", "Private_Dirty") for worker in workers)) / 1024
