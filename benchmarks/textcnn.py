"""Does a TextCNN gain from masked-LM pre-training on its own training text?

python benchmarks/textcnn.py prepare REUTERS_FOLDER CHNSENTICORP_FOLDER DATA
python benchmarks/textcnn.py train DATA/reuters DATA/chnsenticorp --work WORK --results textcnn.json --jobs 2
python benchmarks/textcnn.py report textcnn.json --plot docs/textcnn.png

`train` takes any labelled or multi-label data folders that have a test split. Run again, it resumes.
"""

import argparse
import json
import os
import statistics
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from common import machine, run

from mass.store.atomic import write_file

STARTS = ("from scratch", "pre-trained")
PRETRAINING = ["--task=mlm", "--max-tokens=8192", "--lr=0.005", "--dropout=0.1"]
# Both starts get the same recipe, so that they differ only in their first weights.
FINE_TUNING = [
    *("--optimizer=muon", "--lr=0.004", "--adam-betas=(0.9,0.98)", "--weight-decay=0.05", "--dropout=0.2"),
    *("--lr-scheduler=wsd", "--warmup-updates=100", "--decay-share=0.5", "--batch-size=32", "--tokens-per-sample=256"),
    *("--validate-interval=1", "--no-epoch-checkpoints"),
]

Row = dict[str, Any]


def prepare(args: argparse.Namespace) -> None:
    """Reuters has no validation set, so a part of its training set is set aside. Its titles are in capitals."""
    lowered = args.out / "reuters-text"
    lowered.mkdir(parents=True, exist_ok=True)
    for name in ("train.txt", "test.txt"):
        (lowered / name).write_bytes((args.reuters / name).read_bytes().lower())
    splits = [f"--{split}={lowered / split}.txt" for split in ("train", "test")]
    run(["mass", "prepare", "multilabel", *splits, "--vocab-size=8000", "--out", args.out / "reuters"])
    files = {"train": "train", "valid": "dev", "test": "test"}
    splits = [f"--{split}={args.chinese / name}.tsv" for split, name in files.items()]
    run(["mass", "prepare", "labelled", *splits, "--subwords=char", "--out", args.out / args.chinese.name])


def micro_f1(scores: Row) -> float:
    """With exactly one label for each text, it is the accuracy."""
    return scores["micro_f1" if "micro_f1" in scores else "accuracy"]


def pretrain(args: argparse.Namespace, data: Path) -> Path:
    """Once for all seeds, since it takes as long as several runs of fine-tuning."""
    model, flags = args.work / f"{data.name}-mlm", [f"--arch={args.arch}", f"--max-epoch={args.pretraining_epochs}"]
    run(["mass", "train", data, "--save-dir", model, *flags, *PRETRAINING])
    return model


def measure(args: argparse.Namespace, start: str, data: Path, seed: int, pretrained: Path) -> Row:
    """The test set is read once, by the weights that were best in validation."""
    model = args.work / f"{data.name}-{start.replace(' ', '-')}-{seed}"
    flags = ["--init", pretrained] if start == "pre-trained" else ["--arch", args.arch]
    flags += [f"--seed={seed}", f"--max-epoch={args.epochs}"]
    run(["mass", "train", data, "--save-dir", model, *flags, *FINE_TUNING])
    log = map(json.loads, (model / "metrics.jsonl").read_bytes().splitlines())
    curve = {row["epoch"]: micro_f1(row) for row in log if row["split"] == "valid"}
    printed = json.loads(run(["mass", "evaluate", model, data, "--split=test", "--json"]).lines[-1][1])
    test = {name: round(printed[name]["score"], 3) for name in ("micro_f1", "macro_f1", "accuracy") if name in printed}
    scores = {"micro_f1": micro_f1(test), "macro_f1": test["macro_f1"], "by_epoch": list(curve.values())}
    return {"data": data.name, "start": start, "seed": seed, **scores}


def train(args: argparse.Namespace) -> None:
    os.environ["OMP_NUM_THREADS"] = str(max(torch.get_num_threads() // args.jobs, 1))
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else machine()
    settings = {"arch": args.arch, "pretraining_epochs": args.pretraining_epochs, "epochs": args.epochs}
    results: Row = json.loads(args.results.read_bytes()) if args.results.exists() else {"settings": settings}
    if results["settings"] != settings:
        raise SystemExit(f"{args.results} holds runs with other settings: {results['settings']}.")
    results["device"], rows, lock = device, results.setdefault("runs", []), threading.Lock()
    done = {(row["start"], row["data"], row["seed"]) for row in rows}

    def job(start: str, data: Path, seed: int) -> None:
        row = measure(args, start, data, seed, pretrained[data])
        with lock:
            rows.append(row)
            write_file(args.results, json.dumps(results).encode())

    with ThreadPoolExecutor(args.jobs) as pool:
        pretrained = dict(zip(args.data, pool.map(partial(pretrain, args), args.data), strict=True))
        jobs = [(start, data, seed) for seed, data, start in product(args.seeds, args.data, STARTS)]
        for future in [pool.submit(job, *one) for one in jobs if (one[0], one[1].name, one[2]) not in done]:
            future.result()
    print_table(results)


def grouped(results: Row) -> dict[str, dict[str, list[Row]]]:
    """By data set and start."""
    groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(results["runs"], key=lambda row: (row["data"], row["start"])):
        groups[row["data"]][row["start"]].append(row)
    return groups


def print_table(results: Row) -> None:
    def spread(rows: list[Row], metric: str) -> str:
        values = [row[metric] for row in rows]
        return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else "")

    print(f"Test F1, mean ± standard deviation over seeds; {results['settings']}; {results['device']}\n")
    print("| Data | Start | Seeds | Micro F1 | Macro F1 |\n|---|---|--:|--:|--:|")
    for data, starts in grouped(results).items():
        for start, rows in starts.items():
            print(f"| {data} | {start} | {len(rows)} | {spread(rows, 'micro_f1')} | {spread(rows, 'macro_f1')} |")


def draw(results: Row, path: Path) -> None:
    from matplotlib.figure import Figure

    groups = grouped(results)
    figure = Figure(figsize=(4 * len(groups), 3), layout="constrained")
    for axes, (data, starts) in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True):
        for start, rows in starts.items():
            scores = list(zip(*(row["by_epoch"] for row in rows), strict=False))  # a run may have ended early
            epochs, colour = range(1, len(scores) + 1), f"C{STARTS.index(start)}"
            axes.plot(epochs, list(map(statistics.mean, scores)), "o-", color=colour, markersize=3, label=start)
            axes.fill_between(epochs, list(map(min, scores)), list(map(max, scores)), color=colour, alpha=0.2, lw=0)
        axes.set(title=data, xlabel="epoch", ylabel="validation micro F1")
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=90)


def report(args: argparse.Namespace) -> None:
    results = json.loads(args.results.read_bytes())
    print_table(results)
    if args.plot:
        draw(results, args.plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    adders = {}
    for step in (prepare, train, report):
        command = commands.add_parser(step.__name__)
        command.set_defaults(step=step)
        adders[step] = command.add_argument
    adders[prepare]("reuters", type=Path, help="holds train.txt and test.txt, with __label__ lines")
    adders[prepare]("chinese", type=Path, help="holds train.tsv, dev.tsv and test.tsv")
    adders[prepare]("out", type=Path)
    adders[train]("data", type=Path, nargs="+")
    adders[train]("--work", type=Path, required=True, help="for the models")
    adders[train]("--results", type=Path, required=True, help="a JSON file")
    adders[train]("--jobs", type=int, default=1, help="runs side by side")
    adders[train]("--seeds", type=int, nargs="+", default=[1, 2, 3])
    adders[train]("--arch", default="mass_text_cnn_base")
    adders[train]("--pretraining-epochs", type=int, default=8)
    adders[train]("--epochs", type=int, default=4)
    adders[report]("results", type=Path)
    adders[report]("--plot", type=Path, help="mean and range over seeds, by epoch")
    args = parser.parse_args()
    args.step(args)


if __name__ == "__main__":
    main()
