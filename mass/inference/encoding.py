"""Raw text in, the encoder's states out."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mass.inference.inputs import Input, packed_batches
from mass.inference.loaded import Loaded
from mass.inference.texts import UnknownTokenReporter, clean_text, report_truncation, split_into_blocks
from mass.nn.dropout import Dropout
from mass.objectives.frame import truncate


class Encoding(Loaded):
    def tokenize(
        self, lines: Iterable[str], source: str | None = None, *, special_tokens: bool = False
    ) -> list[list[int]]:
        """The ids that `encode` reads: each line with the model's special tokens, cut to the model's length."""
        codec, spec = self.codec(self.input_language(source)), self.spec
        # A language model predicts the end token and never reads it. A bi-LM predicts the start token too.
        predicts_end = "lm" in spec.heads and not spec.decoder and spec.encoder.mask != "prefix"
        start = [codec.vocab.bos] if spec.frame.source_start and "lm_backward" not in spec.heads else []
        end = [codec.vocab.eos] * (spec.frame.prompt_end if predicts_end else spec.frame.source_end)
        limit, found = spec.max_input_length, []
        unknown_tokens = UnknownTokenReporter(codec, special_tokens)
        for index, item in enumerate(chain.from_iterable(split_into_blocks(lines))):
            line = clean_text(item, index)
            text = codec.shorten(line, limit, keep_end=spec.frame.truncation_side == "left")
            ids = codec.encode(text, special_tokens)
            unknown_tokens.report(f"line {index + 1:,}", text, ids)
            if (length := len(start) + len(ids) + len(end)) > limit or len(text) < len(line):
                report_truncation(index + 1, length, limit, is_exact=len(text) == len(line))
                ids = truncate(np.array(ids, np.int64), limit - len(start) - len(end), spec.frame).tolist()
            found.append([*start, *ids, *end])
        unknown_tokens.log_summary()
        return found

    @torch.no_grad()  # not inference mode, so that another model can be trained on the result
    def encode(
        self, lines: Iterable[str], source: str | None = None, *, layers: bool = False, special_tokens: bool = False
    ) -> list[Tensor]:
        """For each line, the last layer's `[tokens, D]` states on the CPU, with a row for each id of `tokenize`.

        `layers` gives `[layers + 1, tokens, D]`, the embeddings first. Where those have another width than the
        layers, as in a recurrent model, the narrower are padded with zeros.
        """
        network, language, spec = self.frozen, self.input_language(source), self.spec.encoder
        ids = self.tokenize(lines, source, special_tokens=special_tokens)
        found = [torch.zeros((spec.layers + 1, 0, spec.dim) if layers else (0, spec.dim))] * len(ids)
        for indices, batch in packed_batches([Input(np.array(tokens)) for tokens in ids], self.device):
            kept: list[Tensor] | None = [] if layers else None
            states = network.encoder_states(batch, language, Dropout(active=False), layers=kept)
            if kept:
                width = max(layer.shape[1] for layer in kept)
                states = torch.stack([F.pad(layer, (0, width - layer.shape[1])) for layer in kept])
            parts = states[..., : len(batch.tokens), :].cpu().split([len(ids[index]) for index in indices], dim=-2)
            for index, part in zip(indices, parts, strict=True):
                found[index] = part.clone()  # a view would keep the whole batch alive
        return found
