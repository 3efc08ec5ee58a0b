"""The public files of the data folder."""

import json
from collections.abc import Sequence
from pathlib import Path

MULTI30K = "multi30k"
MULTI30K_SPLITS = ("train", "val", "test_2016_flickr")
MULTI30K_FILES = [f"{MULTI30K}/{split}.{lang}" for split in MULTI30K_SPLITS for lang in ("en", "de")]
REVIEWS = "english_text/movie_reviews.txt"
SST2, MRPC = "glue/SST-2/dev.tsv", "glue/MRPC/train.tsv"
ARTICLES = "summarization/cnndm/cnn_train_articles.json"
HIGHLIGHTS = "summarization/cnndm/cnn_train_human_responses.json"


def stories(path: Path) -> list[str]:
    """The articles or their highlights, in the order of their names."""
    return [" ".join(text.split()) for _, text in sorted(json.loads(path.read_bytes()).items())]


def first_words(text: str, count: int) -> str:
    return " ".join(text.split()[:count])


def joined(lines: Sequence[str], count: int) -> list[str]:
    return [" ".join(lines[start : start + count]) for start in range(0, len(lines), count)]


def write_lines(path: Path, lines: Sequence[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path
