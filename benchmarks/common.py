"""Shared by the benchmarks: Multi30k for both sides, running a command, and naming the machine."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

BIN = Path(sys.executable).parent
PLUGIN = ["--user-dir", "mass", "--task", "xmasked_seq2seq", "--arch", "xtransformer"]
STOCK = ["--task", "translation", "--arch", "transformer"]
RECIPE = [  # for timing translation's updates
    *("-s", "en", "-t", "de", "--max-tokens=4096", "--optimizer=adam", "--lr=5e-4"),
    *("--dropout=0.1", "--attention-dropout=0.1", "--activation-dropout=0.1"),
    *("--criterion=label_smoothed_cross_entropy", "--label-smoothing=0.1"),
    *("--disable-validation", "--no-save", "--log-format=json", "--log-interval=1"),
]
_LAUNCHER = Path(__file__).with_name("launcher.py")


@dataclass(frozen=True)
class Run:
    lines: list[tuple[float, str]]  # standard output, with the seconds since the start
    seconds: float
    peak_megabytes: float  # resident, of the largest process


def run(
    command: Sequence[object],
    stdin: Path | None = None,
    env: Mapping[str, str] | None = None,
    stderr: int | None = None,
) -> Run:
    """Start one of this environment's commands as a user would. `env` and `stderr` are those of `Popen`."""
    program, *arguments = map(str, command)
    start = time.perf_counter()
    with (stdin or Path(os.devnull)).open("rb") as source, tempfile.NamedTemporaryFile() as peak:
        launch = [sys.executable, "-S", str(_LAUNCHER), peak.name, str(BIN / program), *arguments]
        pipe = subprocess.PIPE
        with subprocess.Popen(launch, stdin=source, stdout=pipe, stderr=stderr, env=env, encoding="utf-8") as process:
            assert process.stdout is not None
            lines = [(time.perf_counter() - start, line.rstrip("\n")) for line in process.stdout]
        if process.returncode:
            sys.exit("\n".join([*(line[:300] for _, line in lines[-20:]), f"{program} failed"]))
        return Run(lines, time.perf_counter() - start, int(peak.read()) / 1024)


def prepare(langs: str, work: Path, train: Path, valid: Path, test: Path) -> tuple[Path, Path]:
    """One set of binarized files as two data folders: ours, and one for stock fairseq."""
    ours, stock = work / "data", work / "stock-data"
    splits = ["--train", train, "--valid", valid, "--test", test]
    run(["mass", "prepare", "parallel", "--langs", langs, *splits, "--vocab-size", 8000, "--out", ours])
    shutil.copytree(ours, stock)
    write_stock_dictionaries(ours, stock)
    return ours, stock


def write_stock_dictionaries(ours: Path, stock: Path) -> None:
    """Stock dictionaries have no built-in <mask>, so they list it to keep the ids."""
    for dictionary in ours.glob("dict.*.txt"):
        (stock / dictionary.name).write_bytes(b"<mask> 0\n" + dictionary.read_bytes())


def prepare_multi30k(folder: Path, work: Path) -> tuple[Path, Path]:
    return prepare("en,de", work, folder / "train", folder / "val", folder / "test_2016_flickr")


def transformer_flags(layers: int, dim: int, ffn_dim: int, heads: int) -> list[str]:
    """Pre-norm, with all embeddings tied."""
    sizes = {"layers": layers, "embed-dim": dim, "ffn-embed-dim": ffn_dim, "attention-heads": heads}
    flags = [f"--{side}-{name}={value}" for side in ("encoder", "decoder") for name, value in sizes.items()]
    return [*flags, "--encoder-normalize-before", "--decoder-normalize-before", "--share-all-embeddings"]


def machine() -> str:
    features = torch.cpu.get_capabilities()
    vectors = torch.backends.cpu.get_cpu_capability()
    bf16 = " with bf16" if vectors == "AVX512" and features.get("avx512_bf16") else ""
    return f"{features['cpu_name']}, {vectors}{bf16}, {torch.get_num_threads()} threads, torch {torch.__version__}"
