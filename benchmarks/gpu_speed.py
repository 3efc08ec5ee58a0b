"""The timed jobs of gpu.py. Each returns a line for the report, and most leave a profile in its log."""

import os
import subprocess
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import torch
from common import RECIPE, STOCK
from fairseq import checkpoint_utils, options, tasks, utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from fairseq_cli import train
from gpu_bench import Bench, compiled_graphs
from torch.autograd import DeviceType

import mass
from mass.inference.folder import StoredModel
from mass.interop.fairseq_names import to_fairseq

_TIMED_EPOCHS = 3
_SEARCHES = 3


def training(bench: Bench, size: str, data: str, flags: list[str], fp16: bool, ranks: int = 1) -> str:
    """fairseq-train's own loop, from the end of each epoch's first update to the end of its last.

    The first epoch is not timed, since kernels are chosen and compiled in it. Two ranks share the card and the batch.
    """
    updates: dict[int, list[tuple[float, float, float]]] = {}  # epoch -> start, end and target tokens
    last_step: list[Callable[[], object]] = []
    losses: list[float] = []
    graphs: list[int] = []  # compiled before each epoch
    begin_epoch, train_step, turn = Trainer.begin_epoch, Trainer.train_step, ExitStack()

    def begin(trainer: Trainer, epoch: int) -> None:
        if epoch == 2:
            turn.enter_context(bench.alone())
        updates[epoch] = []
        graphs.append(compiled_graphs())
        begin_epoch(trainer, epoch)

    def step(trainer: Trainer, samples: list[Any], raise_oom: bool = False) -> Any:
        start, log = time.perf_counter(), train_step(trainer, samples, raise_oom)
        updates[len(updates)].append((start, time.perf_counter(), float(log["sample_size"]) if log else 0))
        losses.extend([log["nll_loss"]] if log else [])
        last_step[:] = [lambda: train_step(trainer, samples)]
        return log

    Trainer.begin_epoch, Trainer.train_step = begin, step
    words = [bench.work / data, *bench.shape(size), *RECIPE, *flags, *bench.fp16 * fp16]
    words += [f"--max-tokens={512 if bench.toy else 16384 // ranks}"]
    # From the default scale, stock fairseq would lose its first updates to overflows.
    words += [
        "--fp16-init-scale=1",
        "--log-interval=100",
        f"--distributed-world-size={ranks}",
        f"--save-dir={bench.work}",
    ]
    words += _join_two_ranks(bench) if ranks > 1 else []
    sys.argv[1:] = map(str, [*words, f"--max-epoch={1 + _TIMED_EPOCHS}"])
    with turn:
        train.cli_main()
        peak = torch.cuda.max_memory_reserved() / 2**30
        finish_profile = _profile(bench, last_step[0])

    first, *timed = updates.values()
    tokens = [count for epoch in timed for _, _, count in epoch[1:]]
    seconds = sum(epoch[-1][1] - epoch[0][1] for epoch in timed)
    inside = [end - start for epoch in timed for start, end, _ in epoch[1:]]
    return (
        f"{sum(tokens) / seconds:,.0f} target tokens/s, {sum(tokens) / len(tokens):,.0f} a batch; median update "
        f"{1000 * median(inside):.1f} ms, {1 - sum(inside) / seconds:.0%} of the time between updates, "
        f"{timed[1][0][0] - timed[0][-1][1]:.2f} s between epochs; first epoch, "
        f"beside other jobs, {first[-1][1] - first[0][1]:.1f} s; {peak:.1f} GiB reserved; "
        f"last loss {median(losses[-10:]):.2f}; {graphs[1]} graphs and {compiled_graphs() - graphs[1]} later; "
        f"{finish_profile()}"
    )


def _join_two_ranks(bench: Bench) -> list[str]:
    """The first starts the second. Returns the flags by which they meet; NCCL refuses two ranks on one card."""
    meeting = bench.work.resolve() / f"ranks-{os.getppid() if bench.rank else os.getpid()}"
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if not bench.rank:
        meeting.unlink(missing_ok=True)
        subprocess.Popen([sys.executable, *sys.orig_argv[1:], "--rank=1"], stdout=subprocess.DEVNULL)
    flags = [f"--distributed-init-method={meeting.as_uri()}", f"--distributed-rank={bench.rank}"]
    flags += ["--distributed-no-spawn", "--distributed-backend=gloo", "--device-id=0"]
    return flags + ["--ddp-backend=legacy_ddp"] * bench.toy  # stock fairseq's default needs a GPU


def generation(bench: Bench, size: str, precision: str, fast: bool) -> str:
    """From raw text to raw text."""
    precision = precision if precision in bench.precisions else "auto"
    model, lines = mass.load(bench.work / size, bench.device, precision), bench.test_text("en")
    return _timed_search(bench, lambda: model.generate(lines, fast=fast), list, profiled=True)


def stock_generation(bench: Bench, size: str) -> str:
    """The part that `fairseq-generate --fp16` times, the search alone, at its default batch size."""
    model, data, path = StoredModel.read(bench.work / size), bench.work / "stock-data", bench.work / f"{size}.pt"
    args = options.parse_args_and_arch(options.get_training_parser(), [str(data), *STOCK, *bench.shape(size)])
    weights = to_fairseq(model.spec, model.weights, model.directions[0])
    torch.save({"args": args, "model": weights, "best_loss": 0, "optimizer": None, "extra_state": {}}, path)

    words = [str(data), "-s=en", "-t=de", f"--path={path}", *bench.fp16]
    cfg = convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_generation_parser(), words))
    task = tasks.setup_task(cfg.task)
    (stock,), _ = checkpoint_utils.load_model_ensemble([str(path)], task=task)
    stock.to(bench.device, torch.float16 if bench.fp16 else torch.float32).prepare_for_inference_(cfg)
    task.load_dataset("test")
    batches = task.get_batch_iterator(task.dataset("test"), max_tokens=12000).next_epoch_itr(shuffle=False)
    samples = [batch if bench.toy else utils.move_to_cuda(batch) for batch in batches]
    generator, tokenizer = task.build_generator([stock], cfg.generation), model.tokenizer("de")

    def texts(found: list[Any]) -> list[str]:
        numbers = [number for sample in samples for number in sample["id"].tolist()]
        pieces = {
            n: task.target_dictionary.string(best["tokens"].cpu()) for n, (best, *_) in zip(numbers, found, strict=True)
        }
        return [tokenizer.decode(pieces[number].split()) for number in range(len(numbers))]

    return _timed_search(
        bench,
        lambda: [best for sample in samples for best in task.inference_step(generator, [stock], sample)],
        texts,
        profiled=False,
    )


def _timed_search(
    bench: Bench, search: Callable[[], list[Any]], texts: Callable[[list[Any]], list[str]], profiled: bool
) -> str:
    def seconds() -> float:
        start = time.perf_counter()
        search()
        bench.clock_barrier()
        return time.perf_counter() - start

    outputs = texts(search())
    with bench.alone():
        rates = sorted(len(outputs) / seconds() for _ in range(_SEARCHES))
        finish_profile = _profile(bench, search) if profiled else lambda: "no profile"
    return (
        f"{median(rates):,.0f} sentences/s ({rates[0]:,.0f} to {rates[-1]:,.0f}), BLEU {bench.bleu(outputs):.2f}; "
        f"{finish_profile()}"
    )


def _profile(bench: Bench, work: Callable[[], object]) -> Callable[[], str]:
    """Returns the slow part, summing up, which needs no turn on the card."""
    with warnings.catch_warnings(record=True) as waits, torch.profiler.profile() as profile:
        warnings.simplefilter("always")
        if not bench.toy:
            torch.cuda.set_sync_debug_mode("warn")
        work()
        if not bench.toy:
            torch.cuda.set_sync_debug_mode("default")
        bench.clock_barrier()

    def finish() -> str:
        places = Counter(f"{Path(w.filename).name}:{w.lineno}" for w in waits if "synchroniz" in str(w.message))
        print("The host waited for the GPU at", places.most_common())
        for key in ("self_device_time_total", "self_cpu_time_total"):
            print(profile.key_averages().table(sort_by=key, row_limit=30, max_name_column_width=70))
        kernels = [e for e in profile.events() if e.device_type == DeviceType.CUDA and not e.is_user_annotation]
        busy = sum(kernel.device_time for kernel in kernels) / 1000
        return f"profile: {len(kernels):,} kernels and copies in {busy:.1f} ms, {places.total():,} waits"

    return finish
