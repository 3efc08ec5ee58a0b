"""Does the concept curriculum help? One tiny model: not pre-trained, with plain masking, with the curriculum, and with
either for half the updates. Each is then fine-tuned on every task with several seeds.

python benchmarks/curriculum.py TEXT TASK... --work DIR --results curriculum.json [--jobs 2]

TEXT is a data folder with concepts, and each TASK one from `mass prepare glue --like TEXT`. A score is that of the last
weights on the dev set. Results are saved as they arrive, and a second call runs only what is missing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mass.store.atomic import write_file
from mass.store.folder import DataFolder

NONE = "no pre-training"
STARTS = {  # the share of the updates, and the flags
    "plain masking": (1.0, []),
    "curriculum": (1.0, ["--concept-curriculum"]),
    "curriculum, half the updates": (0.5, ["--concept-curriculum"]),
    "plain masking, half the updates": (0.5, []),
}
# Everything that `mass train` would fit to the length of a run is fixed, so that the rows differ only as they say.
SHARED = [
    *("--adam-betas=(0.9,0.98)", "--weight-decay=0.01", "--clip-norm=1", "--lr-scheduler=wsd"),
    *("--decay-share=0.9", "--attention-dropout=0", "--max-tokens=100000"),
]
# BERT's own norms and positions would spend most of so short a run at the loss of word frequencies.
SHAPE = ["--pre-norm", "--positions=rotary"]
PRETRAINING = [
    "--task=mlm",
    "--full-sentences",
    "--tokens-per-sample=64",
    "--optimizer=muon",
    "--lr=7e-3",
    "--dropout=0",
]
FINE_TUNING = ["--optimizer=adamw", "--lr=5e-4", "--dropout=0.1", "--num-workers=0"]
LARGE_TASK = 20_000  # examples; it gets larger batches


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.slots, self.lock = args, threading.Semaphore(args.jobs), threading.Lock()
        settings = {name: getattr(args, name) for name in ("arch", "updates", "batch_size", "tuning_updates")}
        self.results: dict[str, Any] = {"settings": settings, "loss": {}, "scores": {}}
        if args.results.exists():
            self.results = json.loads(args.results.read_bytes())
            if self.results["settings"] != settings:
                sys.exit(f"{args.results} holds results of other settings: {self.results['settings']}")

    def run(self) -> None:
        with ThreadPoolExecutor(len(STARTS) + 1) as pool:
            list(pool.map(self.row, [*STARTS, NONE]))

    def row(self, start: str) -> None:
        args, model = self.args, self.args.work / start.replace(",", "").replace(" ", "-")
        runs = [(task, seed) for task in args.tasks for seed in range(1, args.seeds + 1)]
        if not (missing := [(task, seed) for task, seed in runs if str(seed) not in self.scores(start, task)]):
            return
        origin = [f"--arch={args.arch}", *SHAPE]
        if start != NONE:
            share, flags = STARTS[start]
            flags = [*flags, *origin, *PRETRAINING, f"--batch-size={args.batch_size}"]
            last = self.train(args.text, model, round(share * args.updates), flags)
            self.save(self.results["loss"], start, last["loss"])
            origin = [f"--init={model}"]

        def fine_tune(task: Path, seed: int) -> None:
            batch = 128 if len(DataFolder(task).texts("train")[0]) > LARGE_TASK else 32
            flags = [*origin, f"--seed={seed}", f"--batch-size={batch}", *FINE_TUNING]
            last = self.train(task, Path(f"{model}.{task.name}.{seed}"), args.tuning_updates, flags)
            self.save(self.scores(start, task), str(seed), last[metric_of(task)])

        with ThreadPoolExecutor(len(missing)) as pool:
            list(pool.map(fine_tune, *zip(*missing, strict=True)))

    def train(self, data: Path, folder: Path, updates: int, flags: list[str]) -> dict[str, float]:
        """The scores of the one validation, which follows the last update."""
        limits = [f"--{name}={updates}" for name in ("max-update", "validate-interval-updates")]
        command = [sys.executable, "-m", "mass", "train", str(data), f"--save-dir={folder}", *SHARED, *limits, *flags]
        threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // self.args.jobs, 1))}
        with self.slots:
            warmup = f"--warmup-updates={max(updates // 10, 1)}"
            run = subprocess.run([*command, warmup], env=threads | dict(os.environ), capture_output=True, text=True)
        if run.returncode:
            print(f"{folder.name} failed:\n{run.stderr[-2000:]}", file=sys.stderr, flush=True)
            sys.exit(1)
        rows = map(json.loads, (folder / "metrics.jsonl").read_bytes().splitlines())
        last = [row for row in rows if row["split"] == "valid"][-1]
        print(f"{folder.name}: {last}", file=sys.stderr, flush=True)
        return last

    def scores(self, start: str, task: Path) -> dict[str, float]:
        """By seed."""
        with self.lock:
            return self.results["scores"].setdefault(start, {}).setdefault(task.name, {})

    def save(self, place: dict[str, float], key: str, value: float) -> None:
        with self.lock:
            place[key] = value
            write_file(self.args.results, json.dumps(self.results, indent=1).encode())

    def table(self) -> str:
        columns = ["Pre-training", "Masked LM loss, nats", *(f"{t.name} ({metric_of(t)})" for t in self.args.tasks)]
        rows = [columns, ["---"] * len(columns)]
        for start in (NONE, *STARTS):
            loss = self.results["loss"].get(start)
            cells = [summary(list(self.scores(start, task).values())) for task in self.args.tasks]
            rows.append([start, f"{loss:.2f}" if loss else "", *cells])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def metric_of(task: Path) -> str:
    """As in the paper."""
    return {"sts-b": "spearman", "cola": "matthews"}.get(DataFolder(task).dataset or "", "accuracy")


def summary(scores: list[float]) -> str:
    """The mean, the standard deviation and the number of seeds."""
    if len(scores) < 2:
        return "".join(f"{score:.1f} (1)" for score in scores)
    return f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} ({len(scores)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("text", type=Path)
    add("tasks", type=Path, nargs="+")
    add("--work", type=Path, required=True, help="for the models")
    add("--results", type=Path, required=True)
    add("--jobs", type=int, default=1, help="runs side by side")
    add("--arch", default="mass_bert_tiny")
    add("--updates", type=int, default=10000, help="of pre-training")
    add("--batch-size", type=int, default=48, help="of pre-training, in samples of 64 tokens")
    add("--tuning-updates", type=int, default=1000)
    add("--seeds", type=int, default=3, help="of fine-tuning")
    add("--table", action="store_true", help="run nothing, and print the results so far")
    args = parser.parse_args()

    comparison = Comparison(args)
    if not args.table:
        comparison.run()
    print(comparison.table())


if __name__ == "__main__":
    main()
