"""What a run costs besides its work: starting, validating and saving."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from common import PLUGIN, RECIPE, STOCK, Run
from measuring import beside_stock
from measuring.generating import Generator, Job
from measuring.processes import STOCK_SIDES
from measuring.results import Contest, Side
from measuring.training import FAIRSEQ_TRAIN, MASS_TRAIN, fairseq_train, logged_updates, mass_train
from measuring.workspace import Workspace
from sides.search import Search
from sides.stopwatch import Timed
from sides.with_ctranslate2 import Layout

_TINY_BATCH = "--max-tokens=128"  # so that an update's time hardly counts
_PAUSES = {  # the lines of the log that start and end one
    "Validating": ("begin validation on", "| valid |"),
    "Saving checkpoints": ("Preparing to save checkpoint", "Saved checkpoint"),
}


def measure(space: Workspace) -> Iterator[Contest]:
    for size in beside_stock.sizes(space):
        yield from _training(space, size)
    yield _first_translation(space)


def _training(space: Workspace, size: beside_stock.Size) -> Iterator[Contest]:
    data, stock_data = space.multi30k()
    flags = [flag for flag in RECIPE if flag not in ("--disable-validation", "--no-save")]
    flags += [*size.shape, _TINY_BATCH, "--max-tokens-valid=4096", f"--max-update={space.passes}"]
    flags += ["--save-interval-updates=1", "--keep-interval-updates=1"]
    ours = {FAIRSEQ_TRAIN: fairseq_train(space, data, [*PLUGIN, *flags])}
    peers = {name: fairseq_train(space, stock_data, [*STOCK, *flags], env) for name, env in STOCK_SIDES.items()}

    def contest(feature: str, seconds: Callable[[Run], float]) -> Contest:
        sides = ([Side(name, seconds(run), run.peak_megabytes) for name, run in runs.items()] for runs in (ours, peers))
        return Contest(feature, size.name, None, next(sides), next(sides))

    for feature, marks in _PAUSES.items():
        yield contest(feature, partial(_shortest_pause, *marks))
    ours[MASS_TRAIN] = mass_train(space, data, [*size.shape, _TINY_BATCH, "--max-update=1"])
    yield contest("Start-up, to the first update's end", lambda run: logged_updates(run)[0][0])


def _shortest_pause(first_mark: str, last_mark: str, run: Run) -> float:
    starts, ends = ([at for at, line in run.lines if mark in line] for mark in (first_mark, last_mark))
    return min(end - start for start, end in zip(starts, ends, strict=True))


def _first_translation(space: Workspace) -> Contest:
    """From starting a process until it has translated one line and ended."""
    model = Generator(space, str(space.translator()))
    job = Job(model, space.multi30k_lines("test_2016_flickr", "en")[:1], Search(50), passes=1)
    _ = job.tokens, model.stock_checkpoint, model.ctranslate2_export  # made before the clock starts

    def side(name: str, translate: Callable[[], Timed]) -> Side:
        runs = []
        for _ in range(space.passes):
            start, timed = time.perf_counter(), translate()
            runs.append(Side(name, time.perf_counter() - start, timed.peak_megabytes))
        return min(runs, key=lambda run: run.seconds)

    ours = {"`mass generate`": job.mass_generate, "Python": job.python, "`fairseq-generate`": job.plugin_fairseq}
    peers = {
        "CTranslate2 fp32": lambda: job.ctranslate2("float32", Layout(1, 1, 1)),
        "stock fairseq": job.stock_fairseq,
    }
    our_sides, peer_sides = ([side(*entry) for entry in sides.items()] for sides in (ours, peers))
    return Contest("Start-up, to translate one line", "small model", None, our_sides, peer_sides)
