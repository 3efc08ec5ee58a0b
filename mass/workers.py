"""Spreads work over all cores. Results keep their order, so the number of cores never shows in them."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any

from mass.errors import UserError

_MOST_WORKERS = 16  # one reader cannot feed more, and each has a cache of its own
_function: Callable[[Any], Any]


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], most_workers: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`. Each worker keeps one copy of `function`, and only a few items are in memory at a time."""
    items = iter(items)
    workers = min(_usable_cores(), most_workers or _MOST_WORKERS)
    # The first item is done here: small inputs then start no process, and forked workers inherit what it loaded.
    yield from map(function, islice(items, 1) if workers > 1 else items)

    with Workers(function, workers) as pool:
        yield from pool.map(items)


class Workers[Item, Result]:
    """Processes that start with the first item. Where they are forked, `function` need not be picklable."""

    def __init__(self, function: Callable[[Item], Result], count: int) -> None:
        self.count = count
        # Python's default would pickle the function, and import the caller's program again in every worker.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
        self._pool = ProcessPoolExecutor(count, context, initializer=_start_worker, initargs=(function,))

    def map(self, items: Iterable[Item]) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self._pool.submit(_call, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool:
            raise UserError(
                "A worker process was killed, perhaps for lack of memory. Free some and try again."
            ) from None

    def __enter__(self) -> "Workers[Item, Result]":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    # Ctrl-C and `timeout` signal a whole process group. Only the parent should hear them and wind the pool down:
    # a worker that dies halfway through sending a result leaves the pool waiting for the rest.
    os.setpgrp()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent()


def exit_with_parent() -> None:
    """A child otherwise goes on, or waits forever, once its parent has been killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _call(item: Any) -> Any:
    return _function(item)
