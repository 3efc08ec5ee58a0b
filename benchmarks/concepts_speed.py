"""The cost of the concept curriculum: reading a large graph, matching on one core, and an update.

python benchmarks/concepts_speed.py DATA

DATA is a folder of `lines` or `docs` on which `mass concepts` has run. It is copied, not changed.
"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import machine, run

import mass

FACTS = json.dumps({"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": ["s" * 90], "weight": 1.0})


def write_assertions(path: Path, rows: int) -> None:
    """In ConceptNet's format. Every other row is English, and there is one concept for each two of those."""
    rng = random.Random(1)
    with path.open("w", encoding="utf-8") as file:
        for row in range(rows):
            lang, first, second = "en" if row % 2 else "fr", rng.randrange(rows // 4), rng.randrange(rows // 4)
            start, end = f"/c/{lang}/some_term_{first}/n", f"/c/en/some_term_{second}"
            file.write(f"/a/[/r/RelatedTo/,{start}/,{end}/]\t/r/RelatedTo\t{start}\t{end}\t{FACTS}\n")


def time_matching(data: Path) -> None:
    words = json.loads((data / "concepts/concepts.json").read_bytes())["words"]
    for steps in ("match", "count,basic,stages,match"):
        seconds = run(["mass", "concepts", data, f"--steps={steps}", "--workers=1", "--overwrite"]).seconds
        print(f"--steps {steps}: {words:,} words in {seconds:.2f} s, {words / seconds:,.0f} a second", flush=True)


def time_reading(data: Path, graph: Path, rows: int) -> None:
    write_assertions(graph, rows)
    done = run(["mass", "concepts", data, "--steps=graph", "--overwrite", "--graph", graph])
    print(f"{rows:,} rows: {done.seconds:.1f} s, {done.peak_megabytes:,.0f} MB; {done.lines[-1][1]}", flush=True)


def updater(data: Path, flags: list[str], batch_size: int) -> Callable[[int], tuple[float, float]]:
    """Makes update N from its batch. It returns the seconds for the batch, and those for both."""
    from fairseq import tasks
    from fairseq.trainer import Trainer

    from mass.training.configure import configuration

    common = ["--task=mlm", "--full-sentences", "--optimizer=adam", "--lr=1e-4", f"--batch-size={batch_size}", "--cpu"]
    cfg = configuration([str(data), *common, *flags])
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    dataset = task.dataset("train")

    def update(number: int) -> tuple[float, float]:
        start = time.perf_counter()
        sample = dataset.collater([(number * batch_size + place) % len(dataset) for place in range(batch_size)])
        made = time.perf_counter()
        trainer.train_step([sample])
        return made - start, time.perf_counter() - start

    return update


def time_updates(data: Path, arch: str, updates: int, batch_size: int = 32) -> None:
    """The two runs take turns, so that both meet the same machine. Batches are made in the training process."""
    mass.register()
    extras: list[list[str]] = [[], ["--concept-curriculum", f"--max-update={updates}", "--concept-cycles=1"]]
    runs = [updater(data, [f"--arch={arch}", *flags], batch_size) for flags in extras]
    times: list[list[tuple[float, float]]] = [[], []]
    for number in range(updates):
        for side in (number % 2, 1 - number % 2):
            times[side].append(runs[side](number))
    for name, (batches, wholes) in zip(
        ("plain", "curriculum"), (zip(*side, strict=True) for side in times), strict=True
    ):
        example, whole = statistics.median(batches) / batch_size * 1e6, statistics.median(wholes) * 1e3
        print(f"{name}: {example:.0f} µs an example, {whole:.1f} ms an update of {arch}")
    ratios = [staged[1] / plain[1] for plain, staged in zip(*times, strict=True)]
    low, middle, high = (100 * (ratio - 1) for ratio in statistics.quantiles(ratios))
    print(f"an update takes {middle:+.1f}% (median of {updates} pairs; quartiles {low:+.1f}% and {high:+.1f}%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[750_000, 3_000_000], help="of the generated graphs")
    parser.add_argument("--arch", default="mass_bert_tiny")
    parser.add_argument("--updates", type=int, default=100)
    args = parser.parse_args()

    print(machine())
    with tempfile.TemporaryDirectory() as work:
        data = shutil.copytree(args.data, Path(work, "data"))
        time_matching(data)
        for rows in args.rows:
            time_reading(data, Path(work, "assertions.csv"), rows)
    time_updates(args.data, args.arch, args.updates)


if __name__ == "__main__":
    main()
