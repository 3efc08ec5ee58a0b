"""What a model reads before it writes, and how much room that leaves. Sources come ended by the end token."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mass.errors import UserError
from mass.example import Ints
from mass.objectives.frame import truncate
from mass.search.options import SearchOptions
from mass.spec import FrameSpec, ModelSpec, Route
from mass.vocab import Vocab


@dataclass(frozen=True)
class Framing:
    frame: FrameSpec
    encoder_length: int
    decoder_length: int | None  # None for a language model, whose prompt and output share the encoder
    is_pair: bool  # the output is a text of its own, and does not go on from the source's last word

    @classmethod
    def of(cls, specs: Sequence[ModelSpec], route: Route) -> "Framing":
        for spec in specs:
            check_generates(spec)
            spec.check_route(route)
        # A language model's `sample_length` is the size of its training blocks, which does not limit a prompt.
        max_length = min((spec.decoder and spec.training.sample_length) or spec.max_input_length for spec in specs)
        kinds = {
            (replace(spec.frame, max_length=max_length), bool(spec.decoder), _writes_second_text(spec, route))
            for spec in specs
        }
        if len(kinds) > 1:
            raise UserError(
                "These models expect different special tokens around a text, so they cannot form an ensemble."
            )
        ((frame, _, is_pair),) = kinds
        decoder_length = min((spec.decoder.max_length for spec in specs if spec.decoder), default=None)
        return cls(frame, min(spec.encoder.max_length for spec in specs), decoder_length, is_pair)

    @property
    def is_prompted(self) -> bool:
        return self.decoder_length is None

    @property
    def _end_tokens(self) -> int:
        if not self.is_prompted:
            return int(self.frame.source_end)
        return self.frame.pair_separators if self.is_pair else int(self.frame.prompt_end)

    @property
    def longest_source(self) -> int:
        """With its end token. A prompt of this length leaves no room for an output."""
        return self.encoder_length - self.frame.source_start - self._end_tokens + 1

    @property
    def longest_output(self) -> int:
        """Without its end token, and after the shortest source."""
        if self.decoder_length is None:
            return self.longest_source - 2
        return self.decoder_length - 1 - self.frame.target_start

    def framed(self, source: Ints, vocab: Vocab) -> Ints:
        """The encoder's input."""
        if not self.frame.source_start and self._end_tokens == 1:
            return source
        if len(source) == 1 and not (self.is_prompted or self.frame.source_start or self._end_tokens):
            return source  # an encoder cannot read an empty sequence
        start, end = np.full(int(self.frame.source_start), vocab.bos), np.full(self._end_tokens, vocab.eos)
        return np.concatenate([start, source[:-1], end])

    def limit(self, source_length: int, options: SearchOptions) -> int:
        """The longest output for a source."""
        room = self.longest_source - source_length if self.is_prompted else self.longest_output
        return min(self._get_requested_limit(source_length, options), room)

    def count_input_tokens(self, source_length: int) -> int:
        """Return the length of the encoder's input for a source of `source_length` tokens with its end token."""
        return source_length - 1 + self.frame.source_start + self._end_tokens

    def truncate(self, source: Ints, options: SearchOptions) -> Ints:
        """Shorten `source` to `source_room`. A prompt keeps its last tokens, whatever the truncation side."""
        length = self.source_room(len(source), options)
        if len(source) <= length:
            return source
        return (
            source[-length:]
            if self.is_prompted
            else np.append(truncate(source[:-1], length - 1, self.frame), source[-1])
        )

    def _get_requested_limit(self, source_length: int, options: SearchOptions) -> int:
        prompt_length = self.count_input_tokens(source_length) if self.is_prompted else 0
        return options.limit(source_length, continues=not self.is_pair, prompt_length=prompt_length)

    def source_room(self, source_length: int, options: SearchOptions) -> int:
        """How much of a source should be kept. A prompt yields up to half of the model's length to its output."""
        reserved = self.encoder_length - min(self.frame.max_length or self.encoder_length, self.encoder_length)
        if self.is_prompted:
            output_length = self._get_requested_limit(source_length, options)
            reserved = max(reserved, min(output_length, max(self.encoder_length // 2, options.min_length)))
        return max(2, self.longest_source - reserved)


def check_generates(spec: ModelSpec) -> None:
    if spec.decoder or (spec.encoder.mask in ("causal", "prefix") and "lm" in spec.heads):
        return
    if "lm_backward" in spec.heads:
        raise UserError(
            "This model cannot generate: it is a bi-LM, whose states also read the text from its end. "
            "Use `mass evaluate` for its perplexity, or `encode` in Python for its states."
        )
    if spec.answer_head:
        kind = "a classifier" if spec.answer_head == "cls" else "a fine-tuned encoder"
        raise UserError(f"This model cannot generate: it is {kind}. Use `mass predict`.")
    if "mlm" in spec.heads:
        raise UserError(
            "This model cannot generate: it is a masked LM, which fills gaps and never learned to predict a next "
            "token. Use `mass predict` on lines with a mask symbol."
        )
    raise UserError("This model cannot generate: it has no output layer. Use `encode` in Python for its states.")


def _writes_second_text(spec: ModelSpec, route: Route) -> bool:
    """A causal encoder that was trained on pairs has a language for each side."""
    return bool(spec.decoder) or spec.encoder.mask == "prefix" or route.source != route.target
