"""File names inside a data folder. They are those of fairseq-preprocess, so either program can write the folder."""

from collections.abc import Iterable
from pathlib import Path

from mass.spec import ANY_LANGUAGE

CONCEPT_FILES = ("graph.tsv", "counts.tsv", "basic.txt", "stages.tsv", "spans.bin", "spans.idx", "concepts.json")


def dictionary_path(folder: Path, lang: str) -> Path:
    return folder / f"dict{_suffix(lang)}.txt"


def monolingual_prefix(folder: Path, split: str, lang: str) -> Path:
    return folder / f"{split}{_suffix(lang)}"


def only_source_prefix(folder: Path, split: str, lang: str) -> Path:
    """Monolingual text as `fairseq-preprocess --only-source` names it."""
    return folder / f"{split}.{None if lang == ANY_LANGUAGE else lang}-None{_suffix(lang)}"


def parallel_prefix(folder: Path, split: str, pair: tuple[str, str], lang: str) -> Path:
    """One side of a pair. `mass prepare` writes the pair in alphabetical order; it serves both directions."""
    return folder / f"{split}.{pair[0]}-{pair[1]}.{lang}"


def raw_text_path(folder: Path, split: str, lang: str) -> Path:
    """The untokenized lines of a held-out parallel split, which scores are computed against."""
    return folder / "raw" / f"{split}.{lang}"


def input_folder(folder: Path, place: int) -> Path:
    """One text of each record: the first (0), the second, or a choice. It is a folder of text without a language."""
    return folder / f"input{place}"


def label_folder(folder: Path) -> Path:
    return folder / "label"


def numbers_path(folder: Path, split: str) -> Path:
    """A score, or the index of the right choice, on each line."""
    return label_folder(folder) / f"{split}.label"


def record_ids_path(folder: Path, split: str) -> Path:
    return folder / "raw" / f"{split}.ids"


def concepts_folder(folder: Path, lang: str) -> Path:
    """What `mass concepts` adds."""
    return folder / f"concepts{_suffix(lang)}"


def in_words(langs: Iterable[str]) -> str:
    """For messages."""
    return " and ".join("the text" if lang == ANY_LANGUAGE else lang for lang in dict.fromkeys(langs))


def _suffix(lang: str) -> str:
    return "" if lang == ANY_LANGUAGE else f".{lang}"
