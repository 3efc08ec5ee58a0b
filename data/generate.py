"""Writes the synthetic English-Chinese sample: python data/generate.py [--out FOLDER]"""

import argparse
from itertools import islice
from pathlib import Path
from random import Random

from grammar import sentence
from lexicon import Text

SEED = 1
WORDS = range(4, 19)
# Name, lines and languages. Each monolingual file has sentences of its own, so neither translates the other.
SPLITS = [
    ("train", 6000, ["en", "zh"]),
    ("valid", 300, ["en", "zh"]),
    ("test", 300, ["en", "zh"]),
    ("mono", 6000, ["en"]),
    ("mono", 6000, ["zh"]),
]


def distinct_pairs(rng: Random, count: int) -> list[Text]:
    """Sentence pairs of which no two share either side."""
    pairs: list[Text] = []
    seen: set[str] = set()
    while len(pairs) < count:
        pair = sentence(rng)
        if len(pair.en.split()) in WORDS and seen.isdisjoint(pair):
            pairs.append(pair)
            seen.update(pair)
    rng.shuffle(pairs)  # Patterns with few sentences run out, so late draws differ from early ones.
    return pairs


def write_sample(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pairs = iter(distinct_pairs(Random(SEED), sum(count for _, count, _ in SPLITS)))
    for name, count, languages in SPLITS:
        split = list(islice(pairs, count))
        for language in languages:
            text = "".join(getattr(pair, language) + "\n" for pair in split)
            (folder / f"{name}.{language}").write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="default: beside this script")
    write_sample(parser.parse_args().out)
