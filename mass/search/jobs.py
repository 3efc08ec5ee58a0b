"""The search of one batch, in this process or in forked ones."""

import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import torch

from mass.example import Ints
from mass.search.beam import beam_search
from mass.search.ensemble import Ensemble, Predictor
from mass.search.hypotheses import Hypotheses, Hypothesis
from mass.search.options import SearchOptions
from mass.search.sampling import sample
from mass.vocab import Vocab
from mass.workers import Workers

Found = list[list[Hypothesis]]

_MOST_PROCESSES = 16  # a block of input has too little work for more, so larger machines keep to threads
_DISTINCT_IN_LOOP = 0.75  # at most this share of its runs of four tokens


class Job(NamedTuple):
    sources: Sequence[Ints]  # framed
    limits: Ints  # of each source's outputs
    seeds: Sequence[Sequence[int]]  # for each source's samples
    options: SearchOptions


@torch.inference_mode()
def run_job(ensemble: Ensemble, vocab: Vocab, job: Job, stop: Event) -> Found:
    options = job.options
    predictor = Predictor(ensemble, vocab, job.sources, options.temperature)
    live = Hypotheses(predictor, vocab, job.limits, options, copies=options.nbest if options.sample else 1)
    if options.sample:
        sample(live, job.seeds, stop)
        return live.best()
    beam_search(live, stop)
    found = live.best()
    # Pruning drops the weak endings that would have stopped the search before a loop ran away.
    was_pruned = options.prune is not None and options.beam > 1
    if was_pruned and (loops := [place for place, best in enumerate(found) if _loops(best[0].tokens)]):
        again = Job([job.sources[place] for place in loops], job.limits[loops], [], replace(options, prune=None))
        for place, best in zip(loops, run_job(ensemble, vocab, again, stop), strict=True):
            found[place] = best
    return found


def _loops(output: Ints) -> bool:
    """Whether some four tokens come three times, and repeats are a large part. A long text has a few anyway."""
    tokens = output.tolist()
    counts = Counter(zip(*(tokens[start:] for start in range(4)), strict=False))
    return max(counts.values(), default=0) >= 3 and len(counts) <= _DISTINCT_IN_LOOP * counts.total()


class SearchProcesses:
    """One for each core. Threads would spend a fifth of a small model's time waiting for Python's lock."""

    def __init__(self, ensemble: Ensemble, vocab: Vocab, count: int) -> None:
        self.ensemble, self.vocab, self.count = ensemble, vocab, count
        self.stop: Any = multiprocessing.get_context("fork").Event()
        self.workers = Workers(self._run, count)
        self._is_warm = False

    def map(self, jobs: Iterable[Job]) -> list[Found]:
        if not self._is_warm:  # matrices are laid out at first use, and the processes should share that memory
            threads, self._is_warm = torch.get_num_threads(), True
            self._run(Job([np.array([self.vocab.eos])], np.array([1]), [], SearchOptions(beam=1)))
            torch.set_num_threads(threads)
        return list(self.workers.map(jobs))

    def _run(self, job: Job) -> Found:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        return run_job(self.ensemble, self.vocab, job, self.stop)


@contextmanager
def search_processes(ensemble: Ensemble, vocab: Vocab) -> Iterator[SearchProcesses | None]:
    """They start with the first large input. None where forking is unsafe or gains nothing."""
    cores = torch.get_num_threads()
    if sys.platform != "linux" or ensemble.device.type != "cpu" or not 1 < cores <= _MOST_PROCESSES:
        yield None
        return
    processes = SearchProcesses(ensemble, vocab, cores)
    with processes.workers:
        try:
            yield processes
        finally:
            processes.stop.set()  # after Ctrl-C or an error, the workers must not finish their batches
