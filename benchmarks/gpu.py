"""Checks a GPU's results against the CPU's, runs the commands on it, and times them beside stock fairseq.

python benchmarks/gpu.py MULTI30K_FOLDER --work runs/gpu
python benchmarks/gpu.py MULTI30K_FOLDER --work runs/gpu --only '*-kernels-*'
python benchmarks/gpu.py MULTI30K_FOLDER --work runs/gpu-2 --only 'train-*' --beside OTHER_CHECKOUT

Each job is a process of its own, with its output and profile in WORK/logs. They run side by side, which takes about
16 cores and 60 GB of GPU memory. Whatever is timed has the machine to itself.
"""

import argparse
import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from itertools import batched
from pathlib import Path

import gpu_checks as checks
import gpu_kernels as kernels
import gpu_zoo as zoo
import torch
from common import BIN, PLUGIN, STOCK, prepare_multi30k, run
from gpu_bench import SIZES, Bench

from mass.text.lines import read_lines

Job = Callable[[Bench], str]

_LOADERS = ["--num-workers=4"]  # so that a comparison is not one of data loaders
_TIMED = ("train-", "search-")
_JOINED_LINES = 12  # of a long text: about 170 tokens
_TOY_LINES = {"train": 200, "val": 16, "test_2016_flickr": 16}


def timed(function: str, **settings: object) -> Job:
    def job(bench: Bench) -> str:
        import gpu_speed  # loads fairseq, which the other jobs need not wait for

        return getattr(gpu_speed, function)(bench, **settings)

    return job


def training_jobs() -> dict[str, Job]:
    jobs: dict[str, Job] = {f"model-{size}": partial(checks.train_model, size=size) for size in SIZES}
    jobs |= {
        "model-budget": checks.budget,
        "check-muon-fp16": partial(checks.short_run, flags=["--recipe=mt"], fp16=True),
        "check-adam-fp16": partial(checks.short_run, flags=["--recipe=mt", "--optimizer=adam"], fp16=True),
        "check-back-translation": partial(checks.short_run, flags=["--recipe=mass+bt"], fp16=False),
        "check-back-translation-fp16": partial(checks.short_run, flags=["--recipe=unsupervised"], fp16=True),
        "check-two-ranks": partial(checks.two_ranks, wrapper="pytorch_ddp", fp16=False),
        "check-two-ranks-fp16": partial(checks.two_ranks, wrapper="legacy_ddp", fp16=True),
        "check-toys": zoo.toys,
    }
    for toy in ("bert_cls", "answer_span", "t5", "elmo"):
        jobs[f"check-commands-{toy}"] = partial(zoo.commands, toy=toy)
    for size in SIZES:
        jobs[f"train-{size}-stock"] = timed("training", size=size, data="stock-data", flags=STOCK + _LOADERS, fp16=True)
        jobs[f"train-{size}-fp16"] = timed("training", size=size, data="data", flags=PLUGIN + _LOADERS, fp16=True)
        jobs[f"train-{size}-bf16"] = timed("training", size=size, data="data", flags=PLUGIN + _LOADERS, fp16=False)
    pretraining = [*PLUGIN, "--mass_steps=en-en", "--optimizer=muon", "--rotary-positions"]
    jobs["train-small-mass"] = timed("training", size="small", data="mono-data", flags=pretraining, fp16=False)
    return jobs


def inference_jobs() -> dict[str, Job]:
    """They need the `model-` jobs."""
    jobs: dict[str, Job] = {}
    for name in ("small", "budget"):  # sinusoidal and rotary positions
        jobs[f"check-gradients-{name}"] = partial(checks.gradients, name=name)
        jobs[f"check-beam-{name}"] = partial(checks.same_as_cpu, name=name, settings={})
    sampling = {"sample": True, "top_p": 0.9, "top_k": 20, "seed": 1, "no_repeat_ngram": 2}
    jobs |= {
        "check-sampling": partial(checks.same_as_cpu, name="budget", settings=sampling),
        "check-precisions": partial(checks.precisions, name="budget"),
        "check-fairseq-generate": partial(checks.fairseq_generate, flags=[], fp16=False),
        "check-fairseq-generate-fp16": partial(checks.fairseq_generate, flags=[], fp16=True),
        "check-fairseq-own-search-fp16": partial(checks.fairseq_generate, flags=["--print-alignment"], fp16=True),
    }
    for size in SIZES:
        jobs[f"search-{size}-stock"] = timed("stock_generation", size=size)
        jobs[f"search-{size}-fp32"] = timed("generation", size=size, precision="fp32", fast=False)
        jobs[f"search-{size}-fp16"] = timed("generation", size=size, precision="fp16", fast=False)
        jobs[f"search-{size}-fast"] = timed("generation", size=size, precision="auto", fast=True)
    return jobs


def kernel_jobs(case: str, folder: str, ranks: int, toy: bool) -> dict[str, Job]:
    """Flash attention and compiled layers, each on and off, beside stock fairseq."""
    job = partial(timed, "training", size="base", ranks=ranks)
    jobs = {f"train-kernels-{case}-stock": job(data=f"{folder}/stock-data", flags=STOCK + _LOADERS, fp16=True)}
    for name, (flash, compiled) in kernels.KERNELS.items():
        flags = [*PLUGIN, *_LOADERS, f"--flash-attention={'always' if flash and not toy else 'never'}"]
        flags += ["--compile"] * compiled
        jobs[f"train-kernels-{case}-{name}"] = job(data=f"{folder}/data", flags=flags, fp16=False)
    return jobs


def kernel_stages(toy: bool) -> list[dict[str, Job]]:
    """Three, so that each fits the card."""
    against_cpu: dict[str, Job] = {
        f"check-kernels-{stack}-{precision}": partial(kernels.against_cpu, stack=stack, precision=precision)
        for stack, precision in zip(kernels.STACKS, ("bf16", "bf16", "fp16"), strict=True)
    }
    return [
        against_cpu | kernel_jobs("short", ".", 1, toy),
        kernel_jobs("long", "long", 1, toy),
        kernel_jobs("two-ranks", "long", 2, toy),
    ]


def prepare(multi30k: Path, work: Path) -> None:
    if not (work / "data").exists():
        prepare_multi30k(multi30k, work)
    if not (work / "mono-data").exists():
        splits = ["--train", multi30k / "train", "--valid", multi30k / "val", "--pairs-as-mono"]
        like = ["--like", work / "data", "--out", work / "mono-data"]
        run(["mass", "prepare", "parallel", "--langs=en,de", *splits, *like])
    if not (work / "long" / "data").exists():
        prepare_multi30k(rewritten(multi30k, work / "long", joined), work / "long")
    if not (work / "corpora").exists():
        zoo.prepare_corpora(multi30k, work / "corpora")


def rewritten(multi30k: Path, folder: Path, change: Callable[[str, list[str]], list[str]]) -> Path:
    folder.mkdir(exist_ok=True)
    for split in _TOY_LINES:
        for name in (f"{split}.en", f"{split}.de"):
            (folder / name).write_text("\n".join(change(split, list(read_lines(multi30k / name)))) + "\n", "utf-8")
    return folder


def shortened(split: str, lines: list[str]) -> list[str]:
    return lines[: _TOY_LINES[split]]


def joined(split: str, lines: list[str]) -> list[str]:
    return [" ".join(group) for group in batched(lines, _JOINED_LINES)]


def label_of(name: str, checkout: Path | None) -> str:
    return f"{name}-{checkout.name}" if checkout else name


def launch(args: argparse.Namespace, name: str, checkout: Path | None) -> bool:
    """Runs a job and prints its row. Returns whether it passed."""
    label = label_of(name, checkout)
    log, start = args.work / "logs" / f"{label}.log", time.perf_counter()
    env = os.environ | {"OMP_NUM_THREADS": "1", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    env |= {"PYTHONPATH": str(checkout.resolve())} if checkout else {}
    with (args.work / "lock").open("a") as lock, log.open("w") as output:
        fcntl.flock(lock, fcntl.LOCK_SH)
        command = [sys.executable, "-u", __file__, args.multi30k, f"--work={args.work}", *["--toy"] * args.toy]
        command += [f"--job={name}", f"--lock={lock.fileno()}"]
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=env, pass_fds=[lock.fileno()], start_new_session=True
        )
    try:
        process.wait(args.timeout * (2 if name.startswith(_TIMED) else 1))
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)
    last_line = log.read_text().rstrip().rpartition("\n")[2]
    verdict = {0: "", None: "TIMED OUT: "}.get(process.returncode, "FAILED: ")
    sys.stdout.write(f"| {label} | {time.perf_counter() - start:.0f} | {verdict}{last_line[:400]} |\n")
    sys.stdout.flush()
    return process.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("multi30k", type=Path, help="holds {train,val,test_2016_flickr}.{en,de}")
    add("--work", type=Path, required=True, help="for data, models and logs; later runs can use its models")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="jobs: model-*, check-*, train-*, search-*")
    add("--beside", type=Path, nargs="+", default=[], metavar="CHECKOUT", help="also time these checkouts' code")
    add("--timeout", type=float, default=600, help="seconds for a job; twice that for one that must wait to be timed")
    add("--toy", action="store_true", help="rehearse on the CPU, one job at a time")
    add("--job", help=argparse.SUPPRESS)
    add("--rank", type=int, default=0, help=argparse.SUPPRESS)
    add("--lock", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()

    stages = *kernel_stages(args.toy), training_jobs(), inference_jobs()
    if args.job:
        job = next(stage[args.job] for stage in stages if args.job in stage)
        print(job(Bench(args.multi30k, args.work, args.toy, args.lock, args.rank)), flush=True)
        os._exit(0)  # torch would wait five seconds for each of stock fairseq's loader workers
    if args.toy == torch.cuda.is_available():
        parser.error("--toy is for a machine without a GPU." if args.toy else "torch finds no GPU. Try --toy.")
    (args.work / "logs").mkdir(parents=True, exist_ok=True)
    if args.toy:
        args.multi30k = rewritten(args.multi30k, args.work / "text", shortened)
    prepare(args.multi30k, args.work)

    print(f"{'CPU' if args.toy else torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Job | Seconds | Result |\n|---|--:|---|", flush=True)
    passed: list[bool] = []
    for stage in stages:
        ours = [name for name in stage if name.startswith(_TIMED) and not name.endswith("-stock")]
        jobs = [*((name, None) for name in stage), *((name, other) for name in ours for other in args.beside)]
        jobs = [job for job in jobs if any(fnmatch(label_of(*job), pattern) for pattern in args.only)]
        with ThreadPoolExecutor(1 if args.toy else max(len(jobs), 1)) as pool:
            passed += pool.map(lambda job: launch(args, *job), jobs)
    sys.exit(0 if passed and all(passed) else f"{sum(passed)} of {len(passed)} jobs passed.")


if __name__ == "__main__":
    main()
