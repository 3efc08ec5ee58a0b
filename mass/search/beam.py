"""Beam search by fairseq's rules, or by those of Transformers for a model that stores its generation defaults.

At each step, a sentence's continuations are ranked by log-probability. Those among the first `beam` that end the
sentence are finished, and the first `beam` others go on. The sentence is done once `beam` have finished.

Transformers differs in two ways. Without `early_stopping`, the search goes on while the best active hypothesis scores
above the worst of the `beam` best finished ones. And without `forced_end`, a hypothesis that reaches the length limit
is scored without an end token.

Pruning drops three kinds of continuation: those far behind the best, those that a finished one has outscored, and
those that end in the same tokens as a better one.
"""

from threading import Event

import numpy as np
import torch
from torch import Tensor

from mass.example import Ints
from mass.search.ensemble import BLOCKS, Floats
from mass.search.hypotheses import Hypotheses

_LOWEST = np.finfo(np.float32).min  # a floor that only -inf is below

# For pruning; chosen on validation BLEU.
_SPARE_TOKENS = 4
_SAME_ENDING = 4  # tokens


def beam_search(live: Hypotheses, stop: Event) -> None:
    options, beam = live.options, live.options.beam
    finished = np.zeros(len(live.limits), np.int64)
    stops_early = options.early_stopping is True or beam == 1
    ends_at_limit = options.convention == "transformers" and not options.forced_end
    best_finished = np.full(len(live.limits), -np.inf, np.float32)
    while len(live) and not stop.is_set():
        parents, tokens, totals = _ranked_continuations(live)
        sentences, is_end = live.sentences[parents], live.is_stop(tokens)
        if ends_at_limit:
            is_end |= live.limits[sentences] <= live.length + 1
        first = np.searchsorted(sentences, sentences)  # where each one's sentence starts

        ends = is_end & (np.arange(len(first)) - first < beam)
        if ends.any():
            if stops_early:
                ends &= finished[sentences] + _count_before(ends, first) < beam
            np.maximum.at(best_finished, sentences[ends], live.finish(parents[ends], tokens[ends], totals[ends]))
            np.add.at(finished, sentences[ends], 1)

        is_open = finished < beam
        if not stops_early:
            is_open |= _can_improve(live, sentences[~is_end], totals[~is_end], finished >= beam)
        goes_on = ~is_end & is_open[sentences]
        if options.prune is not None:
            # The score that it would get if it ended a few tokens later, at no cost.
            hope = totals / (live.length + _SPARE_TOKENS) ** options.length_penalty
            goes_on &= (totals >= totals[first] - options.prune) & (hope > best_finished[sentences])
            goes_on &= _first_with_its_ending(sentences, live.tokens[parents, 1 - _SAME_ENDING :], tokens)
        goes_on &= _count_before(goes_on, first) < beam
        live.extend(parents[goes_on], tokens[goes_on], totals[goes_on])


def _can_improve(live: Hypotheses, sentences: Ints, totals: Floats, is_full: np.ndarray) -> np.ndarray:
    """For each sentence with `beam` finished hypotheses, whether its best active one might still displace one."""
    options, can_improve = live.options, np.zeros(len(is_full), bool)
    uses_limit = options.early_stopping == "never" and options.length_penalty > 0
    for sentence, index in zip(*np.unique(sentences, return_index=True), strict=True):
        if is_full[sentence]:
            length = live.limits[sentence] + options.forced_end if uses_limit else live.length + 1
            worst_score = sorted(hypothesis.score for hypothesis in live.finished[sentence])[-options.beam]
            can_improve[sentence] = (
                totals[index] / (length + live.length_offset) ** options.length_penalty > worst_score
            )
    return can_improve


def _count_before(flags: np.ndarray, first: Ints) -> Ints:
    """For each entry, how many earlier ones of its sentence are flagged."""
    before = flags.cumsum() - flags
    return before - before[first]


def _first_with_its_ending(sentences: Ints, before: Ints, tokens: Ints) -> np.ndarray:
    """Hypotheses that end alike mostly go on alike, so the better one stays ahead."""
    keys = sentences
    for column in (*before.T, tokens):
        keys = keys * 1_000_003 + column  # a hash; overflow is harmless
    flags = np.zeros(len(keys), bool)
    flags[np.unique(keys, return_index=True)[1]] = True
    return flags


def _ranked_continuations(live: Hypotheses) -> tuple[Ints, Ints, Floats]:
    """Parents, tokens and totals of all continuations that might be used: by sentence, then best first."""
    found, count = [], live.options.beam + len(live.stop_tokens)
    for rows, logits, normalizers in live.predict():
        sentences, offsets = live.sentences[rows], live.totals[rows, -1] - normalizers
        parents, tokens, totals = contenders(logits, offsets, sentences, count, live.options.prune)
        found.append((parents + rows.start, tokens, totals))
    parents, tokens, totals = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-totals, live.sentences[parents]))
    return parents[order], tokens[order], totals[order]


def contenders(
    logits: Tensor, offsets: Floats, sentences: Ints, count: int, margin: float | None
) -> tuple[Ints, Ints, Floats]:
    """Rows, tokens and `logits + offsets`: for each sentence, all that reach the `count`-th best of its best row.

    Ranking whole rows would take longer than computing them. One quick pass finds the maximum of each block of
    tokens instead. The `count`-th highest maximum is a floor, and only the few blocks that reach it are opened.
    With a `margin`, what trails the sentence's best by more is left out as well.
    """
    blocks = logits.view(len(logits), -1, BLOCKS)  # token = place * BLOCKS + block
    maxima = blocks.amax(1).cpu().numpy() + offsets[:, None]
    ranked = np.sort(maxima, axis=1)
    if count <= BLOCKS:
        row_floors = ranked[:, -count]
    else:  # there are too few blocks to give a floor
        row_floors = logits.topk(min(count, logits.shape[1])).values[:, -1].cpu().numpy() + offsets
    if margin is not None:
        row_floors = np.maximum(row_floors, ranked[:, -1] - margin)
    floors = np.full(sentences[-1] + 1, _LOWEST)
    np.fmax.at(floors, sentences, row_floors)
    floors = floors[sentences, None]

    rows, opened = np.divmod(np.flatnonzero(maxima >= floors), BLOCKS)
    values = blocks[torch.from_numpy(rows), :, torch.from_numpy(opened)].cpu().numpy() + offsets[rows, None]
    kept, places = np.divmod(np.flatnonzero(values >= floors[rows]), blocks.shape[1])
    return rows[kept], places * BLOCKS + opened[kept], values[kept, places]
