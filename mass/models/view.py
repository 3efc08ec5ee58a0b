"""One route of a network, padded and shaped like a fairseq encoder-decoder, for fairseq's own search and scorer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqEncoderDecoderModel, FairseqIncrementalDecoder
from torch import Tensor

from mass.batch import Packed
from mass.errors import UserError
from mass.nn.attention import Memory
from mass.nn.dropout import Dropout
from mass.nn.incremental import Decoding, opening
from mass.nn.network import Network
from mass.spec import Route

_INSTEAD = "Use `mass generate` or `mass evaluate`."


class _Encoded(NamedTuple):
    memory: Memory
    columns: Tensor  # [B, L] where each of the caller's tokens is in the memory; -1 for padding
    sentences: Tensor  # [N] of each hypothesis


def _packed(tokens: Tensor, real: Tensor, start: Sequence[int]) -> tuple[Packed, Tensor]:
    """`start` and the real tokens of each row, padded on the right; and the columns to which those tokens went."""
    starts = tokens.new_tensor(start).expand(len(tokens), -1)
    tokens, kept = torch.cat([starts, tokens], dim=1), F.pad(real, (len(start), 0), value=True)
    columns = kept.cumsum(1) - 1
    slots = columns + tokens.shape[1] * torch.arange(len(tokens), device=tokens.device)[:, None]
    packed = Packed(tokens[kept], columns[kept], slots[kept], (tokens.shape[0], tokens.shape[1]))
    return packed, columns[:, len(start) :].where(real, -1)


class _EncoderView(FairseqEncoder):
    def __init__(self, network: Network, language: str, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        self.network, self.language = network, language
        self.start = [dictionary.bos()] * network.spec.frame.source_start

    def forward(self, src_tokens: Tensor, **_: Any) -> _Encoded:
        real = src_tokens != self.dictionary.pad()
        if not self.network.spec.frame.source_end:  # fairseq has added the end token, which an empty input keeps
            counts = real.cumsum(1)
            real &= (counts < counts[:, -1:]) | (counts[:, -1:] + len(self.start) == 1)
        source, columns = _packed(src_tokens, real, self.start)
        memory = self.network.encode(source, self.language, Dropout(active=False))
        return _Encoded(memory, columns, torch.arange(len(src_tokens), device=src_tokens.device))

    def reorder_encoder_out(self, encoder_out: _Encoded, new_order: Tensor) -> _Encoded:
        return encoder_out._replace(sentences=encoder_out.sentences[new_order])

    def max_positions(self) -> int:
        return self.network.spec.encoder.max_length - len(self.start)


class _DecoderView(FairseqIncrementalDecoder):
    """fairseq starts every output with the end token. The model reads its own opening in that place."""

    def __init__(self, network: Network, language: str, dictionary: Dictionary, with_attention: bool) -> None:
        super().__init__(dictionary)
        self.network, self.language, self.with_attention = network, language, with_attention
        *self.forced, self.start = opening(network.spec.frame, dictionary.bos(), dictionary.eos())

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: _Encoded,
        incremental_state: dict[str, Decoding] | None = None,
        **_: Any,
    ) -> tuple[Tensor, dict[str, Tensor | None]]:
        """Logits, `[B, L, V]`; with a state, those of the newest position only."""
        memory, columns, sentences = encoder_out
        if incremental_state is None:
            return self._all_positions(prev_output_tokens, memory), {"attn": None}
        newest = prev_output_tokens[:, -1]
        if not incremental_state:
            incremental_state["decoding"] = Decoding(self.network, self.language, [memory])
            incremental_state["decoding"].select(sentences)
            for token in self.forced:
                incremental_state["decoding"].step(torch.full_like(newest, token))
            newest = torch.full_like(newest, self.start)
        decoding = incremental_state["decoding"]
        logits, attention = self.network.token_logits("lm", decoding.step(newest), self.language), None
        if self.with_attention:
            attention = F.pad(decoding.source_weights.mean(1), (1, 0)).gather(1, columns[sentences] + 1)[:, None]
        return logits[:, None], {"attn": attention}

    def _all_positions(self, tokens: Tensor, memory: Memory) -> Tensor:
        real = tokens != self.dictionary.pad()
        inputs, _ = _packed(tokens.masked_fill(real & (real.cumsum(1) == 1), self.start), real, self.forced)
        states = self.network.decode(inputs, self.language, memory, Dropout(active=False))[: len(inputs.tokens)]
        logits = states.new_zeros(*tokens.shape, len(self.network.table(self.language)), dtype=torch.float32)
        logits[real] = self.network.token_logits("lm", states[inputs.positions >= len(self.forced)], self.language)
        return logits

    def reorder_incremental_state_scripting(self, incremental_state: dict[str, Decoding], new_order: Tensor) -> None:
        incremental_state["decoding"].select(new_order)

    def max_positions(self) -> int:
        assert self.network.spec.decoder is not None
        return self.network.spec.decoder.max_length - len(self.forced)


class RouteView(FairseqEncoderDecoderModel):
    """Shares the network's weights. For inference only."""

    def __init__(
        self, network: Network, route: Route, source: Dictionary, target: Dictionary, with_attention: bool = False
    ) -> None:
        network.spec.check_route(route)
        if network.spec.decoder is None:
            raise UserError("fairseq's own search and scorer need a decoder, and this model has none. " + _INSTEAD)
        if source.pad() == source.eos() or target.pad() == target.eos():
            raise UserError(
                "fairseq's own search and scorer need a padding token, and this model has none. " + _INSTEAD
            )
        encoder = _EncoderView(network, route.source, source)
        super().__init__(encoder, _DecoderView(network, route.target, target, with_attention))
