"""Does monolingual text pay? Keeps a few pairs of a corpus, and turns the rest into text without translations.

python benchmarks/low_resource.py multi30k MULTI30K_FOLDER OUT mt mass mass+bt unsupervised
python benchmarks/low_resource.py gigaword GIGAWORD_FOLDER OUT mt mass

Each named recipe is trained and then scored on the test set. Other flags go to `mass train`.
"""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path

from common import machine, run

from mass.evaluation.rouge import rouge
from mass.evaluation.translation import bleu
from mass.text.lines import read_lines

HELD_OUT_HEADLINES = 500  # Gigaword's sample has no test set, so its validation set serves as one

Pairs = list[tuple[str, str]]


def read_pairs(source: Path, target: Path) -> Pairs:
    return list(zip(read_lines(source), read_lines(target), strict=True))


def read_corpus(name: str, folder: Path) -> tuple[tuple[str, str], dict[str, Pairs]]:
    """The languages, and the splits. The training pairs are shuffled, always alike."""
    if name == "multi30k":
        files = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
        splits = {split: read_pairs(folder / f"{file}.en", folder / f"{file}.de") for split, file in files.items()}
        random.Random(1).shuffle(splits["train"])
        return ("en", "de"), splits
    train = read_pairs(folder / "train.article.txt", folder / "train.title.txt")
    test = read_pairs(folder / "valid.article.filter.txt", folder / "valid.title.filter.txt")
    random.Random(1).shuffle(train)
    return ("ar", "ti"), {"train": train[HELD_OUT_HEADLINES:], "valid": train[:HELD_OUT_HEADLINES], "test": test}


def write_text(langs: Sequence[str], splits: dict[str, Pairs], kept: int, folder: Path) -> None:
    """No monolingual sentence has its translation among the other language's."""
    rest = splits["train"][kept:]
    halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    folder.mkdir(parents=True, exist_ok=True)
    for side, lang in enumerate(langs):
        for name, pairs in (splits | {"train": splits["train"][:kept], "mono": halves[side]}).items():
            (folder / f"{name}.{lang}").write_text("".join(f"{pair[side]}\n" for pair in pairs), encoding="utf-8")


def prepare(recipe: str, langs: Sequence[str], out: Path, vocab_size: int | None) -> Path:
    """A recipe sees only the text that it may use, also in its vocabulary."""
    text = out / "text"
    pairs = [f"--{split}={text / split}" for split in ("train", "valid")]
    mono = [f"--mono={lang}={text}/mono.{lang}" for lang in langs]
    name, inputs = {"mt": ("pairs", pairs), "unsupervised": ("mono", mono)}.get(recipe, ("both", pairs + mono))
    folder, size = out / f"data-{name}-{vocab_size or 'default'}", [f"--vocab-size={vocab_size}"] if vocab_size else []
    if not folder.exists():
        run(["mass", "prepare", "parallel", "--langs", ",".join(langs), *inputs, *size, "--out", folder])
    return folder


def score(corpus: str, outputs: list[str], pairs: Pairs) -> float | list[float]:
    references = [[target for _, target in pairs]]
    if corpus == "multi30k":
        return round(bleu(outputs, references).score, 1)
    return [round(value, 1) for value in rouge(outputs, references, stem=True).scores.values()][:3]


def untrained(corpus: str, splits: dict[str, Pairs], kept: int, split: str) -> dict[str, list[str]]:
    sources, targets = [source for source, _ in splits[split]], [target for _, target in splits["train"][:kept]]
    if corpus == "gigaword":
        count = round(sum(len(target.split()) for target in targets) / len(targets))
        return {f"the first {count} words": [" ".join(source.split()[:count]) for source in sources]}
    constant = max(targets[:100], key=lambda target: score(corpus, [target] * len(splits["valid"]), splits["valid"]))
    return {"copying the source": sources, "one sentence, the best of 100, for all": [constant] * len(sources)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("corpus", choices=("multi30k", "gigaword"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("recipes", nargs="*", metavar="recipe", help="one of `mass train`, or `untrained`")
    parser.add_argument("--pairs", type=int, default=2000, help="to keep")
    parser.add_argument("--vocab-size", type=int)
    parser.add_argument("--split", choices=("valid", "test"), default="test", help="use valid when trying settings")
    args, flags = parser.parse_known_args()

    langs, splits = read_corpus(args.corpus, args.folder)
    out = args.out / f"{args.corpus}-{args.pairs}"
    write_text(langs, splits, args.pairs, out / "text")
    metric = "BLEU" if args.corpus == "multi30k" else "ROUGE-1, 2, L"
    print(f"{args.corpus}, {args.pairs:,} pairs, {metric} on {args.split} at beam 5; {machine()}")
    for recipe in args.recipes:
        if recipe == "untrained":
            outputs = untrained(args.corpus, splits, args.pairs, args.split)
        else:
            data = prepare(recipe, langs, out, args.vocab_size)
            model = out / "_".join([recipe, data.name, *(flag.lstrip("-") for flag in flags)]).replace("/", "")
            run(["mass", "train", data, "--recipe", recipe, "--save-dir", model, *flags])
            record = json.loads((model / "run.json").read_bytes())
            seconds = record["reached"]["budget"] + record["earlier"].get("budget", 0)
            found = run(["mass", "generate", model], stdin=out / f"text/{args.split}.{langs[0]}")
            outputs = {f"{recipe}, {seconds:.0f} s": [line for _, line in found.lines]}
        for name, lines in outputs.items():
            print(f"{name}: {score(args.corpus, lines, splits[args.split])}", flush=True)


if __name__ == "__main__":
    main()
