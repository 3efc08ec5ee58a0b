"""Questions about contexts, as a data folder keeps them. Each context is stored once, whole."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.example import Ints
from mass.spec import ANY_LANGUAGE
from mass.store.corpus import Corpus, idx_path
from mass.store.folder import DataFolder
from mass.store.manifest import Manifest
from mass.text.offsets import Located, Locator
from mass.text.subwords import Span

KIND = "squad"
NOWHERE = -1, -1

_SIDE_FILES = "offsets.npy", "places.npy", "text.json"


class Question(NamedTuple):
    id: str
    text: str
    context: str
    answers: tuple[str, ...] = ()  # every text that counts as right
    place: Span | None = None  # of one of them in the context


@dataclass(frozen=True)
class RawText:
    """What answers are cut from and scored against."""

    ids: list[str]
    questions: list[str]
    answers: list[list[str]]  # all empty for a split without answers
    contexts: list[str]  # each once

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "RawText":
        ids, texts, answers = [q.id for q in questions], [q.text for q in questions], [[*q.answers] for q in questions]
        return cls(ids, texts, answers, list(dict.fromkeys(q.context for q in questions)))


@dataclass(frozen=True, eq=False)
class Questions:
    questions: Corpus
    contexts: Corpus
    offsets: NDArray[np.integer]  # [len(contexts.ids), 2]: each token's characters in its context
    places: NDArray[np.integer]  # [questions, 3]: the context, and the answer's first and last token in it, or NOWHERE
    raw: RawText

    @classmethod
    def encode(cls, questions: Sequence[Question], locate: Locator) -> "Questions":
        raw, eos = RawText.of(questions), locate.vocab.eos
        contexts = list(map(locate, raw.contexts))
        numbers = {context: number for number, context in enumerate(raw.contexts)}
        places = [(numbers[q.context], *answer_tokens(contexts[numbers[q.context]], q.place)) for q in questions]
        offsets = [part for context in contexts for part in (context.offsets, [(0, 0)])]  # a row for the end token
        return cls(
            _corpus((locate(text).ids for text in raw.questions), eos),
            _corpus((context.ids for context in contexts), eos),
            np.concatenate(offsets, dtype=np.int32),
            np.array(places, np.int32),
            raw,
        )

    def offsets_of(self, context: int) -> NDArray[np.integer]:
        start = self.contexts.start_of(context)
        return self.offsets[start : start + self.contexts.sizes[context] - 1]

    def save_side_files(self, folder: Path, split: str) -> list[Path]:
        """All but the token ids, which are written like any other text."""
        offsets, places, text = paths = _side_paths(folder, split)
        np.save(offsets, self.offsets)
        np.save(places, self.places)
        text.write_bytes(json.dumps(vars(self.raw), ensure_ascii=False).encode())
        return paths


class QuestionFile(DataFolder):
    """Questions in memory, as a folder that gives them for any split."""

    def __init__(self, path: Path, questions: Questions) -> None:
        super().__init__(path.parent)
        self.path, self.manifest, self.questions = path, Manifest(KIND, [ANY_LANGUAGE], {}, {}), questions


def answer_tokens(context: Located, place: Span | None) -> tuple[int, int]:
    """The first and last token that hold some of these characters.

    1901  in  ( 1901 - 1950 ) .  ->  1, 1
    """
    if place is None:
        return NOWHERE
    starts, ends = context.offsets.T
    held = np.flatnonzero(np.maximum(starts, place[0]) < np.minimum(ends, place[1]))
    return (int(held[0]), int(held[-1])) if len(held) else NOWHERE


def corpus_names(split: str) -> tuple[str, str]:
    return f"{split}.question", f"{split}.context"


def open_questions(folder: DataFolder, split: str) -> Questions:
    if isinstance(folder, QuestionFile):
        return folder.questions
    if not (index := idx_path(folder.path / corpus_names(split)[0])).is_file():
        raise UserError(
            f"There are no questions for the split {split!r}: {index} does not exist. `mass prepare squad` writes it."
        )
    questions, contexts = (folder.monolingual(name, ANY_LANGUAGE) for name in corpus_names(split))
    *arrays, text = _side_paths(folder.path, split)
    try:
        offsets, places = (np.asarray(np.load(path, mmap_mode="r")) for path in arrays)
        raw = RawText(**json.loads(text.read_bytes()))
        found = len(offsets), len(places), len(raw.ids), len(raw.contexts)
        if found != (len(contexts.ids), len(questions), len(questions), len(contexts)):
            raise ValueError("its files do not belong together")
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise UserError(f"The split {split!r} of {folder.path} is damaged ({error}). Prepare the data again.") from None
    return Questions(questions, contexts, offsets, places, raw)


def has_answers(folder: DataFolder, split: str) -> bool:
    """Or labels, for the other kinds of data."""
    return any(open_questions(folder, split).raw.answers) if folder.kind == KIND else folder.has_labels(split)


def _side_paths(folder: Path, split: str) -> list[Path]:
    return [folder / f"{split}.{name}" for name in _SIDE_FILES]


def _corpus(texts: Iterable[Ints], eos: int) -> Corpus:
    return Corpus.of([*ids.tolist(), eos] for ids in texts)
