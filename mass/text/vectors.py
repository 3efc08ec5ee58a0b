"""Word vectors in the text format of word2vec, GloVe and fastText: a word and its numbers on each line."""

import re
from collections.abc import Container
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.text.lines import read_lines, require_regular_file
from mass.text.numbers import parse_numbers

_WORD = re.compile(r"[ \t]*([^ \t]*)")  # other white space, such as U+00A0, is a word in some files
_HEADER = re.compile(r"\s*\d+\s+\d+\s*", re.ASCII)  # the numbers of words and of dimensions


def read_vectors(path: Path, words: Container[str], dim: int) -> dict[str, NDArray[np.float32]]:
    """The first vector of each of `words` that the file has. Other lines are not parsed, which saves minutes."""
    if not path.exists():
        raise UserError(f"The word vectors {path} do not exist.")
    require_regular_file(path)
    vectors: dict[str, NDArray[np.float32]] = {}
    lines = ((number, line) for number, line in enumerate(read_lines(path), start=1) if line.strip())
    for place, (number, line) in enumerate(lines):
        start = _WORD.match(line)
        assert start
        if (word := start[1]) not in words or word in vectors or (not place and _HEADER.fullmatch(line)):
            continue
        fields = line[start.end() :].split()
        if len(fields) > dim and _vector(fields[:1]) is None:  # a phrase, such as GloVe's `at name@domain.com`
            continue
        if (vector := _vector(fields)) is None or len(vector) != dim:
            raise UserError(
                f"{path}, line {number}: expected a word and {dim} numbers. They must be finite, and as "
                "many as --embedding-dim (without a preset, --encoder-embed-dim)."
            )
        vectors[word] = vector
    return vectors


def _vector(fields: list[str]) -> NDArray[np.float32] | None:
    numbers = parse_numbers(fields)
    return None if numbers is None else np.array(numbers, np.float32)
