"""Stock fairseq's recipe, then `mass train` with a fifth of its wall-clock time, on the same binarized data.

python benchmarks/time_to_quality.py multi30k MULTI30K_FOLDER
python benchmarks/time_to_quality.py tatoeba cmn.txt
"""

import argparse
import tempfile
from pathlib import Path

import tatoeba
from common import STOCK, machine, prepare, prepare_multi30k, run, transformer_flags

from mass.evaluation.translation import bleu
from mass.store.folder import DataFolder
from mass.store.layout import raw_text_path
from mass.text.lines import read_lines

STOCK_RECIPE = [
    *transformer_flags(2, 128, 384, 4),
    *("--dropout=0.1", "--criterion=label_smoothed_cross_entropy", "--label-smoothing=0.1", "--max-tokens=1700"),
    *("--optimizer=adam", "--adam-betas=(0.9,0.98)", "--lr=4e-3", "--lr-scheduler=polynomial_decay"),
    *("--warmup-updates=150", "--total-num-update=1300", "--max-update=1300", "--no-epoch-checkpoints"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", choices=("multi30k", "tatoeba"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--also", nargs="*", default=[], metavar="BUDGET", help="further budgets, such as 15m")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to leave the data and models in")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        work = args.keep or Path(scratch)
        if args.corpus == "multi30k":
            target, (ours, stock) = "de", prepare_multi30k(args.path, work)
        else:
            tatoeba.split(args.path, work / "text")
            splits = (work / "text" / split for split in ("train", "valid", "test"))
            target, (ours, stock) = "zh", prepare("en,zh", work, *splits)
        references = [list(read_lines(raw_text_path(ours, "test", target)))]

        def report(name: str, seconds: float, translations: list[str]) -> None:
            score = bleu(translations, references, target).score
            print(f"| {name} | {seconds:.0f} | {seconds / baseline.seconds:.3f} | {score:.1f} |", flush=True)

        print(f"{args.corpus}, test set, beam 5; {machine()}\n\n| | Seconds | Of stock's | BLEU |\n|---|--:|--:|--:|")
        direction = ["-s", "en", "-t", target]
        baseline = run(["fairseq-train", stock, *STOCK, *direction, *STOCK_RECIPE, "--save-dir", work / "stock"])
        output = run(["fairseq-generate", stock, *direction, "--path", work / "stock/checkpoint_best.pt", "--beam=5"])
        found = sorted(
            (int(line[2:].split("\t")[0]), line.split("\t")[2]) for _, line in output.lines if line[:2] == "H-"
        )
        tokenizer = DataFolder(ours).tokenizer(target)
        assert tokenizer is not None
        report("stock fairseq", baseline.seconds, [tokenizer.decode(pieces.split()) for _, pieces in found])

        for budget in [f"{int(baseline.seconds / 5) - 1}s", *args.also]:
            training = run(["mass", "train", ours, "--save-dir", work / budget, "--budget", budget])
            output = run(["mass", "generate", work / budget, "--beam=5"], stdin=raw_text_path(ours, "test", "en"))
            report(f"`mass train --budget {budget}`", training.seconds, [line for _, line in output.lines])


if __name__ == "__main__":
    main()
