"""A data folder's curriculum: `concepts.json`, and a mark for each token of the corpus in fairseq's mmap format."""

import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mass.errors import UserError
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.store.versioned import read_versioned, write_versioned

SUMMARY_FILE, MARKS_PREFIX = "concepts.json", "spans"
FORMAT_VERSION = 1


@dataclass
class Summary:
    corpus: str  # the fingerprint of the text that was counted and matched
    words: int = 0
    stages: int = 0
    is_matched: bool = False

    def save(self, place: Path) -> None:
        write_versioned(place / SUMMARY_FILE, FORMAT_VERSION, asdict(self))

    @classmethod
    def find(cls, place: Path) -> "Summary | None":
        return read_versioned(
            place / SUMMARY_FILE, FORMAT_VERSION, cls, "Delete it, and run `mass concepts --overwrite`."
        )


class Spans(NamedTuple):
    marks: Corpus  # with the sizes of the text's sentences
    stages: int


def fingerprint(folder: DataFolder, split: str, lang: str) -> str:
    """Stored in summaries: never change it. The end tokens among the ids stand for the sizes."""
    ids = np.ascontiguousarray(folder.monolingual(split, lang).ids)
    return f"{folder.vocab(lang).fingerprint[:16]}-{len(ids)}-{zlib.crc32(ids.data):08x}"


def has_spans(folder: DataFolder, lang: str) -> bool:
    return layout.concepts_folder(folder.path, lang).is_dir()


def open_spans(folder: DataFolder, split: str, lang: str) -> Spans:
    place = layout.concepts_folder(folder.path, lang)
    flags = ("" if lang == ANY_LANGUAGE else f" --lang {lang}") + ("" if split == "train" else f" --split {split}")
    flags += " --overwrite" * place.is_dir()
    remedy = f"Run `mass concepts {folder.path} --graph FILE{flags}`."
    summary = Summary.find(place)
    if not summary or not summary.is_matched:
        raise UserError(f"No concepts have been matched in {folder.path}. {remedy}")
    marks = Corpus.open(place / MARKS_PREFIX)
    same_sizes = np.array_equal(marks.sizes, folder.monolingual(split, lang).sizes)
    if not same_sizes or summary.corpus != fingerprint(folder, split, lang):
        raise UserError(f"The concepts in {place} were matched in other text than the split {split!r}. {remedy}")
    return Spans(marks, summary.stages)
