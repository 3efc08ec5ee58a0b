"""Objectives on documents that are wrapped in special tokens and cut into consecutive pieces."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count, starmap

import numpy as np

from mass.errors import UserError
from mass.example import Ints
from mass.items.documents import Documents
from mass.items.masking import masker, selector
from mass.items.plan import Items, Planned, Text
from mass.items.running import RunningText
from mass.items.settings import Settings
from mass.objectives.language_model import both_neighbours, next_tokens
from mass.objectives.masked_lm import masked_lm
from mass.objectives.runs import positions_of
from mass.objectives.select import Flags, MeanSpanSelector, Select, budget, text_ids
from mass.objectives.sentinels import CLOSING_TOKENS, SentinelSpans
from mass.store.compact import blocks, joined_columns

logger = logging.getLogger(__name__)


def plan_masked_lm(text: Text, settings: Settings) -> Planned:
    boundary = settings.boundary_loss
    make = partial(masked_lm, masker=masker(text, settings, spare_ends=boundary), boundary=boundary)
    return Planned(_pieces_with_text(text, settings, margin=int(boundary)), make)


def plan_sentinel_spans(text: Text, settings: Settings) -> Planned:
    if not text.vocab.sentinels:
        raise UserError(
            f"This task needs the tokens <extra_id_0> to <extra_id_99>, and the vocabulary of {text.folder.path} "
            "lacks them. A model gains them when it is trained with this task."
        )
    select: Select = selector(text, settings)
    if settings.span_mean:
        select = MeanSpanSelector(text_ids(text.vocab), settings.mask_share, settings.span_mean)
    items = _pieces_with_text(text, settings)
    sizes, others = items.source_sizes, CLOSING_TOKENS + text.frame.target_start
    if (usual := budget(int(sizes.max()), settings.mask_share)) * 3 // 2 + others > settings.target_length:
        logger.warning(
            f"--target-length {settings.target_length} may not hold {usual} hidden tokens and their sentinels. "
            "Spans that do not fit stay in the source."
        )
    (target_sizes,) = joined_columns(
        [np.minimum(_most_removed(sizes[block].astype(np.int64), settings) + others, settings.target_length)]
        for block in blocks(len(sizes))
    )
    make = SentinelSpans(text.vocab, text.frame, select, settings.target_length)
    return Planned(replace(items, target_sizes=target_sizes), make)


def _most_removed(sizes: Ints, settings: Settings) -> Ints:
    """At worst each token has a sentinel of its own, or one unit that is over the budget is taken."""
    longest_unit = sizes if "word" in settings.mask_units else np.minimum(settings.span_max_length, sizes)
    return np.maximum(2 * np.ceil(settings.mask_share * sizes), longest_unit + 1).astype(np.int64)


def plan_next_tokens(text: Text, settings: Settings) -> Planned:
    items = _pieces(text, replace(_wrapped(text), overlap=1), settings.tokens_per_sample, settings.full_sentences)
    return Planned(items, next_tokens, is_random=False)


def plan_both_neighbours(text: Text, settings: Settings) -> Planned:
    # Reading backward has to end somewhere, even for a model without a start token.
    running = replace(_wrapped(text), start_token=text.vocab.bos if text.frame.source_start else text.vocab.eos)
    items = _pieces(text, replace(running, overlap=2), settings.tokens_per_sample, joined=False)
    return Planned(items, both_neighbours, is_random=False)


def _wrapped(text: Text) -> RunningText:
    return replace(RunningText.of(text), start_token=text.vocab.bos if text.frame.source_start else None, is_ended=True)


def _cut(text: Text, running: RunningText, length: int, joined: bool) -> Iterator[tuple[Documents, Ints, Ints]]:
    """Each block with the places and sizes of the pieces that start in it. With `joined`, they cross documents.

    A piece is read with the first `running.overlap` tokens of the next, so that a language model predicts every token.
    """
    total, done = sum(documents.size for documents in Documents.blocks(text, running)) if joined else 0, 0
    for documents in Documents.blocks(text, running):
        ends: Ints | int
        if joined:
            ends = total - done - running.overlap
            starts = np.arange(-done % length, min(documents.size, ends), length)
            done += documents.size
        else:
            bounds = documents.offsets[documents.bounds]
            counts = -((running.overlap - np.diff(bounds)) // length)
            starts = bounds[:-1].repeat(counts) + length * positions_of(np.zeros_like(counts), counts)
            ends = bounds[1:].repeat(counts) - running.overlap
        yield documents, starts, np.minimum(length, ends - starts)


def _pieces(text: Text, running: RunningText, length: int, joined: bool) -> Items:
    cut = _cut(text, running, length, joined)
    columns = joined_columns((*documents.locate(starts), sizes) for documents, starts, sizes in cut)
    return Items(running.read, columns, columns[-1], columns[-1])


def _pieces_with_text(text: Text, settings: Settings, margin: int = 0) -> Items:
    """Without pieces that have nothing to hide, such as a lone end token. `margin` places at each end do not count."""
    running, is_text, tally = _wrapped(text), text_ids(text.vocab), Counter[str]()

    def with_text(documents: Documents, starts: Ints, sizes: Ints) -> tuple[Ints, ...]:
        kept = _has_text(documents, starts, sizes, margin, is_text)
        tally["pieces"] += len(kept)
        return *documents.locate(starts[kept]), sizes[kept]

    columns = joined_columns(
        starmap(with_text, _cut(text, running, settings.tokens_per_sample, settings.full_sentences))
    )
    sizes, pieces = columns[-1], tally["pieces"]
    if not len(sizes):
        text.refuse("no line has a token to hide. Give it longer lines of ordinary text.")
    text.report(pieces - len(sizes), pieces, "pieces are dropped as having nothing to hide")
    return Items(running.read, columns, sizes, sizes, running.reader_of)


def _has_text(documents: Documents, starts: Ints, sizes: Ints, margin: int, is_text: Flags) -> Flags:
    is_inside = starts + sizes <= documents.size  # the last piece may go on in the next block
    has_text, undecided = np.zeros(len(starts), bool), np.flatnonzero(is_inside)
    for step in count(margin):  # nearly all are decided by their second token
        undecided = undecided[step < sizes[undecided] - margin]
        if not len(undecided):
            break
        has_text[undecided] = is_text[documents.tokens_at(starts[undecided] + step)]
        undecided = undecided[~has_text[undecided]]
    if not is_inside.all():
        tokens = documents.running.read(*map(int, np.concatenate((*documents.locate(starts[-1:]), sizes[-1:]))))
        has_text[-1] = is_text[tokens[margin : len(tokens) - margin]].any()
    return has_text
