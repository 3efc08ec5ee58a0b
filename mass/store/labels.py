"""The labels of a data folder, as in fairseq's sentence prediction: sentences with a dictionary, or numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.store.compact import blocks, joined_columns
from mass.store.corpus import Corpus, CorpusWriter
from mass.text.lines import read_blocks, read_lines
from mass.text.numbers import is_integer, parse_number, parse_numbers
from mass.vocab import SPECIALS, Vocab

_FILLER = re.compile(r"madeupword\d{4}")  # with which fairseq pads a dictionary
_END = SPECIALS.index("</s>")
# The id of the dictionary's first line. fairseq alone leaves no room for <mask>.
_FIRST_ID, _FIRST_ID_WITHOUT_PLUGIN = len(SPECIALS), len(SPECIALS) - 1


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Integers by value, then words alphabetically: 2, 10, bad, Good."""
    return tuple(sorted(labels, key=lambda x: (0, int(x), x) if is_integer(x) else (1, x.casefold(), x)))


def fingerprint(names: Iterable[str]) -> str:
    return Vocab.of(dict.fromkeys(names, 0)).fingerprint


@dataclass(frozen=True)
class LabelFiles:
    """What `mass prepare` writes."""

    names: Sequence[str]
    splits: Mapping[str, Sequence[Sequence[str]]]  # split -> each record's labels

    @property
    def counts(self) -> dict[str, int]:
        """In training."""
        counts = Counter(chain.from_iterable(self.splits["train"]))
        return {name: counts[name] for name in self.names}

    def save(self, folder: Path) -> dict[str, str]:
        """Returns the corpora for the manifest."""
        corpora, ids = {}, {name: index for index, name in enumerate(self.names, _FIRST_ID)}
        for split, records in self.splits.items():
            prefix = layout.monolingual_prefix(layout.label_folder(folder), split, ANY_LANGUAGE)
            with CorpusWriter(prefix, _FIRST_ID + len(self.names)) as writer:
                for block in blocks(len(records)):
                    writer.write(Corpus.of([*map(ids.__getitem__, labels), _END] for labels in records[block]))
            corpora[prefix.relative_to(folder).as_posix()] = fingerprint(self.names)
        lines = "".join(f"{name} {count}\n" for name, count in self.counts.items())
        layout.dictionary_path(layout.label_folder(folder), ANY_LANGUAGE).write_bytes(lines.encode())
        return corpora


def read_names(dictionary: Path) -> list[str]:
    """In the order of the file. It is no Vocab: a label may hold spaces or spell a special token."""
    if not dictionary.is_file():
        raise UserError(f"There are no labels: {dictionary} does not exist. `mass prepare labelled` writes them.")
    names = []
    for number, line in enumerate(read_lines(dictionary), start=1):
        name, _, count = line.rstrip().rpartition(" ")
        if line.strip() and not (name and count.isdecimal()):
            raise UserError(f"{dictionary}, line {number}: expected `label count`, such as `good 12`; found {line!r}.")
        if name and not _FILLER.fullmatch(name):
            names.append(name)
    if not names or len(set(names)) < len(names):
        raise UserError(f"{dictionary} must list each label exactly once. Binarize the labels again.")
    return names


def read_sets(prefix: Path, count: int, training: Path | None, *, is_ours: bool) -> Corpus:
    """Each record's positions among the `count` labels of the dictionary, whichever program binarized them."""
    sets = _read_ids(prefix)
    first = _FIRST_ID if is_ours or not len(sets.ids) else _first_id(sets.ids, count)
    if not first and training:
        first = _first_id(_read_ids(training).ids, count)
    if not first:
        raise UserError(
            f"{prefix} does not show whether it was binarized with `--user-dir mass`, which shifts the ids: neither "
            "the first nor the last label of its dictionary is in use. Binarize the labels again without --srcdict."
        )
    if len(wrong := np.flatnonzero((sets.ids < first) | (sets.ids >= first + count))):
        raise UserError(
            f"{prefix}, line {sets.starts_of().searchsorted(wrong[0], 'right'):,}: the label is not in the dictionary "
            "beside it. Every label must occur in training, and all splits must be binarized with one dictionary."
        )
    return replace(sets, ids=sets.ids - first)


def read_numbers(path: Path) -> NDArray[np.float64]:
    parts, before = [np.zeros(0)], 0
    for lines in read_blocks(path):
        if (numbers := parse_numbers(lines)) is None:
            line, text = next(wrong for wrong in enumerate(lines, before + 1) if parse_number(wrong[1]) is None)
            raise UserError(f"{path}, line {line:,}: expected one number, found {text[:40]!r}.")
        parts.append(np.array(numbers))
        before += len(lines)
    return np.concatenate(parts)


def _read_ids(prefix: Path) -> Corpus:
    """Without the end tokens."""
    corpus = Corpus.open(prefix)

    def without_ends(block: slice) -> tuple[NDArray[np.integer], ...]:
        starts, sizes = corpus.starts_of(block), corpus.sizes[block].astype(np.int64)
        ids = np.delete(corpus.ids[starts[0] : starts[0] + sizes.sum()], sizes.cumsum() - 1)
        return ids.astype(np.int64) - corpus.id_offset, starts - np.arange(block.start, block.stop), sizes - 1

    if not len(corpus):
        return corpus
    ids, starts, sizes = joined_columns(map(without_ends, blocks(len(corpus))))
    return Corpus(ids, starts, sizes)


def _first_id(ids: NDArray[np.integer], count: int) -> int | None:
    """Only the first label without the plugin, and the last with it, have an id that the other way never gives."""
    if (ids == _FIRST_ID_WITHOUT_PLUGIN).any():
        return _FIRST_ID_WITHOUT_PLUGIN
    return _FIRST_ID if (ids == _FIRST_ID + count - 1).any() else None
