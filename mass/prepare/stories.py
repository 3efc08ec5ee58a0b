"""CNN/Daily Mail `.story` files as pairs of an article and its highlights, one line each."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from mass.errors import UserError
from mass.prepare.parallel import ParallelText
from mass.text.lines import plain_or_gzipped, read_lines
from mass.text.sentences import with_sentence_end
from mass.utf8 import DEFAULT_ENCODING
from mass.workers import map_in_order

logger = logging.getLogger(__name__)

ARTICLE, SUMMARY = "ar", "ti"

_HIGHLIGHT = re.compile(r"(?:^|(?<=[\r\n]))[ \t]*@highlight\b")
_URL_LISTS = {"train": "all_train.txt", "valid": "all_val.txt", "test": "all_test.txt"}
_STORY_SUFFIXES = (".story", ".story.gz")
_STORIES_PER_TASK = 500


def read_story(path: Path, most_words: int, encoding: str = DEFAULT_ENCODING) -> tuple[str, str]:
    """The start of the article, and the highlights. Captions and highlights get the period that they lack."""
    body, *highlights = _HIGHLIGHT.split("\n".join(read_lines(path, encoding)))
    words: list[str] = []
    for paragraph in map(str.strip, body.replace("\r", "\n").split("\n")):
        words += (f"{paragraph}." if paragraph[-1:].isalnum() else paragraph).split()
        if len(words) >= most_words:
            break
    sentences = (" ".join(highlight.split()) for highlight in highlights)
    return " ".join(words[:most_words]), " ".join(map(with_sentence_end, filter(None, sentences)))


@dataclass(frozen=True)
class Stories:
    folders: Mapping[str, Sequence[Path]]  # split -> where its stories lie, at any depth
    url_lists: Path | None  # with these, the training folders hold the stories of all splits
    article_words: int
    limit: int | None = None  # training stories
    pairs_as_mono: bool = False
    encoding: str = DEFAULT_ENCODING
    langs: Sequence[str] = (ARTICLE, SUMMARY)

    def __post_init__(self) -> None:
        if self.url_lists and len(self.folders) > 1:
            raise UserError("--url-lists chooses every split. Give all folders to --train, and no --valid or --test.")

    def inputs(self) -> list[Path]:
        return [*(folder for folders in self.folders.values() for folder in folders), *filter(None, [self.url_lists])]

    @contextmanager
    def opened(self) -> Iterator[ParallelText]:
        """The stories in temporary files, which are far quicker to read again than thousands of small ones."""
        paths = {split: _find_stories(split, folders) for split, folders in self.folders.items()}
        if self.url_lists:
            paths = _official_splits(paths["train"], self.url_lists)
        _require_distinct(paths)
        paths["train"] = paths["train"][: self.limit]
        with TemporaryDirectory(prefix="stories.") as scratch:
            prefixes = {split: str(Path(scratch, split)) for split in paths}
            counts = {split: self._write(split, paths[split], prefixes[split]) for split in paths}
            if counts["train"] < 2 and "valid" not in counts:
                raise UserError("One story is too few to set some aside for validation. Add more, or give --valid.")
            yield ParallelText(
                self.langs,
                {split: [Path(prefix)] for split, prefix in prefixes.items()},
                pairs_as_mono=self.pairs_as_mono,
                openings=[ARTICLE],
            )

    def _write(self, split: str, paths: Sequence[Path], prefix: str) -> int:
        logger.info(f"Reading {len(paths):,} stories of the {split} split")
        tasks = (paths[start : start + _STORIES_PER_TASK] for start in range(0, len(paths), _STORIES_PER_TASK))
        incomplete = []
        with (
            Path(f"{prefix}.{ARTICLE}").open("wb") as articles,
            Path(f"{prefix}.{SUMMARY}").open("wb") as summaries,
            closing(map_in_order(partial(_read_stories, self.article_words, self.encoding), tasks)) as results,
        ):
            for path, (article, summary) in zip(paths, chain.from_iterable(results), strict=True):
                if article and summary:
                    articles.write(f"{article}\n".encode())
                    summaries.write(f"{summary}\n".encode())
                else:
                    incomplete.append(path)
        if len(incomplete) == len(paths):
            raise UserError(
                f"No story of the {split} split is complete. A file such as {incomplete[0]} needs an article, and then "
                "each sentence of its summary after a line `@highlight`."
            )
        if incomplete:
            logger.warning(
                f"Dropped {len(incomplete):,} stories with no article or no highlight, first {incomplete[0]}"
            )
        return len(paths) - len(incomplete)


def _read_stories(most_words: int, encoding: str, paths: Sequence[Path]) -> list[tuple[str, str]]:
    return [read_story(path, most_words, encoding) for path in paths]


def _find_stories(split: str, folders: Sequence[Path]) -> list[Path]:
    paths = []
    for folder in folders:
        if folder.is_file() and folder.name.endswith(_STORY_SUFFIXES):
            paths.append(folder)
            continue
        if not folder.is_dir():
            problem = "is not a folder. Unpack it if it is an archive" if folder.exists() else "does not exist"
            raise UserError(f"--{split} {folder} {problem}.")
        found = [
            Path(parent, name)
            for parent, _, names in os.walk(folder, followlinks=True)
            for name in names
            if name.endswith(_STORY_SUFFIXES) and not name.startswith(".")  # macOS adds ._NAME to archives
        ]
        if not found:
            raise UserError(f"--{split} {folder} holds no .story files.")
        paths += sorted(found, key=str)
    return list(dict.fromkeys(paths))


def _official_splits(paths: Sequence[Path], folder: Path) -> dict[str, list[Path]]:
    """A story's file is named by the SHA-1 of its address (Hermann et al. 2015)."""
    by_hash = {path.name.partition(".")[0]: path for path in paths}
    splits = {}
    for split, name in _URL_LISTS.items():
        if (url_list := plain_or_gzipped(folder / name)) is None:
            raise UserError(f"--url-lists {folder} has no {name}. It needs {', '.join(_URL_LISTS.values())}.")
        urls = filter(None, map(str.strip, read_lines(url_list)))
        hashes = [hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest() for url in urls]
        splits[split] = [by_hash[digest] for digest in hashes if digest in by_hash]
        if not splits[split]:
            raise UserError(f"None of the {len(hashes):,} addresses in {url_list} has a story in the --train folders.")
        if missing := len(hashes) - len(splits[split]):
            logger.warning(f"{missing:,} of the {len(hashes):,} stories in {url_list} are not in the --train folders")
    return splits


def _require_distinct(paths: Mapping[str, Sequence[Path]]) -> None:
    """Folders are searched at any depth, so one may hold another."""
    split_of: dict[Path, str] = {}
    resolved = cache(Path.resolve)
    for split, stories in paths.items():
        for path in stories:
            if (first := split_of.setdefault(resolved(path.parent) / path.name, split)) != split:
                raise UserError(f"{path} is a story of both --{first} and --{split}. Keep the splits apart.")
