"""What planning an objective starts from, and what it gives."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.evaluation.classes import ClassScores
from mass.evaluation.score import Score
from mass.example import Example, Ints
from mass.spec import FrameSpec, Route
from mass.store.compact import Narrow
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.1  # of a corpus that is dropped or cut


@dataclass(frozen=True)
class Text:
    """One split of a data folder, as one model will read it."""

    folder: DataFolder
    split: str
    route: Route
    vocab: Vocab  # of the source
    target_vocab: Vocab
    frame: FrameSpec
    seed: int
    labels: Sequence[str] | None = ()  # the model's classes, if they are not the folder's
    training: bool = True  # otherwise a task that is judged drops no record, and needs no labels
    may_be_empty: bool = False  # of a multi-label model: it may answer with no label at all
    drops_long_sources: bool = False  # in a prefix LM run that stored no length: its data iterator's offset needs this

    def report(self, count: int | np.integer, total: int | np.integer, what: str) -> None:
        """Say how much of the text is not used as it stands."""
        if count:
            level = logging.WARNING if count > _NOTABLE_SHARE * total else logging.INFO
            logger.log(level, f"{self.split}: {count:,} of {total:,} {what}")

    def refuse(self, reason: str) -> NoReturn:
        raise UserError(f"The split {self.split!r} of {self.folder.path} gives no examples: {reason}")


@dataclass(frozen=True, eq=False)
class Items:
    """Only numbers are kept. An item is read from the corpus when it is asked for."""

    read: Callable[..., Any]
    columns: Sequence[Narrow]  # [items] for each argument of `read`
    source_sizes: Narrow  # upper bounds on the encoder's input
    target_sizes: Narrow  # on the decoder's, or the same again
    reader_of: Callable[[Corpus], Callable[..., Ints]] | None = None  # only where an item is a piece of running text

    def of(self, notes: Corpus) -> "Items":
        """The same pieces of a corpus that has a number for each token of the text. An added token gets 0."""
        assert self.reader_of
        return replace(self, read=self.reader_of(notes))

    def __len__(self) -> int:
        return len(self.source_sizes)

    def __getitem__(self, index: int) -> Any:
        return self.read(*[column.item(index) for column in self.columns])


@dataclass(frozen=True)
class Verdict:
    scores: dict[str, Score]  # by metric; empty for a split without labels
    predictions: Sequence[Any]  # one for each record of the split, in order
    by_label: dict[str, ClassScores] | None = None


Logits = Sequence[NDArray[np.float32]]  # of each item: [classes], [1], [labels], [choices] or [length, 2]
Judge = Callable[[Logits], Verdict]


@dataclass(frozen=True)
class Planned:
    items: Items
    make: Callable[..., Example]  # takes an item, and `rng` if `is_random`
    is_random: bool = True
    judge: Judge | None = None  # scores the whole split; only outside training
