"""Searching any number of sources: sorting them, cutting them into batches and spreading those over the cores."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise, repeat
from threading import Event

import numpy as np
import torch

from mass.errors import UserError
from mass.example import Ints
from mass.nn.network import Network
from mass.search.ensemble import Ensemble, split_by_tokens
from mass.search.hypotheses import Hypothesis
from mass.search.jobs import Found, Job, SearchProcesses, run_job
from mass.search.options import SearchOptions
from mass.spec import Route
from mass.vocab import Vocab

__all__ = ["Hypothesis", "search", "search_all"]

_MOST_THREAD_WORKERS = 4  # more would wait for Python's lock; further cores share the workers' matrix products
_LEAST_WORKER_TOKENS = 256
_LEAST_THREAD_WORK = 500_000  # source tokens times the ensemble's cache width
_LARGE_CACHE_WIDTH = 4096  # such a model's weights do not fit a processor's caches
_LEAST_WORKER_ROWS = 96  # of such a model
_CACHED_NUMBERS = 50_000_000  # for the sources of a batch; their outputs need about as many again
_MOST_BATCH_TOKENS = 1 << 14


def search_all(
    networks: Sequence[Network],
    route: Route,
    vocab: Vocab,
    sources: Sequence[Ints],
    options: SearchOptions,
    source_vocab: Vocab | None = None,
) -> list[list[Hypothesis]]:
    """The best hypotheses of each source, best first. `vocab` is the target's; sources end with the end token.

    The model's other special tokens are added here, from `source_vocab` if the source has its own.
    Uses the weights as they are now and changes nothing, so it can be called between updates.
    """
    return search(Ensemble(networks, route), vocab, sources, options, source_vocab=source_vocab)


def search(
    ensemble: Ensemble,
    vocab: Vocab,
    sources: Sequence[Ints],
    options: SearchOptions,
    numbers: Sequence[int] | None = None,
    processes: SearchProcesses | None = None,
    source_vocab: Vocab | None = None,
) -> list[list[Hypothesis]]:
    """Like `search_all`, for repeated calls. A source's samples follow from the seed and its entry in `numbers`."""
    if not len(sources):
        return []
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    lengths = [len(sources[index]) for index in order]
    if lengths[0] > ensemble.longest_source:
        raise UserError(f"A source has {lengths[0]:,} tokens; the model reads at most {ensemble.longest_source:,}.")
    if not len(ensemble.framing.framed(sources[order[-1]], source_vocab or vocab)):
        raise UserError("A prompt is empty, and this model has no start token to continue from.")
    if options.min_length > ensemble.longest_output:
        raise UserError(
            f"--min-length is {options.min_length:,} tokens; the model writes at most {ensemble.longest_output:,}."
        )
    seed = int(torch.randint(1 << 62, ())) if options.sample and options.seed is None else options.seed or 0
    framing = ensemble.framing
    inputs = [framing.framed(sources[index], source_vocab or vocab) for index in order]
    limits = np.array([min(framing.limit(length, options), ensemble.longest_output) for length in lengths])
    seeds = [(seed, numbers[index] if numbers else index) for index in order]
    if framing.is_prompted:  # a prompt's length says nothing of its output's
        lengths = ((limits + lengths) // 2 + 1).tolist()

    workers, threads = _cores(ensemble, sum(lengths), len(sources) * options.width)
    if processes and workers > 1 and sum(lengths) >= processes.count * _LEAST_WORKER_TOKENS:
        workers = processes.count
    else:
        processes = None
    jobs = [
        Job(inputs[batch], limits[batch], seeds[batch], options)
        for batch in _batches(lengths, options.batch_tokens or _batch_tokens(ensemble, options), workers)
    ]
    done = (
        processes.map(jobs) if processes else _map_on_threads(partial(run_job, ensemble, vocab), jobs, workers, threads)
    )
    found = [best for batch in done for best in batch]
    return [found[place] for place in np.argsort(order)]


def _batch_tokens(ensemble: Ensemble, options: SearchOptions) -> float:
    """Large batches pay because few of their steps are spent on the last unfinished sentences."""
    tokens = min(_CACHED_NUMBERS / ensemble.cache_width, _MOST_BATCH_TOKENS)
    return tokens / options.width if options.sample else tokens * 5 / max(options.width, 5)


def _batches(lengths: Sequence[int], most_tokens: float, workers: int) -> list[slice]:
    """Runs of about equal work, as many for each worker. `lengths` descend."""
    # Padding costs only in attention, but one long source must not widen a whole batch of short ones.
    ends = np.cumsum(lengths)
    count = workers * math.ceil(ends[-1] / most_tokens / workers)
    cuts = np.unique([0, *np.searchsorted(ends, np.arange(1, count) * ends[-1] / count), len(lengths)]).tolist()
    return [
        slice(start + run.start, start + run.stop)
        for start, stop in pairwise(cuts)
        for run in split_by_tokens(lengths[start:stop], 3 * most_tokens)
    ]


def _cores(ensemble: Ensemble, tokens: int, hypotheses: int) -> tuple[int, int]:
    """Workers, and threads for each. A step is many small operations, so a batch for each core beats splitting them.

    Threads wait for one another after every operation, which on a busy machine costs far more than a small job.
    """
    cores = torch.get_num_threads()
    if ensemble.device.type != "cpu":
        return 1, cores
    workers, useful = tokens // _LEAST_WORKER_TOKENS, tokens * ensemble.cache_width // _LEAST_THREAD_WORK
    if ensemble.cache_width >= _LARGE_CACHE_WIDTH:  # each worker reads all weights in each step, however few its rows
        workers, useful = min(workers, hypotheses // _LEAST_WORKER_ROWS), max(useful, _MOST_THREAD_WORKERS)
    workers = max(1, min(cores, _MOST_THREAD_WORKERS, workers))
    return workers, max(1, min(cores, useful) // workers)


def _map_on_threads(
    function: Callable[[Job, Event], Found], batches: Sequence[Job], workers: int, threads: int
) -> list[Found]:
    stop, before = Event(), torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,))
    torch.set_num_threads(threads)
    try:
        return list((pool.map if workers > 1 else map)(function, batches, repeat(stop)))
    finally:
        stop.set()  # after Ctrl-C or an error, the workers must not finish their batches
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
