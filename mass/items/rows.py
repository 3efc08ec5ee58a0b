"""Objectives with one example for each row of a file: a source and a target."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.example import Ints
from mass.items.plan import Items, Planned, Text
from mass.items.settings import Settings
from mass.objectives.frame import pair_specials, share_room, single_specials
from mass.objectives.language_model import continuation
from mass.objectives.translation import framed_translation
from mass.store.compact import narrow, places_of
from mass.store.corpus import Corpus

_PAIRS_LAYOUT = "Each line must hold a source, a tab and a target."


def plan_translation(text: Text, settings: Settings) -> Planned:
    source, target, kept = _pairs(text)
    source_sizes = source.sizes[kept] + (single_specials(text.frame) - 1)
    target_sizes = target.sizes[kept] + int(text.frame.target_start)
    limits = settings.tokens_per_sample, settings.target_length
    is_cut = (source_sizes > limits[0]) | (target_sizes > limits[1])
    _report_cut(text, is_cut, f"--tokens-per-sample {limits[0]} or --target-length {limits[1]}")
    sizes = narrow(np.minimum(source_sizes, limits[0])), narrow(np.minimum(target_sizes, limits[1]))
    make = partial(
        framed_translation, source_vocab=text.vocab, target_vocab=text.target_vocab, frame=text.frame, limits=limits
    )
    return Planned(Items(partial(_read_pair, source, target), [places_of(kept)], *sizes), make, is_random=False)


def plan_continuation(text: Text, settings: Settings) -> Planned:
    if text.vocab.fingerprint != text.target_vocab.fingerprint:
        raise UserError(
            f"A prefix language model reads both texts with one word table, and {text.folder.path} has a vocabulary "
            "for each. Prepare the data with one joint vocabulary."
        )
    (source, target, kept), limit = _pairs(text), settings.tokens_per_sample
    # Generation builds its prompt from the separators, and stops at the end token, whatever a tokenizer does to a pair.
    frame = replace(text.frame, source_end=True, pair_tokens=())
    specials = pair_specials(frame)
    if text.drops_long_sources:
        fits = kept & (source.sizes + (specials - 2) < limit)  # less the stored end token, and the target's
        dropped_count = np.count_nonzero(kept & ~fits)
        text.report(dropped_count, np.count_nonzero(kept), f"pairs are dropped, as the source fills all {limit} tokens")
        kept = fits
    source_lengths, target_lengths = (side.sizes[kept] - 1 for side in (source, target))
    _report_cut(text, source_lengths + target_lengths + specials > limit, f"--tokens-per-sample {limit}")
    if not text.drops_long_sources:  # as in generation, a long source yields up to half of the sample to the target
        source_lengths, _ = share_room(source_lengths, target_lengths, limit - specials)
    sizes = narrow(np.minimum(source_lengths + target_lengths + specials, limit))
    make = partial(continuation, vocab=text.vocab, frame=frame, limit=limit)
    columns = [places_of(kept), narrow(source_lengths)]
    return Planned(Items(partial(_read_prompt, source, target), columns, sizes, sizes), make, is_random=False)


def _pairs(text: Text) -> tuple[Corpus, Corpus, NDArray[np.bool_]]:
    """The two sides, and the rows in which neither is blank."""
    source, target = text.folder.parallel(text.split, *text.route)
    kept = (source.sizes > 1) & (target.sizes > 1)
    if not kept.any():
        text.refuse(f"no pair has text on both sides. {_PAIRS_LAYOUT}")
    text.report(len(source) - np.count_nonzero(kept), len(source), "pairs are dropped for a blank side")
    return source, target, kept


def _read_pair(source: Corpus, target: Corpus, row: int) -> tuple[Ints, Ints]:
    return source[row][:-1], target[row][:-1]


def _read_prompt(source: Corpus, target: Corpus, row: int, source_length: int) -> tuple[Ints, Ints]:
    """Keep the last `source_length` tokens of the source, as generation does with a long prompt."""
    return source[row][-source_length - 1 : -1], target[row][:-1]


def _report_cut(text: Text, is_cut: NDArray[np.bool_], limits: str) -> None:
    text.report(np.count_nonzero(is_cut), len(is_cut), f"rows are cut to {limits}")
