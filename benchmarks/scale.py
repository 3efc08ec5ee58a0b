"""How preparation and the start of training grow with the corpus. It needs Linux.

python benchmarks/scale.py MULTI30K_FOLDER --lines 1000000 10000000
"""

import argparse
import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import machine, run
from recombined import write_text

_POLL_SECONDS = 0.2
_UPDATE = "| train_inner |"
_MEAN_SENTENCES = 20  # of a document
_TOY_TRANSLATOR = (
    "--arch=xtransformer --encoder-layers=1 --decoder-layers=1 --encoder-embed-dim=64 --encoder-ffn-embed-dim=128"
)
_TRAINING = "--max-tokens=4096 --max-update=20 --disable-validation --log-format=json --log-interval=1"

KINDS = {  # the flags of `mass prepare`, with {} for the folder of the text
    "parallel": "parallel --langs=en,de --train={}/train",
    "monolingual": "parallel --langs=en --mono=en={}/train.en",
    "lines": "lines --train={}/train.en",
    "docs": "docs --train={}/docs.txt",
    "labelled": "labelled --train={}/labelled.tsv",
}
TASKS = {  # each with its kind of data. A toy model leaves the memory of the data in plain sight.
    "translation": ("parallel", f"--task=xmasked_seq2seq --mt-steps=en-de {_TOY_TRANSLATOR}"),
    "mass": ("monolingual", f"--task=xmasked_seq2seq --mass-steps=en-en {_TOY_TRANSLATOR}"),
    "masked_s2s": ("lines", f"--task=masked_s2s {_TOY_TRANSLATOR}"),
    "mlm": ("lines", "--task=mlm --arch=mass_roberta_toy"),
    "lm": ("lines", "--task=lm --arch=mass_gpt2_toy"),
    "t5": ("lines", "--task=t5 --arch=mass_t5_toy"),
    "bert": ("docs", "--task=bert --arch=mass_bert_toy"),
    "bart": ("docs", "--task=bart --arch=mass_bart_toy"),
    "mt": ("parallel", "--task=mt --arch=mass_bart_toy"),
    "cls": ("labelled", "--task=cls --arch=mass_bert_toy"),
}


@dataclass
class Usage:
    """Peaks are of the sum over a command's processes, in which a page that they share counts once."""

    seconds: float = 0.0
    allocated_megabytes: float = 0.0
    resident_megabytes: float = 0.0  # with the mapped files, which the system can drop whenever it needs the room


def watch(command: Sequence[object], log: Path | None = None) -> Usage:
    """The seconds are those until standard output or `log` tells of an update, or else until the end."""
    usage, start = Usage(), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run, command)
        while wait([job], _POLL_SECONDS).not_done:
            rollups = "".join(_rollups_below(os.getpid()))
            usage.allocated_megabytes = max(usage.allocated_megabytes, _megabytes(rollups, "Pss_Anon|Pss_Shmem"))
            usage.resident_megabytes = max(usage.resident_megabytes, _megabytes(rollups, "Pss"))
            if log and not usage.seconds and log.exists() and _UPDATE in log.read_text(errors="replace"):
                usage.seconds = time.perf_counter() - start
    result = job.result()
    usage.seconds = next((at for at, line in result.lines if _UPDATE in line), usage.seconds or result.seconds)
    return usage


def _rollups_below(process: int) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                yield Path(f"/proc/{child}/smaps_rollup").read_text()
                yield from _rollups_below(child)


def _megabytes(rollups: str, fields: str) -> float:
    return sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", rollups, re.MULTILINE))) / 1024


def write_other_layouts(text: Path) -> None:
    """The English sentences as documents, and with labels."""
    rng = np.random.default_rng(0)
    with (
        (text / "train.en").open("rb") as source,
        (text / "docs.txt").open("wb") as docs,
        (text / "labelled.tsv").open("wb") as labelled,
    ):
        labelled.write(b"label\ttext\n")
        while lines := source.readlines(1 << 20):
            drawn = list(zip(lines, rng.integers(_MEAN_SENTENCES, size=len(lines)).tolist(), strict=True))
            docs.writelines(line if number else line + b"\n" for line, number in drawn)
            labelled.writelines(b"%d\t%b" % (number, line) for line, number in drawn)


def start_training(task: str, data: Path, model: Path) -> Iterator[tuple[str, Usage]]:
    flags, log = [data, *TASKS[task][1].split(), *_TRAINING.split(), f"--save-dir={model}"], model / "train.log"
    commands = {"fairseq-train": ["--user-dir=mass", "--optimizer=adam", "--lr=1e-4"]}
    if task != "masked_s2s":  # `mass train` does not offer it
        commands["mass train"] = []
    for command, own_flags in commands.items():
        model.mkdir()
        yield command, watch([*command.split(), *flags, *own_flags], log)
        shutil.rmtree(model)


def index_megabytes(data: Path) -> float:
    return sum(path.stat().st_size for path in data.rglob("train*.idx")) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("multi30k", type=Path, help="holds {train,val}.{en,de}")
    parser.add_argument("--lines", type=int, nargs="+", default=[1_000_000, 10_000_000], help="smallest first")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    args = parser.parse_args()

    prepared: dict[str, list[Usage]] = {TASKS[task][0]: [] for task in args.tasks}
    started: dict[tuple[str, str], list[tuple[Usage, float]]] = {}
    for lines in args.lines:
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            write_text(args.multi30k, work, lines)
            write_other_layouts(work)
            for kind, usages in prepared.items():
                flags = [flag.format(work) for flag in KINDS[kind].split()]
                # One size of vocabulary, and so of model, for all sizes of corpus.
                usages.append(watch(["mass", "prepare", *flags, "--vocab-size=32000", "--out", work / kind]))
            for task in args.tasks:
                data = work / TASKS[task][0]
                for command, usage in start_training(task, data, work / "model"):
                    started.setdefault((task, command), []).append((usage, index_megabytes(data)))

    print(f"{machine()}\n")
    print("| `mass prepare` | Lines | Seconds | Seconds a million | Peak MB |\n|---|--:|--:|--:|--:|")
    for kind, usages in prepared.items():
        for lines, usage in zip(args.lines, usages, strict=True):
            rate = usage.seconds / lines * 1e6
            print(f"| {kind} | {lines:,} | {usage.seconds:.1f} | {rate:.1f} | {usage.resident_megabytes:,.0f} |")
    print("\n| Task | Command | Lines | First update, s | Allocated MB | Growth | Index's growth | With mapped files |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for (task, command), results in started.items():
        smallest, smallest_index = results[0]
        for lines, (usage, index) in zip(args.lines, results, strict=True):
            print(
                f"| {task} | `{command}` | {lines:,} | {usage.seconds:.1f} | {usage.allocated_megabytes:,.0f} "
                f"| {usage.allocated_megabytes - smallest.allocated_megabytes:,.0f} | {index - smallest_index:,.0f} "
                f"| {usage.resident_megabytes:,.0f} |"
            )


if __name__ == "__main__":
    main()
