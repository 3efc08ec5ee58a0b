"""Raw text to binarized data, beside sentencepiece's encoder and stock fairseq-preprocess. Both must give the same ids.

python benchmarks/preparation.py MULTI30K_FOLDER --copies 1 30
"""

import argparse
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from common import Run, machine, run
from recombined import LANGS, REAL_PAIRS, write_text

from mass.store.corpus import Corpus
from mass.vocab import SPECIALS

_CORES = len(os.sched_getaffinity(0))
# Stock's main process starts its own share only when the workers have ended, so it wants more of them than cores.
_STOCK_WORKERS = (2 * _CORES, 4 * _CORES, 8 * _CORES)
_FILES = list(product(("train", "valid"), LANGS))
_MASK = SPECIALS.index("<mask>")


@dataclass(frozen=True)
class Timing:
    ours: str
    peer: str
    pairs: int  # of training sentences
    seconds: float
    peer_seconds: float
    megabytes: float  # at the peak, of the largest process
    peer_megabytes: float


def measure(multi30k: Path, work: Path, copies: int) -> list[Timing]:
    """On `copies` times as many pairs as Multi30k has. Times include start-up. Nothing is left in `work`."""
    pairs = copies * REAL_PAIRS
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        text, pieces, ours, stock = (Path(scratch, name) for name in ("text", "pieces", "ours", "stock"))
        write_text(multi30k, text, pairs)

        # Our time includes learning the subword model and the dictionary. The peer is given both.
        splits = ["--train", text / "train", "--valid", text / "valid"]
        prepared = run(["mass", "prepare", "parallel", "--langs", ",".join(LANGS), *splits, "--out", ours])
        encoded = _encode(ours / "sentencepiece.model", text, pieces)
        given = ["--srcdict", ours / "dict.en.txt"]
        tried = {workers: _preprocess(pieces, stock, workers, *given) for workers in _STOCK_WORKERS}
        workers = min(tried, key=lambda count: tried[count].seconds)
        _require_same_ids(ours, stock)

        # Now each side builds a dictionary too.
        with_task = _preprocess(pieces, ours, _CORES, "--user-dir", "mass", "--task", "xmasked_seq2seq")
        without = _preprocess(pieces, stock, workers)
        _require_same_ids(ours, stock)

    def timing(name: str, own: Run, peer: str, *steps: Run) -> Timing:
        seconds, megabytes = sum(step.seconds for step in steps), max(step.peak_megabytes for step in steps)
        return Timing(name, peer, pairs, own.seconds, seconds, own.peak_megabytes, megabytes)

    peer = f"stock fairseq-preprocess --workers {workers}"
    return [
        timing("mass prepare", prepared, f"sentencepiece, then {peer}", encoded, tried[workers]),
        timing("fairseq-preprocess with the plugin", with_task, peer, without),
    ]


def _encode(model: Path, text: Path, pieces: Path) -> Run:
    pieces.mkdir()
    paths = [folder / f"{split}.{lang}" for split, lang in _FILES for folder in (text, pieces)]
    return run(["python", Path(__file__).with_name("sentencepiece_peer.py"), model, *paths])


def _preprocess(pieces: Path, out: Path, workers: int, *flags: object) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    source, target = sorted(LANGS)  # as `mass prepare` names its files
    splits = ["--trainpref", pieces / "train", "--validpref", pieces / "valid"]
    options = ["--joined-dictionary", "--destdir", out, "--workers", workers, *flags]
    return run(["fairseq-preprocess", "-s", source, "-t", target, *splits, *options])


def _require_same_ids(ours: Path, stock: Path) -> None:
    """Stock has no built-in <mask>, so its words' ids are one lower."""
    for split, lang in _FILES:
        name = f"{split}.{'-'.join(sorted(LANGS))}.{lang}"
        own, other = Corpus.open(ours / name), Corpus.open(stock / name)
        if not (np.array_equal(own.sizes, other.sizes) and np.array_equal(own.ids, other.ids + (other.ids >= _MASK))):
            sys.exit(f"The ids of {name} differ from stock fairseq's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("multi30k", type=Path, help="holds {train,val}.{en,de}")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 30], help="sizes, as multiples of Multi30k's")
    args = parser.parse_args()

    print(f"{machine()}\n")
    print("| | Peer | Pairs | Seconds | Peer | Ratio | Peak MB | Peer |\n|---|---|--:|--:|--:|--:|--:|--:|")
    for copies in args.copies:
        for row in measure(args.multi30k, Path(tempfile.gettempdir()), copies):
            print(
                f"| {row.ours} | {row.peer} | {row.pairs:,} | {row.seconds:.1f} | {row.peer_seconds:.1f} "
                f"| {row.peer_seconds / row.seconds:.2f} | {row.megabytes:,.0f} | {row.peer_megabytes:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
