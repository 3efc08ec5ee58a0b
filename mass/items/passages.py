"""Objectives on passages: as many whole sentences of a document as fit a sample."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from mass.example import Ints
from mass.items.documents import DOCS_LAYOUT, Documents, follow
from mass.items.masking import masker, require_mask
from mass.items.plan import Items, Planned, Text
from mass.items.running import RunningText
from mass.items.settings import Settings
from mass.objectives.frame import single_specials
from mass.objectives.gap_sentences import gap_sentences
from mass.objectives.infilling import collapsed_masks, poisson_masks, restoration
from mass.store.compact import joined_columns

_RESERVED = 3  # UER-py keeps a text below the limit less two special tokens, which is enough for every frame


def plan_gap_sentences(text: Text, settings: Settings) -> Planned:
    require_mask(text)
    running = replace(RunningText.of(text), longest=min(settings.tokens_per_sample, settings.target_length) - _RESERVED)
    tally = Counter[str]()

    def with_two_sentences(documents: Documents) -> tuple[Ints, ...]:
        passages = _pack(documents, settings.tokens_per_sample - _RESERVED)
        is_single = passages[:, 1] - passages[:, 0] == 1
        tally.update(alone=int(is_single.sum()), sentences=len(documents.lines))
        *columns, target_sizes = _columns(text, documents, passages[~is_single])
        return *columns, np.minimum(target_sizes, settings.target_length)

    *columns, source_sizes, target_sizes = joined_columns(map(with_two_sentences, Documents.blocks(text, running)))
    if not len(source_sizes):
        text.refuse(f"no document has two sentences that share a sample, one to hide and one to read. {DOCS_LAYOUT}")
    text.report(tally["alone"], tally["sentences"], "sentences are dropped as alone in their passage")
    items = Items(running.passage, columns, source_sizes, target_sizes)
    make = partial(
        gap_sentences,
        vocab=text.vocab,
        frame=text.frame,
        choice=settings.gap_choice,
        share=settings.gap_share,
        target_limit=settings.target_length,
    )
    return Planned(items, make, is_random=settings.gap_choice == "random")


def plan_restoration(text: Text, settings: Settings) -> Planned:
    require_mask(text)
    if settings.span_mean:
        infill = partial(poisson_masks, vocab=text.vocab, share=settings.mask_share, mean=settings.span_mean)
    else:
        infill = partial(collapsed_masks, masker=masker(text, settings), frame=text.frame)
    room = settings.tokens_per_sample - _RESERVED
    running = replace(RunningText.of(text), longest=room)
    *columns, source_sizes, target_sizes = joined_columns(
        _columns(text, documents, _pack(documents, room)) for documents in Documents.blocks(text, running)
    )
    make = partial(restoration, vocab=text.vocab, frame=text.frame, infill=infill)
    return Planned(Items(running.passage, columns, source_sizes, target_sizes), make)


def _pack(documents: Documents, room: int) -> Ints:
    """`[passages, 2]`: the first sentence of each, and the one after its last. Every sentence must fit by itself."""
    fitting = documents.offsets.searchsorted(documents.offsets[:-1] + room, "right") - 1
    stops = np.minimum(fitting, documents.bounds[documents.numbers() + 1])
    firsts = follow(stops)
    return np.stack((firsts, stops[firsts]), axis=1)


def _columns(text: Text, documents: Documents, passages: Ints) -> tuple[Ints, ...]:
    """The first line, the number of lines, and each side's size, which is at most the whole passage's in its frame."""
    firsts, stops = passages.T
    lines, sizes = documents.lines[firsts], documents.offsets[stops] - documents.offsets[firsts]
    counts = documents.lines[stops - 1] + 1 - lines
    return lines, counts, sizes + single_specials(text.frame), sizes + text.frame.target_start + 1
