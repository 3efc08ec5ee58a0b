"""Validation loss of each family before and after its recipe, one family for each core at a time.

python benchmarks/zoo_losses.py --lines FILE --docs FILE --pairs FILE --labelled FILE
"""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from common import BIN, machine

from mass.items.table import OBJECTIVES
from mass.zoo.presets import PRESETS

RECIPE = Path(__file__).parent.parent / "scripts/pretraining/family.sh"
CORPORA = {preset.family: OBJECTIVES[preset.task].corpus for preset in PRESETS.values()}
UNTRAINED = ["--max-update=1", "--lr=1e-12"]


def scores(family: str, text: Path, out: Path, budget: str, *flags: str) -> dict[str, float]:
    settings = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1", "BUDGET": budget}
    done = subprocess.run(
        [RECIPE, family, text, out, *flags], env=os.environ | settings, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return json.loads((out / "model/run.json").read_text(encoding="utf-8"))["best"]


def row(family: str, text: Path, budget: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        before = scores(family, text, out, budget, *UNTRAINED)
        (out / "model").rename(out / "untrained")
        after = scores(family, text, out, budget)
    classes = (
        "accuracy" if family.endswith("cls") else next((n for n in after if n in ("sp_accuracy", "cls_accuracy")), "")
    )
    accuracy = f"{before[classes]:.0f} → {after[classes]:.0f}" if classes else ""
    cells = CORPORA[family], f"{after['update']:,.0f}", f"{before['loss']:.2f}", f"{after['loss']:.2f}", accuracy
    return f"| `{family}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for kind in dict.fromkeys(CORPORA.values()):
        parser.add_argument(f"--{kind}", type=Path, required=True, metavar="FILE")
    parser.add_argument("--budget", default="2m")
    parser.add_argument("--families", nargs="+", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="families side by side")
    args = parser.parse_args()

    device = torch.cuda.get_device_name() if torch.cuda.is_available() else machine()
    print(f"{args.budget} each, {args.jobs} at a time; {device}\n")
    print("| Family | Corpus | Update | Before | After | Class accuracy |\n|---|---|--:|--:|--:|--:|")
    with ThreadPoolExecutor(args.jobs) as cores:
        for line in cores.map(lambda name: row(name, getattr(args, CORPORA[name]), args.budget), args.families):
            print(line, flush=True)


if __name__ == "__main__":
    main()
