"""Parallel text of any length, made from Multi30k.

Repeating a corpus would flatter any cache of words or lines. So each new pair joins the start of one real pair to the
end of another, and a tenth of its words give way to rare ones, of which new ones keep coming as in real text.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from mass.example import Ints
from mass.objectives.runs import positions_of
from mass.text.lines import read_lines

LANGS = ("en", "de")
REAL_PAIRS = 29_000
_BLOCK_LINES = 20_000
_RARE_SHARE = 0.1
# A rare word's rank follows Zipf and Mandelbrot's law. The distinct words then grow as the text's length to the 0.6.
_TAIL_INDEX, _TAIL_SHIFT = 0.7, 20_000
_STEM_LETTERS = 5


def write_text(multi30k: Path, folder: Path, lines: int) -> None:
    """`folder/{train,valid}.{en,de}`. Training starts with the real pairs, and is the same on every run.

    Words are separated by single spaces, since programs disagree on what else is white space.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for number, lang in enumerate(LANGS):
        train, valid = ([*map(str.split, read_lines(multi30k / f"{name}.{lang}"))] for name in ("train", "val"))
        (folder / f"valid.{lang}").write_text(_text_of(valid), encoding="utf-8")
        with (folder / f"train.{lang}").open("w", encoding="utf-8") as file:
            file.write(_text_of(train[:lines]))
            file.writelines(_recombined(train, lines - len(train), np.random.default_rng(number + 1)))


def _text_of(sentences: list[list[str]]) -> str:
    return "".join(" ".join(words) + "\n" for words in sentences)


def _recombined(sentences: list[list[str]], lines: int, rng: Generator) -> Iterator[str]:
    words = np.array([word for sentence in sentences for word in sentence], object)
    stems = np.array(sorted({word[:_STEM_LETTERS].lower() for word in words if word.isalpha()}), object)
    sizes = np.array([*map(len, sentences)])
    starts = sizes.cumsum() - sizes
    pair_rng = np.random.default_rng(0)  # the same in both languages
    for done in range(0, lines, _BLOCK_LINES):
        first, second = pair_rng.integers(len(sentences), size=(2, min(_BLOCK_LINES, lines - done)))
        share = 1 - pair_rng.random(len(first))
        head, skipped = (np.ceil(share * sizes[side]).astype(np.int64) for side in (first, second))
        run_starts = np.stack((starts[first], starts[second] + skipped), axis=1)  # [lines, 2]
        run_sizes = np.stack((head, sizes[second] - skipped), axis=1)
        block = words[positions_of(run_starts.ravel(), run_sizes.ravel())]
        rare = np.flatnonzero(rng.random(len(block)) < _RARE_SHARE)
        block[rare] = stems[_rare_words(len(rare), len(stems), rng)].sum(axis=0)
        block[run_sizes.sum(axis=1).cumsum() - 1] += "\n"
        yield " ".join(block).replace("\n ", "\n")


def _rare_words(count: int, stems: int, rng: Generator) -> Ints:
    """`[2, count]`: the two stems of each. Every rank has a pair of its own, until the pairs run out."""
    turns, first = np.divmod((_TAIL_SHIFT * rng.pareto(_TAIL_INDEX, count) % stems**2).astype(np.int64), stems)
    return np.stack((first, (turns + 31 * first) % stems))
