"""A seeded split of Tatoeba's English-Chinese pairs in which no English sentence is in two parts.

python benchmarks/tatoeba.py cmn.txt FOLDER
"""

import argparse
import random
from pathlib import Path

from mass.text.lines import read_lines

HELD_OUT_SENTENCES = 1000


def split(table: Path, folder: Path) -> None:
    """`table` has English, Chinese and an attribution on each line. Held-out sentences keep one translation."""
    translations: dict[str, list[tuple[str, str]]] = {}
    for line in read_lines(table):
        english, chinese = line.split("\t")[:2]
        translations.setdefault(english.casefold(), []).append((english, chinese))
    groups = list(translations.values())
    random.Random(1).shuffle(groups)
    parts = {
        "valid": [group[0] for group in groups[:HELD_OUT_SENTENCES]],
        "test": [group[0] for group in groups[HELD_OUT_SENTENCES : 2 * HELD_OUT_SENTENCES]],
        "train": [pair for group in groups[2 * HELD_OUT_SENTENCES :] for pair in group],
    }
    folder.mkdir(parents=True)
    for name, pairs in parts.items():
        for side, lang in enumerate(("en", "zh")):
            (folder / f"{name}.{lang}").write_text("".join(f"{pair[side]}\n" for pair in pairs), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    split(**vars(parser.parse_args()))
