"""Drawing outputs at random, from all tokens, the top k (Fan et al. 2018) or the nucleus (Holtzman et al. 2020)."""

from collections.abc import Sequence
from threading import Event

import numpy as np
import torch
from torch import Tensor

from mass.search.hypotheses import Hypotheses


def sample(live: Hypotheses, seeds: Sequence[Sequence[int]], stop: Event) -> None:
    """Each sentence has its own seed, so that its samples do not depend on the batch."""
    options = live.options
    luck = np.zeros((len(live), live.limits.max() + 1), np.float32)
    for draws, seed, limit in zip(np.split(luck, len(seeds)), seeds, live.limits, strict=True):
        draws[:, : limit + 1] = np.random.default_rng(seed).random((options.nbest, limit + 1), np.float32)
    samples = np.arange(len(live))
    while len(live) and not stop.is_set():
        tokens, totals = np.empty(len(live), np.int64), live.totals[:, -1].copy()
        for rows, logits, normalizers in live.predict():
            uniform = torch.from_numpy(luck[samples[rows], live.length]).to(logits.device)
            drawn = draw(logits, uniform, options.top_k, options.top_p)
            tokens[rows] = drawn[:, 0].cpu().numpy()
            totals[rows] += logits.gather(1, drawn)[:, 0].cpu().numpy() - normalizers
        is_end, possible = live.is_stop(tokens), np.isfinite(totals)
        ends, going = np.flatnonzero(is_end & possible), np.flatnonzero(~is_end & possible)
        live.finish(ends, tokens[ends], totals[ends])
        live.extend(going, tokens[going], totals[going])
        samples = samples[going]


def draw(logits: Tensor, uniform: Tensor, top_k: int | None, top_p: float | None) -> Tensor:
    """`[N, V]` and `[N]` numbers in [0, 1) -> `[N, 1]` tokens. The nucleus is taken among the top k."""
    tokens = None
    if top_k or top_p:
        logits, tokens = logits.topk(min(top_k or logits.shape[1], logits.shape[1]))
    probs = logits.softmax(1)
    if top_p:
        probs *= probs.cumsum(1) - probs < top_p
    bounds = probs.cumsum(1)
    # The point lies in (0, total], so it never falls on a token without probability.
    places = torch.searchsorted(bounds, (1 - uniform[:, None]) * bounds[:, -1:]).clamp_max_(bounds.shape[1] - 1)
    return places if tokens is None else tokens.gather(1, places)
