"""What a search asks of one or more networks: the probabilities of each hypothesis's next token."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mass.batch import Packed
from mass.example import Ints
from mass.nn.dropout import Dropout
from mass.nn.incremental import Decoding, opening
from mass.nn.network import Network
from mass.search.continuation import CachedContinuation, StatefulContinuation
from mass.search.framing import Framing
from mass.search.frozen import freeze, output_layer
from mass.spec import Route
from mass.vocab import Vocab

BLOCKS = 128  # logits come padded with -inf to a multiple of this

# On a CPU, work is cut into pieces that stay in its caches.
_ENCODER_TOKENS = 1024
_OUTPUT_ROWS = 128
_GPU_OUTPUT_ROWS = 2048  # only to bound the memory of the logits

Floats = NDArray[np.float32]


class Prediction(NamedTuple):
    """For a run of hypotheses. Their log-probabilities, `logits - normalizers`, are never written out in full."""

    rows: slice
    logits: Tensor  # [rows, V]
    normalizers: Floats  # [rows]


class Ensemble:
    """One route of networks with the same vocabularies. Their probabilities are averaged."""

    def __init__(
        self, networks: Sequence[Network], route: Route, dtype: torch.dtype | None = None, bias: Tensor | None = None
    ) -> None:
        """`dtype` is that of the matrix products; by default each network's own. `bias` is added to the logits."""
        self.route, self.framing = route, Framing.of([network.spec for network in networks], route)
        self.source_dtype = torch.float16 if dtype in (torch.int8, torch.bfloat16) else None
        self.networks = [freeze(network, dtype or network.dtype) for network in networks]
        self.outputs = [
            output_layer(frozen, "lm", route.target, dtype or network.dtype, BLOCKS, bias)
            for frozen, network in zip(self.networks, networks, strict=True)
        ]
        self.vocab_size, self.device = len(networks[0].table(route.target)), networks[0].table(route.target).device
        self.longest_source, self.longest_output = self.framing.longest_source, self.framing.longest_output
        writers = [network.spec.decoder or network.spec.encoder for network in networks]
        self.cache_width = sum(2 * stack.layers * stack.attention_dim for stack in writers)  # numbers for each token


class Predictor:
    """An ensemble at work on one batch. At first there is one hypothesis for each source."""

    def __init__(self, ensemble: Ensemble, vocab: Vocab, inputs: Sequence[Ints], temperature: float) -> None:
        """`inputs` are framed sources, and `vocab` is the target's."""
        self.ensemble, self.temperature = ensemble, temperature
        self._on_cpu = ensemble.device.type == "cpu"
        groups = split_by_tokens([len(tokens) for tokens in inputs], _ENCODER_TOKENS if self._on_cpu else math.inf)
        parts = [Packed.of(inputs[group]).map(lambda tensor: tensor.to(ensemble.device)) for group in groups]
        # The first step reads `start`. Language models ignore it, because their prompts predict the first token.
        *forced, self.start = opening(ensemble.framing.frame, vocab.bos, vocab.eos)
        self.is_prompted = ensemble.framing.is_prompted
        # For each source, the tokens that precede the output in the stack that writes it.
        self.contexts = inputs if self.is_prompted else [np.array([*forced, self.start])] * len(inputs)
        self._decodings: Sequence[Decoding | CachedContinuation | StatefulContinuation]
        self._first_states: list[Tensor] = []
        if self.is_prompted:
            self._decodings = continuations = [self._continuation(network, parts) for network in ensemble.networks]
            self._first_states = [continuation.first for continuation in continuations]
            return
        self._decodings = [self._decoding(network, parts) for network in ensemble.networks]
        for token, decoding in product(forced, self._decodings):
            decoding.step(torch.full((len(inputs),), token, device=ensemble.device))

    def _decoding(self, network: Network, parts: Sequence[Packed]) -> Decoding:
        source, target = self.ensemble.route
        memories = [network.encode(part, source, Dropout(active=False)) for part in parts]
        return Decoding(network, target, memories, self.ensemble.source_dtype)

    def _continuation(self, network: Network, parts: Sequence[Packed]) -> CachedContinuation | StatefulContinuation:
        kind = CachedContinuation if network.spec.encoder.kind == "transformer" else StatefulContinuation
        segment = int(self.ensemble.framing.is_pair and network.spec.embedding.segments > 1)
        return kind(network, self.ensemble.route.source, parts, segment)

    def step(self, parents: Ints, tokens: Ints) -> Iterator[Prediction]:
        """Extend hypotheses `parents` by `tokens`. Predicts the next token of the results, run by run."""
        count = len(tokens)
        filled = np.empty((2, _round_rows(count) if self._on_cpu else count), np.int64)
        filled[0, :count], filled[1, :count], filled[:, count:] = parents, tokens, [[parents[-1]], [tokens[-1]]]
        rows, newest = torch.from_numpy(filled).to(self.ensemble.device)
        for decoding in self._decodings:
            decoding.select(rows)
        states = [first[rows] for first in self._first_states] or [d.step(newest) for d in self._decodings]
        self._first_states = []
        size = _OUTPUT_ROWS if self._on_cpu else _GPU_OUTPUT_ROWS
        for start in range(0, count, size):
            stop = min(start + size, count)
            logits = self._logits([rows[start : start + size] for rows in states], stop - start)
            yield Prediction(slice(start, stop), logits, log_sum_exp(logits))

    def _logits(self, states: Sequence[Tensor], count: int) -> Tensor:
        members = []
        for output, rows in zip(self.ensemble.outputs, states, strict=True):
            logits = output(rows)[:count].float()
            if logits.shape[1] > self.ensemble.vocab_size:
                logits[:, self.ensemble.vocab_size :] = -torch.inf
            if self.temperature != 1:
                logits /= self.temperature
            members.append(logits)
        return members[0] if len(members) == 1 else torch.stack(members).log_softmax(2).logsumexp(0)


def log_sum_exp(logits: Tensor) -> Floats:
    """Of each row. On a CPU, powers of two are three times as quick, and trained logits seldom need shifting."""
    if logits.is_cpu:
        sums = (logits * math.log2(math.e)).exp2_().sum(1).numpy()
        if sums.min() > 1e-20 and sums.max() < np.inf:
            return np.log(sums)
    return logits.logsumexp(1).cpu().numpy()


def split_by_tokens(lengths: Sequence[int], most: float) -> list[slice]:
    """Consecutive runs of at most `most` tokens, padding included, or of one sequence."""
    runs, start, longest = [], 0, 0
    for index, length in enumerate(lengths):
        longest = max(longest, length)
        if index > start and longest * (index + 1 - start) > most:
            runs.append(slice(start, index))
            start, longest = index, length
    return [*runs, slice(start, len(lengths))]


def _round_rows(count: int) -> int:
    """oneDNN compiles a kernel for each number of rows that it meets, so only a few numbers are used."""
    granule = min(64, max(4, (1 << count.bit_length()) // 8)) if count > 1 else 1
    return count + -count % granule
