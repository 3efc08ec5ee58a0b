"""The splits of a data folder before they are encoded: which records go into which files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mass.prepare.source import Source
from mass.prepare.splitter import select_validation


@dataclass(frozen=True, eq=False)
class Part:
    """One split of some text."""

    split: str
    source: Source
    prefixes: Sequence[Path] = ()  # of each column's files, inside the data folder
    blank: int = 0  # records left out of `source` because a line was blank
    unlabelled: int = 0  # records left out of `source` because they have no label
    set_aside: bool = False
    repeats_pairs: bool = False
    drop_long: bool = False  # instead of cutting
    keeps_raw: bool = False  # as references for scores
    openings: Sequence[str] = ()  # languages of whose lines only the start is wanted
    is_running_text: bool = False  # in which a line without tokens would end a document
    documents: int | None = None  # if blank lines separate them

    @property
    def is_training(self) -> bool:
        return self.split == "train"


def without_blanks(split: str, whole: Source) -> Part:
    usable = whole.without_blanks()
    return Part(split, usable, blank=len(whole) - len(usable))


def split_validation(training: Part, mask: NDArray[np.bool_] | None = None) -> list[Part]:
    """Return the training part and the validation part, whose records `mask` selects (default: the splitter's)."""
    source = training.source
    if mask is None:
        mask = select_validation(source.get_keys(), source.name)
    valid = replace(training, split="valid", source=source.select(mask), blank=0, unlabelled=0, set_aside=True)
    return [replace(training, source=source.select(~mask)), valid]
