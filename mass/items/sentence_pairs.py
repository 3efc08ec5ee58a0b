"""Pairs of texts from documents: does the second follow the first (BERT), and are the two in order (ALBERT)?"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mass.example import Ints, seeded_rng
from mass.items.documents import DOCS_LAYOUT, Documents, follow
from mass.items.masking import masker
from mass.items.plan import Items, Planned, Text
from mass.items.running import RunningText
from mass.items.settings import Settings
from mass.objectives.classes import Classed, masked_classification
from mass.objectives.frame import pair, pair_specials, share_room
from mass.spec import FrameSpec
from mass.store.compact import joined_columns
from mass.vocab import Vocab

_SHORTEST_AIM = 2


def plan_next_sentence(text: Text, settings: Settings) -> Planned:
    """Label 1 means that the second text is from another document."""

    def pair_up(groups: _Groups) -> _Pairs:
        if len(groups.documents.bounds) < 3:
            text.refuse(f"it is one document, and half of the second texts must come from another. {DOCS_LAYOUT}")
        is_foreign = groups.is_single | (groups.rng.random(len(groups.stops)) < 0.5)
        # The sentences that a foreign text displaces are collected again.
        firsts = follow(np.where(is_foreign, groups.splits, groups.stops))
        is_foreign, first = is_foreign[firsts], np.stack((firsts, groups.splits[firsts]))
        second = np.stack((groups.splits[firsts], groups.stops[firsts]))
        second[:, is_foreign] = groups.foreign(firsts[is_foreign])
        return _Pairs(first, second, is_foreign, natural=int(np.count_nonzero(~groups.is_single[firsts])))

    return _plan(text, settings, pair_up)


def plan_sentence_order(text: Text, settings: Settings) -> Planned:
    """Label 1 means that the two texts were swapped."""

    def pair_up(groups: _Groups) -> _Pairs:
        all_firsts = follow(groups.stops)
        firsts = all_firsts[~groups.is_single[all_firsts]]
        splits = groups.splits[firsts]
        early, late = np.stack((firsts, splits)), np.stack((splits, groups.stops[firsts]))
        is_swapped = groups.rng.random(len(firsts)) < 0.5
        first, second = np.where(is_swapped, late, early), np.where(is_swapped, early, late)
        return _Pairs(first, second, is_swapped, natural=len(firsts), dropped=len(all_firsts) - len(firsts))

    return _plan(text, settings, pair_up)


class _Pairs(NamedTuple):
    """A text is a column of a `[2, texts]` array: its first sentence, and the one after its last."""

    first: Ints
    second: Ints
    labels: NDArray[np.bool_]
    natural: int  # pairs whose group had two sentences or more
    dropped: int = 0  # sentences


def _plan(text: Text, settings: Settings, pair_up: Callable[["_Groups"], _Pairs]) -> Planned:
    make = partial(masked_classification, masker=masker(text, settings), head="sp")
    rng = seeded_rng(text.seed, f"sentence pairs of {text.split}", epoch=0, index=0)
    running, specials, tally = RunningText.of(text), pair_specials(text.frame), Counter[str]()
    room = settings.tokens_per_sample - specials

    def columns_of(documents: Documents) -> tuple[Ints, ...]:
        pairs, offsets = pair_up(_Groups(documents, room, settings.short_seq_prob, rng)), documents.offsets
        sides = pairs.first, pairs.second
        whole = np.stack([offsets[stops] - offsets[starts] for starts, stops in sides])  # [2, pairs]
        kept = np.stack(share_room(whole[0], whole[1], room))
        # Each token too many goes from the front or the back, with equal chance.
        starts = np.stack([offsets[side[0]] for side in sides]) + rng.binomial(whole - kept, 0.5)
        tally.update(natural=pairs.natural, dropped=pairs.dropped, sentences=len(documents.lines))
        tally.update(tokens=int(whole.sum()), cut=int((whole - kept).sum()))
        first, second = ((*documents.locate(starts[side]), kept[side]) for side in range(2))
        return *first, *second, pairs.labels.astype(np.int64), kept.sum(axis=0) + specials

    # A foreign text comes from the same block, whose documents must therefore not be neighbours.
    *columns, sizes = joined_columns(map(columns_of, Documents.blocks(text, running, interleaved=True)))
    if not tally["natural"]:
        text.refuse(
            f"no document has two sentences that share a sample of {room} tokens. {DOCS_LAYOUT} "
            "For long sentences, raise --tokens-per-sample."
        )
    text.report(tally["dropped"], tally["sentences"], "sentences are dropped as having no partner")
    text.report(tally["cut"], tally["tokens"], "tokens are cut from sentence pairs that are over --tokens-per-sample")
    return Planned(Items(partial(_read_pair, running, text.vocab, text.frame), columns, sizes, sizes), make)


class _Groups:
    """For each sentence, the group that would start with it: sentences are collected until they reach an aim."""

    def __init__(self, documents: Documents, room: int, short_share: float, rng: Generator) -> None:
        self.documents, self.rng = documents, rng
        count, self.numbers = len(documents.bounds) - 1, documents.numbers()
        is_short = rng.random(count) < short_share
        self.aims = np.where(is_short, rng.integers(_SHORTEST_AIM, room + 1, count), room)  # by document
        sentences = np.arange(len(self.numbers))
        self.stops = self._collect(sentences, self.aims[self.numbers])
        self.is_single = self.stops - sentences == 1
        self.splits = rng.integers(sentences + 1, self.stops + self.is_single)  # where the first text stops

    def foreign(self, firsts: Ints) -> Ints:
        """For each of these groups, a text from another document that fills what the first text leaves of the aim."""
        bounds, offsets, own = self.documents.bounds, self.documents.offsets, self.numbers[firsts]
        others = self.rng.integers(len(bounds) - 2, size=len(firsts))
        others += others >= own
        starts = self.rng.integers(bounds[others], bounds[others + 1])
        wanted = self.aims[own] - (offsets[self.splits[firsts]] - offsets[firsts])
        return np.stack((starts, self._collect(starts, np.maximum(wanted, 1))))

    def _collect(self, starts: Ints, wanted: Ints) -> Ints:
        """The sentence after those that bring `wanted` tokens, or after the document."""
        offsets = self.documents.offsets
        document_stops = self.documents.bounds[self.numbers[starts] + 1]
        return np.minimum(offsets.searchsorted(offsets[starts] + wanted), document_stops)


def _read_pair(running: RunningText, vocab: Vocab, frame: FrameSpec, *row: int) -> Classed:
    first, second, label = running.read(*row[:3]), running.read(*row[3:6]), row[6]
    return Classed(*pair(first, second, vocab, frame), label)
