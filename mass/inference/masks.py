"""A masked LM's likeliest words for the mask tokens of framed texts."""

from collections.abc import Sequence

import numpy as np
import torch

from mass.errors import UserError
from mass.example import Ints
from mass.inference.inputs import NO_SCORES, Input, packed_batches
from mass.inference.loaded import Loaded
from mass.nn.dropout import Dropout
from mass.objectives.frame import count_pair_suffix
from mass.search.frozen import output_layer

Scores = dict[str, float]  # probabilities, highest first

_OUTPUT_ROWS = 256  # bounds the memory of the logits


class MaskFiller:
    def __init__(self, model: Loaded) -> None:
        self.network, self.device, self.language = model.frozen, model.device, model.input_language()
        self.codec = model.codec(self.language)
        self._output = output_layer(self.network, "mlm", self.language, model.dtype)
        self._ordinary = torch.tensor(self.codec.vocab.ordinary, dtype=torch.long, device=self.device)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[Input], count: int) -> list[list[Scores]]:
        """For each mask of each text, `count` words. A text may be longer than the model allows."""
        views = [(owner, *view) for owner, text in enumerate(texts) for view in self._windows(text)]
        found: dict[int, list[Scores]] = {}
        for indices, batch in packed_batches([window for _, window, _ in views], self.device):
            windows, places = zip(*(views[index][1:] for index in indices), strict=True)
            starts = np.cumsum([0, *(len(window.tokens) for window in windows[:-1])])
            rows = torch.from_numpy(np.concatenate([start + at for start, at in zip(starts, places, strict=True)]))
            states = self.network.encoder_states(batch, self.language, Dropout(active=False), rows=rows.to(self.device))
            words = (scores for part in states.split(_OUTPUT_ROWS) for scores in self._best_words(part, count))
            found |= {index: [next(words) for _ in at] for index, at in zip(indices, places, strict=True)}
        by_text: list[list[Scores]] = [[] for _ in texts]
        for index, (owner, _, _) in enumerate(views):
            by_text[owner] += found[index]
        return by_text

    def _windows(self, text: Input) -> list[tuple[Input, Ints]]:
        """Inputs that fit, and the masks that each answers. In a long text, every mask gets the tokens around it."""
        tokens, second_text = text
        masks, spec = np.flatnonzero(tokens == self.codec.vocab.mask), self.network.spec
        excess, head = len(tokens) - spec.max_input_length, int(spec.frame.source_start)
        tail = count_pair_suffix(spec.frame) if second_text else int(spec.frame.source_end)
        if excess <= 0:
            return [(text, masks)]
        room = spec.max_input_length - head - tail
        skips, windows = np.clip(masks - head - room // 2, 0, excess), []
        for skip in np.unique(skips).tolist():
            kept = np.concatenate([tokens[:head], tokens[head + skip :][:room], tokens[len(tokens) - tail :]])
            second = (second_text or 0) - skip
            window = Input(kept, second if head < second < len(kept) - tail else None)
            windows.append((window, masks[skips == skip] - skip))
        return windows

    def _best_words(self, states: torch.Tensor, count: int) -> list[Scores]:
        probs = self._output(states).float().softmax(1).index_select(1, self._ordinary)
        if probs.isnan().any():
            raise UserError(NO_SCORES)
        probs, places = probs.topk(min(count, probs.shape[1]))
        found: list[Scores] = [{} for _ in states]
        for scores, tokens, values in zip(found, self._ordinary[places].tolist(), probs.tolist(), strict=True):
            for token, value in zip(tokens, values, strict=True):
                # Tokens that differ only by a space keep the likelier one's score.
                scores.setdefault(self.codec.decode([token]).strip() or self.codec.vocab.tokens[token], value)
        return found
