"""Kills training at random moments, runs the same command again, and compares the result with an unbroken run's.

    python scripts/kills.py --kills 50

Half of the kills come after a random time. The others come just before a random one of the run's operations on files,
since saving is where a kill can do harm and takes little of the time. Only the main process is killed.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

import safetensors.torch

from mass.inference.checkpoint import Checkpoint

SAMPLE = Path(__file__).parent.parent / "data"
_STACKS = "--encoder-layers=1 --decoder-layers=1 --encoder-embed-dim=32 --encoder-ffn-embed-dim=64"
_TOY = f"{_STACKS} --encoder-attention-heads=2 --decoder-attention-heads=2 --dropout=0.1 --batch-size=16"
COMMANDS = {
    "mass train, two phases": f"mass train {{}}/pairs --recipe=mass+bt {_TOY} --max-update=24 "
    "--save-interval-updates=4 --num-workers=1",
    "fairseq-train": f"fairseq-train {{}}/pairs --user-dir=mass --task=xmasked_seq2seq --arch=xtransformer {_TOY} "
    "--mass_steps=en-en --memt_steps=en-zh --optimizer=adam --lr=1e-2 --max-update=24 --save-interval-updates=4",
    # Told to raise its loss, it does best in the validations that come before its first checkpoint.
    "mass train, masked LM": "mass train {}/lines --arch=mass_bert_toy --task=mlm --batch-size=32 --max-update=40 "
    "--maximize-best-checkpoint-metric --save-interval-updates=10",
}
_FILE_OPERATIONS = ("open", "os.rename", "os.remove", "os.mkdir")
_context = multiprocessing.get_context("forkserver")  # so that fairseq is imported once


@dataclass(frozen=True)
class Ending:
    code: int | None
    seconds: float
    operations: int


def run(words: Sequence[str], work: Path, seconds: float | None = None, operation: int | None = None) -> Ending:
    """Kills the command after so many seconds, or at that operation on a file in `work/model`."""
    count = _context.RawValue("i", 0)
    process = _context.Process(target=_main, args=(words, work, count, operation))
    process.start()
    started = time.monotonic()
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        sys.exit(f"{' '.join(words)} failed:\n{(work / 'log').read_text(encoding='utf-8')[-3000:]}")
    return Ending(process.exitcode, time.monotonic() - started, count.value)


def _main(words: Sequence[str], work: Path, count: Any, fatal: int | None) -> None:
    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _FILE_OPERATIONS and str(arguments[0]).startswith(str(work / "model")):
            count.value += 1
            if count.value == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    log = os.open(work / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(log, stream)
    multiprocessing.set_start_method("fork", force=True)
    sys.addaudithook(watch)
    sys.argv = list(words)
    if words[0] == "mass":
        import_module("mass.cli").main()
    else:
        import_module("fairseq_cli.train").cli_main()


def differences(folder: Path, unbroken: Path) -> list[str]:
    ours, theirs = ({path.relative_to(top) for path in top.rglob("*")} for top in (folder, unbroken))
    # fairseq removes a numbered checkpoint after the next but one, and a kill may come in between.
    extra = [f"{name} is left over" for name in ours - theirs if not re.fullmatch(r"checkpoint_\d+_\d+\.pt", name.name)]
    missing = [f"{name} is missing" for name in theirs - ours]
    changed = [f"{name} differs" for name in ours & theirs if _essence(folder / name) != _essence(unbroken / name)]
    return extra + missing + changed


def _essence(path: Path) -> object:
    """What must not depend on the kills."""
    if path.suffix == ".pt":
        return safetensors.torch.save(Checkpoint.read(path, "--save-dir").weights)
    if path.name == "metrics.jsonl":
        rows = map(json.loads, path.read_bytes().splitlines())
        return [row | {"seconds": None} for row in rows if row["split"] == "valid"]
    if path.name == "run.json":
        return json.loads(path.read_bytes())["best"]
    return None if path.is_dir() or path.suffix in (".log", ".png") else path.read_bytes()


def prepare(work: Path) -> None:
    for lang in ("en", "zh"):
        lines = (SAMPLE / f"train.{lang}").read_bytes().splitlines(keepends=True)
        (work / f"train.{lang}").write_bytes(b"".join(lines[:100]))
        (work / f"valid.{lang}").write_bytes(b"".join(lines[100:108]))
    pairs = ["parallel", "--langs=en,zh", "--pairs-as-mono", f"--train={work}/train", f"--valid={work}/valid"]
    run(["mass", "prepare", *pairs, f"--out={work}/pairs"], work)
    run(
        ["mass", "prepare", "lines", f"--train={work}/train.en", f"--valid={work}/valid.en", f"--out={work}/lines"],
        work,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    _context.set_forkserver_preload(["fairseq_cli.train", "matplotlib.figure", "matplotlib.backends.backend_agg"])
    rng, kills, failures = random.Random(args.seed), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        work, model = Path(scratch), Path(scratch, "model")
        prepare(work)
        unbroken: dict[str, Ending] = {}
        for name, line in cycle(COMMANDS.items()):
            words = [*(word.format(work) for word in line.split()), f"--save-dir={model}"]
            if name not in unbroken:
                unbroken[name] = run(words, work)
                model.rename(work / name)
            moments = []
            for _ in range(min(rng.randint(1, 2), args.kills - kills)):  # a resumed run may be killed too
                if rng.random() < 0.5:
                    seconds = rng.uniform(0, unbroken[name].seconds)
                    moment, ending = f"{seconds:.2f} s", run(words, work, seconds=seconds)
                else:
                    operation = rng.randint(1, unbroken[name].operations)
                    moment, ending = f"operation {operation}", run(words, work, operation=operation)
                if ending.code == 0:  # it finished first
                    break
                moments.append(moment)
            if moments:
                run(words, work)
                found = differences(model, work / name)
                kills, failures = kills + len(moments), failures + bool(found)
                print(f"{name}, killed at {' and '.join(moments)}: {'; '.join(found) or 'the same'}", flush=True)
            shutil.rmtree(model)
            if kills >= args.kills:
                break
    print(f"{kills} kills; {failures} runs ended unlike the unbroken one")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
